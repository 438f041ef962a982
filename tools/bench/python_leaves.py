"""Times the Python package against safetensors, on many small tensors or a few large ones.

Each round runs every case once, so drift in the machine falls on all alike. A save ends when its
files are synced. A restore fills tensors that exist, and a load makes new ones, from a warm cache.
"""

import argparse
import importlib
import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any

import ckpt
import numpy as np


def sync(*paths: str) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


def make_tree(framework: str, count: int, size: int) -> dict[str, Any]:
    random = np.random.default_rng(0)
    wrap = importlib.import_module("torch").tensor if framework == "torch" else np.array
    return {
        f"layers.{index}.weight": wrap(random.standard_normal(size // 4, np.float32) * 0.02)
        for index in range(count)
    }


def cases(folder: str, framework: str, tree: dict[str, Any]) -> dict[str, Callable[[], object]]:
    safetensors = importlib.import_module(f"safetensors.{framework}")
    ours, theirs = os.path.join(folder, "checkpoint"), os.path.join(folder, "model.safetensors")
    target = {name: tensor * 0 for name, tensor in tree.items()}

    def their_save() -> None:
        safetensors.save_file(tree, theirs)
        sync(theirs, folder)

    def their_restore() -> None:
        for name, tensor in safetensors.load_file(theirs).items():
            target[name][...] = tensor

    return {
        "save ckpt": lambda: ckpt.save(ours, tree),
        "save safetensors": their_save,
        "warm up": lambda: (ckpt.load(ours), safetensors.load_file(theirs)),
        "restore ckpt": lambda: ckpt.restore(ours, target),
        "restore safetensors": their_restore,
        "load ckpt": lambda: ckpt.load(ours),
        "load safetensors": lambda: safetensors.load_file(theirs),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir", default=".", help="a folder on the disk to measure")
    parser.add_argument("--framework", choices=["torch", "numpy"], default="torch")
    parser.add_argument("--tensors", type=int, default=20_000)
    parser.add_argument("--bytes", type=int, default=4096, help="in each tensor")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    tree = make_tree(arguments.framework, arguments.tensors, arguments.bytes)
    seconds: dict[str, list[float]] = {}
    for _ in range(arguments.rounds):
        folder = tempfile.mkdtemp(dir=arguments.dir)
        try:
            for name, case in cases(folder, arguments.framework, tree).items():
                start = time.perf_counter()
                case()
                seconds.setdefault(name, []).append(time.perf_counter() - start)
        finally:
            shutil.rmtree(folder)
    print(f"{'median':8} {'ckpt':>8} {'safetensors':>12} {'ratio':>6}")
    for action in ("save", "restore", "load"):
        ours, theirs = seconds[f"{action} ckpt"], seconds[f"{action} safetensors"]
        ratio = statistics.median(a / b for a, b in zip(ours, theirs, strict=True))
        times = f"{statistics.median(ours):6.3f} s {statistics.median(theirs):10.3f} s"
        print(f"{action:8} {times} {ratio:6.2f}")


if __name__ == "__main__":
    main()

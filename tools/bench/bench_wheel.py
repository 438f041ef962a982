"""Saves and restores with a wheel and with a source build, in turns, and compares their speeds."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def measure(folder: Path, mebibytes: int) -> dict[str, tuple[float, float]]:
    """The wall and processor seconds of each operation, with the library that this process has."""
    import ckpt
    import ml_dtypes
    import numpy as np

    block = np.random.default_rng(0).normal(0, 0.02, 1 << 21).astype(ml_dtypes.bfloat16)
    trees = {
        "bfloat16": {f"w{i}": np.roll(block, i) for i in range(mebibytes // 4)},
        "4 KiB tensors": {f"w{i}": block[i : i + 2048].copy() for i in range(mebibytes * 10)},
    }
    seconds = {}
    for name, tree in trees.items():
        for call in (ckpt.save, ckpt.restore):
            wall, processor = time.perf_counter(), time.process_time()
            call(folder / "saved", tree)
            spent = time.perf_counter() - wall, time.process_time() - processor
            seconds[f"{call.__name__}, {name}"] = spent
        shutil.rmtree(folder / "saved")
    return seconds


def compare(builds: dict[str, dict[str, str]], folder: Path, mebibytes: int, rounds: int) -> None:
    ratios = defaultdict(list)
    command = [sys.executable, __file__, "--measure", f"--mebibytes={mebibytes}", str(folder)]
    for turn in range(rounds):
        seconds = {}
        for name in sorted(builds, reverse=bool(turn % 2)):
            variables = os.environ | builds[name]
            seconds[name] = json.loads(subprocess.check_output(command, env=variables))
        for case, source in seconds["source"].items():
            ratios[case].append(
                [a / b for a, b in zip(source, seconds["wheel"][case], strict=True)]
            )
    print(f"The wheel's speed as a multiple of the source build's: median (range) of {rounds}")
    print(f"{'':24}{'by the clock':22}by processor time")
    for case, pairs in ratios.items():
        columns = zip(*pairs, strict=True)
        cells = [f"{statistics.median(x):.2f} ({min(x):.2f} to {max(x):.2f})" for x in columns]
        print(f"{case:24}{cells[0]:22}{cells[1]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the source build")
    parser.add_argument("--mebibytes", type=int, default=512)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--measure", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:  # a child process, which is given a folder in place of the wheel
        print(json.dumps(measure(options.wheel, options.mebibytes)))
        return
    with tempfile.TemporaryDirectory(dir=options.build.resolve()) as name:
        folder = Path(name)
        with zipfile.ZipFile(options.wheel) as wheel:
            wheel.extractall(folder)
        builds = {
            "wheel": {"PYTHONPATH": name, "CKPT_LIBRARY_DIR": f"{name}/ckpt"},
            "source": {"PYTHONPATH": f"{ROOT}/python", "CKPT_LIBRARY_DIR": f"{options.build}/lib"},
        }
        compare(builds, folder, options.mebibytes, options.rounds)


if __name__ == "__main__":
    main()

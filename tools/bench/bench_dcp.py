"""Times dcp.save and dcp.load with DCP's own storage and with ours, in turns.

Both sync what they write, and each load starts with nothing in the page cache.
"""

import argparse
import os
import shutil
import statistics
import tempfile
import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ckpt.dcp
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.tensor import DTensor, Shard, init_device_mesh

STOCK = "DCP's own"
STORAGES: dict[str, tuple[Callable[[Path], Any], Callable[[Path], Any]]] = {
    STOCK: (dcp.FileSystemWriter, dcp.FileSystemReader),
    "ours": (ckpt.dcp.Writer, ckpt.dcp.Reader),
    "ours, uncompressed": (lambda path: ckpt.dcp.Writer(path, compress="none"), ckpt.dcp.Reader),
}


def training_state(width: int, layers: int, ranks: int) -> dict[str, Any]:
    """A transformer's bfloat16 weights and AdamW's float32 moments, as FSDP2 shards them."""
    mesh = init_device_mesh("cpu", (ranks,)) if ranks > 1 else None

    def tensor(rows: int, *rest: int, dtype: Any = torch.float32) -> Any:
        local = (torch.randn(rows // ranks, *rest) * 0.02).to(dtype)
        return DTensor.from_local(local, mesh, [Shard(0)]) if mesh else local

    matrices = {"qkv": (3, 1), "out": (1, 1), "up": (4, 1), "down": (1, 4)}
    shapes = {
        f"layers.{layer}.{name}.{part}": shape
        for layer in range(layers)
        for name, (rows, columns) in matrices.items()
        for part, shape in (("weight", (rows * width, columns * width)), ("bias", (rows * width,)))
    }
    slots = {
        name: {"step": torch.tensor(9.0), "exp_avg": tensor(*s), "exp_avg_sq": tensor(*s) ** 2}
        for name, s in shapes.items()
    }
    group = {"lr": 1e-4, "betas": (0.9, 0.95), "eps": 1e-8, "params": list(shapes)}
    return {
        "model": {name: tensor(*s, dtype=torch.bfloat16) for name, s in shapes.items()},
        "optimizer": {"state": slots, "param_groups": [group]},
    }


def evict(folder: Path) -> None:
    for file in folder.iterdir():
        with file.open("rb") as opened:
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def timed(call: Callable[..., object], state: Any, **storage: Any) -> tuple[float, float]:
    """Wall seconds, and this rank's processor seconds."""
    dist.barrier()
    wall, processor = time.perf_counter(), time.process_time()
    call(state, **storage)
    return time.perf_counter() - wall, time.process_time() - processor


def compare(title: str, state: Any, path: Path, options: argparse.Namespace) -> None:
    """The first round warms up. It stops early rather than pass its share of the time."""
    seconds, sizes, leads = defaultdict(list), {}, dist.get_rank() == 0
    start, names = time.monotonic(), list(STORAGES)
    for turn in range(1 + options.rounds):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            writer, reader = STORAGES[name]
            seconds["save", name].append(timed(dcp.save, state, storage_writer=writer(path)))
            evict(path)
            seconds["load", name].append(timed(dcp.load, state, storage_reader=reader(path)))
            if leads:
                sizes[name] = sum(file.stat().st_size for file in path.iterdir())
                shutil.rmtree(path)
        late = torch.tensor((time.monotonic() - start) * (turn + 2) / (turn + 1) > options.seconds)
        dist.broadcast(late, 0)
        if late and turn:
            break
    if leads:
        print(f"\n{title}, {sizes[STOCK] / 2**20:.0f} MiB: medians (and ranges) of {turn} rounds")
        report({case: times[1:] for case, times in seconds.items()}, sizes)


def report(seconds: dict[tuple[str, str], list[Any]], sizes: dict[str, int]) -> None:
    print(f"{'':26}{'seconds':9}{'speed-up':22}{'by processor time':22}size")
    for (call, name), times in sorted(seconds.items()):
        cells = []
        for clock in (0, 1):
            x = [a[clock] / b[clock] for a, b in zip(seconds[call, STOCK], times, strict=True)]
            cells.append(f"{statistics.median(x):.2f} ({min(x):.2f} to {max(x):.2f})")
        wall, size = statistics.median(t[0] for t in times), sizes[name] / sizes[STOCK]
        print(f"{f'{call}, {name}':26}{wall:<9.3f}{cells[0]:22}{cells[1]:22}{size:.2f}")


def run(rank: int, folder: str, options: argparse.Namespace) -> None:
    warnings.filterwarnings("ignore", module="torch")
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo", f"file://{folder}/store", world_size=options.ranks, rank=rank)
    for title, width, layers in (("Large tensors", options.width, 6), ("Small tensors", 64, 32)):
        state = training_state(width, layers, options.ranks)
        compare(title, state, Path(folder, "saved"), options)
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("build"), help="on the disk to measure")
    parser.add_argument("--ranks", type=int, default=2, choices=(1, 2, 4, 8))
    parser.add_argument("--width", type=int, default=768, help="distilgpt2's")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=35, help="for each of the two states")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder.resolve()) as folder:
        torch.multiprocessing.spawn(run, (folder, options), options.ranks)


if __name__ == "__main__":
    main()

"""What ckpt-save reads, and its time and peak memory, as it turns rows into columns and back.

Half of the data is one float32 tensor, and the rest is eight smaller ones. The kernel counts the
bytes. It needs NumPy, and disk space for four times the data.
"""

import argparse
import multiprocessing
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

COLUMNS = 8192


class Cost(NamedTuple):
    times_read: float
    seconds: float
    mebibytes: int


def write_source(file: Path, mebibytes: int) -> None:
    import numpy as np

    random, rows = np.random.default_rng(0), (mebibytes << 20) // (4 * COLUMNS)
    heights = [rows // 2] + [rows // 16] * 8
    np.savez(file, *(random.standard_normal((each, COLUMNS), np.float32) for each in heights))


def read_so_far() -> int:
    """By this process, and by the children that it has waited for."""
    return int(Path("/proc/self/io").read_text().split()[1])


def convert(program: str, source: Path, destination: Path, shards: int, axis: int) -> Cost:
    shutil.rmtree(destination, ignore_errors=True)
    command = [program, str(source), "-o", str(destination), "--quiet"]
    command += ["--devices", str(shards), "--shard", f"*={axis}"]
    size = sum(file.stat().st_size for file in (source.iterdir() if source.is_dir() else [source]))
    before, start = read_so_far(), time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(program, command, os.environ), 0)
    seconds = time.perf_counter() - start
    if status != 0:
        sys.exit(f"{program} failed")
    return Cost((read_so_far() - before) / size, seconds, usage.ru_maxrss // 1024)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="+", help="paths of ckpt-save, which take turns")
    parser.add_argument("--mebibytes", type=int, default=1024)
    parser.add_argument("--shards", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--folder", default=".", help="where to write")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=asked.folder) as scratch:
        arrays, rows, columns, out = (Path(scratch, name) for name in ["a.npz", "r", "c", "out"])
        # In a process of its own, as a child's peak memory starts at its parent's.
        writer = multiprocessing.Process(target=write_source, args=(arrays, asked.mebibytes))
        writer.start()
        writer.join()
        convert(asked.programs[0], arrays, rows, 4, 0)
        convert(asked.programs[0], rows, columns, asked.shards, 1)
        cases = {
            "rows to other rows": (rows, 3, 0),
            "rows to columns": (rows, asked.shards, 1),
            "columns to rows": (columns, 4, 0),
        }
        for name, (source, shards, axis) in cases.items():
            rounds = [
                [convert(program, source, out, shards, axis) for program in asked.programs]
                for _ in range(asked.rounds)
            ]
            for program, costs in zip(asked.programs, zip(*rounds, strict=True), strict=True):
                print(
                    f"{name:18} read {max(cost.times_read for cost in costs):6.2f} times"
                    f" {statistics.median(cost.seconds for cost in costs):6.1f} s"
                    f" {max(cost.mebibytes for cost in costs):5} MiB  {program}",
                    flush=True,
                )


if __name__ == "__main__":
    main()

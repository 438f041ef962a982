"""The time and peak memory of ckpt-save on each foreign format, in and out.

Half of the data is one float32 tensor, and the rest is eight smaller ones. Each conversion is timed
beside that of the same data from safetensors. It needs NumPy, h5py and safetensors, and TensorFlow
for the case of that name; and disk space for five times the data.
"""

import argparse
import importlib
import multiprocessing
import os
import shutil
import statistics
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

Arrays = dict[str, Any]
COLUMNS = 16384


def make_arrays(mebibytes: int) -> Arrays:
    import numpy as np

    # Weights that were trained in bfloat16, so that they compress a little.
    block = np.random.default_rng(0).normal(0, 0.02, (64, COLUMNS)).astype(np.float32)
    block = (block.view(np.uint32) & 0xFFFF0000).view(np.float32)
    blocks = mebibytes // 4
    small = {f"small.{i}": np.tile(block + i, (blocks // 16, 1)) for i in range(8)}
    return {"large": np.tile(block, (blocks // 2, 1)), **small}


def write_safetensors(folder: Path, arrays: Arrays) -> None:
    from safetensors.numpy import save_file

    save_file(arrays, folder / "in.safetensors")


def write_npy(folder: Path, arrays: Arrays, *, fortran: bool) -> None:
    import numpy as np

    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array.T if fortran else array)


def write_npz(folder: Path, arrays: Arrays, *, method: int, fortran: bool = False) -> None:
    import numpy as np

    with zipfile.ZipFile(folder / "in.npz", "w", method, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array.T if fortran else array)


def write_hdf5(folder: Path, arrays: Arrays, *, chunks: Callable[[int], Any], **more: Any) -> None:
    h5py = importlib.import_module("h5py")  # it has no type annotations

    with h5py.File(folder / "in.h5", "w") as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array, chunks=chunks(len(array)), **more)


def write_tensorflow(folder: Path, arrays: Arrays) -> None:
    importlib.import_module("tensorflow").raw_ops.SaveV2(
        prefix=str(folder / "in"),
        tensor_names=list(arrays),
        shape_and_slices=[""] * len(arrays),
        tensors=list(arrays.values()),
    )


SOURCES: dict[str, Callable[[Path, Arrays], None]] = {
    "npy": partial(write_npy, fortran=False),
    "npy-fortran": partial(write_npy, fortran=True),
    "npz": partial(write_npz, method=zipfile.ZIP_STORED),
    "npz-deflated": partial(write_npz, method=zipfile.ZIP_DEFLATED),
    "npz-deflated-fortran": partial(write_npz, method=zipfile.ZIP_DEFLATED, fortran=True),
    "h5": partial(write_hdf5, chunks=lambda rows: None),
    "h5-gzip": partial(write_hdf5, chunks=lambda rows: True, compression=1, shuffle=True),
    "h5-columns": partial(write_hdf5, chunks=lambda rows: (rows, 8)),
    "tensorflow": write_tensorflow,
}
EXPORTS = ["to.safetensors", "to.npz", "to.h5"]


def write_source(case: str, folder: Path, mebibytes: int) -> None:
    SOURCES.get(case, write_safetensors)(folder, make_arrays(mebibytes))
    os.sync()


def make_source(case: str, folder: Path, mebibytes: int) -> list[Path]:
    """In a process of its own, as a child's peak memory starts at its parent's."""
    folder.mkdir()
    writer = multiprocessing.Process(target=write_source, args=(case, folder, mebibytes))
    writer.start()
    writer.join()
    if writer.exitcode != 0:
        sys.exit(f"cannot write the source for {case}")
    return [file for file in folder.iterdir() if ".data-" not in file.name]


def convert(command: list[str], sources: list[Path], folder: Path, name: str) -> tuple[float, int]:
    """Seconds, and MiB at the peak."""
    start = time.perf_counter()
    arguments = [*command, *map(str, sources), "-o", str(folder / name), "--quiet"]
    _, status, usage = os.wait4(os.posix_spawnp(command[0], arguments, os.environ), 0)
    seconds = time.perf_counter() - start
    if status != 0:
        sys.exit(f"{command[0]} failed")
    shutil.rmtree(folder)
    return seconds, usage.ru_maxrss // 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the path of ckpt-save")
    parser.add_argument("cases", nargs="+", choices=[*SOURCES, *EXPORTS])
    parser.add_argument("--mebibytes", type=int, default=4096)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--columns", type=int, help="split every tensor into so many column shards")
    parser.add_argument("--folder", default=".", help="where to write")
    asked = parser.parse_args()
    layout = ["--devices", str(asked.columns), "--shard", "*=1"] if asked.columns else []
    command = [asked.program, *layout]
    with tempfile.TemporaryDirectory(dir=asked.folder) as scratch:
        plain, other, out = (Path(scratch, name) for name in ["plain", "other", "out"])
        baseline = make_source("safetensors", plain, asked.mebibytes)
        for case in asked.cases:
            sources = baseline if case in EXPORTS else make_source(case, other, asked.mebibytes)
            rounds = [
                (*convert(command, baseline, out, "to"), *convert(command, sources, out, case))
                for _ in range(asked.rounds)
            ]
            ratio = statistics.median(each[2] / each[0] for each in rounds)
            seconds = statistics.median(each[2] for each in rounds)
            peak = max(each[3] for each in rounds)
            print(f"{case:22} {seconds:6.1f} s {ratio:6.2f} x the time {peak:5} MiB", flush=True)
            shutil.rmtree(other, ignore_errors=True)


if __name__ == "__main__":
    main()

"""What the machine can do with the same number of bytes: the disk by fio, the memory by memcpy."""

import ctypes
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np

from . import disk, memory
from .results import Measures
from .trials import timed

MIB = 1 << 20
Setting = tuple[int, int]  # MiB in a block, and blocks in flight


def _fio(direction: str, path: Path, size: int, setting: Setting) -> float:
    """Seconds for `size` bytes, at the rate of the nearest whole number of blocks."""
    block, depth = setting
    options = {
        "name": direction,
        "filename": str(path).replace(":", r"\:"),
        "rw": direction,
        "size": f"{max(1, round(size / MIB / block)) * block}m",
        "bs": f"{block}m",
        "iodepth": depth,
        "ioengine": "libaio",
        "direct": 1,
        "fallocate": "native",
        "end_fsync": 1,
        "output-format": "json",
    }
    command = ["fio", *(f"--{key}={value}" for key, value in options.items())]
    # Buffers in huge pages let the kernel make larger requests.
    environment = os.environ | memory.HUGE_PAGES
    job = json.loads(subprocess.check_output(command, env=environment))["jobs"][0]
    return size / float(job[direction]["bw_bytes"])


def best_fio_settings(folder: Path, cache: Path) -> dict[str, Setting]:
    """Tries each setting twice, the first time that this disk is used."""
    kept = cache / f"fio-{folder.stat().st_dev}.json"
    if not kept.exists():
        settings = list(product((1, 4, 16), (4, 16)))
        seconds = {direction: dict.fromkeys(settings, 0.0) for direction in ("write", "read")}
        for setting in settings * 2:
            for direction, totals in seconds.items():
                totals[setting] += _fio(direction, folder / "fio", 512 * MIB, setting)
            disk.empty(folder)
        best = {way: min(totals, key=totals.__getitem__) for way, totals in seconds.items()}
        kept.write_text(json.dumps(best))
    return {way: (block, depth) for way, (block, depth) in json.loads(kept.read_text()).items()}


class Fio:
    def __init__(self, size: int, settings: dict[str, Setting]) -> None:
        self._size, self._settings = size, settings

    def save(self, path: Path) -> Measures:
        return {"save": _fio("write", path, self._size, self._settings["write"])}

    def cold(self, path: Path) -> Measures:
        block, depth = self._settings["read"]
        written = disk.size(path)
        block = min(block, written // MIB)
        whole = written // (block * MIB) * block * MIB  # fio would write the file anew to grow it
        return {"cold": _fio("read", path, whole, (block, depth)) * self._size / whole}


class Memcpy:
    """Between resident buffers, on all cores."""

    def __init__(self, size: int) -> None:
        self._cores = len(os.sched_getaffinity(0))
        self._from, self._to = np.ones((2, self._cores, size // self._cores), np.uint8)
        self._pool = ThreadPoolExecutor(self._cores)

    def _copy(self, name: str) -> Measures:
        def part(core: int) -> None:
            ctypes.memmove(
                self._to[core].ctypes.data, self._from[core].ctypes.data, self._to[0].size
            )

        return {name: timed(name, lambda: list(self._pool.map(part, range(self._cores))))[name]}

    def warm(self, path: Path) -> Measures:
        return self._copy("warm")

    def pause(self, path: Path) -> Measures:
        return self._copy("pause")

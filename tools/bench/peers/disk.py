"""Puts files in a known state: durable, out of the page cache or in it, or gone."""

import ctypes
import mmap
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

_libc = ctypes.CDLL(None, use_errno=True)


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _must(status: int) -> None:
    if status != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _files(path: Path) -> list[Path]:
    return [each for each in (path, *path.rglob("*")) if each.is_file()]


def size(path: Path) -> int:
    return sum(file.stat().st_size for file in _files(path))


def make_durable(path: Path) -> None:
    """Syncs a file or all in a folder, and the name that leads to it."""
    for each in (*path.rglob("*"), path, path.parent):
        with _opened(each) as descriptor:
            os.fsync(descriptor)


def _cached_share(path: Path) -> float:
    cached = total = 0
    for file in _files(path):
        if file.stat().st_size:
            mapped = np.memmap(file, mode="r")
            pages = np.zeros(-(-mapped.size // mmap.PAGESIZE), np.uint8)
            _must(_libc.mincore(mapped.ctypes, ctypes.c_size_t(mapped.size), pages.ctypes))
            cached, total = cached + int(np.count_nonzero(pages & 1)), total + pages.size
    return cached / total


def make_cold(path: Path) -> None:
    for _ in range(20):  # pages that are still being read ahead cannot be dropped
        for file in _files(path):
            with _opened(file) as descriptor:
                os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        if _cached_share(path) == 0:
            return
        time.sleep(0.05)
    raise SystemExit(f"{path} stays in the page cache: use --folder to name a folder on a disk")


def make_warm(path: Path) -> bool:
    """False if the page cache has no room for it."""
    buffer = bytearray(4 << 20)
    for _ in range(3):
        if _cached_share(path) == 1:
            return True
        for file in _files(path):
            with file.open("rb", buffering=0) as stream:
                while stream.readinto(buffer):
                    pass
    return _cached_share(path) == 1


def settle(folder: Path) -> None:
    """Waits for deferred work, such as the discards after a delete, so that nobody pays for it."""
    with _opened(folder) as descriptor:
        _must(_libc.syncfs(descriptor))
    device = folder.stat().st_dev
    counters = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat")
    for _ in range(100 if counters.exists() else 0):
        before = counters.read_text()
        time.sleep(0.03)
        if counters.read_text() == before and before.split()[8] == "0":  # none in flight
            return


def empty(folder: Path) -> None:
    shutil.rmtree(folder)
    folder.mkdir()
    settle(folder)

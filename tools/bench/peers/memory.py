"""Measures this process's memory, and puts the machine's free memory in a known state."""

import mmap
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

MOST_TOUCHED = 2 << 30
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}  # for a process's environment


def _status(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def reset_peak() -> int:
    """Returns the resident bytes."""
    Path("/proc/self/clear_refs").write_text("5")
    return _status("VmRSS")


def peak() -> int:
    return _status("VmHWM")


def touch_free(size: int) -> None:
    """Uses and frees the pages that the kernel will hand out next.

    A virtual machine may give its free pages back to the host, and then pays a fault there for each
    that it uses again. Without this, whatever goes through the page cache or allocates would look
    slower, beside direct I/O, than it is on real hardware.
    """
    with mmap.mmap(-1, min(size, MOST_TOUCHED), flags=mmap.MAP_PRIVATE) as mapped:
        mapped.madvise(mmap.MADV_HUGEPAGE)
        cores = len(os.sched_getaffinity(0))
        parts = np.array_split(np.frombuffer(mapped, np.uint8)[:: mmap.PAGESIZE], cores)
        with ThreadPoolExecutor(cores) as pool:
            list(pool.map(lambda part: part.fill(1), parts))
        parts.clear()  # a map cannot be closed while it has views

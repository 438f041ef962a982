"""The codecs on one core, from memory to memory. Each takes a workload as one run of bytes."""

import importlib
import json
import os
import subprocess
import time
from pathlib import Path

import numpy as np

from .results import Measures
from .source import DTYPES, Source

# ZipNN allocates its results, which ours need not. Huge pages, and a heap that is never given
# back, make that cost it as little as it can.
MALLOC = ("hugetlb=1", "mmap_max=0", "arena_max=1", f"trim_threshold={1 << 36}")
ZIPNN_ENVIRONMENT = {"GLIBC_TUNABLES": ":".join(f"glibc.malloc.{each}" for each in MALLOC)}
ZIPNN_PIECE = 4 << 20


def _keep_to_one_core() -> None:
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])


class Ours:
    def __init__(self, source: Source, build: Path) -> None:
        _keep_to_one_core()
        program, element = build / "bin" / "bench-codec", DTYPES[source.dtype].itemsize
        self._command = [str(each) for each in (program, source.file, source.bytes, element)]

    def code(self, path: Path) -> Measures:
        return dict(json.loads(subprocess.check_output(self._command)))


class ZipNN:
    def __init__(self, source: Source) -> None:
        import torch

        _keep_to_one_core()
        # ZipNN 0.5 puts this on a helper of its lossy mode, and PyTorch no longer has it.
        vars(torch.jit).setdefault("script", lambda function: function)
        zipnn = importlib.import_module("zipnn")
        self._codec = zipnn.ZipNN(bytearray_dtype=source.dtype, threads=1)
        self._original = np.memmap(source.file, mode="r", shape=source.bytes)
        self.code(Path())  # grows the heap

    def code(self, path: Path) -> Measures:
        given = np.array(self._original).data  # it changes what it compresses
        starts = range(0, len(given), ZIPNN_PIECE)
        start = time.perf_counter()
        stored = [self._codec.compress(given[at : at + ZIPNN_PIECE]) for at in starts]
        encoded = time.perf_counter()
        pieces = [self._codec.decompress(piece) for piece in stored]
        decoded = time.perf_counter()
        for at, piece in zip(starts, pieces, strict=True):
            if bytes(piece) != self._original[at : at + ZIPNN_PIECE].tobytes():
                raise ValueError("ZipNN did not decode what it encoded")
        size = sum(map(len, stored))
        return {"encode": encoded - start, "decode": decoded - encoded, "size": size}

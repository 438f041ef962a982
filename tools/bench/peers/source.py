"""The tensors of a workload, as places in a file of raw bytes that every framework can read."""

import ctypes
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

DTYPES: dict[str, np.dtype[Any]] = {
    "bfloat16": np.dtype(ml_dtypes.bfloat16),
    "float32": np.dtype(np.float32),
}
_memcmp = ctypes.CDLL(None).memcmp


class Entry(NamedTuple):
    name: str
    shape: tuple[int, ...]
    offset: int


@dataclass(frozen=True)
class Source:
    file: Path
    dtype: str
    entries: list[Entry]

    def bytes_of(self, entry: Entry) -> int:
        return math.prod(entry.shape) * DTYPES[self.dtype].itemsize

    @property
    def bytes(self) -> int:
        return sum(map(self.bytes_of, self.entries))

    def sample(self) -> "Source":
        """One small tensor, on which a library can finish its imports before it is timed."""
        return replace(self, entries=[Entry("sample", (64, 64), 0)])

    def rows(self, rank: int, ranks: int) -> "Source":
        """A rank's share of each tensor, cut as torch.chunk cuts."""

        def share(entry: Entry) -> Entry:
            rows, *rest = entry.shape
            step = -(-rows // ranks)
            first, end = min(rank * step, rows), min((rank + 1) * step, rows)
            offset = entry.offset + first * self.bytes_of(entry) // rows
            return Entry(entry.name, (end - first, *rest), offset)

        return replace(self, entries=list(map(share, self.entries)))

    def arrays(self) -> Iterable[tuple[str, NDArray[Any]]]:
        """Read-only views of the file."""
        mapped = np.asarray(np.memmap(self.file, mode="r"))
        for entry in self.entries:
            yield entry.name, np.ndarray(entry.shape, DTYPES[self.dtype], mapped, entry.offset)

    def check(self, restored: Iterable[NDArray[Any]]) -> None:
        """Compares every bit. The arrays come in the order of the entries."""
        for (name, wanted), got in zip(self.arrays(), restored, strict=True):
            alike = (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
            flat = np.ascontiguousarray(got)
            if not alike or _memcmp(flat.ctypes, wanted.ctypes, ctypes.c_size_t(wanted.nbytes)):
                raise ValueError(f"{name} was not restored as it was saved")

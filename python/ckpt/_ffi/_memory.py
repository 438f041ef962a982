"""Arrays as the library sees them, whichever framework they belong to."""

import ctypes
import functools
import math
from bisect import bisect_left
from collections.abc import Hashable, Iterable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, Protocol

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from ckpt._ffi._marks import SHARDED, Kind, Mark, Shard
from ckpt._ffi._native import lib

Shape = tuple[int, ...]
Box = tuple[slice, ...]

_dtype_name = lib.quick("ckpt_dtype_name", ctypes.c_int, result=ctypes.c_char_p)


def _list_dtypes() -> dict[int, np.dtype[Any]]:
    dtypes: dict[int, np.dtype[Any]] = {}
    while name := _dtype_name(code := len(dtypes) + 1):
        dtypes[code] = np.dtype(getattr(ml_dtypes, name.decode(), name.decode()))
    return dtypes


# The library names its dtypes as NumPy, PyTorch and JAX all do.
DTYPES = _list_dtypes()
CODES = {dtype: code for code, dtype in DTYPES.items()}


def unsupported_dtype(dtype: object) -> TypeError:
    return TypeError(f"the dtype {dtype} cannot be stored")


class Mover(Protocol):
    """Copies boxes of an array whose memory the library cannot use, on any of its threads."""

    def read(self, box: Box, host: NDArray[Any]) -> None: ...

    def write(self, box: Box, host: NDArray[Any]) -> None: ...


class Device(NamedTuple):
    """How the library reaches memory that is not the host's."""

    accelerator: int
    stream: int
    allocation: object = None  # must live for as long as the library uses the memory


class Form(NamedTuple):
    dtype: int
    shape: Shape
    strides: Shape | None = None  # in bytes; None: C order
    device: Device | None = None  # None: the host


class View(NamedTuple):
    """One block of elements: at `address`, or behind `mover`. `owner` keeps it alive."""

    form: Form
    address: int
    owner: object
    mover: Mover | None = None
    immutable: bool = False  # the elements stay as they are for as long as `owner` lives


class Piece(NamedTuple):
    view: View
    offset: Shape | None = None
    replica: int = 0


class Spread(NamedTuple):
    """This process's part of an array that brings its own kind, such as a sharded one."""

    kind: Kind
    dtype: int
    shape: Shape
    pieces: Sequence[Piece]
    identity: Hashable  # the same for two names of one array
    devices: tuple[str, ...] = ()


Memory = View | Spread


class Batch(NamedTuple):
    """The Views of many arrays with no mover, as columns: an object for each would cost more."""

    forms: list[Form]
    addresses: list[int]
    owners: list[Any]


def views_of(memory: Memory) -> list[View]:
    return [memory] if isinstance(memory, View) else [piece.view for piece in memory.pieces]


@functools.lru_cache(maxsize=4096)
def _reach(form: Form) -> tuple[int, int]:
    """Where an array's bytes start and end, counting from its first element."""
    size = DTYPES[form.dtype].itemsize
    if not form.strides or 0 in form.shape:
        return 0, size * math.prod(form.shape)
    spans = [(length - 1) * step for length, step in zip(form.shape, form.strides, strict=True)]
    return sum(min(span, 0) for span in spans), sum(max(span, 0) for span in spans) + size


class Footprint:
    """The host memory that some arrays span, with the gaps between their elements."""

    def __init__(self, arrays: Iterable[tuple[Form, int]]) -> None:
        spans = sorted(self._span(form, address) for form, address in arrays if address)
        self._starts = [start for start, _ in spans]
        self._ends = list(accumulate((end for _, end in spans), max))  # the furthest so far

    @staticmethod
    def _span(form: Form, address: int) -> tuple[int, int]:
        start, end = _reach(form)
        return address + start, address + end

    def meets(self, view: View) -> bool:
        start, end = self._span(view.form, view.address)
        earlier = bisect_left(self._starts, end)
        return earlier > 0 and self._ends[earlier - 1] > start


def identity(memory: Memory) -> Hashable | None:
    """What is equal for tied arrays. None if there is no telling."""
    if isinstance(memory, Spread):
        return memory.identity
    if 0 in memory.form.shape:
        return None
    return (memory.address or id(memory.owner), memory.form, memory.mover is None)


def marked(memory: object, mark: Mark) -> Memory:
    if not isinstance(memory, View):
        raise TypeError(f"a sparse or distributed array cannot be marked {type(mark).__name__}")
    if not isinstance(mark, Shard):
        return memory
    dtype, shape, *_ = memory.form
    if not len(shape) == len(mark.shape) == len(mark.offset):
        raise ValueError(
            f"a Shard of shape {shape} needs as many axes in its whole shape {mark.shape} "
            f"and its offset {mark.offset}"
        )
    tie = (identity(memory) or id(memory.owner), mark.shape, mark.offset)
    return Spread(SHARDED, dtype, mark.shape, [Piece(memory, mark.offset)], tie)


def require_distinct_elements(form: Form) -> None:
    if not form.strides or 0 not in form.strides or 0 in form.shape:
        return
    if any(size > 1 and not step for size, step in zip(form.shape, form.strides, strict=True)):
        raise ValueError("an expanded array cannot be restored, as its elements share memory")


def array_at(address: int, dtype: int, shape: Shape) -> NDArray[Any]:
    """An array over dense memory that someone else owns."""
    size = math.prod(shape) * DTYPES[dtype].itemsize
    if size == 0:
        return np.empty(shape, DTYPES[dtype])
    return np.ndarray(
        shape, DTYPES[dtype], memoryview((ctypes.c_char * size).from_address(address))
    )

"""NumPy arrays and scalars as leaves."""

import functools
import sys
from collections.abc import Callable
from ctypes import c_size_t
from itertools import starmap
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._memory import (
    CODES,
    DTYPES,
    Batch,
    Box,
    Form,
    Shape,
    View,
    require_distinct_elements,
    unsupported_dtype,
)

SCALAR = "numpy scalar"


class _ByteSwapper:
    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array

    def read(self, box: Box, host: NDArray[Any]) -> None:
        host[...] = self._array[box]

    def write(self, box: Box, host: NDArray[Any]) -> None:
        self._array[box] = host


@functools.lru_cache(maxsize=4096)
def _form(dtype: np.dtype[Any], shape: Shape, strides: Shape) -> Form:
    code = CODES.get(dtype if dtype.isnative else dtype.newbyteorder("="))
    if code is None:
        raise unsupported_dtype(dtype)
    return Form(code, shape, strides)


def _addresses(arrays: list[NDArray[Any]]) -> list[int]:
    """As PyArray_DATA of NumPy's C ABI does. `array.ctypes.data` takes ten times as long."""
    field, header = c_size_t.from_address, object.__basicsize__
    return [field(id(array) + header).value for array in arrays]


def view(array: NDArray[Any]) -> View:
    if type(array) is not np.ndarray:
        if "numpy.ma" in sys.modules and isinstance(array, np.ma.MaskedArray):
            raise TypeError("a masked array cannot be stored; store its data and its mask")
        array = np.asarray(array)
    dtype = array.dtype
    form = _form(dtype, array.shape, array.strides)
    if dtype.isnative:
        return View(form, array.ctypes.data, array)
    return View(form, 0, array, _ByteSwapper(array))


def source(array: Any, marked: bool) -> tuple[str, View]:
    return SCALAR if isinstance(array, np.generic) else "numpy", view(array)


def target(array: Any, marked: bool) -> tuple[View, Callable[[], Any] | None]:
    if isinstance(array, np.generic):
        holder = np.array(array)
        return view(holder), lambda: holder[()]
    if not array.flags.writeable:
        raise ValueError("the array is read-only")
    found = view(array)
    require_distinct_elements(found.form)
    return found, None


def batch(arrays: list[Any], target: bool) -> tuple[str, Batch] | None:
    if set(map(type, arrays)) != {np.ndarray} or sys.implementation.name != "cpython":
        return None
    if not all(map(attrgetter("dtype.isnative"), arrays)):
        return None
    forms = list(starmap(_form, map(attrgetter("dtype", "shape", "strides"), arrays)))
    if target:
        if not all(map(attrgetter("flags.writeable"), arrays)):
            return None
        for form in set(forms):
            require_distinct_elements(form)
    return "numpy", Batch(forms, _addresses(arrays), arrays)


def empty(dtype: int, shape: Shape, tag: str) -> tuple[View, Callable[[], Any]]:
    array = np.empty(shape, DTYPES[dtype])
    return View(Form(dtype, shape), array.ctypes.data, array), lambda: adopt(array, tag)


def adopt(array: NDArray[Any], tag: str) -> Any:
    return array[()] if tag == SCALAR else array

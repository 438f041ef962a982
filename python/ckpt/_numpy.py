"""NumPy arrays and scalars as leaves."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._memory import (
    CODES,
    DTYPES,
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


def empty(dtype: int, shape: Shape, tag: str) -> tuple[View, Callable[[], Any]]:
    array = np.empty(shape, DTYPES[dtype])
    return View(Form(dtype, shape), array.ctypes.data, array), lambda: adopt(array, tag)


def adopt(array: NDArray[Any], tag: str) -> Any:
    return array[()] if tag == SCALAR else array

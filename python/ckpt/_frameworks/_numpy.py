"""NumPy arrays and scalars as leaves."""

import functools
import sys
from collections.abc import Callable
from ctypes import POINTER, c_size_t, cast
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckpt._ffi._memory import (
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

# `_DATA[id(array) // 8]` is PyArray_DATA of NumPy's C ABI: the word after the object's header.
# `array.ctypes.data` takes twenty times as long.
_DATA = cast(object.__basicsize__, POINTER(c_size_t))
_IDS_ARE_ADDRESSES = sys.implementation.name == "cpython"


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


@functools.lru_cache(maxsize=4096)
def _ordinary_form(dtype: np.dtype[Any], shape: Shape, strides: Shape, target: bool) -> Form | None:
    form = _form(dtype, shape, strides)
    if target:
        require_distinct_elements(form)
    return form if dtype.isnative else None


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
    if not _IDS_ARE_ADDRESSES:
        return None
    forms, addresses, ndarray = [], [], np.ndarray
    for array in arrays:
        if type(array) is not ndarray or (target and not array.flags.writeable):
            return None
        if (form := _ordinary_form(array.dtype, array.shape, array.strides, target)) is None:
            return None
        forms.append(form)
        addresses.append(_DATA[id(array) // 8])
    return "numpy", Batch(forms, addresses, arrays)


def empty_batch(forms: list[Form]) -> Batch:
    arrays = [np.empty(form.shape, DTYPES[form.dtype]) for form in forms]
    if _IDS_ARE_ADDRESSES:
        return Batch(forms, [_DATA[id(array) // 8] for array in arrays], arrays)
    return Batch(forms, [array.ctypes.data for array in arrays], arrays)


def empty(dtype: int, shape: Shape, tag: str) -> tuple[View, Callable[[], Any]]:
    array = np.empty(shape, DTYPES[dtype])
    return View(Form(dtype, shape), array.ctypes.data, array), lambda: adopt(array, tag)


def adopt(array: NDArray[Any], tag: str) -> Any:
    return array[()] if tag == SCALAR else array

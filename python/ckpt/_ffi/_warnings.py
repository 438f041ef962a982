"""Turns the library's warnings into Python's."""

import ctypes
import functools
import warnings
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from ckpt._ffi import _abi
from ckpt._ffi._errors import RestoreWarning, SaveWarning
from ckpt._ffi._native import lib

P = ParamSpec("P")
T = TypeVar("T")

_take_warning = lib.quick("ckpt_take_warning", ctypes.c_char_p, ctypes.c_size_t)


def report(stacklevel: int = 1) -> None:
    """Issues the warnings that are waiting. A filter may make that raise."""
    text = ctypes.create_string_buffer(8192)
    while kind := _take_warning(text, len(text)):
        category = RestoreWarning if kind == _abi.WARNING_RESTORE else SaveWarning
        warnings.warn(text.value.decode(errors="backslashreplace"), category, stacklevel + 1)


def reported(call: Callable[P, T]) -> Callable[P, T]:
    """For a public call: its warnings are issued when it is over, at the caller's line."""

    @functools.wraps(call)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return call(*args, **kwargs)
        finally:
            report(stacklevel=2)

    return wrapper


def warn_cancelled(error: BaseException) -> None:
    """The save that follows is often the last chance before an exit, so it must not be refused."""
    warnings.warn(f"the last background save did not take place: {error}", SaveWarning, 2)

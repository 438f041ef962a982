"""Loads the C library and calls it.

A module declares the functions that it needs with `Library.quick` or `Library.slow`, and owns
what they return through `Handle`. A call that takes callbacks goes through `_calls.run`.
"""

import ctypes
import os
import sys
from collections.abc import Callable, Sequence
from ctypes import POINTER, c_char_p, c_int, c_int64, c_void_p
from typing import Any, TypeVar

from ckpt._ffi._errors import Status, exception_for, status_of

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Out = POINTER(c_void_p)
_H = TypeVar("_H", bound="Handle")


def locate(name: str) -> str:
    file = f"lib{name}.so"
    chosen = os.environ.get("CKPT_LIBRARY_DIR")
    folders = [chosen] if chosen else list(sys.modules[__name__.partition(".")[0]].__path__)
    for folder in folders:
        if os.path.exists(path := os.path.join(folder, file)):
            return path
    raise ImportError(
        f"{file} is not in {' or '.join(folders)}: install the package with pip, "
        "or set CKPT_LIBRARY_DIR to the lib folder of a CMake build"
    )


class Library:
    """A shared library that is installed with the package. ImportError if it is not."""

    def __init__(self, name: str) -> None:
        path = locate(name)
        self._slow, self._quick = ctypes.CDLL(path), ctypes.PyDLL(path)

    def quick(self, name: str, *arguments: Any, result: Any = c_int) -> Callable[..., Any]:
        """A function that neither waits nor does I/O.

        It keeps the GIL: beside a busy thread, getting that back would cost 5 ms a call.
        """
        function = self._quick[name]
        function.argtypes, function.restype = arguments, result
        return function

    def unchecked(self, function: Any) -> Callable[..., Any]:
        """A quick function for a hot loop, where converting arguments would cost more than it does.

        Each argument must be bytes, None or an instance of its declared type; never a number.
        """
        bare = self._quick[function.__name__]
        bare.restype = function.restype
        return bare

    def slow(self, name: str, *arguments: Any, result: Any = c_int) -> Callable[..., Any]:
        """A function that runs without the GIL."""
        function = self._slow[name]
        function.argtypes, function.restype = arguments, result
        return function


lib = Library("ckpt")
version: str = lib.quick("ckpt_version", result=c_char_p)().decode()

_last_error = lib.quick("ckpt_last_error", result=c_char_p)
_last_errno = lib.quick("ckpt_last_errno")
_set_error = lib.quick("ckpt_set_error", c_int, c_char_p)


def failure(status: int) -> BaseException:
    """The exception for a call that has just failed on this thread."""
    message = _last_error().decode(errors="backslashreplace")
    return exception_for(status, message, _last_errno())


def check(status: int) -> None:
    if status:
        raise failure(status)


def fail(error: BaseException) -> int:
    """Makes an exception this thread's failure, as a callback must, and returns its status."""
    status, message = status_of(error), str(error)
    if status in (Status.STATE, Status.CANCELLED):  # these say little of what happened
        message = f"{type(error).__name__}: {message}".removesuffix(": ")
    return int(_set_error(status, b"%s", message.encode(errors="backslashreplace")))


def text(value: str) -> bytes:
    """A string for C, which would take a NUL for its end."""
    if "\0" in value:
        raise ValueError(f"{value[:100]!r} holds a NUL character")
    return value.encode()


def path_text(path: Path) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ValueError(f"the path {path!r} holds a NUL character")
    return encoded


def int64s(values: Sequence[int]) -> "ctypes.Array[c_int64]":
    return (c_int64 * len(values))(*values)


class Handle:
    """Owns a C object, and stands for it in calls. It is freed by `close`, `with` or collection."""

    _as_parameter_: c_void_p | None = None

    def __init__(self, new: Callable[..., int], free: Callable[..., None], *arguments: Any) -> None:
        """Calls `new(*arguments, &object)`."""
        self._free = free
        self._as_parameter_ = c_void_p()
        check(new(*arguments, self._as_parameter_))

    def close(self) -> None:
        pointer, self._as_parameter_ = self._as_parameter_, None
        if pointer:
            self._free(pointer)

    def __enter__(self: _H) -> _H:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()

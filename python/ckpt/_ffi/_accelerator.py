"""The library's tables for device memory: its own for CUDA, and one that calls back into Python.

The second gives each allocation a made-up range of addresses. The library then plans copies of
megabytes, and keeps snapshots, just as it does for CUDA.
"""

import ctypes
import functools
import itertools
import weakref
from collections.abc import Callable
from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_int,
    c_int32,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ckpt._ffi import _abi
from ckpt._ffi._memory import Device
from ckpt._ffi._native import fail, lib

_cuda = lib.quick("ckpt_cuda", result=c_void_p)
_OFFSET_BITS, _MOST_ALLOCATIONS = 40, 2**22


class DeviceCopy(Structure):
    _fields_ = (
        ("device_data", c_void_p),
        ("host_data", c_void_p),
        ("width", c_uint64),
        ("rows", c_uint64),
        ("device_pitch", c_uint64),
        ("host_pitch", c_uint64),
        ("to_device", c_uint32),
        ("reserved", c_uint32),
    )


class Accelerator(_abi.Sized):
    _fields_ = (
        ("context", c_void_p),
        ("locate", CFUNCTYPE(c_int, c_void_p, c_void_p, POINTER(c_int32))),
        ("allocate", CFUNCTYPE(c_int, c_void_p, c_int32, c_size_t, POINTER(c_void_p))),
        ("release", CFUNCTYPE(None, c_void_p, c_int32, c_void_p, c_size_t)),
        ("open", CFUNCTYPE(c_int, c_void_p, c_int32, POINTER(c_void_p))),
        ("close", CFUNCTYPE(None, c_void_p, c_int32, c_void_p)),
        ("follow", CFUNCTYPE(c_int, c_void_p, c_int32, c_void_p, c_void_p)),
        ("copy", CFUNCTYPE(c_int, c_void_p, c_int32, c_void_p, POINTER(DeviceCopy))),
        ("wait", CFUNCTYPE(c_int, c_void_p, c_int32, c_void_p)),
    )


@functools.lru_cache(maxsize=256)
def cuda(stream: int) -> Device:
    return Device(_cuda(), stream)


class Allocation(Protocol):
    """Bytes on a device."""

    def copy(self, offset: int, pitch: int, host: NDArray[np.uint8], to_device: bool) -> None:
        """Each row of `host` is `pitch` bytes further on. It blocks, on any thread."""


def _guarded(function: Callable[..., object]) -> Callable[..., int]:
    def call(*arguments: Any) -> int:
        try:
            function(*arguments)
        except BaseException as error:
            return fail(error)
        return 0

    return call


class _Table:
    def __init__(self) -> None:
        self._allocations = weakref.WeakValueDictionary[int, Allocation]()
        self._numbers = itertools.count()
        self._streams: dict[int, Callable[[], None]] = {}
        self._buffers: dict[int, NDArray[np.uint8]] = {}
        functions = {
            "locate": lambda *_: 0,
            "allocate": _guarded(self._allocate),
            "release": lambda _context, _device, host, _size: self._buffers.pop(host),
            "open": lambda *_: 0,
            "close": lambda *_: None,
            "follow": _guarded(self._follow),
            "copy": _guarded(self._copy),
            "wait": lambda *_: 0,
        }
        types: dict[str, Any] = dict(Accelerator._fields_)
        self._table = Accelerator(**{name: types[name](f) for name, f in functions.items()})
        # A manager may release its snapshot after this module has been torn down.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    def _allocate(self, _context: int, _device: int, size: int, host: Any) -> None:
        buffer = np.empty(size, np.uint8)
        host[0] = buffer.ctypes.data
        self._buffers[host[0]] = buffer

    def _follow(self, _context: int, _device: int, _queue: int, stream: int) -> None:
        self._streams[stream]()

    def _copy(self, _context: int, _device: int, _queue: int, request: Any) -> None:
        copy = request.contents
        number, offset = divmod(copy.device_data, 2**_OFFSET_BITS)
        size = (copy.rows - 1) * copy.host_pitch + copy.width
        memory = memoryview((ctypes.c_char * size).from_address(copy.host_data))
        host = np.ndarray((copy.rows, copy.width), np.uint8, memory, strides=(copy.host_pitch, 1))
        self._allocations[number].copy(offset, copy.device_pitch, host, bool(copy.to_device))

    def add_stream(self, synchronize: Callable[[], None]) -> int:
        """A stream that a save or a restore comes after by calling this, once."""
        self._streams[id(synchronize)] = synchronize
        return id(synchronize)

    def add(self, allocation: Allocation) -> int:
        """The allocation's address, which it has for as long as it lives."""
        while (number := 1 + next(self._numbers) % _MOST_ALLOCATIONS) in self._allocations:
            continue
        self._allocations[number] = allocation
        return number << _OFFSET_BITS

    def device(self, allocation: Allocation, stream: int) -> Device:
        return Device(ctypes.addressof(self._table), stream, allocation)


general = _Table()

"""Moves JAX's shards between a device and the host. Only whole ones move, by plain transfers.

Slicing on the device would compile and run XLA programs on the library's threads. Those have 32-bit
indices, and obey whatever the program has set, such as a mesh or `jax_debug_nans`.
"""

import math
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import jax
import jax.experimental
import numpy as np
from numpy.typing import NDArray

from ckpt._ffi._memory import Box, Shape

BUDGET_BYTES = 1 << 30
_ALIGNMENT = 64  # JAX takes over host memory without a copy only if it is aligned so


@contextmanager
def transferring(dtype: np.dtype[Any]) -> Iterator[None]:
    """Transfers are the point here, and JAX must not narrow a 64-bit dtype."""
    with ExitStack() as stack:
        stack.enter_context(jax.transfer_guard("allow"))
        if jax.dtypes.canonicalize_dtype(dtype) != dtype:
            home = jax if hasattr(jax, "enable_x64") else jax.experimental
            stack.enter_context(home.enable_x64(True))
        yield


def zeros(shape: Shape, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Its pages cost nothing until they are written."""
    size = math.prod(shape) * dtype.itemsize
    block = np.zeros(size + _ALIGNMENT, np.uint8)
    start = -block.ctypes.data % _ALIGNMENT
    return block[start : start + size].view(dtype).reshape(shape)


def fetch(shard: Any) -> NDArray[Any]:
    """Through a second array over the same buffer, since an array keeps its host copy for life."""
    with transferring(shard.dtype):
        alias = jax.make_array_from_single_device_arrays(shard.shape, shard.sharding, [shard])
        return np.asarray(alias)


def put(host: NDArray[Any], places: Sequence[Any]) -> list[Any]:
    with transferring(host.dtype):
        return [jax.device_put(host, place).block_until_ready() for place in places]


class _Copies:
    """The shards that have a host copy, least recently read first.

    Copies go when the budget is passed, but not one that is in the middle of being read: the
    threads at its end and at the next one's start would fetch the two by turns.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._sizes: dict[weakref.ref[Source], int] = {}
        self._held = self._bytes_read = 0

    def note_read(self, source: "Source", size: int) -> None:
        """Ahead of the read, so that room is made before a fetch."""
        with self._lock:
            self._bytes_read += size
            source.last_read, key = self._bytes_read, weakref.ref(source)
            self._held += source.size - self._sizes.pop(key, 0)
            self._sizes[key] = source.size
            if self._held > BUDGET_BYTES:
                self._make_room(source)

    def _make_room(self, wanted: "Source") -> None:
        dropped = []
        for key, size in self._sizes.items():
            source = key()
            if self._held <= BUDGET_BYTES or source is wanted:
                break
            idle = source is None or self._bytes_read - source.last_read > BUDGET_BYTES
            if source is None or source.drop_copy(even_if_in_use=idle):
                dropped.append(key)
                self._held -= size
        for key in dropped:
            del self._sizes[key]


_copies = _Copies()


class Source:
    """A shard on an accelerator, for a save."""

    def __init__(self, shard: Any) -> None:
        self._shard, self.size, self.last_read = shard, int(shard.nbytes), 0
        self._lock = threading.Lock()
        self._copy: NDArray[Any] | None = None
        self._bytes_read = 0

    def drop_copy(self, even_if_in_use: bool) -> bool:
        if not even_if_in_use and (self._copy is None or self._bytes_read % self.size):
            return False
        self._copy, self._bytes_read = None, 0
        return True

    def read(self, box: Box, host: NDArray[Any]) -> None:
        _copies.note_read(self, host.nbytes)
        with self._lock:
            self._bytes_read += host.nbytes
            if (copy := self._copy) is None:
                copy = self._copy = fetch(self._shard)
        host[...] = copy[box]

    def write(self, box: Box, host: NDArray[Any]) -> None:
        raise TypeError("a JAX array cannot be changed")


class Target:
    """A new shard for an accelerator. It is put together on the host, and goes once it is whole.

    Where nothing is written, it has the values of `old`, or zeros if that is None.
    """

    def __init__(self, shape: Shape, dtype: np.dtype[Any], old: Any, places: Sequence[Any]) -> None:
        self._shape, self._dtype, self._old, self._places = shape, dtype, old, places
        self._lock = threading.Lock()
        self._host: NDArray[Any] | None = None
        self._written: list[Box] = []
        self._missing = math.prod(shape)
        self._sent: list[Any] = []

    def _values(self) -> NDArray[Any]:
        """The shard as it is by now, on the host."""
        if self._host is None:
            self._host = zeros(self._shape, self._dtype)
        if self._old is not None:
            written, self._host = self._host, zeros(self._shape, self._dtype)
            self._host[...] = fetch(self._old)
            for box in self._written:
                self._host[box] = written[box]
            self._old = None
        return self._host

    def _send(self) -> None:
        self._sent = put(self._values(), self._places)
        self._old, self._host, self._written = self._sent[0], None, []

    def read(self, box: Box, host: NDArray[Any]) -> None:
        with self._lock:
            host[...] = self._values()[box]

    def write(self, box: Box, host: NDArray[Any]) -> None:
        with self._lock:
            if self._host is None:
                self._host = zeros(self._shape, self._dtype)
            self._host[box] = host
            self._written.append(box)
            self._sent, self._missing = [], self._missing - host.size
            if self._missing == 0:  # a restore's boxes do not overlap
                self._old = None
                self._send()

    def finish(self) -> list[Any]:
        """One array for each place."""
        if not self._sent:
            self._send()
        return self._sent

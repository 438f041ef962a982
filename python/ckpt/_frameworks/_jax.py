"""JAX arrays as leaves: saved shard by shard, and restored into new arrays."""

import functools
import math
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax
import jax.experimental
import numpy as np
from numpy.typing import NDArray

from ckpt._ffi._marks import MIRRORED, SHARDED
from ckpt._ffi._memory import (
    CODES,
    DTYPES,
    Box,
    Form,
    Memory,
    Piece,
    Shape,
    Spread,
    View,
    identity,
    unsupported_dtype,
)
from ckpt._frameworks import _numpy

_KEY = "jax key "
_ALIGNMENT = 64  # JAX takes over host memory without a copy only if it is aligned so


def _on_host(device: Any) -> bool:
    return bool(device.platform == "cpu")


def _exactly(dtype: np.dtype[Any]) -> AbstractContextManager[Any]:
    """JAX would narrow a 64-bit dtype without a word, unless it is told otherwise."""
    if jax.dtypes.canonicalize_dtype(dtype) == dtype:
        return nullcontext()
    enable = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64
    context: AbstractContextManager[Any] = enable(True)
    return context


@functools.cache
def _updater() -> Any:
    return jax.jit(jax.lax.dynamic_update_slice, donate_argnums=0)


class _Buffer:
    """One shard on an accelerator. A write replaces the array, and reuses its memory."""

    def __init__(self, array: Any) -> None:
        self.array = array
        self._lock = threading.Lock()

    def read(self, box: Box, host: NDArray[Any]) -> None:
        with _exactly(host.dtype):
            host[...] = jax.lax.dynamic_slice(self.array, [s.start for s in box], host.shape)

    def write(self, box: Box, host: NDArray[Any]) -> None:
        with self._lock, _exactly(host.dtype):
            updated = _updater()(self.array, host.copy(), [s.start for s in box])
            self.array = updated.block_until_ready()


def _is_key(array: Any) -> bool:
    return bool(jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key))


def _code(array: Any) -> int:
    if array.dtype not in CODES:
        raise unsupported_dtype(array.dtype)
    return CODES[array.dtype]


def _shard_view(data: Any) -> View:
    if _on_host(data.device):
        # While a NumPy array refers to a buffer, JAX does not free it, and copies it if donated.
        return _numpy.view(np.asarray(data))._replace(immutable=True)
    return View(Form(_code(data), data.shape), 0, data, _Buffer(data))


def _shards(array: Any, marked: bool) -> list[Any]:
    """The shards to move. A mark speaks of this process's value, so it takes one replica."""
    if not array.is_fully_addressable:
        raise ValueError("the array is spread over other processes' devices, which is unsupported")
    shards = list(array.addressable_shards)
    return shards[:1] if marked and array.is_fully_replicated else shards


def _memory(array: Any, shards: list[Any], views: list[View]) -> Memory:
    if len(shards) == 1:
        return views[0]
    replicated = array.is_fully_replicated
    pieces = [
        Piece(view, None if replicated else tuple(s.start or 0 for s in shard.index), replica)
        for replica, (shard, view) in enumerate(zip(shards, views, strict=True))
    ]
    tie = (array.shape, *((identity(view) or id(view.owner), at) for view, at, _ in pieces))
    devices = tuple(f"{shard.device.platform.upper()}:{shard.device.id}" for shard in shards)
    return Spread(
        MIRRORED if replicated else SHARDED, _code(array), array.shape, pieces, tie, devices
    )


def source(array: Any, marked: bool) -> tuple[str, Memory]:
    if isinstance(array, jax.ShapeDtypeStruct | jax.core.Tracer):
        raise TypeError(f"a {type(array).__name__} has no values to save")
    if array.is_deleted():
        raise ValueError("the array has been deleted, or donated to a computation")
    tag = "jax"
    if _is_key(array):
        tag, array = f"{_KEY}{jax.random.key_impl(array)}", jax.random.key_data(array)
    shards = _shards(array, marked)
    views = [_shard_view(shard.data) for shard in shards]
    return tag, _memory(array, shards, views)


def _aligned(dtype: int, shape: Shape) -> NDArray[Any]:
    size = math.prod(shape) * DTYPES[dtype].itemsize
    block = np.empty(size + _ALIGNMENT, np.uint8)
    start = -block.ctypes.data % _ALIGNMENT
    return block[start : start + size].view(DTYPES[dtype]).reshape(shape)


def _new_shard(data: Any, device: Any, ours: bool) -> tuple[View, Callable[[], Any]]:
    """Starts as a copy of `data`, whose values stay where nothing is stored for it."""
    code = _code(data)
    if _on_host(data.device):
        host = _aligned(code, data.shape)
        host[...] = data
        return _numpy.view(host), lambda: jax.device_put(host, device)
    buffer = _Buffer(data if ours else jax.numpy.array(data, dtype=data.dtype, copy=True))
    return View(Form(code, data.shape), 0, buffer, buffer), lambda: buffer.array


def target(array: Any, marked: bool) -> tuple[Memory, Callable[[], Any]]:
    if ours := isinstance(array, jax.ShapeDtypeStruct) or array.is_deleted():
        with nullcontext() if _is_key(array) else _exactly(array.dtype):
            array = jax.numpy.zeros(array.shape, array.dtype, device=array.sharding)
    if _is_key(array):
        memory, data = target(jax.random.key_data(array), marked)
        return memory, lambda: jax.random.wrap_key_data(data(), impl=jax.random.key_impl(array))
    shards = _shards(array, marked)
    with _exactly(array.dtype):
        new = [_new_shard(s.data, s.device if array.committed else None, ours) for s in shards]

    def finish() -> Any:
        with _exactly(array.dtype):
            parts = [make() for _, make in new]
            if len(parts) > 1:
                return jax.make_array_from_single_device_arrays(array.shape, array.sharding, parts)
            # A weak type changes what arithmetic gives, and what jit has compiled for.
            whole = jax.numpy.full_like(array, parts[0]) if array.weak_type else parts[0]
            return jax.device_put(whole, array.sharding) if array.committed else whole

    views = [view for view, _ in new]
    return _memory(array, shards, views), finish


def batch(arrays: list[Any], target: bool) -> None:
    return None


def empty_batch(forms: list[Form]) -> None:
    return None


def empty(dtype: int, shape: Shape, tag: str) -> tuple[View, Callable[[], Any]]:
    host = _aligned(dtype, shape)
    return _numpy.view(host), functools.cache(lambda: adopt(host, tag))


def adopt(array: NDArray[Any], tag: str) -> Any:
    with _exactly(array.dtype):
        result = jax.device_put(array)
    if tag.startswith(_KEY):
        return jax.random.wrap_key_data(result, impl=tag.removeprefix(_KEY))
    return result

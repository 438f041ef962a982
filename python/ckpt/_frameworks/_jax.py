"""JAX arrays as leaves: saved shard by shard, and restored into new arrays.

A process moves only the shards on its own devices, and nothing here runs an XLA computation.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import AbstractMesh, NamedSharding, SingleDeviceSharding
from numpy.typing import NDArray

from ckpt._ffi._marks import MIRRORED, SHARDED
from ckpt._ffi._memory import (
    CODES,
    DTYPES,
    Form,
    Memory,
    Piece,
    Shape,
    Spread,
    View,
    identity,
    unsupported_dtype,
)
from ckpt._frameworks import _jax_shards, _numpy

_KEY = "jax key "


def _on_host(device: Any) -> bool:
    return bool(device.platform == "cpu")


def _is_key(array: Any) -> bool:
    return bool(jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key))


def _code(array: Any) -> int:
    if array.dtype not in CODES:
        raise unsupported_dtype(array.dtype)
    return CODES[array.dtype]


def _concrete(sharding: Any) -> Any:
    """Under `jax.set_mesh`, `eval_shape` names only the mesh's axes. None if there is no mesh."""
    if not isinstance(getattr(sharding, "mesh", None), AbstractMesh):
        return sharding
    mesh = jax.sharding.get_mesh()
    if sharding.mesh.empty:
        return None
    if mesh.shape_tuple != sharding.mesh.shape_tuple:
        raise ValueError(
            "the target's sharding has an abstract mesh, and so no devices; give it a real mesh, "
            "or restore under jax.set_mesh"
        )
    return NamedSharding(mesh, sharding.spec, memory_kind=sharding.memory_kind)


def is_global(value: object) -> bool:
    """Whether it is an array, or the description of one, that other processes share."""
    if isinstance(value, jax.core.Tracer) or not isinstance(
        value, jax.Array | jax.ShapeDtypeStruct
    ):
        return False
    sharding = _concrete(value.sharding)
    return sharding is not None and not sharding.is_fully_addressable


def _memory(array: Any, sharding: Any, views: dict[Any, View]) -> Memory | None:
    """From the views of this process's shards, by device."""
    replicated = sharding.is_fully_replicated
    if not views or (len(views) == 1 and replicated):
        return next(iter(views.values()), None)
    boxes = sharding.addressable_devices_indices_map(array.shape)
    pieces = [
        Piece(view, None if replicated else tuple(s.start or 0 for s in boxes[device]), replica)
        for replica, (device, view) in enumerate(views.items())
    ]
    tie = (array.shape, *((identity(view) or id(view.owner), at) for view, at, _ in pieces))
    devices = tuple(f"{device.platform.upper()}:{device.id}" for device in views)
    return Spread(
        MIRRORED if replicated else SHARDED, _code(array), array.shape, pieces, tie, devices
    )


def _shard_view(data: Any, device: Any) -> View:
    if _on_host(device):
        # While a NumPy array refers to a buffer, JAX does not free it, and copies it if donated.
        return _numpy.view(np.asarray(data))._replace(immutable=True)
    return View(Form(_code(data), data.shape), 0, data, _jax_shards.Source(data))


def source(array: Any, marked: bool) -> tuple[str, Memory | None]:
    if isinstance(array, jax.ShapeDtypeStruct | jax.core.Tracer):
        raise TypeError(f"a {type(array).__name__} has no values to save")
    if array.is_deleted():
        raise ValueError("the array has been deleted, or donated to a computation")
    tag = "jax"
    if _is_key(array):
        tag, array = f"{_KEY}{jax.random.key_impl(array)}", jax.random.key_data(array)
    shards = array.addressable_shards
    # A mark speaks of this process's value, so it takes one replica.
    shards = shards[:1] if marked and array.is_fully_replicated else shards
    with jax.transfer_guard_device_to_host("allow"):
        views = {shard.device: _shard_view(shard.data, shard.device) for shard in shards}
    return tag, _memory(array, array.sharding, views)


def _new_shard(
    form: Form, old: Any, devices: Sequence[Any], memory_kind: str | None
) -> tuple[View, Callable[[], list[Any]]]:
    """Where nothing is stored, it keeps the values of `old`, or is zero if that is None."""
    places = [SingleDeviceSharding(device, memory_kind=memory_kind) for device in devices]
    if not _on_host(devices[0]):
        shard = _jax_shards.Target(form.shape, DTYPES[form.dtype], old, places)
        return View(form, 0, shard, shard), shard.finish
    host = _jax_shards.zeros(form.shape, DTYPES[form.dtype])
    if old is not None:
        host[...] = _jax_shards.fetch(old)
    # Devices must not share memory, since a computation may overwrite what is donated to it.
    return _numpy.view(host), lambda: [
        part
        for at, place in enumerate(places)
        for part in _jax_shards.put(host.copy() if at else host, [place])
    ]


def _default_sharding() -> Any:
    device = jax.config.jax_default_device
    if device is None or isinstance(device, str):
        device = jax.local_devices(backend=device)[0]
    return SingleDeviceSharding(device)


def _assemble(like: Any, sharding: Any, parts: list[Any], committed: bool) -> Any:
    with _jax_shards.transferring(like.dtype):
        typed = {} if parts else {"dtype": like.dtype}
        whole = jax.make_array_from_single_device_arrays(like.shape, sharding, parts, **typed)
        if committed and not like.weak_type:
            return whole
        # Both change what arithmetic gives and what jit has compiled for. No public call sets them
        # without a computation.
        kind: Any = type(whole)
        return kind(whole.aval.update(weak_type=like.weak_type), sharding, parts, committed)


def _key_target(key: Any, marked: bool) -> tuple[Memory | None, Callable[[], Any]]:
    if isinstance(key, jax.ShapeDtypeStruct) or key.is_deleted():
        bits = jax.eval_shape(jax.random.key_data, jax.ShapeDtypeStruct(key.shape, key.dtype))
        data = jax.ShapeDtypeStruct(bits.shape, bits.dtype, sharding=_concrete(key.sharding))
    else:
        data = jax.random.key_data(key)
    memory, make = target(data, marked)
    return memory, lambda: jax.random.wrap_key_data(make(), impl=key.dtype._impl)


def target(array: Any, marked: bool) -> tuple[Memory | None, Callable[[], Any]]:
    if isinstance(array, jax.core.Tracer):
        raise TypeError(f"a {type(array).__name__} cannot be restored; restore outside jit")
    if _is_key(array):
        return _key_target(array, marked)
    described, given = isinstance(array, jax.ShapeDtypeStruct), _concrete(array.sharding)
    committed = given is not None if described else array.committed
    sharding = given or _default_sharding()
    shards = [] if described or array.is_deleted() else array.addressable_shards
    old = {shard.device: shard.data for shard in shards}
    devices = list(sharding.addressable_devices_indices_map(array.shape))
    once = marked and sharding.is_fully_replicated and devices
    form = Form(_code(array), tuple(sharding.shard_shape(array.shape)))
    new = {
        each[0]: _new_shard(form, old.get(each[0]), each, sharding.memory_kind)
        for each in ([devices] if once else [[device] for device in devices])
    }

    def finish() -> Any:
        parts = [part for _, make in new.values() for part in make()]
        return _assemble(array, sharding, parts, committed)

    return _memory(array, sharding, {device: view for device, (view, _) in new.items()}), finish


def batch(arrays: list[Any], target: bool) -> None:
    return None


def empty_batch(forms: list[Form]) -> None:
    return None


def empty(dtype: int, shape: Shape, tag: str) -> tuple[View, Callable[[], Any]]:
    host = _jax_shards.zeros(shape, DTYPES[dtype])
    return _numpy.view(host), functools.cache(lambda: adopt(host, tag))


def adopt(array: NDArray[Any], tag: str) -> Any:
    (result,) = _jax_shards.put(array, [None])
    if tag.startswith(_KEY):
        return jax.random.wrap_key_data(result, impl=tag.removeprefix(_KEY))
    return result

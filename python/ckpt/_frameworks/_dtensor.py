"""DTensors: a placement on a device mesh as a kind and boxes."""

from typing import Any

import torch
from torch.distributed.tensor import DTensor, Replicate
from torch.distributed.tensor import empty as empty_dtensor

from ckpt._ffi._marks import MEAN, MIRRORED, SHARDED, SUM, Kind
from ckpt._ffi._memory import Piece, Shape, Spread
from ckpt._frameworks import _bits, _subclasses
from ckpt._frameworks._dense import code_of, require_storage, view
from ckpt._frameworks._pieces import Placed
from ckpt._frameworks._placements import Split, held_boxes
from ckpt._trees._tree import Parts

_SHARDS = ("Shard", "_StridedShard")
_PARTIALS = {"sum": SUM, "avg": MEAN}


def _refusal(tensor: Any, reason: str) -> ValueError:
    return ValueError(f"the placement {tuple(tensor.placements)} cannot be stored: {reason}")


def _kind(tensor: Any) -> Kind:
    kinds = set()
    for parts, placement in zip(tensor.device_mesh.shape, tensor.placements, strict=True):
        # By exact name, since subclasses such as _NormPartial mean something else.
        name = type(placement).__name__
        if name in _SHARDS:
            kind = SHARDED
        elif name == "Replicate":
            kind = MIRRORED
        elif name == "Partial" and placement.reduce_op in _PARTIALS:
            kind = _PARTIALS[placement.reduce_op]
        else:
            raise _refusal(tensor, f"{placement!r} has no counterpart; redistribute it first")
        if parts > 1:
            kinds.add(kind)
    if len(kinds) > 1 and kinds != {SHARDED, MIRRORED}:
        raise _refusal(tensor, "it is partial on only part of its mesh; redistribute it first")
    return SHARDED if SHARDED in kinds else next(iter(kinds), MIRRORED)


def _splits(tensor: Any, coordinate: list[int]) -> tuple[tuple[Split, ...], ...]:
    """For each axis."""
    placements, sizes = tensor.placements, tensor.device_mesh.shape
    dims: list[list[int]] = [[] for _ in tensor.shape]
    for dim, placement in enumerate(placements):
        if type(placement).__name__ in _SHARDS:
            dims[placement.dim].append(dim)
    for entry in getattr(tensor._spec, "shard_order", None) or ():
        dims[entry.tensor_dim] = entry.mesh_dims
    factors = [int(getattr(placement, "split_factor", 1)) for placement in placements]
    return tuple(tuple(Split(sizes[d], coordinate[d], factors[d]) for d in each) for each in dims)


def _pieces(tensor: Any, local: Any, shape: Shape, coordinate: list[int]) -> list[Piece]:
    as_order = getattr(tensor._spec, "use_strided_shard_as_shard_order", True)
    expected, boxes = held_boxes(shape, _splits(tensor, coordinate), as_order)
    if expected != local.shape and (boxes or local.numel()):
        raise _refusal(
            tensor,
            f"of {shape} it gives this rank the shape {expected}, but the shard has "
            f"{tuple(local.shape)}; use ckpt.Shard for shards of your own",
        )
    if len(boxes) > 1:
        return [Piece(view(local[part]), offset) for offset, part in boxes]
    return [Piece(view(local), boxes[0][0] if boxes else (0,) * local.ndim)]


def _inner(tensor: Any, local: Any, inner: Any) -> Any:
    """A part of a subclass is sharded as the whole is if it has the same sharded axes.

    Any other, such as a scale for each block, is left to be stored for each rank where they differ.
    """
    axes = {p.dim for p in tensor.placements if type(p).__name__ in _SHARDS}
    if inner.ndim != local.ndim or any(inner.shape[axis] != local.shape[axis] for axis in axes):
        return inner
    shape = tuple(tensor.shape[a] if a in axes else size for a, size in enumerate(inner.shape))
    return Placed(inner, shape, lambda: _spread(tensor, inner.detach(), shape))


def contents(tensor: Any) -> Spread | Parts | None:
    if tensor.device_mesh.get_coordinate() is None:
        _kind(tensor)  # a rank outside the mesh refuses what the others do
        return None
    with torch.no_grad():
        local = tensor.to_local()
    local = (local.wait() if hasattr(local, "wait") else local).detach()
    if _subclasses.is_wrapper(local):
        parts = _subclasses.parts_of(local)
    elif _bits.is_needed(local):
        parts = _bits.parts_of(local)
    else:
        return _spread(tensor, local, tuple(tensor.shape))
    return parts._replace(items={k: _inner(tensor, local, v) for k, v in parts.items.items()})


def _spread(tensor: Any, local: Any, shape: Shape) -> Spread:
    if local.layout is torch.strided and not local.is_meta:
        require_storage(local)
    kind, coordinate = _kind(tensor), tensor.device_mesh.get_coordinate()
    if local.ndim != len(shape) or (kind != SHARDED and tuple(local.shape) != shape):
        raise _refusal(tensor, f"the local shape {tuple(local.shape)} does not fit {shape}")
    pieces = _pieces(tensor, local, shape, coordinate) if kind == SHARDED else [Piece(view(local))]
    # An empty shard has no address, and its rank must find the same ties as the others.
    storage = (local.untyped_storage()._cdata, local.storage_offset(), local.stride())
    tie = (storage, local.dtype, shape, tuple(tensor.placements), id(tensor.device_mesh))
    return Spread(kind, code_of(local.dtype), shape, pieces, tie)


def empty_beside(parameter: DTensor, dtype: Any, shape: Shape) -> Any:
    """A slot, sharded on the axes that it shares with its parameter."""
    if shape == tuple(parameter.shape):
        return torch.empty_like(parameter, dtype=dtype, requires_grad=False)

    def placed(placement: Any) -> Any:
        if type(placement).__name__ not in _SHARDS or len(shape) != parameter.ndim:
            return Replicate()
        return placement if shape[placement.dim] == parameter.shape[placement.dim] else Replicate()

    placements = [placed(placement) for placement in parameter.placements]
    return empty_dtensor(
        shape, dtype=dtype, device_mesh=parameter.device_mesh, placements=placements
    )

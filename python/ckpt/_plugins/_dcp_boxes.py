"""The boxes of a tensor that one rank writes or reads for DCP, as a leaf."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from ckpt._ffi._marks import SHARDED
from ckpt._ffi._memory import Piece, Shape, Spread
from ckpt._frameworks._dense import view
from ckpt._frameworks._pieces import Placed


class Box(NamedTuple):
    offset: Shape
    tensor: Any


def identity(boxes: list[Box], shape: Shape) -> Hashable:
    """The same for two names of one tensor, even if the boxes are empty."""
    return shape, *(
        (offset, t.untyped_storage()._cdata, t.storage_offset(), t.shape, t.stride(), t.dtype)
        for offset, t in boxes
    )


def placed(boxes: list[Box], shape: Shape, tie: Hashable) -> Placed:
    """Leaves with the same `tie` are one variable, unless it is None."""

    def memory() -> Spread:
        pieces = [Piece(view(tensor), offset) for offset, tensor in boxes]
        return Spread(SHARDED, pieces[0].view.form.dtype, shape, pieces, tie)

    return Placed(boxes[0].tensor, shape, memory)


def of_sharded_tensor(tensor: Any) -> Placed:
    """For a ShardedTensor, as FSDP's sharded state dicts hold."""
    boxes = [Box(tuple(s.metadata.shard_offsets), s.tensor) for s in tensor.local_shards()]
    shape = tuple(tensor.size())
    return placed(boxes, shape, None) if boxes else Placed(None, shape, lambda: None)

"""Wrappers that say how a leaf, or every leaf of a subtree, is spread over the ranks."""

import operator
from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple

from ckpt._ffi import _abi


class Kind(NamedTuple):
    code: int
    aggregation: int = _abi.AGGREGATE_NONE


PLAIN = Kind(_abi.PLAIN)
MIRRORED = Kind(_abi.MIRRORED)
PER_REPLICA = Kind(_abi.PER_REPLICA)
SHARDED = Kind(_abi.SHARDED)
SUM = Kind(_abi.SYNC_ON_READ, _abi.AGGREGATE_SUM)
MEAN = Kind(_abi.SYNC_ON_READ, _abi.AGGREGATE_MEAN)


class Mark:
    """`value` is what was marked. A restore replaces it if it cannot be changed in place."""

    _kind: ClassVar[Kind]

    def __init__(self, x: Any) -> None:
        self.value = x

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.value!r})"


class PerReplica(Mark):
    """State of which each rank has its own, such as a random stream or a data loader."""

    _kind = PER_REPLICA


class Sum(Mark):
    """This rank's term of a sum. On another number of ranks, the total is what is restored."""

    _kind = SUM


class Mean(Mark):
    """This rank's term of a mean. On another number of ranks, the mean is what is restored."""

    _kind = MEAN


class Shard(Mark):
    """The array `x` is the box at `offset` of a larger array, whose shape is `shape`."""

    _kind = SHARDED

    def __init__(self, x: Any, shape: Iterable[int], offset: Iterable[int]) -> None:
        super().__init__(x)
        self.shape = tuple(map(operator.index, shape))
        self.offset = tuple(map(operator.index, offset))

    def __repr__(self) -> str:
        return f"Shard({self.value!r}, shape={self.shape}, offset={self.offset})"

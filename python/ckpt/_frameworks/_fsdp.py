"""FullyShardedDataParallel, the first FSDP, without gathering.

It joins parameters into a flat one, and gives each rank a range of that. So a rank holds a range of
each original parameter's elements, which is a few boxes of its true shape.
"""

import contextlib
import math
import sys
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from ckpt._ffi._marks import SHARDED
from ckpt._ffi._memory import Piece, Shape, Spread
from ckpt._frameworks._dense import code_of, require_storage, view
from ckpt._frameworks._pieces import Placed
from ckpt._frameworks._placements import flat_boxes

FLAT_PARAMETER = "_flat_param"
_HOOKS = (
    *("_state_dict_pre_hooks", "_state_dict_hooks"),
    *("_load_state_dict_pre_hooks", "_load_state_dict_post_hooks"),
)


class FlatPiece(NamedTuple):
    """This rank's `size` elements of one original parameter. They may be none."""

    flat: Any
    position: int  # among the flat parameter's originals
    shape: Shape
    start: int  # within the original
    offset: int  # within this rank's shard
    size: int

    @property
    def key(self) -> Hashable:
        return id(self.flat), self.position

    def placed(self, elements: Any) -> Placed:
        """`elements` is a vector of `size`."""

        def memory() -> Spread | None:
            pieces, at = [], 0
            for offset, extent in flat_boxes(self.shape, self.start, self.start + self.size):
                box = elements[at : at + math.prod(extent)]
                pieces.append(Piece(view(box.view(extent)), offset))
                at += box.numel()
            if 0 in self.shape:
                pieces = [Piece(view(elements.view(self.shape)), (0,) * len(self.shape))]
            tie = (elements.data_ptr(), self.key)
            return (
                Spread(SHARDED, code_of(elements.dtype), self.shape, pieces, tie)
                if pieces
                else None
            )

        return Placed(elements, self.shape, memory)

    def within(self, shard: Any) -> Placed:
        require_storage(shard)
        return self.placed(shard.detach()[self.offset : self.offset + self.size])

    def of_parameter(self) -> Placed:
        return self.within(shard_of(self.flat))


def shard_of(flat: Any) -> Any:
    """From a forward pass on, the parameter itself may be gathered, or in a lower precision."""
    return getattr(flat, "_local_shard", flat)


def wrappers_in(module: Any) -> list[tuple[str, Any]]:
    fsdp = sys.modules.get("torch.distributed.fsdp")
    if fsdp is None:
        return []
    modules = module.named_modules(remove_duplicate=False)
    return [(name, m) for name, m in modules if isinstance(m, fsdp.FullyShardedDataParallel)]


def _handles(module: Any) -> Iterator[tuple[str, Any, Any]]:
    for prefix, wrapper in wrappers_in(module):
        if wrapper._handle is not None:
            yield prefix, wrapper, wrapper._handle


def is_sharded_within(module: Any, ranks: int | None) -> bool:
    """Whether the module has flat parameters, and so many ranks have all their pieces.

    Not so under tensor parallelism, where an original is itself a shard.
    """
    handles = [handle for _, _, handle in _handles(module)]
    return bool(handles) and all(
        (ranks is None or not handle.uses_sharded_strategy or handle.world_size <= ranks)
        and not any(each is not None for each in handle.flat_param._param_extensions)
        for handle in handles
    )


def pieces_of(flat: Any) -> list[FlatPiece]:
    return [
        FlatPiece(
            flat,
            position,
            tuple(shape),
            held.intra_param_start_idx or 0,
            held.offset_in_shard or 0,
            held.numel_in_shard or 0,
        )
        for position, (shape, held) in enumerate(
            zip(flat._shapes, flat._shard_param_infos, strict=True)
        )
    ]


def flat_parameters(module: Any) -> list[Any]:
    return [handle.flat_param for _, _, handle in _handles(module)]


def named_pieces(module: Any) -> Iterator[tuple[str, FlatPiece]]:
    """Tied parameters come under each of their names."""
    for prefix, _, handle in _handles(module):
        flat = handle.flat_param
        pieces = {
            (info.module_name, info.param_name): piece
            for info, piece in zip(flat._param_infos, pieces_of(flat), strict=True)
        }
        for tied in flat._shared_param_infos:
            first = pieces[tied.prim_module_name, tied.prim_param_name]
            pieces[tied.module_name, tied.param_name] = first
        for parts, piece in pieces.items():
            yield ".".join(filter(None, (prefix, *parts))), piece


def buffer_dtypes(module: Any) -> Iterator[tuple[str, Any]]:
    """The dtypes that buffers had before mixed precision lowered them."""
    for prefix, wrapper in wrappers_in(module):
        if wrapper._is_root:
            for name, dtype in wrapper._buffer_name_to_orig_dtype.items():
                yield f"{prefix}.{name}" if prefix else name, dtype


def is_distributed_hook(hook: Any) -> bool:
    function = getattr(hook, "hook", hook)
    function = getattr(function, "func", function)
    return str(getattr(function, "__module__", "")).startswith("torch.distributed.")


@contextlib.contextmanager
def hooks_removed(module: Any) -> Iterator[None]:
    kept = [(w, name, getattr(w, name)) for _, w in wrappers_in(module) for name in _HOOKS]
    try:
        for wrapper, name, hooks in kept:
            others = ((key, hook) for key, hook in hooks.items() if not is_distributed_hook(hook))
            setattr(wrapper, name, OrderedDict(others))
        yield
    finally:
        for wrapper, name, hooks in kept:
            setattr(wrapper, name, hooks)


def drop_gathered(module: Any) -> None:
    """A forward pass without a backward one leaves whole parameters, which the next would reuse."""
    from torch.distributed.fsdp._runtime_utils import _reshard

    for _, wrapper, handle in _handles(module):
        if hasattr(handle.flat_param, "_local_shard") and handle.uses_sharded_strategy:
            _reshard(wrapper, handle, True)

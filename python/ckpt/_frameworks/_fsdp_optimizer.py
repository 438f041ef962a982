"""An optimizer of FullyShardedDataParallel, seen as one of the original parameters."""

from typing import Any

import torch

from ckpt._frameworks import _fsdp
from ckpt._frameworks._fsdp import FlatPiece
from ckpt._frameworks._optimizers import POSITIONAL, Layout, Member
from ckpt._frameworks._pieces import Placed
from ckpt._trees._tree import State


def _pieces_by_tensor(modules: list[Any], saving_ranks: int | None) -> dict[int, list[FlatPiece]]:
    """A flat parameter has all its pieces, and with `use_orig_params` an original has its own."""
    found = {}
    for module in modules:
        if _fsdp.is_sharded_within(module, saving_ranks):
            for flat in _fsdp.flat_parameters(module):
                found[id(flat)] = pieces = _fsdp.pieces_of(flat)
                found |= {
                    id(p): [piece] for p, piece in zip(flat._params or (), pieces, strict=False)
                }
    return found


def _split(slots: dict[str, Any], piece: FlatPiece, tensor: Any) -> dict[str, Any]:
    """The slots of one piece. Those of one element for each of the parameter's are placed."""
    whole = tensor is piece.flat
    size = _fsdp.shard_of(tensor).numel() if whole else piece.size

    def part(name: str, slot: Any) -> Any:
        if not torch.is_tensor(slot) or slot.numel() != size or (name == "step" and not slot.ndim):
            return slot
        return piece.within(slot) if whole else piece.placed(slot.detach().view(-1))

    return {name: part(name, slot) for name, slot in slots.items()}


def _join(parts: list[tuple[FlatPiece, dict[str, Any]]], tensor: Any) -> dict[str, Any]:
    slots: dict[str, Any] = {}
    for piece, own in parts:
        for name, slot in own.items():
            if not isinstance(slot, Placed):
                slots.setdefault(name, slot)
            elif tensor is piece.flat:
                if name not in slots:
                    slots[name] = slot.tensor.new_zeros(_fsdp.shard_of(tensor).shape)
                piece.within(slots[name]).tensor.copy_(slot.tensor)
            else:
                unsharded = (
                    _fsdp.shard_of(piece.flat).numel()
                    >= piece.flat._unpadded_unsharded_size.numel()
                )
                slots[name] = slot.tensor.view(tensor.shape if unsharded else (piece.size,))
    return slots


def unflattened(layout: Layout, modules: list[Any], saving_ranks: int | None) -> Layout:
    """A rank has no slots for a parameter of which it holds nothing."""
    pieces, tree = _pieces_by_tensor(modules, saving_ranks), layout.state.tree
    if not any(id(member.tensor) in pieces for group in layout.groups for member in group):
        return layout
    origins: dict[int, list[tuple[int, FlatPiece | None]]] = {}  # by the number of a live parameter
    slots, groups, count = {}, [], 0
    for group in layout.groups:
        members = []
        for live in group:
            own = tree["state"].get(live.number, {})
            for piece in pieces.get(id(live.tensor), [None]):
                member = live._replace(number=count)
                if piece:
                    held = live.held and piece.size > 0
                    member = Member(piece.of_parameter().tensor, count, piece.key, held, piece)
                if own and member.held:
                    slots[count] = _split(own, piece, live.tensor) if piece else own
                origins.setdefault(live.number, []).append((count, piece))
                members.append(member)
                count += 1
        groups.append(members)

    def load(restored: dict[str, Any]) -> None:
        state = {}
        for live in (member for group in layout.groups for member in group):
            parts: Any = [
                (piece, restored["state"].get(n, {})) for n, piece in origins[live.number]
            ]
            if joined := _join(parts, live.tensor) if parts[0][0] else parts[0][1]:
                state[live.number] = joined
        settings = [
            {**new, **{key: old[key] for key in POSITIONAL if key in old}}
            for new, old in zip(restored["param_groups"], tree["param_groups"], strict=True)
        ]
        layout.state.load({**restored, "state": state, "param_groups": settings})

    settings = [{k: v for k, v in g.items() if k not in POSITIONAL} for g in tree["param_groups"]]
    return Layout(State({**tree, "state": slots, "param_groups": settings}, load), groups)

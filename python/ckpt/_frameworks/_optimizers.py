"""PyTorch optimizers, with slots and groups under their parameters' names rather than positions.

Slots are at state/PARAMETER/SLOT. A group is at param_groups/PARAMETER, for the first of its
parameters in alphabetical order, and its field `params` lists them all. So neither the order of
declaration nor the split into pipeline stages matters. A parameter without a name has its number.
"""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch

from ckpt._trees._tree import Branch, ParameterName, State
from ckpt._trees._values import Whole

POSITIONAL = ("params", "param_names")
Names = Mapping[Hashable, list[ParameterName]]


class Member(NamedTuple):
    """A parameter of a group."""

    tensor: Any
    number: int  # its key in the state dict
    identity: Hashable  # its key in `Names`
    held: bool = True  # this rank has its slots
    piece: Any = None  # with the first FSDP, the FlatPiece that `tensor` is
    names: tuple[ParameterName, ...] = ()

    @property
    def key(self) -> str | int:
        return self.names[0].in_tree if self.names else self.number


class Layout(NamedTuple):
    """A state of the standard form, and the parameters that its numbers stand for."""

    state: State
    groups: list[list[Member]]


def state_of(optimizer: Any) -> State:
    def load(restored: Any) -> None:
        """load_state_dict() casts slots to their parameter's dtype, which would lose their bits."""
        with getattr(torch.optim, "preserve_state_dtype_on_load", nullcontext)():
            optimizer.load_state_dict(restored)
        groups = layout_of(optimizer, state, None).groups if is_standard(optimizer, state) else []
        for member in (member for group in groups for member in group):
            for name, ours in restored["state"].get(member.number, {}).items():
                theirs = optimizer.state.get(member.tensor, {}).get(name)
                both = torch.is_tensor(ours) and torch.is_tensor(theirs)
                if both and name != "step" and theirs.dtype != ours.dtype:
                    optimizer.state[member.tensor][name] = ours.to(theirs.device)

    state = State(optimizer.state_dict(), load)
    return state


def is_standard(optimizer: Any, state: State) -> bool:
    """Whether the state dict has the form that torch.optim.Optimizer gives it."""
    try:
        sizes = [len(group["params"]) for group in state.tree["param_groups"]]
        numbers = {n for group in state.tree["param_groups"] for n in group["params"]}
        own_sizes = [len(group["params"]) for group in optimizer.param_groups]
        return sizes == own_sizes and all(
            isinstance(state.tree["state"].get(n, {}), dict) for n in numbers
        )
    except (AttributeError, LookupError, TypeError):
        return False


def layout_of(optimizer: Any, state: State, held: set[int] | None) -> Layout:
    """`held` has the ids of the parameters whose slots this rank has, or is None for all."""
    groups = [
        [
            Member(tensor, number, id(tensor), held is None or id(tensor) in held)
            for tensor, number in zip(live["params"], packed["params"], strict=True)
        ]
        for live, packed in zip(optimizer.param_groups, state.tree["param_groups"], strict=True)
    ]
    return Layout(state, groups)


def named_groups(layout: Layout, names: Names) -> Iterator[tuple[dict[str, Any], list[Member]]]:
    """Each group's settings and parameters."""
    for members, packed in zip(layout.groups, layout.state.tree["param_groups"], strict=True):
        given = [ParameterName(name, name) for name in packed.get("param_names") or ()]
        named = [
            member._replace(names=tuple(names.get(member.identity) or given[i : i + 1]))
            for i, member in enumerate(members)
        ]
        yield {key: value for key, value in packed.items() if key not in POSITIONAL}, named


def group_key(position: int, members: list[Member]) -> str | int:
    return min((member.names[0].in_tree for member in members if member.names), default=position)


def by_name(layout: Layout, names: Names) -> Any:
    """The tree to save."""
    keys, groups, tree = {}, {}, layout.state.tree
    for position, (settings, members) in enumerate(named_groups(layout, names)):
        keys.update({member.number: member.key for member in members})
        listed = Whole([member.key for member in members])
        groups[group_key(position, members)] = {**settings, "params": listed}
    if len(set(keys.values())) < len(keys):
        raise ValueError("two parameters of an optimizer have the same name")
    slots = {keys.get(number, number): value for number, value in tree["state"].items()}
    return {**tree, "state": slots, "param_groups": Branch("groups", groups, dict)}

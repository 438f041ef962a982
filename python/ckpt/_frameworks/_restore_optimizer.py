"""Restoring a PyTorch optimizer, which may be fresh and so have no slots to fill."""

import contextlib
import functools
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from typing import Any

import torch

from ckpt._ffi._errors import MismatchError
from ckpt._ffi._memory import Shape
from ckpt._ffi._reader import Entry
from ckpt._frameworks import _dense
from ckpt._frameworks._optimizers import POSITIONAL, Layout, Member, group_key, named_groups
from ckpt._frameworks._pieces import Placed
from ckpt._frameworks._restore_parts import skip_all
from ckpt._frameworks._schedulers import Order, Orders, identity_of
from ckpt._frameworks._stored_groups import StoredGroups
from ckpt._trees._arrays import Place, Result, Step
from ckpt._trees._build import Maker
from ckpt._trees._match import Matcher
from ckpt._trees._outline import Node
from ckpt._trees._states import Survey
from ckpt._trees._tree import Keys, name_of


def _is_elementwise(optimizer: Any) -> bool:
    """Whether each slot must broadcast to its parameter. Of others' optimizers nothing is known."""
    kind = type(getattr(optimizer, "optim", optimizer))
    return f"{kind.__module__}.".startswith("torch.optim.") and kind is not torch.optim.LBFGS


def _fits(slot: Shape, parameter: Shape) -> bool:
    return len(slot) == len(parameter) and all(
        ours in (1, theirs) for ours, theirs in zip(slot, parameter, strict=True)
    )


def _overlapping(make: Maker, shape: Shape, misfits: Callable[[Entry], bool]) -> Maker:
    """A slot is resized with its parameter, and is zero where nothing is stored."""

    def resized(path: Keys, entry: Entry) -> Any:
        if not misfits(entry) or len(entry.shape) != len(shape):
            return make(path, entry)
        sizes = (1 if old == 1 else new for old, new in zip(entry.shape, shape, strict=True))
        slot = make(path, entry._replace(shape=tuple(sizes)))
        (slot.tensor if isinstance(slot, Placed) else slot).zero_()
        return slot

    return resized


def _slot_maker(member: Member, shape: tuple[int, ...], cast: bool, elementwise: bool) -> Maker:
    """`shape` is the one that the parameter will have."""
    parameter = member.tensor

    def make(path: Keys, entry: Entry) -> Any:
        dtype = _dense.dtype_of(entry.dtype)
        if not entry.shape and (shape or path[-1] == "step"):
            return torch.empty((), dtype=dtype, device="cpu")  # load_state_dict moves it if need be
        if elementwise and not _fits(entry.shape, shape):
            raise MismatchError(
                f"{name_of(path)}: stored with the shape {list(entry.shape)}, but its parameter "
                f"has {list(shape)}"
            )
        if cast and dtype.is_floating_point and parameter.dtype.is_floating_point:
            dtype = parameter.dtype
        if member.piece and entry.shape == shape:
            return member.piece.placed(torch.empty_like(parameter, dtype=dtype))
        return _empty_beside(parameter, dtype, entry.shape)

    return make


def _empty_beside(parameter: Any, dtype: Any, shape: tuple[int, ...]) -> Any:
    if _dense.is_dtensor(parameter):
        from ckpt._frameworks._dtensor import empty_beside

        return empty_beside(parameter, dtype, shape)
    ordinary = type(parameter) in _dense.ORDINARY and parameter.layout is torch.strided
    if ordinary and shape == tuple(parameter.shape):
        return torch.empty_like(parameter, dtype=dtype, requires_grad=False)
    return torch.empty(shape, dtype=dtype, device=parameter.device)


def _first_slots(optimizer: Any, parameter: Any) -> dict[str, Any]:
    """The slots that a step makes for a copy of a parameter, which show their classes."""
    trial, stand_in = object.__new__(type(optimizer)), parameter.detach().clone()
    stand_in.grad = torch.zeros_like(stand_in)
    group = next(g for g in optimizer.param_groups if any(p is parameter for p in g["params"]))
    vars(trial).update(
        {k: OrderedDict() if k.endswith("_hooks") else v for k, v in vars(optimizer).items()},
        state=defaultdict(dict),
        param_groups=[{**group, "params": [stand_in]}],
    )
    stance = getattr(torch.compiler, "set_stance", lambda _: contextlib.nullcontext())
    devices = [] if parameter.is_cpu else [parameter.device]
    with stance("force_eager"), torch.random.fork_rng(devices):
        type(optimizer).step(trial)
    slots: dict[str, Any] = trial.state[stand_in]
    return slots


class _Planner:
    def __init__(
        self, matcher: Matcher, optimizer: Any, stored: StoredGroups, path: Keys, place: Place
    ) -> None:
        self._matcher, self._optimizer, self._stored, self._path = matcher, optimizer, stored, path
        self._place = Place(place.mark, in_state=True)
        self._group_steps: dict[Any, Step] = {}
        self.sources: list[Any] = []
        """For each group so far, the key of the stored one whose settings it takes."""

    def shared(self, current: dict[Any, Any], members: list[Member]) -> Step:
        """What `state` holds under keys that are not parameters."""
        path, listed = (*self._path, "state"), self._stored.group_of
        slots = [self._stored.slots_path(member)[-1] for member in members]
        skip = [*listed, *slots] if listed else self._matcher.stored.keys(path)
        return self._matcher.fields(current, path, self._place, skip)

    def _shape_of(self, member: Member) -> tuple[int, ...]:
        """A module's loading may give a parameter its shape, as a lazy module's does."""
        for name in member.names:
            if name.in_tree in self._matcher.resized:
                return self._matcher.resized[name.in_tree]
        if torch.nn.parameter.is_lazy(member.tensor):
            return ()
        return member.piece.shape if member.piece else tuple(member.tensor.shape)

    def _misfits(self, member: Member, entry: Entry) -> bool:
        """Whether a stored slot is for a parameter of another shape."""
        shape = self._shape_of(member)
        if not entry.shape or _fits(entry.shape, shape):
            return False
        stored = (self._matcher.stored.reader.find(name.in_tree) for name in member.names)
        return _is_elementwise(self._optimizer) or any(
            it and it.shape == entry.shape for it in stored
        )

    def slots(self, member: Member, current: dict[str, Any]) -> Step:
        path = self._stored.slots_path(member)
        node = self._matcher.stored.merged(path)
        stored, misfits = self._matcher.stored, functools.partial(self._misfits, member)
        if not (node and node.children):
            if not stored.selection.takes(name_of(path)):
                return lambda: Result(current)
            if self._stored.key(member) in self._stored.group_of:  # saved before its first step
                return lambda: Result({})
            if not current:
                self._matcher.miss(path)
        elif stored.selection.mismatched == "skip" and any(
            misfits(stored.reader.entries[name]) for name in stored.leaves(node, path)
        ):  # its count of steps too, which would be wrong for fresh moments
            skip_all(self._matcher, node, path)
            return lambda: Result(current)
        elif any(isinstance(n, Node) and "context" in n.facts for n in node.children.values()):
            current = current or _first_slots(self._optimizer, member.tensor)
        elementwise = _is_elementwise(self._optimizer)
        make = _slot_maker(member, self._shape_of(member), self._matcher.cast, elementwise)
        if stored.selection.mismatched == "overlap":
            make = _overlapping(make, self._shape_of(member), misfits)
        return self._matcher.fields(current, path, self._place._replace(make=make))

    def _take(self, key: Any, settings: dict[str, Any]) -> Step:
        if key not in self._group_steps:
            path = (*self._path, "param_groups", key)
            self._group_steps[key] = self._matcher.settings(settings, path, self._place)
        return self._group_steps[key]

    def settings(self, position: int, settings: dict[str, Any], members: list[Member]) -> Step:
        """One group may take several stored ones, as when stages are joined, if they are alike."""
        keys = (self._stored.group_of.get(self._stored.key(member)) for member in members)
        first, *others = [k for k in dict.fromkeys(keys) if k is not None] or [
            group_key(position, members)
        ]
        for other in others:
            if self._stored.settings_of(other) == self._stored.settings_of(first):
                self._take(other, {})
            elif self._matcher.strict:
                raise MismatchError(
                    f"{name_of(self._path)}: one group holds parameters that were saved with "
                    f"different settings, in the groups of {first} and {other}"
                )
        self.sources.append(first)
        return self._take(first, settings)


def _find_layout(
    matcher: Matcher, survey: Survey, optimizer: Any, path: Keys, place: Place
) -> tuple[Layout, list[tuple[dict[str, Any], list[Member]]], StoredGroups]:
    """Release 1.0 saved the slots of FSDP's flat parameters as they are, each rank its own."""
    flat = any(str(key).endswith("_flat_param") for key in matcher.stored.keys((*path, "state")))
    layout = survey.layout(optimizer, flat or place.mark is not None)
    groups = list(named_groups(layout, survey.parameter_names))
    return layout, groups, StoredGroups(matcher, path, place, [members for _, members in groups])


def plan(
    matcher: Matcher, survey: Survey, optimizer: Any, path: Keys, place: Place, orders: Orders
) -> Step:
    """Adds to `orders` where each group was."""
    layout, groups, stored = _find_layout(matcher, survey, optimizer, path, place)
    planner, current = _Planner(matcher, optimizer, stored, path, place), layout.state.tree
    members = {member.number: member for _, group in groups for member in group}
    slots = {n: planner.slots(m, current["state"].get(n, {})) for n, m in members.items() if m.held}
    settings = [planner.settings(position, *group) for position, group in enumerate(groups)]
    # An optimizer of one's own may keep more, beside its parameters' slots or beside its groups.
    others = {key: value for key, value in current["state"].items() if key not in members}
    shared = planner.shared(others, list(members.values()))
    rest = {key: value for key, value in current.items() if key not in ("state", "param_groups")}
    rest_step = matcher.fields(rest, path, Place(place.mark, True), ("state", "param_groups"))
    known = stored.order is not None and set(planner.sources) <= set(stored.order)
    order = stored.order if known and stored.order else []
    orders[identity_of(optimizer)] = (
        Order([order.index(key) for key in planner.sources], len(order)) if order else None
    )

    def step() -> Result:
        restored = rest_step().value
        restored["state"] = shared().value
        restored["state"].update({n: found for n, s in slots.items() if (found := s().value)})
        restored["param_groups"] = [
            {k: v for k, v in inner().value.items() if k not in POSITIONAL}
            | {key: own[key] for key in POSITIONAL if key in own}
            for inner, own in zip(settings, current["param_groups"], strict=True)
        ]
        layout.state.load(restored)
        return Result(optimizer)

    return step

"""PyTorch optimizers, with slots and groups under their parameters' names rather than positions.

Slots are at state/PARAMETER/SLOT. A group is at param_groups/PARAMETER, for the first of its
parameters in alphabetical order, and its field `params` lists them all. So neither the order of
declaration nor the split into pipeline stages matters. A parameter without a name has its number.
"""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch

from ckpt._ffi._errors import MismatchError
from ckpt._ffi._reader import Entry
from ckpt._frameworks import _dense
from ckpt._trees._build import Maker
from ckpt._trees._match import Place, Plan, Result, Step
from ckpt._trees._states import State, Survey
from ckpt._trees._tree import Branch, Keys, name_of
from ckpt._trees._values import Whole

_POSITIONAL = ("params", "param_names")


class _Parameter(NamedTuple):
    tensor: Any
    number: int  # its key in the state dict
    names: list[str]

    @property
    def key(self) -> str | int:
        return self.names[0] if self.names else self.number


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


def _groups(
    optimizer: Any, state: State, survey: Survey
) -> Iterator[tuple[dict[str, Any], list[_Parameter]]]:
    """Each group's settings and parameters."""
    for live, packed in zip(optimizer.param_groups, state.tree["param_groups"], strict=True):
        given = packed.get("param_names") or ()
        parameters = [
            _Parameter(
                tensor, number, survey.parameter_names.get(id(tensor)) or list(given[i : i + 1])
            )
            for i, (tensor, number) in enumerate(zip(live["params"], packed["params"], strict=True))
        ]
        yield {key: value for key, value in packed.items() if key not in _POSITIONAL}, parameters


def _group_key(position: int, parameters: list[_Parameter]) -> str | int:
    return min((p.names[0] for p in parameters if p.names), default=position)


def by_name(optimizer: Any, state: State, survey: Survey) -> Any:
    """The tree to save."""
    if not is_standard(optimizer, state):
        return state.tree
    keys, groups = {}, {}
    for position, (settings, parameters) in enumerate(_groups(optimizer, state, survey)):
        keys.update({parameter.number: parameter.key for parameter in parameters})
        members = Whole([parameter.key for parameter in parameters])
        groups[_group_key(position, parameters)] = {**settings, "params": members}
    if len(set(keys.values())) < len(keys):
        raise ValueError("two parameters of an optimizer have the same name")
    slots = {keys.get(number, number): value for number, value in state.tree["state"].items()}
    return {**state.tree, "state": slots, "param_groups": Branch("groups", groups, dict)}


def _is_elementwise(optimizer: Any) -> bool:
    """Whether each slot must broadcast to its parameter. Of others' optimizers nothing is known."""
    kind = type(optimizer)
    return kind.__module__.startswith("torch.optim.") and kind is not torch.optim.LBFGS


def _slot_maker(parameter: Any, cast: bool, elementwise: bool) -> Maker:
    def make(path: Keys, entry: Entry) -> Any:
        dtype = _dense.dtype_of(entry.dtype)
        if not entry.shape and (parameter.ndim or path[-1] == "step"):
            return torch.empty((), dtype=dtype, device="cpu")  # load_state_dict moves it if need be
        fits = len(entry.shape) == parameter.ndim and all(
            ours in (1, theirs) for ours, theirs in zip(entry.shape, parameter.shape, strict=True)
        )
        if elementwise and not fits:
            raise MismatchError(
                f"{name_of(path)}: stored with the shape {list(entry.shape)}, but its parameter "
                f"has {list(parameter.shape)}"
            )
        if cast and dtype.is_floating_point and parameter.is_floating_point():
            dtype = parameter.dtype
        if entry.shape == tuple(parameter.shape) and parameter.layout is torch.strided:
            return torch.empty_like(parameter, dtype=dtype, requires_grad=False)
        if _dense.is_dtensor(parameter):
            from ckpt._frameworks._dtensor import empty_beside

            return empty_beside(parameter, dtype, entry.shape)
        return torch.empty(entry.shape, dtype=dtype, device=parameter.device)

    return make


class _Planner:
    def __init__(self, plan: Plan, path: Keys, place: Place, elementwise: bool) -> None:
        self._plan, self._path, self._elementwise = plan, path, elementwise
        self._place = Place(place.mark, in_state=True)
        self._group_steps: dict[Any, Step] = {}
        self._group_of = {
            member: key
            for key in plan.stored.keys((*path, "param_groups"))
            for member in self._members((*path, "param_groups", key, "params"))
        }
        self._by_position = not any(isinstance(member, str) for member in self._group_of)

    def _members(self, path: Keys) -> list[Any]:
        """A state dict that was saved as it is has a plain list of numbers, long or short."""
        peek = self._plan.peek
        lists = peek(path, "json") or peek(path, "int list")
        lists = lists or [peek((*path, index), "int") for index in self._plan.stored.keys(path)]
        return [member for members in lists for member in members]

    def _key(self, parameter: _Parameter) -> str | int:
        """Of a tied parameter's names, the one that it was saved under."""
        if self._by_position and self._group_of:
            return parameter.number
        return next((name for name in parameter.names if name in self._group_of), parameter.key)

    def shared(self, current: dict[Any, Any]) -> Step:
        """What `state` holds under keys that are not parameters."""
        path = (*self._path, "state")
        skip = self._group_of or self._plan.stored.keys(path)
        return self._plan.fields(current, path, self._place, skip)

    def slots(self, parameter: _Parameter, current: dict[str, Any]) -> Step:
        key = self._key(parameter)
        path = (*self._path, "state", key)
        if not self._plan.stored.keys(path):
            if key in self._group_of:  # it was saved before its first step
                return lambda: Result({})
            if not current:
                self._plan.miss(path)
        place = self._place._replace(
            make=_slot_maker(parameter.tensor, self._plan.cast, self._elementwise)
        )
        return self._plan.fields(current, path, place)

    def _settings_of(self, key: Any) -> dict[str, bytes]:
        stored, path = self._plan.stored, (*self._path, "param_groups", key)
        prefix = f"{name_of(path)}/"
        return {
            name.removeprefix(prefix): stored.reader.read(stored.reader.entries[name]).tobytes()
            for name in stored.leaves(stored.node(path), path)
            if name.removeprefix(prefix).partition("/")[0] not in _POSITIONAL
        }

    def _take(self, key: Any, settings: dict[str, Any]) -> Step:
        if key not in self._group_steps:
            path = (*self._path, "param_groups", key)
            self._group_steps[key] = self._plan.settings(settings, path, self._place)
        return self._group_steps[key]

    def settings(self, position: int, settings: dict[str, Any], members: list[_Parameter]) -> Step:
        """One group may take several stored ones, as when stages are joined, if they are alike."""
        keys = (self._group_of.get(self._key(member)) for member in members)
        first, *others = [k for k in dict.fromkeys(keys) if k is not None] or [
            _group_key(position, members)
        ]
        for other in others:
            if self._settings_of(other) == self._settings_of(first):
                self._take(other, {})
            elif self._plan.strict:
                raise MismatchError(
                    f"{name_of(self._path)}: one group holds parameters that were saved with "
                    f"different settings, in the groups of {first} and {other}"
                )
        return self._take(first, settings)


def _load(optimizer: Any, state: State, restored: dict[str, Any], tensors: dict[int, Any]) -> None:
    """load_state_dict() casts slots to their parameter's dtype, which would lose their bits."""
    preserving = getattr(torch.optim, "preserve_state_dtype_on_load", nullcontext)
    with preserving():
        state.load(restored)
    for number, tensor in tensors.items():
        for name, ours in restored["state"].get(number, {}).items():
            theirs = optimizer.state.get(tensor, {}).get(name)
            both = torch.is_tensor(ours) and torch.is_tensor(theirs)
            if both and name != "step" and theirs.dtype != ours.dtype:
                optimizer.state[tensor][name] = ours.to(theirs.device)


def plan(outer: Plan, optimizer: Any, state: State, path: Keys, place: Place) -> Step:
    planner, current = _Planner(outer, path, place, _is_elementwise(optimizer)), state.tree
    groups = list(_groups(optimizer, state, outer.survey))
    parameters = {p.number: p for _, members in groups for p in members}
    slots = {n: planner.slots(p, current["state"].get(n, {})) for n, p in parameters.items()}
    settings = [planner.settings(position, *group) for position, group in enumerate(groups)]
    # An optimizer of one's own may keep more, beside its parameters' slots or beside its groups.
    shared = planner.shared({k: v for k, v in current["state"].items() if k not in parameters})
    rest = {key: value for key, value in current.items() if key not in ("state", "param_groups")}
    rest_step = outer.fields(
        rest, path, Place(place.mark, in_state=True), ("state", "param_groups")
    )

    def step() -> Result:
        restored = rest_step().value
        restored["state"] = shared().value
        restored["state"].update({n: found for n, s in slots.items() if (found := s().value)})
        restored["param_groups"] = [
            {**inner().value, **{key: own[key] for key in _POSITIONAL if key in own}}
            for inner, own in zip(settings, current["param_groups"], strict=True)
        ]
        _load(optimizer, state, restored, {n: p.tensor for n, p in parameters.items()})
        return Result(optimizer)

    return step

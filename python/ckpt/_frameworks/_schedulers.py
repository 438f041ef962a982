"""Learning-rate schedulers, whose lists have an item for each of their optimizer's groups.

Groups are restored by their parameters' names, so those lists must follow them.
"""

import contextlib
import copy
from collections.abc import Callable
from typing import Any, NamedTuple

from ckpt._trees._arrays import Place, Result, Step
from ckpt._trees._match import Matcher
from ckpt._trees._states import is_optimizer
from ckpt._trees._tree import Keys, name_of, segment
from ckpt._trees._values import is_plain

_PER_GROUP = frozenset(
    {"base_lrs", "_last_lr", "lr_lambdas", "min_lrs", "max_lrs", "base_momentums", "max_momentums"}
)
_NOT_PER_GROUP = frozenset({"_schedulers", "_milestones", "milestones", "_schedule_phases"})


class Order(NamedTuple):
    sources: list[int]  # for each group, its position when it was saved
    stored: int  # how many groups there were


Orders = dict[int, Order | None]  # by `identity_of`; None if the order cannot be told


def identity_of(optimizer: Any) -> int:
    """The same for an optimizer and its wrappers."""
    return id(next(iter(optimizer.param_groups), optimizer))


def optimizer_of(scheduler: Any, depth: int = 2) -> Any:
    """Any object that refers to an optimizer, or wraps one that does, may be a scheduler."""
    attributes = getattr(scheduler, "__dict__", {})
    found = next(filter(is_optimizer, attributes.values()), None)
    for inner in attributes.values() if depth else ():
        if found is None and hasattr(type(inner), "state_dict"):
            found = optimizer_of(inner, depth - 1)
    return found


def _is_list(value: Any, length: int) -> bool:
    return type(value) in (list, tuple) and len(value) == length


def _as_stored(state: Any, order: Order) -> Any:
    """The target's state with its lists in the stored order, so that their items match by name."""
    if type(state) is list:
        return [_as_stored(item, order) for item in state]
    if type(state) is not dict:
        return state

    def moved(key: Any, value: Any) -> Any:
        if key not in _PER_GROUP or not _is_list(value, len(order.sources)):
            return _as_stored(value, order)
        items = dict(zip(order.sources, value, strict=True))
        return type(value)(items.get(position) for position in range(order.stored))

    return {key: moved(key, value) for key, value in state.items()}


class _Follower:
    def __init__(self, matcher: Matcher, order: Order) -> None:
        self._matcher, self._order = matcher, order

    def _moved(self, items: Any) -> Any:
        """Groups that were one must not share a tensor."""
        sources = self._order.sources
        return type(items)(
            copy.deepcopy(items[at]) if at in sources[:i] else items[at]
            for i, at in enumerate(sources)
        )

    def _is_per_group(self, stored: Any, fresh: Any, path: Keys) -> bool:
        """For a scheduler of one's own, the target shows it where the list is a setting."""
        key, moved = segment(path[-1]), self._moved(stored)
        if key in _PER_GROUP or key in _NOT_PER_GROUP:
            return key in _PER_GROUP
        if any(type(item) is dict and not _PER_GROUP.isdisjoint(item) for item in stored):
            return False
        if is_plain([stored, fresh]) and (moved in (stored, fresh) or stored == fresh):
            return bool(moved == fresh)
        if not {"lr", "lrs"}.isdisjoint(key.lower().split("_")):
            return True
        self._doubt(path)
        return False

    def _doubt(self, path: Keys) -> None:
        self._matcher.warn(
            "the optimizer's groups are in another order than at the save, but these keep the "
            "stored order, as nothing shows that they have an item for each group",
            [name_of(path)],
        )

    def follow(self, stored: Any, fresh: Any, path: Keys) -> Any:
        if type(stored) is list:
            own = dict(enumerate(fresh)) if type(fresh) is list else {}
            return [self.follow(item, own.get(i), (*path, i)) for i, item in enumerate(stored)]
        if type(stored) is not dict:
            return stored
        result, own = {}, fresh if type(fresh) is dict else {}
        for key, value in stored.items():
            at, count = (*path, key), self._order.stored
            if _is_list(value, count) and self._is_per_group(value, own.get(key), at):
                result[key] = self._moved(value)
            else:
                result[key] = self.follow(value, own.get(key), at)
                if getattr(value, "shape", ())[:1] == (count,):
                    self._doubt(at)
        return result


def _base_rates(state: Any) -> list[list[float]]:
    """Of a scheduler, and of those that it holds."""
    if type(state) is dict and type(state.get("base_lrs")) is list:
        with contextlib.suppress(TypeError, ValueError):
            return [[float(rate) for rate in state["base_lrs"]]]
    inner = state.values() if type(state) is dict else state if type(state) is list else ()
    return [rates for item in inner for rates in _base_rates(item)]


def plan(
    matcher: Matcher,
    fields: Callable[[dict[Any, Any], Keys, Place], Step],
    optimizer: Any,
    state: dict[Any, Any],
    path: Keys,
    place: Place,
    orders: Orders,
) -> Step:
    """Call after the optimizers are planned."""
    in_tree, order = identity_of(optimizer) in orders, orders.get(identity_of(optimizer))
    if order is not None and order.sources != list(range(order.stored)):
        inner, follower = fields(_as_stored(state, order), path, place), _Follower(matcher, order)
        return lambda: Result(follower.follow(inner().value, state, path))
    inner = fields(state, path, place)
    if order is not None:
        return inner
    own = _base_rates(state)

    def step() -> Result:
        """Where the order is not known, the rates that the target began with may give it away."""
        restored = inner().value
        for ours, theirs in zip(own, _base_rates(restored), strict=False):
            if ours != theirs and (in_tree or sorted(ours) == sorted(theirs)):
                text = "these schedulers get the rates of other parameter groups than their own"
                matcher.warn(text, [name_of(path)])
                break
        return Result(restored)

    return step

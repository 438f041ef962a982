"""Each sort of container as a Branch.

Its facts hold what its type and items do not:

    as          "defaultdict", "Namespace", "SimpleNamespace" or "Size"
    factory     the name of a defaultdict's factory
    maxlen      of a deque
    subclass, dataclass, registered
                the name of its class, under the key that says what sort of class it is
    attributes  its own attributes that are plain values
    metadata    a PyTorch state dict's `_metadata`: for each module a version, or a dict
    keys        those of its keys that have classes of their own, such as enums
"""

import argparse
import array
import copy
import dataclasses
import functools
import sys
from collections import Counter, OrderedDict, UserDict, defaultdict, deque
from collections.abc import Callable, Mapping, MutableMapping, MutableSequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from ckpt._frameworks import _pytrees
from ckpt._trees._classes import label_of, registered
from ckpt._trees._tree import Branch, Facts, Keys, name_of
from ckpt._trees._values import MAX_DEPTH, TYPES, Finder, from_json, is_plain, to_json

NAMESPACES = {kind.__name__: kind for kind in (argparse.Namespace, SimpleNamespace)}
FACTORIES = {
    label_of(kind): kind
    for kind in (bool, int, float, str, bytes, list, tuple, set, dict, Counter, OrderedDict, deque)
}
_USUAL_KEYS = frozenset({str, int})
_STANDARD = frozenset({dict, OrderedDict, Counter, defaultdict, list, tuple, deque})


def _attributes(value: Any, items: Mapping[Any, Any]) -> dict[str, Any]:
    """Less those that mirror items. Of a mapping that is not a dict, they hold the items."""
    if not (isinstance(value, (*_STANDARD, UserDict)) or dataclasses.is_dataclass(value)):
        return {}
    skipped = ("__orig_class__", "data") if isinstance(value, UserDict) else ("__orig_class__",)
    own = getattr(value, "__dict__", {})
    return {key: item for key, item in own.items() if key not in items and key not in skipped}


def _is_metadata(key: str, value: Any) -> bool:
    if key != "_metadata" or not isinstance(value, dict):
        return False
    return all(type(k) is str and type(v) is dict and is_plain(v) for k, v in value.items())


def unstored(value: Any, branch: Branch) -> list[str]:
    """The attributes that the facts cannot hold."""
    if type(value) in (dict, list, tuple, Branch) or _pytrees.is_node(value):
        return []
    attributes = _attributes(value, branch.items)
    return [k for k, v in attributes.items() if not (is_plain(v) or _is_metadata(k, v))]


def metadata_fact(metadata: Mapping[str, Any]) -> dict[str, Any]:
    return {
        prefix: own["version"]
        if len(own) == 1 and type(own.get("version")) is int
        else to_json(own)
        for prefix, own in metadata.items()
    }


def attributes_in(facts: Facts, find: Finder | None = None) -> dict[str, Any]:
    found = {key: from_json(data, find) for key, data in facts.get("attributes", {}).items()}
    if "metadata" in facts:
        found["_metadata"] = OrderedDict(
            (prefix, {"version": own} if type(own) is int else from_json(own))
            for prefix, own in facts["metadata"].items()
        )
    return found


def _facts(value: Any, items: Mapping[Any, Any], sort: str | None) -> dict[str, Any]:
    facts: dict[str, Any] = {sort: label_of(type(value))} if sort else {}
    for key, item in _attributes(value, items).items():
        if _is_metadata(key, item):
            facts["metadata"] = metadata_fact(item)
        elif is_plain(item):
            facts.setdefault("attributes", {})[key] = to_json(item)
    return facts


def _with_plain_keys(branch: Branch, path: Keys) -> Branch:
    """Enums and the like go by their values."""
    if _USUAL_KEYS.issuperset(map(type, branch.items)):
        return branch
    originals, typed = {}, []
    for original in branch.items:
        key = original.item() if isinstance(original, np.generic) else original
        key = tuple(key) if label_of(type(key)) == "torch.Size" else key
        if not is_plain(key):
            raise TypeError(
                f"{name_of((*path, key))}: a key must be a plain value, not {type(key).__name__}"
            )
        if type(key) not in TYPES and to_json(key := from_json(data := to_json(key))) != data:
            typed.append(data)
        originals[key] = original
    if len(originals) < len(branch.items):
        raise ValueError(f"{name_of(path)}: two of its keys have the same value")
    assign = branch.assign
    return branch._replace(
        items={key: branch.items[original] for key, original in originals.items()},
        rebuild=lambda new: branch.rebuild({originals.get(k, k): v for k, v in new.items()}),
        assign=assign and (lambda key, item: assign(originals.get(key, key), item)),
        facts={**branch.facts, "keys": typed} if typed else branch.facts,
    )


def _rebuild_mapping(original: Any, items: dict[Any, Any]) -> Any:
    if not isinstance(original, dict):
        return type(original)(items)
    result = copy.copy(original)
    result.clear()
    for key, value in items.items():
        result[key] = value
    return result


def _mapping(value: Any) -> Branch:
    kind = type(value)
    sort = None if kind in _STANDARD or _pytrees.is_node(value) else "subclass"
    facts = _facts(value, value, sort)
    if isinstance(value, defaultdict):
        factory: Any = value.default_factory
        label = label_of(factory) if isinstance(factory, type) else factory and "a function"
        facts |= {"as": "defaultdict", "factory": label}
    return Branch(
        kind.__name__ if kind in (OrderedDict, Counter) else "dict",
        value,
        functools.partial(_rebuild_mapping, value),
        value.__setitem__ if isinstance(value, MutableMapping) else None,
        facts=facts,
    )


def _keeping_attributes(value: Any, make: Callable[[Any], Any]) -> Callable[[dict[Any, Any]], Any]:
    def rebuild(items: dict[Any, Any]) -> Any:
        result = make(items.values())
        if attributes := getattr(value, "__dict__", None):
            vars(result).update(attributes)
        return result

    return rebuild


def _sequence(value: Any) -> Branch:
    kind = type(value)
    if isinstance(value, tuple) and hasattr(kind, "_fields"):
        items = dict(zip(kind._fields, value, strict=True))
        rebuild = _keeping_attributes(value, kind._make)
        facts = _facts(value, items, None)
        return Branch("namedtuple", items, rebuild, None, kind.__name__, facts, fixed=True)
    items = dict(enumerate(value))
    if kind is list or kind is tuple:
        assign = getattr(value, "__setitem__", None)
        return Branch(kind.__name__, items, lambda new: kind(new.values()), assign)
    facts = _facts(value, items, None if kind is deque else "subclass")
    if isinstance(value, tuple):
        facts = {"as": "Size"} if label_of(kind) == "torch.Size" else facts
        return Branch("tuple", items, _keeping_attributes(value, kind), facts=facts)

    def remake(new: Any) -> Any:
        base: Any = list if isinstance(value, list) else deque
        result = base.__new__(kind)
        base.__init__(result, new, *([value.maxlen] if base is deque else []))
        return result

    if isinstance(value, deque):
        facts["maxlen"] = value.maxlen
    name = "deque" if isinstance(value, deque) else "list"
    return Branch(name, items, _keeping_attributes(value, remake), value.__setitem__, facts=facts)


def _other_sequence(value: Any) -> Branch:
    """Such as a UserList, or OmegaConf's ListConfig. Its attributes hold its items."""
    items, kind = dict(enumerate(value)), type(value)
    facts = {"subclass": label_of(kind)}
    return Branch("list", items, lambda new: kind([*new.values()]), value.__setitem__, facts=facts)


def _record(value: Any, items: dict[str, Any], facts: Facts, mutable: bool) -> Branch:
    def rebuild(new: dict[str, Any]) -> Any:
        result = copy.copy(value)
        for key, item in new.items():
            object.__setattr__(result, key, item)
        return result

    assign = functools.partial(object.__setattr__, value) if mutable else None
    return Branch("dict", items, rebuild, assign, facts=facts, fixed="dataclass" in facts)


def _dataclass(value: Any) -> Branch:
    names = [field.name for field in dataclasses.fields(value)]
    items = {name: getattr(value, name) for name in names if hasattr(value, name)}
    frozen = type(value).__dataclass_params__.frozen
    return _record(value, items, _facts(value, items, "dataclass"), not frozen)


def _namespace(value: Any) -> Branch | None:
    for name, kind in NAMESPACES.items():
        if isinstance(value, kind):
            facts = {"as": name} | _facts(value, {}, None if type(value) is kind else "subclass")
            return _record(value, dict(vars(value)), facts, True)
    return None


def registered_branch(value: Any, path: Keys) -> Branch:
    """A state that is not a dict goes under the key "value"."""
    kind = type(value)
    state, from_state = registered[kind].to_state(value), registered[kind].from_state
    facts: dict[str, Any] = {"registered": label_of(kind)}
    if type(state) is kind or len(path) > MAX_DEPTH:
        raise ValueError(f"{name_of(path[:8])}: the to_state of {kind.__name__} never ends")
    if type(state) is dict:
        return _with_plain_keys(Branch("dict", state, from_state, facts=facts), path)
    facts["wrapped"] = True
    return Branch("dict", {"value": state}, lambda new: from_state(new["value"]), facts=facts)


def branch_of(value: Any, path: Keys) -> Branch | None:
    if len(path) > MAX_DEPTH:
        raise ValueError(
            f"{name_of(path[:8])}/...: the tree holds itself, or is over {MAX_DEPTH} levels deep"
        )
    if type(value) is dict:
        return _with_plain_keys(Branch("dict", value, dict, value.__setitem__), path)
    if "flax.nnx" in sys.modules and (branch := _pytrees.nnx_branch(value)):
        return branch
    if isinstance(value, Mapping):
        return _with_plain_keys(_mapping(value), path)
    if isinstance(value, list | tuple | deque):
        return _sequence(value)
    if _pytrees.is_node(value):
        return _pytrees.branch(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _dataclass(value)
    if isinstance(value, MutableSequence) and not isinstance(value, array.array | bytearray):
        return _other_sequence(value)
    return _namespace(value)

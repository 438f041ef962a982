"""The containers that a tree is made of, and the names of its leaves."""

import copy
import functools
import sys
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from typing import Any, NamedTuple

import numpy as np

from ckpt._trees._values import MAX_DEPTH, is_plain

Keys = tuple[Any, ...]  # the way from the root to a leaf

_DICT_TYPES: dict[type, str] = {OrderedDict: "OrderedDict", Counter: "Counter"}
_USUAL_KEYS = frozenset({str, int})
SEQUENCE_TYPES = ("list", "tuple", "deque")


def segment(key: Any) -> str:
    return key if type(key) is str else str(key)


def name_of(path: Keys) -> str:
    try:
        return "/".join(path) if path else "value"
    except TypeError:
        return "/".join(map(segment, path))


def names_under(path: Keys, keys: Iterable[Any]) -> list[str]:
    prefix = f"{name_of(path)}/" if path else ""
    return [prefix + (key if type(key) is str else str(key)) for key in keys]


def located(error: Exception, path: Keys) -> Exception:
    kind = TypeError if isinstance(error, TypeError) else ValueError
    return kind(f"{name_of(path)}: {error}")


def not_a_leaf(value: object, path: Keys) -> TypeError:
    kind = type(value)
    name = f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
    return TypeError(
        f"{name_of(path)}: a value of type {name} cannot be stored, and nothing is pickled. A leaf "
        "is an array, None, bool, int, float, str, bytes, or has state_dict and load_state_dict"
    )


class Branch(NamedTuple):
    """A container, seen as a mapping."""

    type: str
    items: Mapping[Any, Any]
    rebuild: Callable[[dict[Any, Any]], Any]  # a new container of its type, with other items
    mutable: bool = False
    label: str = ""


def _rebuild_mapping(original: Any, items: dict[Any, Any]) -> Any:
    if not isinstance(original, dict):
        return type(original)(items)
    result = copy.copy(original)
    result.clear()
    for key, value in items.items():
        result[key] = value
    return result


def _plain_keys(mapping: Mapping[Any, Any], path: Keys) -> Mapping[Any, Any]:
    if _USUAL_KEYS.issuperset(map(type, mapping)):
        return mapping
    items = {k.item() if isinstance(k, np.generic) else k: v for k, v in mapping.items()}
    for key in items:
        if not is_plain(key):
            raise TypeError(
                f"{name_of((*path, key))}: a key must be a plain value, not {type(key).__name__}"
            )
    return items


def _sequence(value: Any) -> Branch:
    kind = type(value)
    if isinstance(value, tuple) and hasattr(kind, "_fields"):
        items = dict(zip(kind._fields, value, strict=True))
        return Branch(
            "namedtuple", items, lambda new: kind._make(map(new.get, items)), label=kind.__name__
        )
    items = dict(enumerate(value))
    if isinstance(value, deque):
        return Branch("deque", items, lambda new: kind(new.values(), value.maxlen), True)
    mutable = isinstance(value, list)
    return Branch("list" if mutable else "tuple", items, lambda new: kind(new.values()), mutable)


def _jax_node(value: Any) -> Branch | None:
    """A class that is registered with JAX, such as a Flax TrainState. It is stored as a dict."""
    jax = sys.modules.get("jax")
    if jax is None or jax.tree_util.all_leaves([value]):
        return None
    visits = iter([False])
    children, structure = jax.tree_util.tree_flatten_with_path(
        value, is_leaf=lambda _: next(visits, True)
    )

    def key_of(entry: Any) -> Any:
        return next(
            (getattr(entry, f) for f in ("name", "key", "idx") if hasattr(entry, f)), str(entry)
        )

    items = {key_of(entry): child for (entry,), child in children}
    return Branch("dict", items, lambda new: structure.unflatten([new[key] for key in items]))


def branch_of(value: Any, path: Keys) -> Branch | None:
    if len(path) > MAX_DEPTH:
        raise ValueError(
            f"{name_of(path[:8])}/...: the tree holds itself, or is over {MAX_DEPTH} levels deep"
        )
    if type(value) is dict:
        return Branch("dict", _plain_keys(value, path), dict, True)
    if isinstance(value, Mapping):
        rebuild = functools.partial(_rebuild_mapping, value)
        kind = _DICT_TYPES.get(type(value), "dict")
        return Branch(kind, _plain_keys(value, path), rebuild, isinstance(value, MutableMapping))
    if isinstance(value, list | tuple | deque):
        return _sequence(value)
    return _jax_node(value)

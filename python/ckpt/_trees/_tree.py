"""The parts that a tree is made of, and the names of its leaves."""

from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from ckpt._trees._classes import label_of

Keys = tuple[Any, ...]  # the way from the root to a leaf
# What defines a container besides its type and its items, as JSON. See `_containers`.
Facts = Mapping[str, Any]
NO_FACTS: Facts = MappingProxyType({})

DICT_TYPES = ("dict", "OrderedDict", "Counter")
SEQUENCE_TYPES = ("list", "tuple", "deque")


def segment(key: Any) -> str:
    if type(key) is frozenset:  # whose order differs between processes
        return str(sorted(map(segment, key)))
    return key if type(key) is str else str(key)


def name_of(path: Keys) -> str:
    try:
        return "/".join(path) if path else "value"
    except TypeError:
        return "/".join(map(segment, path))


def names_under(path: Keys, keys: Iterable[Any]) -> list[str]:
    prefix = f"{name_of(path)}/" if path else ""
    return [prefix + (key if type(key) is str else segment(key)) for key in keys]


def located(error: Exception, path: Keys) -> Exception:
    kind = TypeError if isinstance(error, TypeError) else ValueError
    return kind(f"{name_of(path)}: {error}")


def not_a_leaf(value: object, path: Keys) -> TypeError:
    name = label_of(type(value))
    return TypeError(
        f"{name_of(path)}: a value of type {name} cannot be stored, and nothing is pickled. A leaf "
        "is an array, a plain value, or has state_dict and load_state_dict. For another class, "
        "call ckpt.register"
    )


class Branch(NamedTuple):
    """A container, seen as a mapping."""

    type: str
    items: Mapping[Any, Any]
    rebuild: Callable[[dict[Any, Any]], Any]  # a new container of its type, with other items
    assign: Callable[[Any, Any], object] | None = None  # None if it cannot be changed
    label: str = ""
    facts: Facts = NO_FACTS
    fixed: bool = False  # its class says what keys it has
    absorbs: bool = False  # new JAX arrays are assigned to it, as it is made to hold them


class State(NamedTuple):
    """What an object gives to be saved, and how it takes that back."""

    tree: Any
    load: Callable[[Any], Any]


class Parts(NamedTuple):
    """A tensor that is stored as a container of simpler ones."""

    type: str
    items: dict[str, Any]
    facts: Facts = NO_FACTS


class ParameterName(NamedTuple):
    in_tree: str
    in_module: str

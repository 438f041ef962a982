"""The program's own classes. A checkpoint gives a class's name, and never causes an import: the
name only selects among the classes that were registered, or that the target shows."""

import contextlib
import dataclasses
import enum
import typing
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

T = TypeVar("T")

# How to get the plain value out of an instance of a subclass, whatever the subclass overrides.
BASES: dict[type, Callable[[Any], Any]] = {
    int: int.__int__,
    float: float.__float__,
    str: str.__str__,
    bytes: lambda value: bytes(memoryview(value)),
}


class Conversion(NamedTuple):
    to_state: Callable[[Any], Any]
    from_state: Callable[[Any], Any]


registered: dict[type, Conversion] = {}


def register(cls: type[T], to_state: Callable[[T], Any], from_state: Callable[[Any], T]) -> None:
    """Lets trees hold instances of `cls`, though not of its subclasses.

    to_state: gives an instance's state: an array, a plain value, or a tree of them.
    from_state: makes an instance from such a state. A program that has not registered the class
        loads the state itself.
    """
    if not isinstance(cls, type):
        raise TypeError(f"register takes a class, not {cls!r}")
    if not (callable(to_state) and callable(from_state)):
        raise TypeError("to_state and from_state must be functions")
    if cls in (*BASES, bool, type(None), dict, list, tuple) or label_of(cls) in _ARRAYS:
        raise ValueError(f"{cls.__name__} is stored as it is, and cannot be registered")
    registered[cls] = Conversion(to_state, from_state)


_ARRAYS = ("numpy.ndarray", "torch.Tensor", "torch.nn.parameter.Parameter")


def label_of(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")


def base_of(kind: type) -> type | None:
    """The plain type that this is a subclass of."""
    return next((base for base in BASES if issubclass(kind, base)), None)


def cast(kind: Any, value: Any, member: str | None = None) -> Any:
    """`value` as an enum or a subclass of a plain type. ValueError if the enum lacks it.

    An enum goes by its member's name first, since `auto()` renumbers members as they are added.
    """
    if issubclass(kind, enum.Enum):
        return kind[member] if member in kind.__members__ else kind(value)
    base: Any = base_of(kind)
    if type(value) is not base:
        return value
    return kind(value) if issubclass(kind, np.generic) else base.__new__(kind, value)


class Classes:
    """Those that one call knows."""

    def __init__(self) -> None:
        self._known = {label_of(kind): kind for kind in registered}
        self.unknown: list[str] = []
        """The names that were asked for in vain."""

    def find(self, label: str) -> Any:
        if label not in self._known:
            self.unknown.append(label)
        return self._known.get(label)

    def add(self, kind: Any) -> None:
        """Takes a class or an annotation, and follows a dataclass's annotations."""
        for argument in typing.get_args(kind):
            self.add(argument)
        if not isinstance(kind, type) or typing.get_origin(kind) or label_of(kind) in self._known:
            return
        self._known[label_of(kind)] = kind
        if dataclasses.is_dataclass(kind):
            hints = [field.type for field in dataclasses.fields(kind)]
            with contextlib.suppress(NameError, TypeError):  # a name that only a checker sees
                hints = list(typing.get_type_hints(kind).values())
            for hint in hints:
                self.add(hint)

    def add_all_in(self, value: Any) -> None:
        """Takes a plain value."""
        kind = type(value)
        if kind in (list, tuple, set, frozenset, dict):
            for item in (*value, *value.values()) if kind is dict else value:
                if type(item) not in BASES:
                    self.add_all_in(item)
        elif kind not in BASES:
            self.add(kind)

"""Makes new values out of what is stored: all of a load, and the parts that a target lacks."""

import functools
from collections import Counter, OrderedDict, deque, namedtuple
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckpt._ffi import _abi
from ckpt._ffi._checkpoint import Checkpoint
from ckpt._ffi._errors import FormatError
from ckpt._ffi._marks import PER_REPLICA, Kind
from ckpt._ffi._memory import DTYPES, Form, View, array_at
from ckpt._ffi._reader import Entry
from ckpt._frameworks import _numpy, _registry
from ckpt._trees import _values
from ckpt._trees._structure import Node, Stored, Tree
from ckpt._trees._tree import SEQUENCE_TYPES, Keys, names_under

Getter = Callable[[], Any]  # gives the value, once the restore has run
Maker = Callable[[Keys, Entry], Any]  # gives an empty tensor, placed as the caller needs it

_CONTAINERS: dict[str, Callable[[Any], Any]] = {
    "dict": dict,
    "OrderedDict": OrderedDict,
    "Counter": Counter,
    "list": list,
    "tuple": tuple,
    "deque": deque,
}
_form = functools.lru_cache(maxsize=4096)(Form)  # equal forms are then one object
_make_class: Callable[..., Any] = namedtuple


class Unfilled(Exception):
    """From a getter: this is a new replica, for which nothing is stored."""


@functools.lru_cache(maxsize=256)
def _namedtuple(label: str, fields: tuple[str, ...]) -> Any:
    """A class of the same name and fields. Importing the real one would let a file run code."""
    try:
        return _make_class(label, fields, rename=True)._make
    except ValueError:
        return tuple


def _decode(name: str, tag: str, array: NDArray[Any]) -> Any:
    try:
        return _values.decode(tag, array)
    except (RecursionError, TypeError, ValueError) as error:
        raise FormatError(f"{name}: it is not a valid {tag} value: {error}") from error


class Builder:
    """`routed`: this process may get another component than the first, of another shape."""

    def __init__(
        self, stored: Stored, checkpoint: Checkpoint, routed: bool, framework: str | None = None
    ) -> None:
        self._stored, self._checkpoint = stored, checkpoint
        self._routed, self._framework = routed, framework
        self._batches = not routed
        self._made: dict[tuple[int, int, Kind], tuple[View, Getter]] = {}

    def build(self, tree: Tree, path: Keys, kind: Kind, make: Maker | None = None) -> Getter:
        if not isinstance(tree, Node):
            name = self._stored.name(path)
            entry = self._stored.reader.entries[name]
            if make and tree not in _values.TAGS and not self._shape_unknown(entry, kind):
                return self._into(name, make(path, entry), kind)
            return self.leaf(name, tree, entry, kind)
        if not make and (items := self._batch(tree, path, kind)):
            return lambda: self._container(tree, items)
        make = None if tree.type == "sparse" else make
        getters = {
            key: self.build(child, (*path, key), kind, make) for key, child in tree.children.items()
        }
        return lambda: self._container(tree, {key: get() for key, get in getters.items()})

    def _batch(self, node: Node, path: Keys, kind: Kind) -> dict[Any, Any] | None:
        """A short cut for a container of untied arrays that can exist before they are filled."""
        tags, stored = set(node.children.values()), self._stored
        if not self._batches or kind == PER_REPLICA or len(tags) != 1:
            return None
        tag = tags.pop()
        if tag not in ("", "numpy", "torch"):
            return None
        names = names_under(path, node.children)
        if stored.renamed or not stored.reader.tied.isdisjoint(names):
            return None
        framework = _registry.named(self._framework or tag or "numpy")
        entries = map(stored.reader.entries.__getitem__, names)
        batch = framework.empty_batch([_form(entry.dtype, entry.shape) for entry in entries])
        if batch is None:
            return None
        self._checkpoint.track_batch(names, batch, kind)
        return dict(zip(node.children, batch.owners, strict=True))

    def _container(self, node: Node, items: dict[Any, Any]) -> Any:
        if node.type in SEQUENCE_TYPES:
            return _CONTAINERS[node.type](map(items.get, range(max(items, default=-1) + 1)))
        if node.type == "namedtuple":
            return _namedtuple(node.label, tuple(items))(items.values())
        if node.type == "groups":
            return list(items.values())
        if node.type == "sparse" and self._framework in (None, "torch", "pt"):
            _registry.named("torch")
            from ckpt._frameworks import _sparse

            return _sparse.assemble(items)
        return _CONTAINERS.get(node.type, dict)(items)

    def _into(self, name: str, array: Any, kind: Kind) -> Getter:
        contents, _ = _registry.named("torch").target(array, False)
        if contents is not None and not isinstance(contents, dict):
            self._checkpoint.track(name, contents, kind)
        return lambda: array

    def _shape_unknown(self, entry: Entry, kind: Kind) -> bool:
        if kind == PER_REPLICA:
            return True
        several = self._routed and entry.component_count > 1 and not entry.tiled
        return several and kind.code != _abi.SYNC_ON_READ and entry.kind != _abi.SYNC_ON_READ

    def leaf(self, name: str, tag: str, entry: Entry, kind: Kind) -> Getter:
        if tag in _values.TAGS and _values.fits(tag, DTYPES[entry.dtype], len(entry.shape)):
            array = self._array(name, _numpy, "", entry, kind)
            return lambda: _decode(name, tag, array())
        family = tag.partition(" ")[0]
        saved_by = family if family in ("torch", "jax") else "numpy"
        return self._array(name, _registry.named(self._framework or saved_by), tag, entry, kind)

    def _array(
        self, name: str, framework: _registry.Framework, tag: str, entry: Entry, kind: Kind
    ) -> Getter:
        if self._shape_unknown(entry, kind):
            filled = self._checkpoint.track_unfilled(name, entry.dtype, kind)
            return lambda: self._copied(filled(), framework, tag, entry.dtype)
        key = (entry.variable, entry.component, kind)
        if key not in self._made:
            self._made[key] = self.allocate(name, framework, tag, entry)
        view, get = self._made[key]
        if view.owner is not None:
            self._checkpoint.track(name, view, kind)
        return get

    def allocate(
        self, name: str, framework: _registry.Framework, tag: str, entry: Entry
    ) -> tuple[View, Getter]:
        """A view with no owner is not to be filled."""
        return framework.empty(entry.dtype, entry.shape, tag)

    @staticmethod
    def _copied(
        value: NDArray[Any] | None, framework: _registry.Framework, tag: str, dtype: int
    ) -> Any:
        if value is None:
            raise Unfilled
        view, get = framework.empty(dtype, value.shape, tag)
        np.copyto(array_at(view.address, dtype, value.shape), value)
        return get()

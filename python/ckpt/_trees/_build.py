"""Makes new values out of what is stored: all of a load, and the parts that a target lacks."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckpt._ffi._checkpoint import Checkpoint
from ckpt._ffi._errors import FormatError, some
from ckpt._ffi._marks import PER_REPLICA, Kind
from ckpt._ffi._memory import DTYPES, Form, Memory, View, array_at
from ckpt._ffi._reader import Entry
from ckpt._frameworks import _numpy, _registry
from ckpt._trees import _remake, _values
from ckpt._trees._classes import Classes
from ckpt._trees._outline import Node, Tree
from ckpt._trees._structure import Stored
from ckpt._trees._tree import Keys, name_of, names_under

Getter = Callable[[], Any]  # gives the value, once the restore has run
Maker = Callable[[Keys, Entry], Any]  # gives an empty tensor, placed as the caller needs it

_form = functools.lru_cache(maxsize=4096)(Form)  # equal forms are then one object


class Unfilled(Exception):
    """From a getter: this is a new replica, for which nothing is stored."""


def decode(name: str, tag: str, array: NDArray[Any], find: _values.Finder | None = None) -> Any:
    try:
        return _values.decode(tag, array, find)
    except (ArithmeticError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise FormatError(f"{name}: it is not a valid {tag} value: {error}") from error


class Builder:
    def __init__(
        self, stored: Stored, checkpoint: Checkpoint, framework: str | None = None
    ) -> None:
        self._stored, self._checkpoint, self._framework = stored, checkpoint, framework
        self._batches = True
        self.classes = Classes()
        self._losses: dict[str, list[str]] = {}  # the names that each applies to
        self._made: dict[tuple[int, int, Kind], tuple[View, Getter]] = {}

    def warnings(self) -> list[str]:
        """Call after the getters."""
        return [f"{loss}: {some(names)}" for loss, names in self._losses.items()]

    def build(self, tree: Tree, path: Keys, kind: Kind, make: Maker | None = None) -> Getter:
        if not isinstance(tree, Node):
            name = self._stored.name(path)
            entry = self._stored.reader.entries[name]
            if make and tree not in _values.TAGS and not self._shape_unknown(entry, kind):
                return self._into(name, make(path, entry), kind)
            return self.leaf(name, tree, entry, kind)
        if not make and (items := self._batch(tree, path, kind)):
            return lambda: self._container(tree, path, items)
        make = None if tree.is_of_parts() else make
        getters = {
            key: self.build(child, (*path, key), kind, make) for key, child in tree.children.items()
        }
        return lambda: self._container(tree, path, {key: get() for key, get in getters.items()})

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
        entries = list(map(stored.reader.entries.__getitem__, names))
        if any(entry.component_count > 1 and not entry.tiled for entry in entries):
            return None
        batch = framework.empty_batch([_form(entry.dtype, entry.shape) for entry in entries])
        if batch is None:
            return None
        self._checkpoint.track_batch(names, batch, kind)
        return dict(zip(node.children, batch.owners, strict=True))

    def _container(self, node: Node, path: Keys, items: dict[Any, Any]) -> Any:
        tensors = self._framework in (None, "torch", "pt")
        container, loss = _remake.container(node, items, self.classes, tensors, path)
        if loss:
            self._losses.setdefault(loss, []).append(name_of(path))
        return container

    def _into(self, name: str, array: Any, kind: Kind) -> Getter:
        contents, _ = _registry.named("torch").target(array, False)
        if contents is not None and isinstance(contents, Memory):
            self._checkpoint.track(name, contents, kind)
        return lambda: array

    def _shape_unknown(self, entry: Entry, kind: Kind) -> bool:
        """Only the library knows which component this rank gets, and whether it gets any."""
        return kind == PER_REPLICA or len(self._stored.shapes(entry)) > 1

    def leaf(
        self, name: str, tag: str, entry: Entry, kind: Kind, find: _values.Finder | None = None
    ) -> Getter:
        if tag in _values.TAGS and _values.fits(tag, DTYPES[entry.dtype], len(entry.shape)):
            array = self._array(name, _numpy, "", entry, kind)
            return lambda: decode(name, tag, array(), find or self.classes.find)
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

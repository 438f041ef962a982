"""Matches a tree to what is stored: tracks what is filled in place, and plans the rest.

Nothing in the tree changes until the library has checked every name, shape and dtype and filled the
arrays. The steps that are planned here then put plain values in, and hand objects their states.
"""

import contextlib
import copy
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ckpt._distributed._group import Group
from ckpt._ffi import _abi
from ckpt._ffi._checkpoint import Checkpoint
from ckpt._ffi._errors import MismatchError, some
from ckpt._ffi._marks import MIRRORED, PER_REPLICA, PLAIN, SHARDED, Kind, Mark
from ckpt._ffi._memory import CODES, DTYPES, marked
from ckpt._frameworks import _registry
from ckpt._trees import _values
from ckpt._trees._build import Builder, Getter, Maker, Unfilled
from ckpt._trees._states import State, Survey, is_optimizer, is_scheduler
from ckpt._trees._structure import Node, Stored
from ckpt._trees._tree import (
    SEQUENCE_TYPES,
    Branch,
    Keys,
    branch_of,
    located,
    name_of,
    names_under,
    not_a_leaf,
    segment,
)


class Result(NamedTuple):
    value: Any
    # It holds new JAX arrays, so it goes in the report's tree and the caller's stays as it is.
    detached: bool = False


Step = Callable[[], Result]


class Place(NamedTuple):
    """What a subtree inherits."""

    mark: Mark | None = None
    # Within an object's state, the structure is the stored one, and containers are made anew.
    in_state: bool = False
    make: Maker | None = None


class Plan:
    def __init__(
        self,
        survey: Survey,
        stored: Stored,
        checkpoint: Checkpoint,
        group: Group,
        options: _abi.RestoreOptions,
    ) -> None:
        self.survey, self.stored = survey, stored
        self.strict = bool(options.flags & _abi.RESTORE_STRICT)
        self.cast = bool(options.flags & _abi.RESTORE_CAST)
        self._checkpoint, self._group = checkpoint, group
        self._remapped = options.remap != _abi.REMAP_DEFAULT
        self._builder = Builder(stored, checkpoint, routed=group.size > 1 or self._remapped)
        self._kind = MIRRORED if group.size > 1 else PLAIN
        self._newer: list[str] = []
        self._step = self.visit(survey.tree, (), Place())
        checkpoint.forget_ties()

    def finish(self) -> Any:
        """Call after the restore. Returns the tree, or a new one if it could not be changed."""
        return self._step().value if self._step else self.survey.tree

    def warnings(self) -> list[str]:
        text = "nothing is stored for these settings, which keep their values"
        return [f"{text}: {some(self._newer)}"] if self._newer else []

    def visit(self, value: Any, path: Keys, place: Place) -> Step | None:
        """None if the value needs nothing but the restore itself."""
        if framework := _registry.by_type.get(type(value)) or _registry.of(value):
            return self._array(framework, value, path, place)
        if isinstance(value, Mark):
            return self._mark(value, path, place)
        if place.mark and place.mark._kind == SHARDED:
            raise TypeError(f"{name_of(path)}: a Shard must hold an array")
        if _values.is_plain(value) and (step := self._plain(value, path, place)):
            return step
        if type(value) in _values.TYPES:
            self.miss(path)
            return None
        if state := self.survey.state(value):
            return self._object(value, state, path, place)
        branch = branch_of(value, path)
        if branch is None:
            raise not_a_leaf(value, path)
        if place.in_state:
            return self._replaced(value, path, place) or self._stored_branch(branch, path, place)
        return self._branch(value, branch, path, place)

    def _kind_in(self, place: Place) -> Kind:
        return place.mark._kind if place.mark else self._kind

    def _node(self, path: Keys, place: Place) -> Node | None:
        """A rank that gets its own values back also gets its own structure."""
        own = self._group.size == self.stored.ranks or self._kind_in(place) == PER_REPLICA
        return self.stored.node(path, self._group.rank if own and not self._remapped else None)

    def miss(self, path: Keys) -> None:
        """Has the library report a name that nothing is stored for."""
        self._checkpoint.track_unfilled(self.stored.name(path), CODES[np.dtype("u1")], self._kind)

    def _array(
        self, framework: _registry.Framework, array: Any, path: Keys, place: Place
    ) -> Step | None:
        replace = place.in_state and _is_placeholder(array, self.stored.tag(self.stored.name(path)))
        if replace and (step := self._replaced(array, path, place)):
            return step
        mark = place.mark
        try:
            contents, make = framework.target(array, mark is not None)
            if mark and not isinstance(contents, dict):
                contents = marked(contents, mark)
        except (TypeError, ValueError) as error:
            raise located(error, path) from None
        if isinstance(contents, dict):
            return self._sparse(array, contents, path, place)
        if contents is not None:
            self._checkpoint.track(
                self.stored.name(path), contents, mark._kind if mark else self._kind
            )
        if make is None:
            return None
        return lambda: Result(make(), detached=not isinstance(array, np.generic))

    def _sparse(self, tensor: Any, parts: dict[str, Any], path: Keys, place: Place) -> Step | None:
        from ckpt._frameworks import _sparse
        from ckpt._frameworks._dense import code_of

        node = self._node(path, place)
        if node is None or node.type != "sparse":
            self.miss((*path, "values"))
            return None
        found = [self.peek((*path, "layout"), "str")[0], self.peek((*path, "shape"), "int list")[0]]
        wanted = [parts["layout"], list(tensor.shape)]
        dtype = self.stored.reader.entries[self.stored.name((*path, "values"))].dtype
        if not self.cast:
            found, wanted = (
                [*found, DTYPES[dtype].name],
                [*wanted, DTYPES[code_of(tensor.dtype)].name],
            )
        if found != wanted:
            raise MismatchError(f"{name_of(path)}: stored as {found}, but the tensor is {wanted}")
        get = self._builder.build(node, path, self._kind_in(place))

        def step() -> Result:
            with contextlib.suppress(Unfilled):
                _sparse.assign(tensor, get())
            return Result(tensor)

        return step

    def peek(self, path: Keys, tag: str) -> list[Any]:
        """Reads each stored copy of a plain value now, for a plan that depends on it."""
        reader = self.stored.reader
        entry = reader.find(self.stored.name(path))
        if entry is None or not _values.fits(tag, DTYPES[entry.dtype], len(entry.shape)):
            return []
        components = [reader.component(entry, i)[1] for i in range(entry.component_count)]
        return [
            _values.decode(tag, reader.read(e)) for e in ([entry] if entry.tiled else components)
        ]

    def _mark(self, mark: Mark, path: Keys, place: Place) -> Step | None:
        inner = self.visit(mark.value, path, place._replace(mark=mark))
        if inner is None:
            return None

        def step() -> Result:
            value, detached = inner()
            result = copy.copy(mark) if detached else mark
            result.value = value
            return Result(result, detached)

        return step

    def _plain(self, value: Any, path: Keys, place: Place) -> Step | None:
        """A plain value, or a list of them, takes the stored one whatever its type or length."""
        get = self._stored_leaf(value, path, place)
        if get is None and (type(value) is not dict or place.in_state):
            node = self._node(path, place)
            if node is not None and _can_take(value, node, place.in_state):
                get = self._builder.build(node, path, self._kind_in(place), place.make)
        if get is None:
            return None

        def step() -> Result:
            restored = _or_else(get, value)
            if not place.in_state and type(restored) is type(value) and restored is not value:
                if isinstance(value, list):
                    value[:] = restored
                    return Result(value)
                if isinstance(value, dict):
                    value.clear()
                    value.update(restored)
                    return Result(value)
            return Result(restored)

        return step

    def _stored_leaf(self, value: Any, path: Keys, place: Place) -> Getter | None:
        name = self.stored.name(path)
        entry = self.stored.reader.find(name)
        if entry is None or self.stored.is_container(path):
            return None
        tag, dtype = self.stored.tag(name), DTYPES[entry.dtype]
        takes_anything = value is None or place.in_state
        if type(value) is dict and tag not in _values.TAGS and not takes_anything:
            return None
        if not tag or (tag not in _values.TAGS and not takes_anything):
            tag = _values.guess_tag(value, dtype, entry.shape)
        if not (takes_anything or _values.fits(tag, dtype, len(entry.shape))):
            raise MismatchError(
                f"{name}: stored as {dtype} of shape {list(entry.shape)}, but the target is "
                f"a plain {type(value).__name__}"
            )
        if place.make and tag not in _values.TAGS:
            return self._builder.build(tag, path, self._kind_in(place), place.make)
        return self._builder.leaf(name, tag, entry, self._kind_in(place))

    def _replaced(self, value: Any, path: Keys, place: Place) -> Step | None:
        """Within a state, for a part that was of another sort when it was saved."""
        get = self._stored_leaf(None, path, place)
        return None if get is None else lambda: Result(_or_else(get, value))

    def _object(self, value: Any, state: State, path: Keys, place: Place) -> Step:
        if is_optimizer(value):
            from ckpt._frameworks import _optimizers

            if _optimizers.is_standard(value, state):
                return _optimizers.plan(self, value, state, path, place)
        inside = Place(place.mark, in_state=not state.fixed)
        if inside.in_state and type(state.tree) is dict:
            fields = self.settings if is_scheduler(value) else self.fields
            inner = self._replaced(state.tree, path, inside) or fields(state.tree, path, inside)
        else:
            inner = self.visit(state.tree, path, inside) or (lambda: Result(state.tree))

        def step() -> Result:
            state.load(inner().value)
            return Result(value)

        return step

    def fields(
        self, fields: dict[Any, Any], path: Keys, place: Place, skip: Iterable[Any] = ()
    ) -> Step:
        """The top of a state. Stored fields are added, and those that are not stored are missed."""
        branch = branch_of(fields, path)
        assert branch is not None
        return self._stored_branch(branch, path, place, skip)

    def settings(self, fields: dict[Any, Any], path: Keys, place: Place) -> Step:
        """As `fields`, but a plain one that a stored state lacks is kept, with a warning.

        New versions of PyTorch add to its optimizers and schedulers, and old steps must still fit.
        """
        stored = {segment(key).partition("/")[0] for key in self.stored.keys(path)}
        newer = {
            key: value
            for key, value in fields.items()
            if stored and segment(key).partition("/")[0] not in stored and _values.is_plain(value)
        }
        self._newer += names_under(path, newer)
        inner = self.fields({k: v for k, v in fields.items() if k not in newer}, path, place)
        return lambda: Result(newer | inner().value)

    def _stored_branch(
        self, branch: Branch, path: Keys, place: Place, skip: Iterable[Any] = ()
    ) -> Step:
        node, items = self._node(path, place), dict(branch.items)
        extra: dict[Any, Getter] = {}
        if node is not None and branch.type != "namedtuple":
            sequence = branch.type in SEQUENCE_TYPES
            if sequence and node.type in SEQUENCE_TYPES:
                items = {key: item for key, item in items.items() if key in node.children}
            if not sequence or node.type in SEQUENCE_TYPES:
                names = [segment(key) for key in (*items, *skip)]
                known = {*names, *(name.partition("/")[0] for name in names)}
                extra = {
                    key: self._builder.build(child, (*path, key), self._kind_in(place), place.make)
                    for key, child in node.children.items()
                    if segment(key) not in known
                }
        steps = {key: self.visit(item, (*path, key), place) for key, item in items.items()}

        def step() -> Result:
            values = {key: inner().value if inner else items[key] for key, inner in steps.items()}
            for key, get in extra.items():
                with contextlib.suppress(Unfilled):
                    values[key] = get()
            return Result(branch.rebuild(values))

        return step

    def _branch(self, container: Any, branch: Branch, path: Keys, place: Place) -> Step | None:
        items = branch.items
        ordinary = place.mark is None and not self.stored.renamed
        if ordinary and (found := _registry.batch_of(items, target=True)):
            self._checkpoint.track_batch(names_under(path, items), found[1], self._kind)
            return None
        steps = {k: s for k, item in items.items() if (s := self.visit(item, (*path, k), place))}

        def step() -> Result:
            results = {key: inner() for key, inner in steps.items()}
            changed = {key: r for key, r in results.items() if r.value is not items[key]}
            detached = any(result.detached for result in changed.values())
            if branch.mutable:
                for key, result in changed.items():
                    if not result.detached:
                        container[key] = result.value
            if not detached and (branch.mutable or not changed):
                return Result(container)
            values = {key: result.value for key, result in changed.items()}
            return Result(branch.rebuild({**items, **values}), detached)

        return step if steps else None


def _or_else(get: Getter, value: Any) -> Any:
    try:
        return get()
    except Unfilled:
        return value


def _can_take(value: Any, node: Node, in_state: bool) -> bool:
    """Whether a stored container replaces a plain value. If not, its items are matched by name."""
    if value is None or (in_state and not value):
        return True
    if type(value) is dict:
        return node.type == "dict" and node.is_plain()
    return node.type in SEQUENCE_TYPES and (in_state or node.is_plain())


def _is_placeholder(array: Any, tag: str) -> bool:
    """Whether an array in a state is to be replaced rather than filled."""
    unwritable = isinstance(array, np.ndarray) and not array.flags.writeable
    return unwritable or tag in _values.TAGS or 0 in getattr(array, "shape", ())

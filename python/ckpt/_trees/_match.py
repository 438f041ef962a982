"""Matches a tree to what is stored: tracks what is filled in place, and plans the rest.

Nothing in the tree changes until the library has checked every name, shape and dtype and filled the
arrays. The steps that are planned here then put plain values in, and hand objects their states.
This module has the leaves and the containers, and `_objects` the rest.
"""

import contextlib
import copy
import dataclasses
import enum
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from typing import Any

from ckpt._ffi._errors import FormatError, MismatchError
from ckpt._ffi._marks import SHARDED, Mark
from ckpt._ffi._memory import DTYPES
from ckpt._frameworks import _registry
from ckpt._trees import _classes, _values
from ckpt._trees._arrays import ArrayMatcher, Place, Result, Step, or_else
from ckpt._trees._build import Getter, Unfilled
from ckpt._trees._containers import attributes_in, branch_of, registered_branch
from ckpt._trees._outline import Node
from ckpt._trees._tree import (
    SEQUENCE_TYPES,
    Branch,
    Keys,
    name_of,
    names_under,
    not_a_leaf,
    segment,
)


class Matcher(ArrayMatcher):
    def visit(self, value: Any, path: Keys, place: Place) -> Step | None:
        """None if the value needs nothing but the restore itself."""
        if type(value) in _classes.registered:
            return self._registered(value, path, place)
        if framework := _registry.by_type.get(type(value)) or _registry.of(value):
            return self.array(framework, value, path, place)
        if isinstance(value, Mark):
            return self._mark(value, path, place)
        if place.mark and place.mark._kind == SHARDED:
            raise TypeError(f"{name_of(path)}: a Shard must hold an array")
        if _values.is_plain(value):
            if step := self._plain(value, path, place):
                return step
            if type(value) not in (dict, list, tuple):
                self.miss(path)
                return None
        self._pass_over_none(path, place)
        if step := self.object(value, path, place):
            return step
        branch = branch_of(value, path)
        if branch is None:
            raise not_a_leaf(value, path)
        if type(value) not in (dict, list, tuple):
            self.builder.classes.add(type(value))
        if "dataclass" in branch.facts or _is_namespace(branch):
            place = place._replace(in_record=True)
        if place.in_state:
            inner = self.replaced(value, path, place)
            return inner or self._with_facts(self._stored_branch(branch, path, place), path, place)
        step = self._resized(value, branch, path, place) or self._branch(value, branch, path, place)
        if type(value) in (dict, list, tuple):
            return step
        return self._with_facts(step or (lambda: Result(value)), path, place)

    def object(self, value: Any, path: Keys, place: Place) -> Step | None:
        """None unless the value gives and takes a state."""
        raise NotImplementedError

    def _pass_over_none(self, path: Keys, place: Place) -> None:
        """Where some ranks saved None and others a container, the None is not left over."""
        name = self.stored.name(path)
        if self.stored.shadowed.get(name) == "none" and name not in self.passed_over:
            self.passed_over.add(name)
            self.builder.leaf(name, "none", self.stored.reader.entries[name], self.kind_in(place))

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

    def _registered(self, value: Any, path: Keys, place: Place) -> Step:
        """`from_state` makes a new object, so its arrays may have any shape."""
        start, branch = len(self.reshaped), registered_branch(value, path)
        node, inside = self.node(path, place), Place(place.mark, in_state=True)
        if node and node.facts.get("wrapped") != branch.facts.get("wrapped"):
            facts = {**node.facts, "registered": branch.facts["registered"]}
            get = self.build(dataclasses.replace(node, facts=facts), path, inside)
            return lambda: Result(or_else(get, value))
        inner = self.replaced(value, path, place) or self._stored_branch(branch, path, inside)
        del self.reshaped[start:]
        return lambda: Result(or_else(lambda: inner().value, value))

    def _plain(self, value: Any, path: Keys, place: Place) -> Step | None:
        """A plain value, or a list of them, takes the stored one whatever its type or length."""
        self.builder.classes.add_all_in(value)
        get = self._stored_leaf(value, path, place)
        if get is None and (type(value) is not dict or place.in_state or place.in_record):
            node = self.node(path, place)
            if node is not None and _can_take(value, node, place.in_state):
                self._pass_over_none(path, place)
                get = self.build(node, path, place)
        if get is None:
            return None

        def step() -> Result:
            restored = or_else(get, value)
            if not place.in_state and type(restored) is type(value) and restored is not value:
                if isinstance(value, list | bytearray):
                    value[:] = restored
                    return Result(value)
                if isinstance(value, dict | set):
                    value.clear()
                    value.update(restored)
                    return Result(value)
            return Result(restored)

        return step

    def _is_stored_container(self, value: Any, path: Keys, place: Place) -> bool:
        """Where the ranks differed, one with no stored counterpart keeps the sort that it has."""
        if not self.stored.is_container(path):
            return False
        if self.stored.name(path) not in self.stored.shadowed:
            return True
        if (rank := self.source_rank(place)) is not None:
            return isinstance(self.stored.own(path, rank), Node)
        return self.group.size == 1 or type(value) not in _values.TYPES

    def _stored_leaf(self, value: Any, path: Keys, place: Place) -> Getter | None:
        name = self.stored.name(path)
        entry = self.stored.reader.find(name)
        if entry is None or self._is_stored_container(value, path, place):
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
            return self.build(tag, path, place)
        if _values.has_own_class(value) and tag in _values.TAGS:
            return self._of_class(type(value), tag, path, place)
        if tag == "json" and type(value) not in _values.TYPES:
            self.peek(path, tag, self.builder.classes.find)  # fails now, if an enum lacks a member
        return self.noting_classes(
            self.builder.leaf(name, tag, entry, self.kind_in(place)), path, place
        )

    def _of_class(self, kind: type, tag: str, path: Keys, place: Place) -> Getter:
        """The target gives the type. None stays None, as the field may be optional."""
        name = self.stored.name(path)

        def cast(value: Any) -> Any:
            return value if value is None or type(value) is kind else _classes.cast(kind, value)

        try:
            if issubclass(kind, enum.Enum):
                list(map(cast, self.peek(path, tag, lambda _: kind)))
        except ValueError as error:
            raise MismatchError(f"{name}: {error.__cause__ or error}") from None
        entry = self.stored.reader.entries[name]
        get = self.builder.leaf(name, tag, entry, self.kind_in(place), lambda _: kind)
        return lambda: cast(get())

    def replaced(self, value: Any, path: Keys, place: Place) -> Step | None:
        """For a part that was a single leaf when it was saved."""
        if self.stored.name(path) in self.passed_over:
            return None
        get = self._stored_leaf(None, path, place)
        return None if get is None else lambda: Result(or_else(get, value))

    def fields(
        self, fields: dict[Any, Any], path: Keys, place: Place, skip: Iterable[Any] = ()
    ) -> Step:
        """The top of a state. Stored fields are added, and those that are not stored are missed."""
        branch = branch_of(fields, path)
        assert branch is not None
        return self._stored_branch(branch, path, place, skip, top=True)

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
        self.warn(
            "nothing is stored for these settings, which keep their values",
            names_under(path, newer),
        )
        inner = self.fields({k: v for k, v in fields.items() if k not in newer}, path, place)
        return lambda: Result(newer | inner().value)

    def _extras(
        self, node: Node, known: Iterable[Any], path: Keys, place: Place
    ) -> dict[Any, Getter]:
        """The stored items that the target lacks."""
        names = list(map(segment, known))
        taken = {*names, *(name.partition("/")[0] for name in names)}
        typed = {
            _values.from_json(key): _values.from_json(key, self.builder.classes.find)
            for key in node.facts.get("keys", ())
        }
        return {
            typed.get(key, key): self.build(child, (*path, key), place)
            for key, child in node.children.items()
            if segment(key) not in taken
        }

    def _stored_branch(
        self, branch: Branch, path: Keys, place: Place, skip: Iterable[Any] = (), top: bool = False
    ) -> Step:
        """A new container with the stored keys. Only a lack of arrays, or at the top, is missed."""
        node, items = self.node(path, place), dict(branch.items)
        extra: dict[Any, Getter] = {}
        sequence = branch.type in SEQUENCE_TYPES
        if node and not branch.fixed and (not sequence or node.type in SEQUENCE_TYPES):
            stored = {segment(key).partition("/")[0] for key in node.children}
            items = {
                key: item
                for key, item in items.items()
                if segment(key).partition("/")[0] in stored
                or not (sequence or (not top and _values.is_plain(item)))
            }
            extra = self._extras(node, (*items, *skip), path, place)
        steps = {key: self.visit(item, (*path, key), place) for key, item in items.items()}
        maxlen = node.facts.get("maxlen", -1) if node and place.in_state else -1
        own_deque = branch.type == "deque" and maxlen not in (-1, branch.facts["maxlen"])

        def step() -> Result:
            values = {key: inner().value if inner else items[key] for key, inner in steps.items()}
            for key, get in extra.items():
                with contextlib.suppress(Unfilled):
                    values[key] = get()
            return Result(deque(values.values(), maxlen) if own_deque else branch.rebuild(values))

        return step

    def _resized(self, container: Any, branch: Branch, path: Keys, place: Place) -> Step | None:
        """A deque, tally or namespace of plain values takes all that is stored, as a list does."""
        namespace, sequence = _is_namespace(branch), branch.type in SEQUENCE_TYPES
        grows = namespace or sequence or isinstance(container, defaultdict | Counter)
        if type(container) in (dict, list, tuple) or branch.fixed or (branch.items and not grows):
            return None
        node = self.node(path, place) if _values.is_plain(dict(branch.items)) else None
        if node is None or not node.is_plain() or sequence != (node.type in SEQUENCE_TYPES):
            return None
        maxlen = branch.facts.get("maxlen")
        if maxlen is not None and len(node.children) > maxlen:
            raise MismatchError(
                f"{name_of(path)}: stored with {len(node.children)} items, but the deque's maxlen "
                f"is {maxlen}"
            )
        inner = self._stored_branch(branch, path, place, top=namespace)

        def step() -> Result:
            restored = inner().value
            if branch.assign is None:
                return Result(restored)
            own = vars(container) if namespace else container
            own.clear()
            (own.extend if sequence else own.update)(vars(restored) if namespace else restored)
            return Result(container)

        return step

    def _with_facts(self, inner: Step, path: Keys, place: Place) -> Step:
        """Gives a container the stored attributes."""
        facts = self.facts(path, place)
        try:
            attributes = attributes_in(facts, self.builder.classes.find)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise FormatError(f"{name_of(path)}: its attributes are invalid: {error!r}") from error

        def step() -> Result:
            result = inner()
            if attributes and hasattr(result.value, "__dict__"):
                vars(result.value).update(attributes)
            if (
                isinstance(own := result.value, deque)
                and facts.get("maxlen", own.maxlen) != own.maxlen
            ):
                self.warn("these deques were saved with another maxlen", [name_of(path)])
            return result

        return step

    def _branch(self, container: Any, branch: Branch, path: Keys, place: Place) -> Step | None:
        items = branch.items
        if self.batch(items, path, place):
            return None
        steps = {k: s for k, item in items.items() if (s := self.visit(item, (*path, k), place))}

        def step() -> Result:
            results = {key: inner() for key, inner in steps.items()}
            changed = {key: r for key, r in results.items() if r.value is not items[key]}
            detached = not branch.absorbs and any(result.detached for result in changed.values())
            if branch.assign:
                for key, result in changed.items():
                    if branch.absorbs or not result.detached:
                        branch.assign(key, result.value)
            if not detached and (branch.assign or not changed):
                return Result(container)
            values = {key: result.value for key, result in changed.items()}
            return Result(branch.rebuild({**items, **values}), detached)

        return step if steps else None


def _is_namespace(branch: Branch) -> bool:
    return bool(branch.facts.get("as", "").endswith("Namespace"))


def _can_take(value: Any, node: Node, in_state: bool) -> bool:
    """Whether a stored container replaces a plain value. If not, its items are matched by name."""
    if value is None or (in_state and (not value or type(value) in _values.TYPES)):
        return True
    if type(value) is dict:
        return node.type == "dict" and node.is_plain()
    return node.type in SEQUENCE_TYPES and (in_state or node.is_plain())

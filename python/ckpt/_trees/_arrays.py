"""The first layer of matching a tree to what is stored: one call's context, and arrays."""

import math
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ckpt._distributed._group import Group
from ckpt._ffi import _abi
from ckpt._ffi._checkpoint import Checkpoint
from ckpt._ffi._errors import some
from ckpt._ffi._marks import MIRRORED, PER_REPLICA, PLAIN, SHARDED, Kind, Mark
from ckpt._ffi._memory import CODES, DTYPES, Batch, Form, Memory, Shape, View, identity, marked
from ckpt._ffi._reader import Entry
from ckpt._ffi._restoring import route
from ckpt._frameworks import _registry
from ckpt._trees import _values
from ckpt._trees._build import Builder, Getter, Maker, Unfilled, decode
from ckpt._trees._outline import Node, Tree
from ckpt._trees._structure import Stored
from ckpt._trees._tree import Facts, Keys, Parts, located, name_of, names_under
from ckpt._trees._understudy import SMALL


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
    # Whether the object's loading keeps apart two fields that are now one array.
    unties: Callable[[], bool] = lambda: True
    # Within a dataclass or a namespace, a dict of plain values is one value, as a list is.
    in_record: bool = False


def or_else(get: Getter, value: Any) -> Any:
    try:
        return get()
    except Unfilled:
        return value


def _is_placeholder(array: Any) -> bool:
    """Whether it has no memory of its own for each element, or none that can be written."""
    if isinstance(array, np.ndarray):
        return not (array.flags.writeable and array.size)
    if type(array).__name__ not in ("Tensor", "Parameter"):
        return 0 in getattr(array, "shape", ())
    if array.is_nested or not array.numel():
        return True
    dense = str(array.layout) == "torch.strided"
    return dense and any(n > 1 and not s for n, s in zip(array.shape, array.stride(), strict=True))


class ArrayMatcher:
    """In a `rehearsal`, the tree is a copy. Small arrays are replaced, and large ones skipped."""

    def __init__(
        self,
        stored: Stored,
        checkpoint: Checkpoint,
        group: Group,
        options: _abi.RestoreOptions,
        rehearsal: bool,
    ) -> None:
        self.stored, self.group, self.rehearsal = stored, group, rehearsal
        self.strict = bool(options.flags & _abi.RESTORE_STRICT)
        self.cast = bool(options.flags & _abi.RESTORE_CAST)
        self.builder = Builder(stored, checkpoint)
        self.reshaped: list[str] = []
        """Each array that an object is to get in another shape or dtype, as a sentence."""
        self.unmet: set[str] = set()
        """The names whose targets have another dtype, or are tied to another variable's."""
        self.resized: dict[str, Shape] = {}
        """The shapes that modules' own loading will give their tensors, by name."""
        self.passed_over: set[str] = set()
        self._checkpoint, self._options = checkpoint, options
        self._kind = MIRRORED if group.size > 1 else PLAIN
        self._sources: dict[Kind, int | None] = {}
        self._warnings: dict[str, list[str]] = {}
        self._later: deque[Callable[[], None]] = deque()
        self._holders: dict[Hashable, str] = {}  # the name under which memory is tracked
        self._batches: list[tuple[list[str], Batch]] = []  # those that `_holders` lacks

    def warn(self, text: str, names: Iterable[str]) -> None:
        for name in names:
            self._warnings.setdefault(text, []).append(name)

    def warnings(self) -> list[str]:
        own = [f"{text}: {some(names)}" for text, names in self._warnings.items()]
        return own + self.builder.warnings()

    def later(self, plan: Callable[[], Step | None], value: Any) -> Step:
        """Plans a value after all that is waiting, as it depends on the rest of the tree."""
        steps: list[Step | None] = []
        self._later.append(lambda: steps.append(plan()))
        return lambda: steps[0]() if steps[0] else Result(value)

    def end_planning(self) -> None:
        while self._later:
            self._later.popleft()()
        self._holders, self._batches = {}, []
        self._checkpoint.forget_ties()

    def kind_in(self, place: Place) -> Kind:
        return place.mark._kind if place.mark else self._kind

    def source_rank(self, place: Place) -> int | None:
        """The stored rank whose structure this one takes, where the ranks' structures differed.

        Unmarked state has one only if no stored rank's is left out or shared, since it may be a
        part of a whole. A remap list counts a variable's holders, and so says nothing of ranks.
        """
        kind = PER_REPLICA if self.kind_in(place) == PER_REPLICA else MIRRORED
        stored, size = self.stored.ranks, self.group.size
        if not stored or self._options.remap == _abi.REMAP_LIST:
            return None
        if kind not in self._sources:
            routes = [route(self._options, kind, stored, size, rank) for rank in range(size)]
            usable = kind == PER_REPLICA or len(set(routes)) == size == stored
            self._sources[kind] = routes[self.group.rank] if usable else None
        return self._sources[kind]

    def node(self, path: Keys, place: Place) -> Node | None:
        return self.stored.node(path, lambda: self.source_rank(place))

    def facts(self, path: Keys, place: Place) -> Facts:
        return self.stored.facts(path, lambda: self.source_rank(place))

    def miss(self, path: Keys) -> None:
        """Has the library report a name that nothing is stored for."""
        if not self.rehearsal:
            name = self.stored.name(path)
            self._checkpoint.track_unfilled(name, CODES[np.dtype("u1")], self._kind)

    def peek(self, path: Keys, tag: str, find: _values.Finder | None = None) -> list[Any]:
        """Reads each stored copy of a plain value now, for a plan that depends on it."""
        reader, name = self.stored.reader, self.stored.name(path)
        entry = reader.find(name)
        if entry is None or not _values.fits(tag, DTYPES[entry.dtype], len(entry.shape)):
            return []
        components = [reader.component(entry, i)[1] for i in range(entry.component_count)]
        copies = [entry] if entry.tiled else components
        return [decode(name, tag, reader.read(each), find) for each in copies]

    def build(self, tree: Tree, path: Keys, place: Place) -> Getter:
        """A new value, for what the target lacks."""
        get = self.builder.build(tree, path, self.kind_in(place), place.make)
        return self.noting_classes(get, path, place)

    def noting_classes(self, get: Getter, path: Keys, place: Place) -> Getter:
        """An object that gets a dict for a dataclass, or a number for an enum, may not notice."""
        unknown = self.builder.classes.unknown

        def noting() -> Any:
            unknown.clear()
            value = get()
            for label in dict.fromkeys(unknown):
                text = f"the target has no {label}, so these hold its plain contents instead"
                self.warn(text, [name_of(path)])
            return value

        return noting if place.in_state else get

    def batch(self, items: Mapping[Any, Any], path: Keys, place: Place) -> bool:
        """A short cut for a container of ordinary arrays. False if it is not one."""
        ordinary = place.mark is None and not (self.stored.renamed or self.rehearsal)
        if found := ordinary and _registry.batch_of(items, target=True):
            self._batches.append((names_under(path, items), found[1]))
            self._checkpoint.track_batch(*self._batches[-1], self._kind)
        return bool(found)

    def parts(self, tensor: Any, parts: Parts, path: Keys, place: Place) -> Step | None:
        """For a tensor that is made of others."""
        raise NotImplementedError

    def is_unlike(self, array: Any, node: Node, path: Keys) -> bool:
        """Whether such a tensor is stored that does not fit `array`, and can be made anew."""
        raise NotImplementedError

    def replaced(self, value: Any, path: Keys, place: Place) -> Step | None:
        """For a part that was a single leaf when it was saved."""
        raise NotImplementedError

    def array(
        self, framework: _registry.Framework, array: Any, path: Keys, place: Place
    ) -> Step | None:
        mark, name = place.mark, self.stored.name(path)
        free = place.in_state and self.kind_in(place) != SHARDED
        entry = self.stored.reader.find(name) if free or self.rehearsal else None
        if free and (step := self._of_another_sort(array, entry, path, place)):
            return step
        try:
            contents, make = framework.target(array, mark is not None)
            if mark and not isinstance(contents, Parts):
                contents = marked(contents, mark)
        except (TypeError, ValueError) as error:
            raise located(error, path) from None
        if isinstance(contents, Parts):
            return None if self.rehearsal else self.parts(array, contents, path, place)
        if entry and isinstance(contents, View):
            if free and self._differs(name, contents.form, entry):
                return self.replacement(array, path, place)
            if self.rehearsal and free and self._is_anothers(contents, entry, name):
                self.unmet.add(name)
                return self.replacement(array, path, place)
            if self.rehearsal and entry.shape == contents.form.shape:
                is_small = math.prod(entry.shape) <= SMALL
                return self.replacement(array, path, place) if is_small else None
        if self.rehearsal or contents is None:
            return None
        if entry and make is None:
            return self.later(lambda: self._unless_tied(array, contents, entry, path, place), array)
        self._track(name, contents, place)
        return make and (lambda: Result(make(), detached=not isinstance(array, np.generic)))

    def _track(self, name: str, memory: Memory, place: Place) -> None:
        self._holders.setdefault(identity(memory), name)
        self._checkpoint.track(name, memory, self.kind_in(place))

    def _of_another_sort(
        self, array: Any, entry: Entry | None, path: Keys, place: Place
    ) -> Step | None:
        """Within a state: a placeholder, or an array where something else was saved."""
        name = self.stored.name(path)
        if self.stored.tag(name) in _values.TAGS:
            return self.replaced(array, path, place)
        if entry:
            return self.replacement(array, path, place) if _is_placeholder(array) else None
        node = self.node(path, place)
        if node is None:
            return None
        if not node.is_of_parts():
            self.reshaped.append(f"{name}: stored as a {node.type}, but the object has an array")
        elif not place.make and self.is_unlike(array, node, path):
            self.reshaped.append(f"{name}: stored as a tensor of another sort or shape")
        else:
            return None
        get = self.build(node, path, place)
        return lambda: Result(or_else(get, array))

    def _differs(self, name: str, form: Form, entry: Entry) -> bool:
        shapes = self.stored.shapes(entry)
        retyped = entry.dtype != form.dtype and not self.cast
        if retyped:
            self.unmet.add(name)
        if retyped or (len(shapes) == 1 and entry.shape != form.shape):
            self.reshaped.append(
                f"{name}: stored as {DTYPES[entry.dtype]} with shape {list(entry.shape)}, but the "
                f"object has {DTYPES[form.dtype]} with {list(form.shape)}"
            )
        return retyped or shapes != {form.shape}

    def _is_anothers(self, memory: Memory, entry: Entry, name: str) -> bool:
        """Whether the memory is to get another stored variable. If not, it is now this one's."""
        for names, batch in self._batches:
            for each, form, address in zip(names, batch.forms, batch.addresses, strict=True):
                self._holders.setdefault(identity(View(form, address, None)), each)
        self._batches.clear()
        holder = self._holders.setdefault(tie, name) if (tie := identity(memory)) else name
        other = entry if holder == name else self.stored.reader.find(holder)
        return other is None or other.variable != entry.variable

    def _unless_tied(
        self, array: Any, memory: Memory, entry: Entry, path: Keys, place: Place
    ) -> Step | None:
        """Two fields may be one array only while the object is fresh."""
        name = self.stored.name(path)
        if not (self._is_anothers(memory, entry, name) and place.unties()):
            self._track(name, memory, place)
            return None
        if isinstance(memory, View) or place.make or not hasattr(array, "to_local"):
            return self.replacement(array, path, place)
        return self.replacement(array, path, place._replace(make=lambda *_: array.detach().clone()))

    def replacement(self, array: Any, path: Keys, place: Place) -> Step:
        """A new array with the stored shape, of the framework and on the device of `array`."""
        name = self.stored.name(path)
        tag, family = self.stored.tag(name), _registry.family_of(array)
        get = self.build(tag if tag.startswith(family) else family, path, place)

        def step() -> Result:
            value = or_else(get, array)
            moves = family == "torch" and not place.make and not array.is_meta
            return Result(value.to(array.device) if moves else value)

        return step

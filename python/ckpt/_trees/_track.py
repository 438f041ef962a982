"""Turns a tree into the variables and notes of a checkpoint object, ready to save."""

import json
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from ckpt._distributed._group import Group
from ckpt._ffi import _abi
from ckpt._ffi._checkpoint import Checkpoint
from ckpt._ffi._errors import SaveWarning, some
from ckpt._ffi._marks import MEAN, MIRRORED, PER_REPLICA, PLAIN, SHARDED, SUM, Kind, Mark
from ckpt._ffi._memory import CODES, Batch, Footprint, Memory, marked, views_of
from ckpt._frameworks import _numpy, _registry
from ckpt._trees import _classes, _containers, _outline, _values
from ckpt._trees._containers import branch_of
from ckpt._trees._outline import Outline
from ckpt._trees._states import Survey
from ckpt._trees._tree import Branch, Keys, Parts, located, name_of, names_under, not_a_leaf
from ckpt._trees._values import Whole


class _Leaf(NamedTuple):
    path: Keys
    contents: Any  # Memory, or an array to copy if its length may differ between ranks
    kind: Kind


ELSEWHERE = object()


class Outlined:
    """A subtree that one rank holds, and all describe. On the others, `value` is ELSEWHERE."""

    def __init__(self, outline: Outline, value: Any = ELSEWHERE) -> None:
        self.outline, self.value = outline, value


class _Run:
    """The leaves of consecutive containers that hold only ordinary arrays.

    Objects for each container would set off the garbage collector, which walks the whole program.
    """

    def __init__(self) -> None:
        self._paths: list[Keys] = []
        self._containers: list[Mapping[Any, Any]] = []
        self.names: list[str] = []
        self.batch = Batch([], [], [])

    def add(self, path: Keys, items: Mapping[Any, Any], batch: Batch) -> None:
        self._paths.append(path)
        self._containers.append(items)
        self.names += names_under(path, items)
        self.batch.forms.extend(batch.forms)
        self.batch.addresses.extend(batch.addresses)
        self.batch.owners.extend(batch.owners)

    def paths(self) -> Iterator[Keys]:
        for path, items in zip(self._paths, self._containers, strict=True):
            yield from ((*path, key) for key in items)


class _Walk:
    """One pass over the tree. `uneven` has the plain values whose types differ between ranks."""

    def __init__(self, survey: Survey, kind: Kind, uneven: frozenset[str] = frozenset()) -> None:
        self._survey, self._kind, self._uneven = survey, kind, uneven
        self.leaves: list[_Leaf | _Run] = []
        self.plain: dict[str, Outline] = {}
        self.unstored: list[str] = []
        self.outline = self._visit(survey.tree, (), None)

    def _visit(self, value: Any, path: Keys, mark: Mark | None) -> Outline:
        kind = type(value)
        if kind in _classes.registered:
            value, kind = _containers.registered_branch(value, path), Branch
        if framework := _registry.by_type.get(kind):
            return self._array(framework, value, path, mark)
        if kind is Outlined:
            return self._outlined(value, path, mark)
        if isinstance(value, Mark):
            return self._visit(value.value, path, value)
        if kind is not Whole and (framework := _registry.of(value)):
            return self._array(framework, value, path, mark)
        if mark and mark._kind == SHARDED:
            raise TypeError(f"{name_of(path)}: a Shard must hold an array, not a {kind.__name__}")
        if kind is Whole or (kind is not dict and _values.is_plain(value)):
            return self._plain_whole(value, path, mark)
        if kind is dict and mark and mark._kind == PER_REPLICA and _values.is_plain(value):
            if name_of(path) in self._uneven:
                return self._plain_whole(value, path, mark)
            self.plain[name_of(path)] = ascii(sorted(map(ascii, value)))
        if kind is not Branch and self._survey.state(value):
            return self._visit(self._survey.tree_to_save(value, mark is not None), path, mark)
        branch = value if kind is Branch else branch_of(value, path)
        if branch is None:
            raise not_a_leaf(value, path)
        self.unstored += [f"{name_of(path)}.{key}" for key in _containers.unstored(value, branch)]
        if mark is None and (found := _registry.batch_of(branch.items, target=False)):
            self._run().add(path, branch.items, found[1])
            items: list[Outline] = [found[0]] * len(branch.items)
        else:
            items = [self._visit(child, (*path, key), mark) for key, child in branch.items.items()]
        return _outline.outline(branch, items)

    def _outlined(self, part: Outlined, path: Keys, mark: Mark | None) -> Outline:
        if part.value is not ELSEWHERE:
            self._visit(part.value, path, mark)
        elif isinstance(part.outline, str):  # so that all ranks see which names clash
            self.leaves.append(_Leaf(path, None, self._kind))
        return part.outline

    def _run(self) -> _Run:
        if not self.leaves or not isinstance(run := self.leaves[-1], _Run):
            self.leaves.append(run := _Run())
        return run

    def _array(
        self, framework: _registry.Framework, array: Any, path: Keys, mark: Mark | None
    ) -> Outline:
        try:
            tag, contents = framework.source(array, mark is not None)
            if mark and (mark._kind in (SUM, MEAN, SHARDED) or not isinstance(contents, Parts)):
                contents = marked(contents, mark)
        except (TypeError, ValueError) as error:
            raise located(error, path) from None
        if isinstance(contents, Parts):
            branch = Branch(contents.type, contents.items, dict, facts=contents.facts)
            return self._visit(branch, path, mark)
        self.leaves.append(_Leaf(path, contents, mark._kind if mark else self._kind))
        return tag

    def _plain_whole(self, value: Any, path: Keys, mark: Mark | None) -> Outline:
        name, kind = name_of(path), mark._kind if mark else self._kind
        uneven = name in self._uneven
        if uneven and kind not in (SUM, MEAN) and not isinstance(value, Whole):
            value = Whole(value)
        self.plain[name] = outline = self._plain(value, path, kind, uneven or kind == MEAN)
        return outline

    def _plain(self, value: Any, path: Keys, kind: Kind, as_float: bool) -> Outline:
        summed = kind in (SUM, MEAN)
        branch = branch_of(value, path) if type(value) in (dict, list, tuple) else None
        if branch and (summed or type(value) is dict or len(value) <= _values.MAX_SEPARATE_ITEMS):
            items = [self._plain(v, (*path, k), kind, as_float) for k, v in branch.items.items()]
            return _outline.outline(branch, items)
        tag, array = _values.encode(float(value) if as_float and type(value) is int else value)
        if summed and tag not in ("int", "float"):
            raise TypeError(f"{name_of(path)}: only arrays and 64-bit numbers can be summed")
        self.leaves.append(_Leaf(path, array if array.ndim else _numpy.view(array), kind))
        return tag


def outline_of(value: Any, path: Keys, survey: Survey) -> Outline:
    """That of a subtree at `path`. It raises if the subtree cannot be stored."""
    return _Walk(survey, PLAIN)._visit(value, path, None)


def _uneven_values(walk: _Walk, group: Group) -> frozenset[str]:
    """Collective. A variable has one dtype, but a value may be None here and a number there."""
    if group.size == 1:
        return frozenset()
    seen: dict[str, Outline] = {}
    return frozenset(
        name
        for message in group.distinct(json.dumps(walk.plain).encode())
        for name, outline in json.loads(message).items()
        if seen.setdefault(name, outline) != outline
    )


def _is_valid(name: str) -> bool:
    return bool(name) and "\0" not in name and name.encode(errors="replace").decode() == name


def _names(leaves: list[_Leaf | _Run]) -> list[str]:
    names: list[str] = []
    for leaf in leaves:
        names += [name_of(leaf.path)] if isinstance(leaf, _Leaf) else leaf.names
    return names


def _paths(leaves: list[_Leaf | _Run]) -> Iterator[Keys]:
    for leaf in leaves:
        yield from [leaf.path] if isinstance(leaf, _Leaf) else leaf.paths()


def _renames(leaves: list[_Leaf | _Run], names: list[str]) -> dict[Keys, str]:
    """Spells out the paths whose names clash or are invalid: {25: x, "25": y} has `[25]`, `25`."""
    if len(set(names)) == len(names) and all(names) and _is_valid("/".join(names)):
        return {}
    counts, renamed = Counter(names), {}
    for path, name in zip(_paths(leaves), names, strict=True):
        literal = all(type(key) is str and "/" not in key for key in path)
        if not _is_valid(name) or (counts[name] > 1 and not literal):
            renamed[path] = ascii(list(path))
            while renamed[path] in counts:
                renamed[path] += "'"
    return renamed


def _frozen(leaves: list[_Leaf | _Run]) -> set[int]:
    """The positions of the immutable leaves, less those made over a mutable one's memory."""
    views = {
        position: views_of(leaf.contents)
        for position, leaf in enumerate(leaves)
        if isinstance(leaf, _Leaf) and isinstance(leaf.contents, Memory)
    }
    found = [at for at, own in views.items() if own and all(view.immutable for view in own)]
    if not found:
        return set()
    mutable = [(v.form, v.address) for own in views.values() for v in own if not v.immutable]
    for leaf in leaves:
        if isinstance(leaf, _Run):
            mutable += zip(leaf.batch.forms, leaf.batch.addresses, strict=True)
    footprint = Footprint(mutable)
    return {at for at in found if not any(map(footprint.meets, views[at]))}


def _track(
    checkpoint: Checkpoint, leaves: list[_Leaf | _Run], kind: Kind, background: bool
) -> dict[Keys, str]:
    """Returns the paths that it had to rename."""
    names = _names(leaves)
    if renamed := _renames(leaves, names):
        names = [renamed.get(path, name) for path, name in zip(_paths(leaves), names, strict=True)]
    rest, frozen = iter(names), _frozen(leaves) if background else set()
    for position, leaf in enumerate(leaves):
        if isinstance(leaf, _Run):
            checkpoint.track_batch(list(islice(rest, len(leaf.names))), leaf.batch, kind)
            continue
        name, contents = next(rest), leaf.contents
        if isinstance(contents, Memory):
            checkpoint.track(name, contents, leaf.kind, position in frozen)
        elif contents is not None:
            checkpoint.track_resizable(name, contents, CODES[contents.dtype], leaf.kind)
    return renamed


def _set_metadata(checkpoint: Checkpoint, metadata: Mapping[str, str] | None) -> None:
    if not isinstance(metadata, Mapping | None):
        raise TypeError(f"metadata must be a dict of strings, not a {type(metadata).__name__}")
    for key, value in (metadata or {}).items():
        if not isinstance(key, str) or not isinstance(value, str):
            raise TypeError(f"metadata must be strings, and {key!r}: {value!r:.80} is not")
        checkpoint.set_note(_abi.METADATA, key, value)


def gather(
    survey: Survey, group: Group, metadata: Mapping[str, str] | None, background: bool = False
) -> Checkpoint:
    """Collective. The result borrows the arrays' memory, and keeps them alive."""
    kind, survey.saving_ranks = MIRRORED if group.size > 1 else PLAIN, group.size
    with group.together():
        walk = _Walk(survey, kind)
        if walk.unstored:
            text = "these attributes of containers are not stored, as they are not plain values"
            warnings.warn(f"{text}: {some(walk.unstored)}", SaveWarning, stacklevel=5)
    uneven = _uneven_values(walk, group)
    with group.together():
        walk = _Walk(survey, kind, uneven) if uneven else walk
        checkpoint = Checkpoint(group.handle, read_only=True)
        renamed = _track(checkpoint, walk.leaves, kind, background)
        checkpoint.forget_ties()
        rank = group.rank if group.size > 1 else None
        for key, text in _outline.notes(walk.outline, renamed, rank).items():
            checkpoint.set_note(_abi.ANNOTATIONS, key, text)
        _set_metadata(checkpoint, metadata)
    return checkpoint

"""A tree's containers and the types of its leaves, kept in a checkpoint's annotations.

An outline is a leaf's tag, or {"type", "keys", "items", "label"} for a container. Ranks may have
different trees, so each note's key is a hash of its text, and a reader merges them all. In a group,
large subtrees are notes of their own, so that what the ranks have in common is stored once.
"""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ckpt._ffi import _abi
from ckpt._ffi._errors import FormatError
from ckpt._ffi._reader import Reader
from ckpt._trees import _values
from ckpt._trees._tree import SEQUENCE_TYPES, Keys, name_of, names_under, segment

Outline = str | dict[str, Any]

_TREE, _RANK, _NAME = "python/tree/", "python/rank/", "python/name/"
_SEPARATE_NOTE_LEAVES = 32
DICT_TYPES = ("dict", "OrderedDict", "Counter")
# "groups" is a list whose items are stored under names, and "sparse" a sparse tensor's parts.
_TYPES = (*DICT_TYPES, *SEQUENCE_TYPES, "namedtuple", "groups", "sparse")


def outline(kind: str, keys: Iterable[Any], items: list[Outline], label: str = "") -> Outline:
    result: dict[str, Any] = {"type": kind, "items": items}
    if kind not in SEQUENCE_TYPES:
        result["keys"] = [key if type(key) is str else _values.to_json(key) for key in keys]
    if label:
        result["label"] = label
    return result


def _dump(data: Any) -> str:
    return json.dumps(data, separators=(",", ":"))


def _detach_large(tree: dict[str, Any], at: list[Any], parts: list[Any]) -> int:
    """Moves large subtrees to `parts`, leaves null in their places, and counts the leaves left."""
    items, count = tree["items"], 0
    for index, item in enumerate(items):
        if not isinstance(item, str):
            place = [*at, tree["keys"][index] if "keys" in tree else index]
            size = _detach_large(item, place, parts)
            if size < _SEPARATE_NOTE_LEAVES:
                count += size
            else:
                parts.append({"at": place, "tree": item})
                items[index] = None
    return count + len(items)


def notes(tree: Outline, renamed: dict[Keys, str], rank: int | None) -> dict[str, str]:
    """`rank` is None outside a group."""
    parts: list[Any] = [{"at": [], "tree": tree}]
    if rank is not None and isinstance(tree, dict):
        _detach_large(tree, [], parts)
    texts = {hashlib.sha256(text.encode()).hexdigest()[:32]: text for text in map(_dump, parts)}
    result = {_TREE + digest: text for digest, text in texts.items()}
    if rank is not None:
        result[f"{_RANK}{rank}"] = " ".join(texts)
    return result | {_NAME + name: _dump(_values.to_json(path)) for path, name in renamed.items()}


@dataclass(eq=False, slots=True)
class Node:
    """A stored container. A child is a Node, or the tag of a leaf, which may be empty."""

    type: str
    children: dict[Any, Any] = field(default_factory=dict)
    label: str = ""
    varied: bool = False  # the ranks that saved it had different keys

    def varies(self) -> bool:
        return self.varied or any(c.varies() for c in self.children.values() if isinstance(c, Node))

    def is_plain(self) -> bool:
        return all(
            child.is_plain() if isinstance(child, Node) else child in _values.TAGS
            for child in self.children.values()
        )


Tree = Node | str


def _parse(data: Any, depth: int) -> Any:
    if data is None or isinstance(data, str):
        return data
    kind, items = data["type"], data["items"]
    if kind not in _TYPES or depth > _values.MAX_DEPTH:
        raise ValueError(f"a container of type {kind!r} at depth {depth}")
    keys = range(len(items)) if kind in SEQUENCE_TYPES else data["keys"]
    children = {
        key if type(key) is str else _values.from_json(key): (
            item if type(item) is str else _parse(item, depth + 1)
        )
        for key, item in zip(keys, items, strict=True)
    }
    return Node(kind, children, str(data.get("label", "")))


def _merge(ours: Any, theirs: Any) -> Any:
    """Where one rank has a leaf and another a container, the first stays."""
    if isinstance(ours, Node) and isinstance(theirs, Node) and ours.type == theirs.type:
        ours.varied |= ours.children.keys() != theirs.children.keys()
        for key, child in theirs.children.items():
            ours.children[key] = _merge(ours.children.get(key), child)
    elif isinstance(ours, Node) and theirs is not None:
        ours.varied = True
    return theirs if ours is None else ours


def _descend(tree: Any, path: Iterable[Any]) -> Any:
    for key in path:
        tree = tree.children.get(key) if isinstance(tree, Node) else None
    return tree


class Stored:
    """The tree of a checkpoint. Variables that no annotation describes nest by their names."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self._notes = reader.notes(_abi.ANNOTATIONS)
        self.renamed: dict[Keys, str] = self._parsed(
            lambda: {_values.from_json(json.loads(path)): name for name, path in self._under(_NAME)}
        )
        self.ranks = sum(1 for _ in self._under(_RANK))
        self._own: dict[int, Tree | None] = {}

    def name(self, path: Keys) -> str:
        return (self.renamed.get(path) or name_of(path)) if self.renamed else name_of(path)

    def _under(self, prefix: str) -> Iterator[tuple[str, str]]:
        for key, text in self._notes.items():
            if key.startswith(prefix):
                yield key.removeprefix(prefix), text

    def _parsed(self, parse: Callable[[], Any]) -> Any:
        try:
            return parse()
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            raise FormatError(
                f"{self.reader.path}: the description of its Python tree is invalid, or is from a "
                f"newer version: {error!r}"
            ) from error

    def _assemble(self, texts: Iterable[str], tags: dict[str, str]) -> Any:
        top = Node("dict", {None: None})
        for part in sorted(map(json.loads, texts), key=lambda part: len(part["at"])):
            at = tuple(_values.from_json(part["at"]))
            tree = _parse(part["tree"], len(at))
            tags.update(self.leaves(tree, at))
            *way, key = (None, *at)
            parent = _descend(top, way)
            if isinstance(parent, Node) and key in parent.children:
                parent.children[key] = _merge(parent.children[key], tree)
        return top.children[None]

    def leaves(self, tree: Any, path: Keys = ()) -> dict[str, str]:
        """The tags of a subtree's leaves, by name."""
        if not isinstance(tree, Node):
            return {} if tree is None else {self.name(path): tree}
        found = {}
        names = names_under(path, tree.children)
        for name, (key, child) in zip(names, tree.children.items(), strict=True):
            if type(child) is str:
                found[self.name((*path, key)) if self.renamed else name] = child
            else:
                found.update(self.leaves(child, (*path, key)))
        return found

    @cached_property
    def _described(self) -> tuple[Any, dict[str, str]]:
        tags: dict[str, str] = {}
        texts = [text for _, text in self._under(_TREE)]
        return self._parsed(lambda: self._assemble(texts, tags)), tags

    def tag(self, name: str) -> str:
        return self._described[1].get(name, "")

    def is_container(self, path: Keys) -> bool:
        """A container may have the name of a leaf, as the root has that of a key "value"."""
        return isinstance(_descend(self._described[0] or Node("dict"), path), Node)

    @cached_property
    def root(self) -> Tree:
        """Holds exactly the stored names, even if a tool has renamed or dropped some."""
        entries = self.reader.entries
        tree, tags = self._described
        if not self.ranks and tree is not None and tags.keys() == entries.keys():
            described: Tree = tree
            return described
        tree = self.pruned(tree, entries.__contains__, lambda _: True)
        placed = self.leaves(tree)
        if tree is not None and len(placed) == len(entries):
            return tree
        if not isinstance(tree, Node) or tree.type not in DICT_TYPES:
            tree, placed = Node("dict"), {}
        for name in entries:
            if name not in placed:
                self._graft(tree, name)
        return tree

    def _graft(self, node: Node, name: str) -> None:
        """Beside a variable `a`, the key of `a/b` is "a/b"."""
        parts, entries, at = name.split("/", _values.MAX_DEPTH - 1), self.reader.entries, 0
        while at + 1 < len(parts) and "/".join(parts[: at + 1]) not in entries:
            child = node.children.setdefault(parts[at], Node("dict"))
            if not isinstance(child, Node) or child.type not in DICT_TYPES:
                break
            node, at = child, at + 1
        node.children["/".join(parts[at:])] = self.tag(name)

    def pruned(
        self,
        tree: Any,
        keep: Callable[[str], object],
        keep_empty: Callable[[str], object],
        path: Keys = (),
    ) -> Tree | None:
        """The leaves and the empty containers whose names pass, and the way to them."""
        if not isinstance(tree, Node):
            return tree if tree is not None and keep(self.name(path)) else None
        children = {
            key: kept
            for key, child in tree.children.items()
            if (kept := self.pruned(child, keep, keep_empty, (*path, key))) is not None
        }
        if not children and (tree.children or not keep_empty(name_of(path))):
            return None
        broken = len(children) < len(tree.children) and tree.type in ("namedtuple", "sparse")
        return Node("dict" if broken else tree.type, children, tree.label, tree.varied)

    def node(self, path: Keys, rank: int | None = None) -> Node | None:
        """The container at a path. Where the ranks' containers differed, that of `rank`."""
        found = _descend(self.root, path)
        if not isinstance(found, Node):
            found = _descend(self.root, name_of(path).split("/")) if path else None
        if isinstance(found, Node) and self.ranks and found.varies():
            found = None if rank is None else _descend(self._tree_of(rank), path)
        return found if isinstance(found, Node) else None

    def keys(self, path: Keys) -> list[Any]:
        """The keys that any rank had at a path."""
        found = _descend(self.root, path) or _descend(self.root, map(segment, path))
        return list(found.children) if isinstance(found, Node) else []

    def _tree_of(self, rank: int) -> Any:
        if rank not in self._own:
            digests = self._notes.get(f"{_RANK}{rank}", "").split()
            tree = self._parsed(
                lambda: self._assemble([self._notes[_TREE + d] for d in digests], {})
            )
            self._own[rank] = self.pruned(tree, self.reader.entries.__contains__, lambda _: True)
        return self._own[rank]

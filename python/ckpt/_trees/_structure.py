"""The tree of a stored checkpoint, from its annotations and its variables' names."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from ckpt._ffi import _abi
from ckpt._ffi._errors import FormatError
from ckpt._ffi._memory import Shape
from ckpt._ffi._reader import VALUE, Entry, Reader
from ckpt._ffi._selection import EVERYTHING, Selection
from ckpt._trees import _moves, _values
from ckpt._trees._outline import NAME, PREFIX, RANK, TREE, Node, Tree, descend, merge, parse
from ckpt._trees._tree import DICT_TYPES, Facts, Keys, name_of, names_under

# A conversion that renames puts the notes under SOURCE, and each new name's old one under FROM.
_SOURCE, _FROM = "source/", "from/"


def _under(notes: dict[str, str], prefix: str) -> dict[str, str]:
    return {k.removeprefix(prefix): text for k, text in notes.items() if k.startswith(prefix)}


def _leaves(tree: Any, path: Keys, renamed: dict[Keys, str]) -> dict[str, str]:
    if not isinstance(tree, Node):
        return {} if tree is None else {renamed.get(path) or name_of(path): tree}
    found = {}
    names = names_under(path, tree.children)
    for name, (key, child) in zip(names, tree.children.items(), strict=True):
        if type(child) is str:
            found[renamed.get((*path, key), name) if renamed else name] = child
        else:
            found.update(_leaves(child, (*path, key), renamed))
    return found


def _nodes(tree: Any, path: Keys = ()) -> Iterator[tuple[Keys, Node]]:
    if isinstance(tree, Node):
        yield path, tree
        for key, child in tree.children.items():
            if type(child) is not str:
                yield from _nodes(child, (*path, key))


class _Description(NamedTuple):
    tree: Any
    tags: dict[str, str]  # by name
    renamed: dict[Keys, str]


class Stored:
    """Variables that no annotation describes nest by their names."""

    def __init__(self, reader: Reader, selection: Selection = EVERYTHING) -> None:
        """`reader` shows only what is selected."""
        self.reader, self.selection = reader, selection
        notes = _under(reader.notes(_abi.ANNOTATIONS), PREFIX)
        self._moves: list[dict[str, str]] = []  # the newest first
        while old_names := _under(notes, _FROM):
            self._moves.append(old_names)
            notes = _under(notes, _SOURCE)
        self._texts, self._digests = _under(notes, TREE), _under(notes, RANK)
        self._spelt: dict[Keys, str] = self._parsed(
            lambda: {_values.from_json(json.loads(p)): n for n, p in _under(notes, NAME).items()}
        )
        self.renamed = self._described.renamed if self._moves else self._spelt
        self.ranks = len(self._digests)
        self._own: dict[int, Tree | None] = {}

    def name(self, path: Keys) -> str:
        return (self.renamed.get(path) or name_of(path)) if self.renamed else name_of(path)

    def original_name(self, name: str) -> str:
        """The name that a variable was saved under, before any conversion."""
        for old_names in self._moves:
            name = old_names.get(name, name)
        return name

    def _parsed(self, parse: Callable[[], Any]) -> Any:
        try:
            return parse()
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            raise FormatError(
                f"{self.reader.path}: the description of its Python tree is invalid, or is from a "
                f"newer version: {error!r}"
            ) from error

    def _assemble(self, texts: list[str]) -> _Description:
        top, tags, renamed = Node("dict", {None: None}), {}, self._spelt
        for part in sorted(map(json.loads, texts), key=lambda part: len(part["at"])):
            at = tuple(_values.from_json(part["at"]))
            tree = parse(part["tree"], len(at))
            tags.update(_leaves(tree, at, renamed))
            *way, key = (None, *at)
            parent = descend(top, way)
            if isinstance(parent, Node) and key in parent.children:
                parent.children[key] = merge(parent.children[key], tree)
        tree = top.children[None]
        for old_names in reversed(self._moves):
            tree, renamed = _moves.moved(tree, renamed, old_names)
            tags |= {new: tags.get(old, "") for new, old in old_names.items()}
        return _Description(tree, tags, renamed)

    def leaves(self, tree: Any, path: Keys = ()) -> dict[str, str]:
        """The tags of a subtree's leaves, by name."""
        return _leaves(tree, path, self.renamed)

    @cached_property
    def _described(self) -> _Description:
        found: _Description = self._parsed(lambda: self._assemble(list(self._texts.values())))
        return found

    def tag(self, name: str) -> str:
        return self._described.tags.get(name, "")

    def shapes(self, entry: Entry) -> set[Shape]:
        """Those of the values that a rank might get."""
        if entry.component_count == 1 or entry.tiled or entry.component != VALUE:
            return {entry.shape}
        return {self.reader.component(entry, i)[1].shape for i in range(entry.component_count)}

    def is_container(self, path: Keys) -> bool:
        """A container may have the name of a leaf, as the root has that of a key "value"."""
        return isinstance(descend(self._described.tree or Node("dict"), path), Node)

    @cached_property
    def shadowed(self) -> dict[str, str]:
        """The tags of the leaves that some ranks had where others had a container, by name."""
        nodes = _nodes(self._described.tree if self.ranks else None)
        return {
            name: node.leaf
            for path, node in nodes
            if node.leaf is not None
            and (name := self.name(path)) in self.reader.entries
            and self._present(node, path) is not None
        }

    def _present(self, tree: Any, path: Keys = ()) -> Tree | None:
        return self.pruned(tree, self.reader.entries.__contains__, None, path)

    @cached_property
    def root(self) -> Tree:
        """Holds exactly the stored names but the shadowed, even if a tool has dropped some."""
        entries = self.reader.entries
        tree, tags, _ = self._described
        if not (self.ranks or self._moves) and tree is not None and tags.keys() == entries.keys():
            described: Tree = tree
            return described
        tree = self._present(tree)
        placed = self.leaves(tree) | self.shadowed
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
        keep_empty: Callable[[str], object] | None,
        path: Keys = (),
    ) -> Tree | None:
        """The leaves and the empty containers whose names pass, and the way to them.

        Without `keep_empty`, an empty container stays unless all the leaves around it go.
        """
        if not isinstance(tree, Node):
            return tree if tree is not None and keep(self.name(path)) else None
        children = {
            key: kept
            for key, child in tree.children.items()
            if (kept := self.pruned(child, keep, keep_empty, (*path, key))) is not None
        }
        result = replace(tree, children=children)
        if not children and (tree.children or (keep_empty and not keep_empty(name_of(path)))):
            return None
        if keep_empty is None and tree.has_leaves() and not result.has_leaves():
            return None
        whole = (
            tree.type in ("namedtuple", "sparse") or {"tensor", "registered"} & tree.facts.keys()
        )
        if whole and self.leaves(result, path) != self.leaves(tree, path):
            return replace(result, type="dict", facts={})
        return result

    @cached_property
    def _by_name(self) -> dict[str, Node]:
        return {name_of(path): node for path, node in _nodes(self.root) if path}

    def merged(self, path: Keys) -> Node | None:
        """The container at a path, with what any rank had in it."""
        found = descend(self.root, path)
        if isinstance(found, Node):
            return found
        return self._by_name.get(name_of(path)) if path else None

    def node(self, path: Keys, rank: Callable[[], int | None] = lambda: None) -> Node | None:
        """The container at a path. Where the ranks' containers differed, that of `rank()`."""
        found = self.merged(path)
        if found and self.ranks and found.varies():
            found = None if (own := rank()) is None else self.own(path, own)
        return found if isinstance(found, Node) else None

    def keys(self, path: Keys) -> list[Any]:
        """The keys that any rank had at a path."""
        return list(found.children) if (found := self.merged(path)) else []

    def facts(self, path: Keys, rank: Callable[[], int | None]) -> Facts:
        found = descend(self._described.tree, path)
        if not isinstance(found, Node):
            return {}
        own = self.own(path, rank() or 0) if found.disputed else None
        return (own if isinstance(own, Node) else found).facts

    def own(self, path: Keys, rank: int) -> Any:
        """What one rank had at a path."""
        if rank not in self._own:
            digests = self._digests.get(str(rank), "").split()
            found = self._parsed(lambda: self._assemble([self._texts[d] for d in digests]))
            self._own[rank] = self._present(found.tree)
        return descend(self._own[rank], path)

    def regroup(self, path: Keys, places: dict[Any, Keys]) -> None:
        """Shows items of the container at `path` at other places within it."""
        node = self.merged(path)
        assert node is not None
        self.renamed = dict(self.renamed)
        for key, place in places.items():
            item, parent = node.children.pop(key), node
            for step in place[:-1]:
                parent = parent.children.setdefault(step, Node("dict"))
            parent.children[place[-1]] = item
            inner = [(*at, k) for at, each in _nodes(item) for k in each.children] or [()]
            self.renamed |= {(*path, *place, *at): self.name((*path, key, *at)) for at in inner}
        vars(self).pop("_by_name", None)

"""A tree's containers and the types of its leaves, kept in a checkpoint's annotations.

An outline is a leaf's tag, or {"type", "keys", "items", "label", "facts"} for a container. Ranks
may have different trees, so each note's key is a hash of its text, and a reader merges them all. In
a group, large subtrees are notes of their own, so that what the ranks share is stored once.
"""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ckpt._trees import _values
from ckpt._trees._tree import DICT_TYPES, SEQUENCE_TYPES, Branch, Keys

Outline = str | dict[str, Any]

PREFIX, TREE, RANK, NAME = "python/", "tree/", "rank/", "name/"
_SEPARATE_NOTE_LEAVES = 32
# "groups" is a list whose items are stored under names, and "sparse" a sparse tensor's parts.
_TYPES = (*DICT_TYPES, *SEQUENCE_TYPES, "namedtuple", "groups", "sparse")


def outline(branch: Branch, items: list[Outline]) -> Outline:
    result: dict[str, Any] = {"type": branch.type, "items": items}
    if branch.type not in SEQUENCE_TYPES:
        result["keys"] = [key if type(key) is str else _values.to_json(key) for key in branch.items]
    if branch.label:
        result["label"] = branch.label
    if branch.facts:
        result["facts"] = branch.facts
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
    result = {TREE + digest: text for digest, text in texts.items()}
    if rank is not None:
        result[f"{RANK}{rank}"] = " ".join(texts)
    result |= {NAME + name: _dump(_values.to_json(path)) for path, name in renamed.items()}
    return {PREFIX + key: text for key, text in result.items()}


@dataclass(eq=False, slots=True)
class Node:
    """A stored container. A child is a Node, or the tag of a leaf, which may be empty."""

    type: str
    children: dict[Any, Any] = field(default_factory=dict)
    label: str = ""
    varied: bool = False  # the ranks that saved it had different keys
    facts: dict[str, Any] = field(default_factory=dict)
    disputed: bool = False  # they had different facts
    leaf: str | None = None  # the tag of a leaf that some of them had in its place

    def is_of_parts(self) -> bool:
        """Whether it stands for one tensor, such as a sparse one or a subclass."""
        return self.type == "sparse" or "tensor" in self.facts

    def varies(self) -> bool:
        nodes = (child for child in self.children.values() if isinstance(child, Node))
        return self.varied or any(node.leaf is not None or node.varies() for node in nodes)

    def has_leaves(self) -> bool:
        return any(
            child.has_leaves() if isinstance(child, Node) else child is not None
            for child in self.children.values()
        )

    def is_plain(self) -> bool:
        return all(
            child.is_plain() if isinstance(child, Node) else child in _values.TAGS
            for child in self.children.values()
        )


Tree = Node | str


def parse(data: Any, depth: int) -> Any:
    if data is None or isinstance(data, str):
        return data
    kind, items = data["type"], data["items"]
    if kind not in _TYPES or depth > _values.MAX_DEPTH:
        raise ValueError(f"a container of type {kind!r} at depth {depth}")
    keys = range(len(items)) if kind in SEQUENCE_TYPES else data["keys"]
    children = {
        key if type(key) is str else _values.from_json(key): (
            item if type(item) is str else parse(item, depth + 1)
        )
        for key, item in zip(keys, items, strict=True)
    }
    return Node(kind, children, str(data.get("label", "")), facts=dict(data.get("facts", {})))


def _merge_facts(ours: Node, theirs: Node) -> None:
    """Pipeline stages each know the facts of their own layers."""
    ours.disputed |= theirs.disputed or ours.facts != theirs.facts
    for key, fact in theirs.facts.items():
        own = ours.facts.setdefault(key, fact)
        if isinstance(own, dict) and isinstance(fact, dict):
            ours.facts[key] = fact | own


def merge(ours: Any, theirs: Any) -> Any:
    """A container prevails over a leaf. Of containers of different sorts, the first stays."""
    if not isinstance(ours, Node):
        if not isinstance(theirs, Node):
            return theirs if ours is None else ours
        ours, theirs = theirs, ours
    if not isinstance(theirs, Node):
        ours.leaf = ours.leaf if theirs is None else theirs
    elif ours.type == theirs.type or (ours.type in DICT_TYPES and theirs.type in DICT_TYPES):
        ours.varied |= ours.children.keys() != theirs.children.keys()
        _merge_facts(ours, theirs)
        for key, child in theirs.children.items():
            ours.children[key] = merge(ours.children.get(key), child)
    else:
        ours.varied = True
    return ours


def descend(tree: Any, path: Iterable[Any]) -> Any:
    for key in path:
        tree = tree.children.get(key) if isinstance(tree, Node) else None
    return tree

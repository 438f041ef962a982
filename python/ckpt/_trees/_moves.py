"""Follows a stored tree through a change of its leaves' names, such as `ckpt-save --rename`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ckpt._trees._outline import Node
from ckpt._trees._tree import DICT_TYPES, Keys, name_of, segment

_Way = list[tuple[Node | None, Any]]  # the containers above a leaf, each with the key to follow


def _ways(tree: Any, way: _Way) -> Iterator[tuple[_Way, str]]:
    if isinstance(tree, Node):
        for key, child in tree.children.items():
            yield from _ways(child, [*way, (tree, key)])
    elif tree is not None:
        yield way, tree


def _new_way(way: _Way, name: str) -> _Way:
    """Keeps the containers at both ends, as far as the new name spells their keys."""
    parts, first, last = name.split("/"), 0, len(way)
    while last > 0 and parts[-len(own := segment(way[last - 1][1]).split("/")) :] == own:
        parts, last = parts[: -len(own)], last - 1
    while first < last and parts[: len(own := segment(way[first][1]).split("/"))] == own:
        parts, first = parts[len(own) :], first + 1
    # A key that is merely changed stays in its container.
    holder = way[first][0] if first < last else None
    holder = holder if holder and holder.type in (*DICT_TYPES, "groups") else None
    if holder and holder.type == "groups" and parts:
        parts = ["/".join(parts)]
    middle = [(None if index else holder, part) for index, part in enumerate(parts)]
    return [*way[:first], *middle, *way[last:]]


def _shell(node: Node | None) -> Node:
    """The keys keep their order, and containers that never had a leaf stay."""
    if node is None:
        return Node("dict")
    children = {
        key: child if isinstance(child, Node) and not child.has_leaves() else None
        for key, child in node.children.items()
    }
    return replace(node, children=children, facts=dict(node.facts))


def moved(
    tree: Any, spelt: dict[Keys, str], old_names: dict[str, str]
) -> tuple[Any, dict[Keys, str]]:
    """The new tree, and the names that are not those of their paths."""
    if not isinstance(tree, Node):
        tree = Node("dict", {name_of(()): tree})
    new_names, renamed = {old: new for new, old in old_names.items()}, {}
    top = Node("dict")
    for way, tag in _ways(tree, []):
        path = tuple(key for _, key in way)
        old = spelt.get(path) or name_of(path)
        if old in new_names:
            way = _new_way(way, new_names[old])
        elif old in old_names:  # it was dropped, and another has its name
            continue
        parent, at = top, None
        for like, key in way:
            if not isinstance(parent.children.get(at), Node):
                parent.children[at] = _shell(like)
            parent, at = parent.children[at], key
            if at not in parent.children and parent.type not in (*DICT_TYPES, "groups"):
                parent.type, parent.facts = "dict", {}
        if not isinstance(parent.children.get(at), Node):
            parent.children[at] = tag
        if name_of(path := tuple(key for _, key in way)) != (new := new_names.get(old, old)):
            renamed[path] = new
    return top.children.get(None), renamed

"""Turns the ranks' save plans back into one tree.

DCP gives each value to one rank. All ranks describe the whole tree all the same, so that the
checkpoint has one structure, whoever restores it.
"""

import io
import json
from collections import defaultdict
from collections.abc import Hashable
from typing import Any, NamedTuple

import torch
from torch.distributed.checkpoint import DefaultSavePlanner
from torch.distributed.checkpoint.planner import WriteItemType

from ckpt._distributed._ranks import Group
from ckpt._ffi._memory import Shape
from ckpt._frameworks._dense import ORDINARY
from ckpt._plugins._dcp_boxes import Box, identity, placed
from ckpt._trees._outline import Outline
from ckpt._trees._states import Survey
from ckpt._trees._track import Outlined, outline_of
from ckpt._trees._tree import Branch, Keys, name_of

WHOLE = "dcp_value"
"""The fact of a container that DCP takes as one value."""


class _Row(NamedTuple):
    """What a rank tells the others of a value that it writes, or writes a part of."""

    position: int  # in the state dict
    key: str  # DCP's
    path: list[str | int]
    outline: Outline
    tie: str | None  # the first key whose shards are the same memory


def _value_of(item: Any, planner: Any) -> Any:
    """The default planner would pickle it, only for it to be unpickled here."""
    methods = ("resolve_data", "transform_object")
    if all(getattr(type(planner), m, None) is getattr(DefaultSavePlanner, m) for m in methods):
        value = planner.lookup_object(item.index)
    else:
        data = planner.resolve_data(item).getvalue()
        if not data.startswith(b"PK\3\4"):
            raise TypeError(
                f"{item.index.fqn}: the planner must give a value that is not a tensor as the "
                "bytes of torch.save, since bytes from a file are never handed to a planner"
            )
        value = torch.load(io.BytesIO(data), weights_only=False)
    return value.getvalue() if isinstance(value, io.BytesIO) else value


class _NoObjects(Survey):
    """DCP's load replaces a nested object with None, so nothing would take its state back."""

    def __init__(self, path: Keys) -> None:
        super().__init__({})
        self._path = path

    def tree_to_save(self, value: Any, marked: bool) -> Any:
        raise TypeError(
            f"{name_of(self._path)}: DCP would pickle this {type(value).__name__}, and nothing is "
            "pickled. Give its state instead, or put it at the top of the state dict if it has "
            "state_dict and load_state_dict"
        )


def _outlined(value: Any, path: Keys) -> Outlined:
    outline = outline_of(value, path, _NoObjects(path))
    if isinstance(outline, dict):
        outline["facts"] = {**outline.get("facts", {}), WHOLE: True}
    return Outlined(outline, value)


class _Share:
    """What this rank writes."""

    def __init__(self, plan: Any, planner: Any) -> None:
        paths = plan.planner_data if isinstance(plan.planner_data, dict) else {}
        self._paths = {key: path for key, path in paths.items() if _spells(path, key)}
        self._positions = {key: position for position, key in enumerate(paths)}
        self.leaves: dict[str, Any] = {}
        self.shards: dict[str, tuple[list[Box], Shape]] = {}
        for item in plan.items:
            self._add(item.index.fqn, item, planner)

    def _add(self, key: str, item: Any, planner: Any) -> None:
        if item.type == WriteItemType.BYTE_IO:
            self.leaves[key] = _outlined(_value_of(item, planner), self._path(key))
            return
        tensor, data = planner.resolve_data(item), item.tensor_data
        if item.type == WriteItemType.SHARD and data.size:
            boxes, _ = self.shards.setdefault(key, ([], tuple(data.size)))
            boxes.append(Box(tuple(data.chunk.offsets), tensor))
        elif (
            type(tensor) in ORDINARY and tensor.layout is torch.strided and not tensor.is_quantized
        ):
            self.leaves[key] = tensor
        else:
            self.leaves[key] = _outlined(tensor, self._path(key))

    def _path(self, key: str) -> Keys:
        return tuple(self._paths.get(key, (key,)))

    def _row(self, key: str, outline: Outline, tie: str | None) -> _Row:
        position = self._positions.get(key, len(self._positions))
        return _Row(position, key, list(self._path(key)), outline, tie)

    def whole_rows(self) -> list[_Row]:
        return [
            self._row(key, leaf.outline if type(leaf) is Outlined else "torch", None)
            for key, leaf in self.leaves.items()
        ]

    def shard_rows(self) -> list[_Row]:
        firsts: dict[Hashable, str] = {}
        return [
            self._row(key, "torch", firsts.setdefault(identity(*shards), key))
            for key, shards in self.shards.items()
        ]


def _spells(path: Any, key: Any) -> bool:
    """A custom planner's data may be anything, and it may rename keys after flattening them."""
    return isinstance(path, tuple | list) and ".".join(map(str, path)) == key


def _exchange(rows: list[_Row], group: Group) -> list[list[_Row]]:
    """Collective. The different lists that the ranks have."""
    if group.size == 1:
        return [rows]
    messages = sorted(group.distinct(json.dumps(rows).encode()))
    return [[_Row(*row) for row in json.loads(message)] for message in messages]


def _agreed_ties(lists: list[list[_Row]]) -> dict[str, Hashable]:
    """Keys are tied only if every rank that writes a part of one ties it to the others."""
    seen: dict[str, list[tuple[int, str | None]]] = defaultdict(list)
    for number, rows in enumerate(lists):
        for row in rows:
            seen[row.key].append((number, row.tie))
    return {key: tuple(ties) for key, ties in seen.items()}


def _branch(items: dict[Any, Any], top: bool = False) -> Branch:
    """Unlike a list of plain dicts, a Branch is never stored as one variable."""
    items = {key: _branch(item) if type(item) is dict else item for key, item in items.items()}
    if top or any(type(key) is not int for key in items):
        return Branch("dict", items, dict)
    empty = Branch("dict", {}, dict)  # which DCP leaves out of a list
    return Branch("list", {i: items.get(i, empty) for i in range(max(items) + 1)}, list)


def _nest(rows: list[_Row], leaves: dict[str, Any]) -> Branch:
    """A value whose container is a value on another rank goes under its flat key."""
    root: dict[Any, Any] = {}
    paths = {tuple(row.path) for row in rows}
    for row in sorted(rows, key=lambda row: row.position):
        blocked = any(tuple(row.path[:end]) in paths for end in range(1, len(row.path)))
        *way, last = [row.key] if blocked else row.path
        parent = root
        for step in way:
            parent = parent.setdefault(step, {})
        parent[last] = leaves[row.key] if row.key in leaves else Outlined(row.outline)
    return _branch(root, top=True)


def tree_of(plan: Any, planner: Any, group: Group) -> Branch:
    """Collective."""
    with group.together("dcp.save"):
        share = _Share(plan, planner)
        own_wholes, own_shards = share.whole_rows(), share.shard_rows()
    wholes, shards = _exchange(own_wholes, group), _exchange(own_shards, group)
    ties = _agreed_ties(shards)
    leaves = share.leaves | {key: placed(*own, ties[key]) for key, own in share.shards.items()}
    rows = {row.key: row for rows in (*wholes, *shards) for row in rows}
    return _nest(list(rows.values()), leaves)

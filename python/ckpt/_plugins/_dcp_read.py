"""Shows a checkpoint as DCP's flat keys, and fills a load plan from it.

Each tensor is described as one chunk, so a plan asks for exactly the boxes that the rank holds, and
the library finds them among the stored shards.
"""

import io
import math
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch.distributed.checkpoint import DefaultLoadPlanner
from torch.distributed.checkpoint import metadata as md
from torch.distributed.checkpoint._traverse import set_element
from torch.distributed.checkpoint.planner import LoadItemType

from ckpt._distributed._group import LOCAL
from ckpt._ffi._errors import MismatchError, RestoreWarning, some
from ckpt._ffi._memory import Shape
from ckpt._ffi._reader import Reader
from ckpt._frameworks._dense import dtype_of
from ckpt._plugins._dcp_boxes import Box, identity, placed
from ckpt._plugins._dcp_write import WHOLE
from ckpt._restore import restore
from ckpt._trees import _values
from ckpt._trees._outline import Node, Tree
from ckpt._trees._structure import Stored
from ckpt._trees._tree import DICT_TYPES, Keys

# How much is read ahead for a planner that takes one tensor at a time.
STAGED_BYTES = 256 << 20
_TENSOR_TAGS = ("", "torch")
_VALUE_FACTS = frozenset({WHOLE, "dataclass", "registered", "tensor"})


def _is_flattened(tree: Tree) -> bool:
    """As DCP has it: a mapping, or a list that holds a mapping or a tensor."""
    if not isinstance(tree, Node) or not _VALUE_FACTS.isdisjoint(tree.facts):
        return False
    if tree.type == "list":
        return any(item in _TENSOR_TAGS or _is_flattened(item) for item in tree.children.values())
    return tree.type in (*DICT_TYPES, "groups") and "Namespace" not in tree.facts.get("as", "")


class _Entry(NamedTuple):
    path: Keys
    name: str
    tree: Tree


def _flatten(stored: Stored, node: Node, path: Keys, shown: Keys) -> Iterator[tuple[Keys, _Entry]]:
    """With each entry, its path as DCP spells it."""
    for key, child in node.children.items():
        at, shown_at = (*path, key), (*shown, key if node.type == "list" and path else str(key))
        if _is_flattened(child):
            yield from _flatten(stored, child, at, shown_at)
        else:
            yield shown_at, _Entry(at, stored.name(at), child)


def _describe(entry: _Entry, reader: Reader) -> Any:
    if entry.tree not in _TENSOR_TAGS:
        return md.BytesStorageMetadata()
    variable = reader.entries[entry.name]
    size = torch.Size(variable.shape)
    chunk = md.ChunkStorageMetadata(torch.Size([0] * len(size)), size)
    return md.TensorStorageMetadata(md.TensorProperties(dtype_of(variable.dtype)), size, [chunk])


class _Slot:
    """As an object's state, a value takes whatever is stored, and warns if it loses a class."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def state_dict(self) -> Any:
        return self.value

    def load_state_dict(self, value: Any) -> None:
        self.value = value


def _current(item: Any, planner: Any) -> Any:
    value = getattr(planner, "state_dict", {}).get(item.dest_index.fqn)
    return None if isinstance(value, md.BytesStorageMetadata) else value


def _hand_over(item: Any, value: Any, planner: Any) -> None:
    """A planner unpickles what it is given, so that is only ever pickled here, from a value."""
    if type(planner).load_bytes is DefaultLoadPlanner.load_bytes and planner.flatten_state_dict:
        set_element(planner.original_state_dict, planner.mappings[item.dest_index.fqn], value)
    else:
        torch.save(value, data := io.BytesIO())
        data.seek(0)
        planner.load_bytes(item, data)


class Contents:
    """Of the checkpoint at a path."""

    def __init__(self, path: str) -> None:
        self._path, self._entries = path, dict[str, _Entry]()
        self.metadata = md.Metadata({}, planner_data={})
        with Reader(path) as reader:
            stored = Stored(reader)
            root = stored.root if isinstance(stored.root, Node) else Node("dict", {"value": ""})
            for shown, entry in _flatten(stored, root, (), ()):
                key = ".".join(map(str, shown))
                if (other := self._entries.setdefault(key, entry)) is not entry:
                    raise MismatchError(
                        f"{path}: {other.name} and {entry.name} have the same key in DCP, {key}"
                    )
                self.metadata.state_dict_metadata[key] = _describe(entry, reader)
                self.metadata.planner_data[key] = shown

    def fill(self, items: list[Any], planner: Any) -> None:
        values = [item for item in items if item.type == LoadItemType.BYTE_IO]
        tensors = [item for item in items if item.type != LoadItemType.BYTE_IO]
        if getattr(planner, "supports_batched_resolve", False):
            targets = [(item, planner.resolve_tensor(item)) for item in tensors]
            self._read(targets, values, planner)
            for item, tensor in targets:
                planner.commit_tensor(item, tensor)
            return
        self._read([], values, planner)
        for staged in self._stages(tensors):
            self._read(staged, [], planner)
            for item, tensor in staged:
                target = planner.resolve_tensor(item).detach()
                _require_shape(item, target)
                planner.commit_tensor(item, target.copy_(tensor))

    def _stages(self, items: list[Any]) -> Iterator[list[tuple[Any, Any]]]:
        staged, size = [], 0
        for item in items:
            dtype = self.metadata.state_dict_metadata[item.storage_index.fqn].properties.dtype
            staged.append((item, torch.empty(item.lengths, dtype=dtype, device="cpu")))
            size += math.prod(item.lengths) * dtype.itemsize
            if size >= STAGED_BYTES or item is items[-1]:
                yield staged
                staged, size = [], 0

    def _read(self, targets: list[tuple[Any, Any]], values: list[Any], planner: Any) -> None:
        """One restore takes one box of each stored tensor, so further boxes need more."""
        leaves: dict[str, Any] = {}
        again = []
        for item, tensor in targets:
            _require_shape(item, tensor)
            if (key := item.storage_index.fqn) in leaves:
                again.append((item, tensor))
            else:
                shape = tuple(self.metadata.state_dict_metadata[key].size)
                leaves[key] = _target(Box(tuple(item.storage_offsets), tensor), shape)
        for item in values:
            leaves[item.storage_index.fqn] = self._value_target(item, planner)
        restored = self._restore(leaves) if leaves else {}
        for item in values:
            value = restored[item.storage_index.fqn]
            if isinstance(_current(item, planner), io.BytesIO) and type(value) is bytes:
                value = io.BytesIO(value)
            _hand_over(item, value, planner)
        if again:
            self._read(again, [], planner)

    def _value_target(self, item: Any, planner: Any) -> _Slot | None:
        """None is quicker, and is enough where neither side has a class."""
        current, tag = _current(item, planner), self._entries[item.storage_index.fqn].tree
        if isinstance(current, io.BytesIO):
            return None
        simple = type(current) in _values.TYPES and tag in _values.TAGS and tag != "json"
        return None if simple else _Slot(current)

    def _restore(self, leaves: dict[str, Any]) -> dict[str, Any]:
        """DCP loads only the keys that it is given, and converts dtypes."""
        tree: dict[Any, Any] = {}
        parents = {}
        for key, leaf in leaves.items():
            *way, last = self._entries[key].path
            parent = tree
            for step in way:
                parent = parent.setdefault(step, {})
            parent[last], parents[key] = leaf, (parent, last)
        report = restore(self._path, tree, strict=False, cast=True, group=LOCAL)
        if report.unmatched:
            raise MismatchError(f"{self._path}: nothing is stored for {some(report.unmatched)}")
        if tied := {self._entries[key].name for key in leaves}.intersection(report.unconsumed):
            warnings.warn(
                f"{self._path}: these were not loaded, as their targets are tied to others whose "
                f"stored values differ: {some(sorted(tied))}",
                RestoreWarning,
                stacklevel=2,
            )
        restored = {key: parent[last] for key, (parent, last) in parents.items()}
        return {key: leaf.value if type(leaf) is _Slot else leaf for key, leaf in restored.items()}


def _require_shape(item: Any, tensor: Any) -> None:
    if tensor.shape != item.lengths:
        raise MismatchError(
            f"{item.dest_index.fqn}: the plan reads the shape {list(item.lengths)}, but the "
            f"planner gives a tensor of {list(tensor.shape)}"
        )


def _target(box: Box, shape: Shape) -> Any:
    return box.tensor if box.tensor.shape == shape else placed([box], shape, identity([box], shape))

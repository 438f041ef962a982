"""Restoring a tensor that is made of others: a sparse, quantized or nested one, or a subclass."""

import contextlib
from typing import Any

import torch

from ckpt._ffi._errors import MismatchError
from ckpt._ffi._memory import DTYPES
from ckpt._frameworks import _quantized, _sparse, _subclasses, _torch
from ckpt._frameworks._dense import code_of, is_dtensor
from ckpt._trees._arrays import Place, Result, Step
from ckpt._trees._build import Unfilled
from ckpt._trees._match import Matcher
from ckpt._trees._outline import Node
from ckpt._trees._remake import is_tensor
from ckpt._trees._tree import Keys, Parts, name_of


def skip_all(matcher: Matcher, node: Node, path: Keys) -> None:
    """Has the library skip a container's leaves and report them, by offering each another shape."""
    unlike = Place(make=lambda _, entry: torch.empty((0,) * (len(entry.shape) + 1)))
    for key, child in node.children.items():
        if isinstance(child, Node):
            skip_all(matcher, child, (*path, key))
        else:
            matcher.build("torch", (*path, key), unlike)


def _forms(matcher: Matcher, tensor: Any, parts: Parts, path: Keys) -> tuple[list[Any], list[Any]]:
    """What is stored and what the tensor is, as far as they must agree."""
    values = matcher.stored.reader.entries[matcher.stored.name((*path, "values"))]
    if parts.type == "sparse":
        layout, shape = (
            matcher.peek((*path, "layout"), "str"),
            matcher.peek((*path, "shape"), "int list"),
        )
        found, wanted = [layout[0], shape[0]], [parts.items["layout"], list(tensor.shape)]
    elif "shape" in parts.items:
        sizes = ((*path, "shape", axis) for axis in matcher.stored.keys((*path, "shape")))
        shape = [size for each in sizes for size in matcher.peek(each, "int")[:1]]
        found = [shape, *matcher.peek((*path, "dtype"), "json")[:1]]
        wanted = [list(tensor.shape), tensor.dtype]
    else:
        found, wanted = [list(values.shape)], [list(tensor.shape)]
    if not matcher.cast:
        found.append(DTYPES[values.dtype].name)
        wanted.append(DTYPES[code_of(parts.items["values"].dtype)].name)
    return found, wanted


def is_unlike(matcher: Matcher, tensor: Any, node: Node, path: Keys) -> bool:
    """Whether a stored tensor of parts does not fit `tensor`, and can be made anew instead."""
    if not (is_tensor(node) and torch.is_tensor(tensor)) or is_dtensor(tensor):
        return False
    if matcher.stored.selection.mismatched != "error":
        return False
    try:
        _, parts = _torch.source(tensor, False)
    except (TypeError, ValueError):  # which is raised with its name when it is visited
        return False
    if not isinstance(parts, Parts) or (node.type, node.facts) != (parts.type, parts.facts):
        return True
    if "context" not in parts.facts:
        found, wanted = _forms(matcher, tensor, parts, path)
        return found != wanted
    entries = (matcher.stored.reader.find(matcher.stored.name((*path, k))) for k in node.children)
    return [e and e.shape for e in entries] != [item.shape for item in parts.items.values()]


def _assigned(matcher: Matcher, tensor: Any, parts: Parts, path: Keys, place: Place) -> Step | None:
    node = matcher.node(path, place)
    if node is None or (node.type, node.facts) != (parts.type, parts.facts):
        if node and is_tensor(node):
            stored, own = (it.facts.get("tensor", it.type) for it in (node, parts))
            raise MismatchError(f"{name_of(path)}: stored as {stored}, but the tensor is {own}")
        matcher.miss((*path, "values"))
        return None
    found, wanted = _forms(matcher, tensor, parts, path)
    if found != wanted and matcher.stored.selection.mismatched == "skip":
        skip_all(matcher, node, path)
        return None
    if found != wanted:
        raise MismatchError(f"{name_of(path)}: stored as {found}, but the tensor is {wanted}")
    get = matcher.build(node, path, place)

    def step() -> Result:
        with contextlib.suppress(Unfilled):
            (_sparse if parts.type == "sparse" else _quantized).assign(tensor, get())
        return Result(tensor)

    return step


def plan(matcher: Matcher, tensor: Any, parts: Parts, path: Keys, place: Place) -> Step | None:
    if "context" not in parts.facts:
        return _assigned(matcher, tensor, parts, path, place)
    if difference := _subclasses.difference(matcher.facts(path, place), parts.facts):
        raise MismatchError(f"{name_of(path)}: {difference}")
    inner = [matcher.visit(v, (*path, key), Place(place.mark)) for key, v in parts.items.items()]

    def step() -> Result:
        for each in filter(None, inner):
            each()
        return Result(tensor)

    return step

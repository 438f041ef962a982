"""Restoring a tensor that is made of others: a sparse or quantized one, or a subclass."""

import contextlib
from typing import Any

import torch

from ckpt._ffi._errors import MismatchError
from ckpt._ffi._memory import DTYPES
from ckpt._frameworks import _quantized, _sparse, _subclasses
from ckpt._frameworks._dense import code_of
from ckpt._trees._arrays import Place, Result, Step
from ckpt._trees._build import Unfilled
from ckpt._trees._match import Matcher
from ckpt._trees._outline import Node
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
    else:
        found, wanted = [list(values.shape)], [list(tensor.shape)]
    if not matcher.cast:
        found.append(DTYPES[values.dtype].name)
        wanted.append(DTYPES[code_of(parts.items["values"].dtype)].name)
    return found, wanted


def _assigned(matcher: Matcher, tensor: Any, parts: Parts, path: Keys, place: Place) -> Step | None:
    node = matcher.node(path, place)
    if node is None or (node.type, node.facts) != (parts.type, parts.facts):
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

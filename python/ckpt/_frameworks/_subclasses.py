"""Tensor subclasses that wrap other tensors, as those tensors. torchao's are of this sort."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import torch

from ckpt._trees._classes import label_of
from ckpt._trees._tree import Facts, Parts
from ckpt._trees._values import is_plain, to_json

_DEEPEST = 8


def is_wrapper(tensor: Any) -> bool:
    if not hasattr(type(tensor), "__tensor_flatten__") or tensor.is_nested:
        return False
    return type(tensor).__name__ != "AsyncCollectiveTensor"  # which stands for an ordinary one


def _described(context: Any, depth: int = 0) -> Any:
    """As much of a subclass's context as can be compared. Devices may change between runs."""
    if isinstance(context, torch.device) or depth > _DEEPEST:
        return None
    if dataclasses.is_dataclass(context) and not isinstance(context, type):
        context = {f.name: getattr(context, f.name, None) for f in dataclasses.fields(context)}
    if isinstance(context, Mapping):
        return {str(key): _described(item, depth + 1) for key, item in context.items()}
    if isinstance(context, list | tuple):
        return [_described(item, depth + 1) for item in context]
    return to_json(context) if is_plain(context) else label_of(type(context))


def parts_of(tensor: Any) -> Parts:
    names, context = tensor.__tensor_flatten__()
    facts = {"tensor": type(tensor).__name__, "context": _described(context)}
    return Parts("dict", {name: getattr(tensor, name) for name in names}, facts)


def _agree(stored: Any, own: Any) -> bool:
    """A setting that only one side has is taken to come from another version of the class."""
    if isinstance(stored, dict) and isinstance(own, dict):
        return all(_agree(stored[key], own[key]) for key in stored.keys() & own.keys())
    if isinstance(stored, list) and isinstance(own, list):
        return len(stored) == len(own) and all(map(_agree, stored, own))
    return bool(stored == own)


def difference(stored: Facts, own: Facts) -> str | None:
    """Why the stored parts would mean something else in this tensor."""
    if "tensor" in stored and stored["tensor"] != own["tensor"]:
        return f"stored as a {stored['tensor']}, but the tensor is a {own['tensor']}"
    if "context" in stored and not _agree(stored["context"], own["context"]):
        return f"stored with the settings {stored['context']}, but the tensor has {own['context']}"
    return None

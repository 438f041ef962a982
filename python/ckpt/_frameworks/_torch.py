"""PyTorch tensors of every sort as leaves."""

from typing import Any

import torch

from ckpt._ffi._memory import View, require_distinct_elements
from ckpt._frameworks import _bits, _nested, _quantized, _registry, _sparse, _subclasses
from ckpt._frameworks._dense import ORDINARY, adopt, batch, empty, empty_batch, is_dtensor, view
from ckpt._frameworks._pieces import Placed

__all__ = ["adopt", "batch", "empty", "empty_batch", "source", "target"]


def _contents(tensor: Any) -> _registry.Contents:
    if type(tensor) not in ORDINARY:
        if isinstance(tensor, Placed):
            return tensor.memory()
        if is_dtensor(tensor):
            from ckpt._frameworks import _dtensor

            return _dtensor.contents(tensor)
        if _subclasses.is_wrapper(tensor):
            return _subclasses.parts_of(tensor)
    if tensor.is_quantized:
        return _quantized.parts_of(tensor)
    if tensor.is_nested:
        return _nested.parts_of(tensor)
    if _bits.is_needed(tensor):
        return _bits.parts_of(tensor)
    return view(tensor) if tensor.layout is torch.strided else _sparse.parts_of(tensor)


def source(array: Any, marked: bool) -> tuple[str, _registry.Contents]:
    return "torch", _contents(array)


def target(array: Any, marked: bool) -> tuple[_registry.Contents, None]:
    contents = _contents(array)
    if type(contents) is View:
        require_distinct_elements(contents.form)
    # Autograd and caches of derived weights must learn that the values change.
    torch.autograd.graph.increment_version(array.tensor if isinstance(array, Placed) else array)
    return contents, None

"""PyTorch tensors of every sort as leaves."""

from typing import Any

import torch

from ckpt._ffi._memory import View, require_distinct_elements
from ckpt._frameworks import _sparse
from ckpt._frameworks._dense import ORDINARY, adopt, batch, empty, empty_batch, is_dtensor, view
from ckpt._frameworks._registry import Contents

__all__ = ["adopt", "batch", "empty", "empty_batch", "source", "target"]


def _contents(tensor: Any) -> Contents:
    if type(tensor) not in ORDINARY and is_dtensor(tensor):
        from ckpt._frameworks import _dtensor

        return _dtensor.contents(tensor)
    return view(tensor) if tensor.layout is torch.strided else _sparse.parts_of(tensor.detach())


def source(array: Any, marked: bool) -> tuple[str, Contents]:
    return "torch", _contents(array)


def target(array: Any, marked: bool) -> tuple[Contents, None]:
    contents = _contents(array)
    if type(contents) is View:
        require_distinct_elements(contents.form)
    # Autograd and caches of derived weights must learn that the values change.
    torch.autograd.graph.increment_version(array)
    return contents, None

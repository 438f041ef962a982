"""The memory of dense PyTorch tensors."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ckpt._ffi._memory import (
    CODES,
    DTYPES,
    Batch,
    Box,
    Device,
    Form,
    Shape,
    View,
    require_distinct_elements,
    unsupported_dtype,
)
from ckpt._frameworks import _devices

_CODES = {getattr(torch, d.name): code for code, d in DTYPES.items() if hasattr(torch, d.name)}
_DTYPES = {code: dtype for dtype, code in _CODES.items()}
ORDINARY = (torch.Tensor, torch.nn.Parameter)


def dtype_of(code: int) -> Any:
    if code not in _DTYPES:
        raise TypeError(f"this version of PyTorch has no {DTYPES[code]}")
    return _DTYPES[code]


def has_code(dtype: Any) -> bool:
    return dtype in _CODES


def code_of(dtype: Any) -> int:
    if dtype not in _CODES:
        raise unsupported_dtype(dtype)
    return _CODES[dtype]


class _Copier:
    """For a tensor whose memory lacks a pending negation."""

    def __init__(self, tensor: Any) -> None:
        self._tensor = tensor.detach()

    def read(self, box: Box, host: NDArray[Any]) -> None:
        with torch.inference_mode():
            adopt(host, "").copy_(self._tensor[box])

    def write(self, box: Box, host: NDArray[Any]) -> None:
        with torch.inference_mode():
            self._tensor[box].copy_(adopt(host, ""))
        _devices.synchronize(self._tensor.device)


@functools.lru_cache(maxsize=4096)
def _form(dtype: Any, shape: Shape, strides: Shape, device: Device | None = None) -> Form:
    in_bytes = tuple(step * dtype.itemsize for step in strides)
    return Form(code_of(dtype), tuple(shape), in_bytes, device)


@functools.lru_cache(maxsize=4096)
def _target_form(dtype: Any, shape: Shape, strides: Shape, device: Device | None) -> Form:
    form = _form(dtype, shape, strides, device)
    require_distinct_elements(form)
    return form


@functools.lru_cache(maxsize=4096)
def _span(shape: Shape, strides: Shape) -> int:
    """How many elements lie from a tensor's first to its last."""
    return 1 + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))


def require_storage(tensor: Any) -> None:
    """FSDP and offloading free a tensor's memory, and leave it its shape."""
    if 0 not in (shape := tensor.shape):
        end = (tensor.storage_offset() + _span(shape, tensor.stride())) * tensor.dtype.itemsize
        if tensor.untyped_storage().nbytes() < end:
            raise ValueError("the tensor's memory has been freed")


def view(tensor: Any) -> View:
    if type(tensor) not in ORDINARY:
        tensor = _unwrap(tensor)
    form = _form(tensor.dtype, tensor.shape, tensor.stride())
    if tensor.is_meta:
        raise ValueError(
            "the tensor is on the meta device, so it has no memory; use to_empty(), and compute "
            "again any buffers that the module's state_dict() leaves out"
        )
    require_storage(tensor)
    if tensor.is_conj() or tensor.is_neg():
        _devices.synchronize(tensor.device)
        return View(form, 0, tensor, _Copier(tensor))
    if tensor.is_cpu or 0 in form.shape:
        return View(form, tensor.data_ptr(), tensor)
    address, device = _devices.locate(tensor)
    return View(form._replace(device=device), address, tensor)


def _unwrap(tensor: Any) -> Any:
    kind = type(tensor)
    if kind.__name__ == "AsyncCollectiveTensor":
        return tensor.wait()
    if torch.nn.parameter.is_lazy(tensor):
        raise ValueError("the tensor of a lazy module has no shape until the module has run once")
    if kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise TypeError(f"a {kind.__name__} cannot be stored, as its memory is not its values")
    return tensor


def is_dtensor(value: object) -> bool:
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(value, module.DTensor)


def _increment_versions(tensors: list[Any]) -> None:
    try:
        torch.autograd.graph.increment_version(tensors)
    except (RuntimeError, TypeError):  # an older PyTorch takes one at a time
        for tensor in tensors:
            torch.autograd.graph.increment_version(tensor)


def batch(arrays: list[Any], target: bool) -> tuple[str, Batch] | None:
    forms, addresses = [], []
    form_of, strided = _target_form if target else _form, torch.strided
    for tensor in arrays:
        if type(tensor) not in ORDINARY or tensor.layout is not strided or tensor.is_nested:
            return None
        dtype = tensor.dtype
        if tensor.is_neg() or (dtype.is_complex and tensor.is_conj()):
            return None
        if tensor.is_cpu:
            device = None
        elif (device := _devices.cuda_of(tensor)) is None:
            return None
        shape, strides, address = tensor.shape, tensor.stride(), tensor.data_ptr()
        end = (tensor.storage_offset() + _span(shape, strides)) * dtype.itemsize
        if not address or tensor.untyped_storage().nbytes() < end:
            return None
        forms.append(form_of(dtype, shape, strides, device))
        addresses.append(address)
    if target:
        _increment_versions(arrays)
    return "torch", Batch(forms, addresses, arrays)


def empty_batch(forms: list[Form]) -> Batch:
    """`empty_like` takes half the time of `empty`, which has more arguments to parse."""
    tensors, first = [], dict[Form, Any]()
    for form in forms:
        if (like := first.get(form)) is None:
            first[form] = tensor = torch.empty(form.shape, dtype=dtype_of(form.dtype), device="cpu")
        else:
            tensor = torch.empty_like(like)
        tensors.append(tensor)
    return Batch(forms, list(map(torch.Tensor.data_ptr, tensors)), tensors)


def empty(dtype: int, shape: Shape, tag: str) -> tuple[View, Callable[[], Any]]:
    tensor = torch.empty(shape, dtype=dtype_of(dtype), device="cpu")
    return View(Form(dtype, shape), tensor.data_ptr(), tensor), lambda: tensor


def adopt(array: NDArray[Any], tag: str) -> Any:
    dtype = dtype_of(CODES[array.dtype])
    if array.size == 0:
        return torch.empty(array.shape, dtype=dtype, device="cpu")
    return torch.from_numpy(array.reshape(-1).view(np.uint8)).view(dtype).reshape(array.shape)

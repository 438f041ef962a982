"""PyTorch's own quantized tensors, as their integers, scales and zero points."""

from typing import Any

import torch

from ckpt._ffi._memory import unsupported_dtype
from ckpt._frameworks._dense import require_storage
from ckpt._trees._tree import Parts


def parts_of(tensor: Any) -> Parts:
    if tensor.dtype not in (torch.qint8, torch.quint8, torch.qint32):
        raise unsupported_dtype(tensor.dtype)
    require_storage(tensor)
    items = {"values": tensor.int_repr(), "dtype": tensor.dtype}
    if tensor.qscheme() == torch.per_tensor_affine:
        items |= {"scale": tensor.q_scale(), "zero_point": tensor.q_zero_point()}
    else:
        items |= {
            "scale": tensor.q_per_channel_scales(),
            "zero_point": tensor.q_per_channel_zero_points(),
            "axis": tensor.q_per_channel_axis(),
        }
    return Parts("dict", items, {"tensor": "quantized"})


def assemble(parts: dict[str, Any]) -> Any:
    arguments = [parts[key] for key in ("values", "scale", "zero_point")]
    if "axis" in parts:
        return torch._make_per_channel_quantized_tensor(*arguments, parts["axis"])
    return torch._make_per_tensor_quantized_tensor(*arguments)


def assign(tensor: Any, value: Any) -> None:
    if tensor.qscheme() == value.qscheme() and tensor.dtype == value.dtype:
        tensor.copy_(value)
    else:
        tensor.data = value.to(tensor.device)

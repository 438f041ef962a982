"""PyTorch's own quantized tensors, as their integers, scales and zero points."""

from typing import Any

import torch

from ckpt._frameworks._dense import require_storage
from ckpt._trees._tree import Parts

_PACKED = (torch.quint4x2, torch.quint2x4)


def _bytes_of(tensor: Any) -> Any:
    """Of a tensor with several values in a byte. Its rows are padded, which `int_repr` ignores."""
    if not tensor.is_contiguous() or tensor.storage_offset():
        raise TypeError(f"a view of a {tensor.dtype} tensor cannot be stored")
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def parts_of(tensor: Any) -> Parts:
    if tensor.dtype in _PACKED:
        items = {"values": _bytes_of(tensor), "dtype": tensor.dtype, "shape": list(tensor.shape)}
    else:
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


def _unpacked(parts: dict[str, Any]) -> Any:
    shape, scale, zero, dtype = (parts[key] for key in ("shape", "scale", "zero_point", "dtype"))
    if "axis" in parts:
        tensor = torch._empty_per_channel_affine_quantized(
            shape, scales=scale, zero_points=zero, axis=parts["axis"], dtype=dtype, device="cpu"
        )
    else:
        tensor = torch._empty_affine_quantized(
            shape, scale=scale, zero_point=zero, dtype=dtype, device="cpu"
        )
    if (memory := _bytes_of(tensor)).shape != parts["values"].shape:
        raise ValueError(f"the shape {shape} does not fit {parts['values'].numel()} bytes")
    memory.copy_(parts["values"])
    return tensor


def assemble(parts: dict[str, Any]) -> Any:
    if parts.get("dtype") in _PACKED:
        return _unpacked(parts)
    arguments = [parts[key] for key in ("values", "scale", "zero_point")]
    if "axis" in parts:
        return torch._make_per_channel_quantized_tensor(*arguments, parts["axis"])
    return torch._make_per_tensor_quantized_tensor(*arguments)


def assign(tensor: Any, value: Any) -> None:
    if tensor.qscheme() == value.qscheme() and tensor.dtype == value.dtype not in _PACKED:
        tensor.copy_(value)
    else:
        tensor.data = value.to(tensor.device)

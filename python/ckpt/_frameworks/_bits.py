"""PyTorch tensors whose dtype the library lacks, such as float4_e2m1fn_x2, as their bit patterns.

The integers are stored below the tensor's name, under that of the dtype, so that no reader takes
them for its values.
"""

from typing import Any

import torch

from ckpt._ffi._memory import unsupported_dtype
from ckpt._frameworks._dense import has_code, require_storage
from ckpt._trees._tree import Parts

_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def is_needed(tensor: Any) -> bool:
    return not (has_code(tensor.dtype) or tensor.is_quantized) and tensor.layout is torch.strided


def parts_of(tensor: Any) -> Parts:
    if tensor.is_conj() or tensor.is_neg() or tensor.element_size() not in _INTEGERS:
        raise unsupported_dtype(tensor.dtype)
    require_storage(tensor)
    name = str(tensor.dtype).removeprefix("torch.")
    bits = tensor.detach().view(_INTEGERS[tensor.element_size()])
    return Parts("dict", {name: bits}, {"tensor": "bits", "context": {"dtype": name}})


def assemble(parts: dict[str, Any], context: dict[str, Any]) -> Any:
    dtype, bits = vars(torch).get(context["dtype"]), parts[context["dtype"]]
    if not isinstance(dtype, torch.dtype) or str(dtype).startswith("torch.q"):
        raise ValueError(f"this version of PyTorch has no plain dtype {context['dtype']!r}")
    if dtype.itemsize != bits.element_size():
        raise ValueError(f"{bits.dtype} cannot hold the bits of {dtype}")
    return bits.view(dtype)

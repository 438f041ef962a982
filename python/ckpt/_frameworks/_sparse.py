"""Sparse PyTorch tensors, as their dense parts."""

from typing import Any

import torch

from ckpt._trees._tree import Parts

_SPARSE_INDICES = {
    "sparse_coo": ("indices",),
    "sparse_csr": ("crow_indices", "col_indices"),
    "sparse_bsr": ("crow_indices", "col_indices"),
    "sparse_csc": ("ccol_indices", "row_indices"),
    "sparse_bsc": ("ccol_indices", "row_indices"),
}


def parts_of(tensor: Any) -> Parts:
    return Parts("sparse", _items_of(tensor.detach()))


def _items_of(tensor: Any) -> dict[str, Any]:
    layout = str(tensor.layout).removeprefix("torch.")
    if layout not in _SPARSE_INDICES:
        raise TypeError(f"a tensor with the layout {tensor.layout} cannot be stored")
    parts = {"layout": layout, "shape": torch.tensor(tensor.shape, dtype=torch.int64, device="cpu")}
    if layout == "sparse_coo":
        coalesced = tensor.is_coalesced()
        return parts | {
            "indices": tensor._indices(),
            "values": tensor._values(),
            "coalesced": coalesced,
        }
    return parts | {name: getattr(tensor, name)() for name in (*_SPARSE_INDICES[layout], "values")}


def assemble(parts: dict[str, Any]) -> Any:
    """The indices come from a file, so PyTorch is told to check them."""
    layout, shape = parts["layout"], parts["shape"].tolist()
    arrays = [parts[name] for name in (*_SPARSE_INDICES[layout], "values")]
    if layout == "sparse_coo":
        return torch.sparse_coo_tensor(
            *arrays, shape, is_coalesced=parts["coalesced"], check_invariants=True
        )
    return torch.sparse_compressed_tensor(
        *arrays, shape, layout=getattr(torch, layout), check_invariants=True
    )


def assign(tensor: Any, value: Any) -> None:
    with torch.no_grad():
        value = value.to(device=tensor.device, dtype=tensor.dtype)
        if tensor.layout is not torch.sparse_coo:
            tensor.resize_as_sparse_(value)
        tensor.copy_(value)

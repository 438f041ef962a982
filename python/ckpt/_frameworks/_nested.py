"""Nested PyTorch tensors, as the tensors that they hold."""

from typing import Any

import torch

from ckpt._trees._tree import Parts


def parts_of(tensor: Any) -> Parts:
    jagged = tensor.layout is torch.jagged
    if jagged and not isinstance(tensor.shape[1], torch.SymInt):
        raise TypeError("a jagged tensor can be stored only if its ragged axis is the second")
    with torch.no_grad():
        items = {str(number): each.detach() for number, each in enumerate(tensor.unbind())}
    return Parts("dict", items, {"tensor": "nested", "context": {"jagged": jagged}})


def assemble(parts: dict[str, Any], context: dict[str, Any]) -> Any:
    tensors = [parts[str(number)] for number in range(len(parts))]
    return torch.nested.nested_tensor(
        tensors, layout=torch.jagged if context["jagged"] else torch.strided
    )

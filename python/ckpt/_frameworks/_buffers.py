"""Buffers that a state dict leaves out, such as rotary frequencies.

A module computes them when it is made, so after `to_empty()` they are garbage. A save notes a
fingerprint of each, and a restore compares. A hash would not do: devices round differently.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.weak import WeakIdKeyDictionary

from ckpt._frameworks._dense import ORDINARY, require_storage
from ckpt._trees._tree import Facts

_SAMPLES = 1024
_LARGEST = 6e4  # masks hold the least number of their dtype
_TOLERANCE = 1e-4

_known: Any = WeakIdKeyDictionary()


def _left_out(module: Any, clean: Callable[[str], str]) -> Iterator[tuple[str, Any]]:
    for prefix, each in module.named_modules():
        for name in sorted(getattr(each, "_non_persistent_buffers_set", ())):
            buffer = each._buffers.get(name)
            if type(buffer) in ORDINARY and buffer.layout is torch.strided and buffer.numel():
                yield clean(f"{prefix}.{name}" if prefix else name), buffer


def _fingerprint(buffer: Any) -> dict[str, Any] | None:
    with contextlib.suppress(RuntimeError, TypeError, ValueError):  # it has no values to read
        require_storage(buffer)
        sample = buffer.detach().reshape(-1)[:: buffer.numel() // _SAMPLES | 1].cpu()
        sample = torch.view_as_real(sample.resolve_conj()) if sample.is_complex() else sample
        values = np.array(sample.reshape(-1).double().tolist())
        values = np.nan_to_num(values, nan=_LARGEST / 3).clip(-_LARGEST, _LARGEST)
        ramp = np.linspace(0, 1, values.size)
        sums = [abs(values).sum(), np.sqrt(abs(values)).sum(), (values * ramp).sum()]
        epsilon = torch.finfo(sample.dtype).eps if sample.is_floating_point() else 0
        return {"shape": list(buffer.shape), "sums": list(map(float, sums)), "epsilon": epsilon}
    return None


def _remembered(buffer: Any) -> dict[str, Any] | None:
    """Reading from an accelerator waits for its work, so each save must not do it again."""
    if buffer.is_cpu or buffer.is_meta or buffer.is_inference():
        return _fingerprint(buffer)
    version = (buffer._version, buffer.data_ptr())
    if _known.get(buffer, (None,))[0] != version:
        _known[buffer] = (version, _fingerprint(buffer))
    found: dict[str, Any] | None = _known[buffer][1]
    return found


def fingerprints(module: Any, clean: Callable[[str], str]) -> dict[str, Any]:
    return {name: found for name, b in _left_out(module, clean) if (found := _remembered(b))}


def _differ(stored: dict[str, Any], own: dict[str, Any]) -> bool:
    tolerance = max(_TOLERANCE, stored["epsilon"], own["epsilon"])
    scales = [stored["sums"][i] for i in (0, 1, 0)]
    return stored["shape"] == own["shape"] and any(
        abs(theirs - ours) > tolerance * scale
        for theirs, ours, scale in zip(stored["sums"], own["sums"], scales, strict=True)
    )


def suspects(module: Any, clean: Callable[[str], str], stored: Facts) -> Iterator[str]:
    """The names of the buffers that have no values, or others than at the save."""
    for name, buffer in _left_out(module, clean):
        own = _fingerprint(buffer) if name in stored else None
        with contextlib.suppress(LookupError, TypeError, ValueError):  # an unknown sort of note
            if buffer.is_meta or (own and _differ(stored[name], own)):
                yield name

"""PyTorch tensors on accelerators."""

import functools
import weakref
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ckpt._ffi import _accelerator
from ckpt._ffi._memory import Device

# ROCm's builds call their devices "cuda" too.
_HAS_CUDA = torch.version.cuda is not None


def cuda_of(tensor: Any) -> Device | None:
    """The library copies such a tensor itself, after the work in this thread's current stream."""
    if not (tensor.is_cuda and _HAS_CUDA):
        return None
    # As Triton does: torch.cuda.current_stream() would take longer than all else for a tensor.
    return _accelerator.cuda(torch._C._cuda_getCurrentRawStream(tensor.get_device()))


def synchronize(device: Any) -> None:
    """The library's threads use the default stream, and training may use others."""
    if device.type != "cpu":
        getattr(torch, device.type).synchronize(*([] if device.type == "mps" else [device]))


@functools.cache
def _stream_of(device: Any) -> int:
    return _accelerator.general.add_stream(functools.partial(synchronize, device))


class _Allocation:
    """A storage on any other accelerator. PyTorch copies its bytes, megabytes at a time."""

    def __init__(self, storage: Any) -> None:
        self._bytes = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
        self.address = _accelerator.general.add(self)

    def copy(self, offset: int, pitch: int, host: NDArray[np.uint8], to_device: bool) -> None:
        with torch.inference_mode():
            there = self._bytes.as_strided(host.shape, (pitch, 1), offset)
            if to_device:
                there.copy_(torch.from_numpy(host))
            else:
                torch.from_numpy(host).copy_(there)


# Tensors that share a storage get one range of addresses, by which their ties are found.
_allocations = weakref.WeakValueDictionary[int, _Allocation]()


def locate(tensor: Any) -> tuple[int, Device]:
    """The address of the first element of a tensor that is not on the host, and its device."""
    if device := cuda_of(tensor):
        return tensor.data_ptr(), device
    storage = tensor.untyped_storage()
    if (allocation := _allocations.get(storage._cdata)) is None:
        allocation = _allocations[storage._cdata] = _Allocation(storage)
    address = allocation.address + tensor.storage_offset() * tensor.element_size()
    return address, _accelerator.general.device(allocation, _stream_of(storage.device))

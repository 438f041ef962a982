"""Keeps the memory under arrays where it is, while a live save reads it by address.

A reference to an array is not enough: a tensor can be given other storage, a storage or an array
can be resized, and a memory map can be closed.
"""

import contextlib
import sys
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np


class _Loan:
    """Owns the allocation of a PyTorch storage, which meanwhile has a view of it.

    So nothing that is done to the storage frees it. PyTorch cannot grow a view, and raises; but
    `resize_` on the storage itself, with which sharding and offloading free memory, still works.
    """

    def __init__(self, torch: Any, storage: Any) -> None:
        self._storage, self._address = storage, storage.data_ptr()
        self._keeper = torch._C._construct_storage_from_data_pointer(
            self._address, storage.device, storage.nbytes()
        )
        self._spare = self._keeper[:]  # a view, which keeps the keeper alive
        self._swap(self._keeper, self._spare)
        if self._keeper.resizable():
            loan = weakref.ref(self)
            storage.resize_ = lambda size: (this := loan()) and this._resize(size)

    def _swap(self, *others: Any) -> None:
        """In one step, as far as other threads and signal handlers can tell."""
        list(map(self._storage._swap_data_ptr_, others))

    def _resize(self, size: int) -> Any:
        storage = self._storage
        del storage.resize_
        self._swap(type(storage)())
        kept = min(size, self._keeper.nbytes())
        storage.resize_(size)[:kept].copy_(self._keeper[:kept])
        return storage

    def __del__(self) -> None:
        storage = self._storage
        vars(storage).pop("resize_", None)
        if storage.data_ptr() == self._address:
            self._swap(self._keeper)
            self._keeper._swap_data_ptr_(self._spare)  # or the view would keep itself alive


# Two saves of one storage share a loan.
_loans: "weakref.WeakValueDictionary[int, _Loan]" = weakref.WeakValueDictionary()


def _hold_tensor(torch: Any, tensor: Any) -> object:
    storage = tensor.untyped_storage()
    # Shared memory stays put, and is known for what it is only by its owner.
    lendable = hasattr(storage, "_swap_data_ptr_") and tensor.is_cpu and not storage.is_shared()
    if not lendable or not storage.nbytes():
        return storage
    if (loan := _loans.get(storage._cdata)) is None or loan._address != storage.data_ptr():
        loan = _loans[storage._cdata] = _Loan(torch, storage)
    return loan


def _hold(owner: Any, torch: Any) -> object:
    while isinstance(owner, np.ndarray):
        if owner.base is None:
            return weakref.ref(owner)  # NumPy then refuses to resize it, even with refcheck=False
        owner = owner.base
    if torch and isinstance(owner, torch.Tensor):
        return _hold_tensor(torch, owner)
    with contextlib.suppress(TypeError, ValueError, BufferError):
        return memoryview(owner)  # a map cannot be closed under this, nor a bytearray resized
    return None


def hold(owners: Iterable[object]) -> object:
    """The memory stays for as long as the result and the owners live."""
    torch = sys.modules.get("torch")
    return [_hold(owner, torch) for owner in owners]

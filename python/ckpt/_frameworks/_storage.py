"""Keeps the memory under arrays where it is, while a live save reads it by address.

A reference to an array is not enough: a tensor can be given other storage, a storage or an array
can be resized, and a memory map can be closed.
"""

import contextlib
import functools
import sys
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np


class _Loan:
    """Owns the allocation of a PyTorch storage, which meanwhile has a view of it.

    So nothing that is done to the storage frees it. (A lazy clone would do that too, but then many
    operators that only read a tensor would copy it, and move it from under its aliases.)
    """

    def __init__(self, torch: Any, storage: Any) -> None:
        self._storage, self.address = storage, storage.data_ptr()
        self._keeper = torch._C._construct_storage_from_data_pointer(
            self.address, storage.device, storage.nbytes()
        )
        self._spare = self._keeper[:]  # a view, which keeps the keeper alive
        self._resizing = _Resizing.shared(torch)
        self._swap(self._keeper, self._spare)

    def _swap(self, *others: Any) -> None:
        """In one step, as far as other threads and signal handlers can tell."""
        list(map(self._storage._swap_data_ptr_, others))

    def move_out(self, size: int) -> None:
        """Gives the storage memory of its own, with its first `size` bytes."""
        if self._keeper.resizable() and self._storage.data_ptr() == self.address:
            kept = min(size, self._keeper.nbytes())
            self._swap(type(self._storage)(), self._keeper[:kept].clone())

    def __del__(self) -> None:
        if self._storage.data_ptr() == self.address:
            self._swap(self._keeper)
            self._keeper._swap_data_ptr_(self._spare)  # or the view would keep itself alive


# By storage. Two saves of one share a loan.
_loans: "weakref.WeakValueDictionary[int, _Loan]" = weakref.WeakValueDictionary()


class _Resizing:
    """PyTorch cannot resize a view. So while there are loans, its methods first move the values."""

    _current: "Callable[[], _Resizing | None]" = staticmethod(lambda: None)

    @classmethod
    def shared(cls, torch: Any) -> "_Resizing":
        if (found := cls._current()) is None:
            cls._current = weakref.ref(found := cls(torch))
        return found

    def __init__(self, torch: Any) -> None:
        def before_storage(_name: str, storage: Any, size: int) -> None:
            if loan := _loans.get(storage._cdata):
                loan.move_out(size)

        def before_tensor(name: str, tensor: Any, *arguments: Any, **options: Any) -> None:
            if torch._C._has_storage(tensor) and (
                loan := _loans.get((storage := tensor.untyped_storage())._cdata)
            ):
                resize = getattr(torch._C.TensorBase, name)
                count = resize(torch.empty(0, device="meta"), *arguments, **options).numel()
                if (tensor.storage_offset() + count) * tensor.element_size() > storage.nbytes():
                    loan.move_out(storage.nbytes())

        self._undo = contextlib.ExitStack()
        self._precede(torch.UntypedStorage, "resize_", before_storage)
        self._precede(torch.Tensor, "resize_", before_tensor)
        self._precede(torch.Tensor, "resize_as_", before_tensor)

    def _precede(self, kind: type, name: str, before: Callable[..., None]) -> None:
        method = getattr(kind, name)

        @functools.wraps(method)
        def both(*arguments: Any, **options: Any) -> Any:
            before(name, *arguments, **options)
            return method(*arguments, **options)

        if name in vars(kind):
            self._undo.callback(setattr, kind, name, method)
        else:
            self._undo.callback(delattr, kind, name)
        setattr(kind, name, both)

    def __del__(self) -> None:
        self._undo.close()


def _hold_tensor(torch: Any, tensor: Any) -> object:
    storage = tensor.untyped_storage()
    # Shared memory stays put, and is known for what it is only by its owner.
    lendable = hasattr(storage, "_swap_data_ptr_") and tensor.is_cpu and not storage.is_shared()
    if not lendable or not storage.nbytes():
        return storage
    if (loan := _loans.get(storage._cdata)) is None or loan.address != storage.data_ptr():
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

"""A group over torch.distributed.

It has gloo connections of its own, so that its messages never mix with training's. They are made
through the process group's store rather than by `new_group`, which every rank of the job would
have to call, member or not.
"""

import hashlib
import itertools
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from ctypes import POINTER, c_char, c_void_p
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from . import _abi
from ._errors import OutcomeUnknownError
from ._group import ALONE, Group, T
from ._native import Handle, Out, fail, lib

_new = lib.quick("ckpt_group_new", POINTER(_abi.GroupSpec), Out)
_free = lib.quick("ckpt_group_free", c_void_p, result=None)

_groups: "weakref.WeakKeyDictionary[Any, Group]" = weakref.WeakKeyDictionary()
# A store may outlive its process group, and must not show the next one stale addresses.
_generations: Counter[tuple[int, ...]] = Counter()


def _bytes_at(address: int | None, size: int) -> torch.Tensor:
    if not address or not size:
        return torch.empty(0, dtype=torch.uint8, device="cpu")
    return torch.frombuffer((c_char * size).from_address(address), dtype=torch.uint8)


class _Transport:
    """The library's callbacks. Their context is the number of a connection, from 1."""

    def __init__(self, store: Any, rank: int, size: int, timeout: timedelta) -> None:
        self.rank, self.size = rank, size
        self._store, self._timeout = store, timeout
        self.connections: list[Any] = []

    def connect(self) -> int:
        store = dist.PrefixStore(str(len(self.connections)), self._store)
        self.connections.append(dist.ProcessGroupGloo(store, self.rank, self.size, self._timeout))
        return len(self.connections)

    def duplicate(self, _number: int, out: Any, _timeout: float) -> None:
        out[0] = self.connect()

    def all_gather(self, number: int, part: int, parts: int, size: int, _timeout: float) -> None:
        if size:
            outputs = list(_bytes_at(parts, size * self.size).split(size))
            self.connections[number - 1].allgather([outputs], [_bytes_at(part, size)]).wait()

    def gather(
        self, number: int, part: int, size: int, parts: int, sizes: Any, _timeout: float
    ) -> None:
        gloo, mine = self.connections[number - 1], _bytes_at(part, size)
        if self.rank == 0:
            _bytes_at(parts, size).copy_(mine)
            self._with_others(gloo.recv, parts, sizes)
        elif size:
            gloo.send([mine], 0, 0).wait()

    def scatter(
        self, number: int, parts: int, sizes: Any, part: int, size: int, _timeout: float
    ) -> None:
        gloo, mine = self.connections[number - 1], _bytes_at(part, size)
        if self.rank == 0:
            mine.copy_(_bytes_at(parts, size))
            self._with_others(gloo.send, parts, sizes)
        elif size:
            gloo.recv([mine], 0, 0).wait()

    def _with_others(self, transfer: Callable[..., Any], parts: int, sizes: Any) -> None:
        starts = list(itertools.accumulate(sizes[: self.size], initial=0))
        transfers = [
            transfer([_bytes_at(parts + starts[rank], sizes[rank])], rank, 0)
            for rank in range(1, self.size)
            if sizes[rank]
        ]
        for started in transfers:
            started.wait()

    def distinct(self, message: bytes) -> Iterator[bytes]:
        gloo = self.connections[0]
        summary = hashlib.sha256(message).digest() + len(message).to_bytes(8, "little")
        mine = torch.frombuffer(bytearray(summary), dtype=torch.uint8)
        summaries = [torch.empty_like(mine) for _ in range(self.size)]
        gloo.allgather([summaries], [mine]).wait()
        senders = {each.numpy().tobytes(): rank for rank, each in enumerate(summaries)}
        if len(senders) == 1:
            yield message
            return
        for theirs, sender in senders.items():
            size = int.from_bytes(theirs[-8:], "little")
            buffer = bytearray(message if sender == self.rank else size)
            options = dist.BroadcastOptions()
            options.rootRank = sender
            gloo.broadcast([torch.frombuffer(buffer, dtype=torch.uint8)], options).wait()
            yield bytes(buffer)


def _guarded(kind: Any, method: Callable[..., None]) -> Any:
    def callback(*arguments: Any) -> int:
        try:
            method(*arguments)
        except BaseException as error:
            return fail(error)
        return 0

    return kind(callback)


class _GlooGroup(Group):
    def __init__(self, store: Any, rank: int, size: int, timeout: timedelta) -> None:
        self.rank, self.size = rank, size
        self._store, self._timeout, self._separated = store, timeout, 0
        self._transport = transport = _Transport(store, rank, size, timeout)
        self._spec = _abi.GroupSpec(
            rank=rank,
            size=size,
            timeout=timeout.total_seconds(),
            context=self._reach(transport.connect),
            all_gather=_guarded(_abi.AllGatherFn, transport.all_gather),
            gather=_guarded(_abi.GatherFn, transport.gather),
            scatter=_guarded(_abi.ScatterFn, transport.scatter),
            duplicate=_guarded(_abi.DuplicateFn, transport.duplicate),
        )
        self.handle = Handle(_new, _free, self._spec)

    def distinct(self, message: bytes) -> list[bytes]:
        return self._reach(lambda: list(self._transport.distinct(message)))

    def separate(self) -> Group:
        self._separated += 1
        store = dist.PrefixStore(f"separate/{self._separated}", self._store)
        return _GlooGroup(store, self.rank, self.size, self._timeout)

    def _reach(self, call: Callable[[], T]) -> T:
        try:
            return self.talk(call)
        except RuntimeError as error:
            raise OutcomeUnknownError(
                f"rank {self.rank} could not reach the other ranks, which must all make this "
                f"call: {error}"
            ) from error


def _timeout_of(process_group: Any) -> timedelta:
    """PyTorch has no public way to ask, so any failure gives the library's default."""
    try:
        backend = process_group._get_backend(process_group._device_types[0])
        return timedelta(seconds=backend.options._timeout.total_seconds())
    except (AttributeError, IndexError, RuntimeError):
        return timedelta(minutes=10)


def group_for(process_group: Any) -> Group:
    """None is the world."""
    process_group = dist.group.WORLD if process_group is None else process_group
    if process_group is dist.GroupMember.NON_GROUP_MEMBER:
        raise ValueError("this rank is not a member of the group")
    if not isinstance(process_group, dist.ProcessGroup):
        raise TypeError(
            f"group must be a process group, ckpt.WORLD or ckpt.LOCAL, not {process_group!r}"
        )
    if process_group.size() == 1:
        return ALONE
    if process_group not in _groups:
        ranks = tuple(dist.get_process_group_ranks(process_group))
        _generations[ranks] += 1
        store = dist.distributed_c10d._get_process_group_store(process_group)
        _groups[process_group] = _GlooGroup(
            dist.PrefixStore(f"ckpt/{_generations[ranks]}", store),
            process_group.rank(),
            process_group.size(),
            _timeout_of(process_group),
        )
    return _groups[process_group]

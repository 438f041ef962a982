"""A group over torch.distributed.

It has gloo connections of its own, so that its messages never mix with training's. They are made
through the process group's store rather than by `new_group`, which every rank of the job would
have to call, member or not.

Only `send` and `recv` are used, which run on the calling thread. Gloo's collectives run on worker
threads, which let go of their tensors some time after `wait` has returned. That takes the GIL, and
aborts the process if the interpreter has begun to exit by then.
"""

import hashlib
import itertools
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from ctypes import POINTER, c_char, c_void_p
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from ckpt._distributed._group import ALONE, Group, T
from ckpt._ffi import _abi
from ckpt._ffi._errors import OutcomeUnknownError
from ckpt._ffi._native import Handle, Out, fail, lib

_new = lib.quick("ckpt_group_new", POINTER(_abi.GroupSpec), Out)
_free = lib.quick("ckpt_group_free", c_void_p, result=None)

_groups: "weakref.WeakKeyDictionary[Any, Group]" = weakref.WeakKeyDictionary()
# A store may outlive its process group, and must not show the next one stale addresses.
_generations: Counter[tuple[int, ...]] = Counter()

_Message = tuple[int, memoryview]  # the other rank, and the bytes


def _bytes_at(address: int | None, size: int) -> memoryview:
    memory = (c_char * size).from_address(address) if address and size else bytearray()
    return memoryview(memory).cast("B")


def _split(whole: memoryview, sizes: Sequence[int]) -> list[memoryview]:
    ends = itertools.accumulate(sizes)
    return [whole[end - size : end] for size, end in zip(sizes, ends, strict=True)]


class _Connection:
    """Collectives of bytes. `parts` has one for each rank, and is used on rank 0 alone."""

    def __init__(self, store: Any, rank: int, size: int, timeout: timedelta) -> None:
        self._rank, self._size, self._timeout = rank, size, timeout
        self._gloo = dist.ProcessGroupGloo(store, rank, size, timeout)

    def _exchange(self, sent: Sequence[_Message] = (), received: Sequence[_Message] = ()) -> None:
        transfers = [
            start([torch.frombuffer(memory, dtype=torch.uint8)], rank, 0)
            for start, messages in ((self._gloo.recv, received), (self._gloo.send, sent))
            for rank, memory in messages
            if memory
        ]
        for transfer in transfers:
            transfer.wait(self._timeout)

    def all_gather(self, part: bytes | memoryview) -> bytes:
        """Bruck's algorithm: each round doubles a rank's run of the following ranks' parts."""
        rank, ranks, size, held = self._rank, self._size, len(part), 1
        run = memoryview(bytearray(size * ranks))
        run[:size] = part
        while held < ranks:
            more = min(held, ranks - held)
            self._exchange(
                [((rank - held) % ranks, run[: more * size])],
                [((rank + held) % ranks, run[held * size : (held + more) * size])],
            )
            held += more
        first = (ranks - rank) * size
        return b"".join((run[first:], run[:first]))

    def gather(self, part: memoryview, parts: list[memoryview]) -> None:
        if self._rank:
            self._exchange(sent=[(0, part)])
        else:
            parts[0][:] = part
            self._exchange(received=list(enumerate(parts))[1:])

    def scatter(self, parts: list[memoryview], part: memoryview) -> None:
        if self._rank:
            self._exchange(received=[(0, part)])
        else:
            part[:] = parts[0]
            self._exchange(sent=list(enumerate(parts))[1:])

    def _broadcast(self, memory: memoryview) -> None:
        """From rank 0, down a binary tree."""
        if self._rank:
            self._exchange(received=[((self._rank - 1) // 2, memory)])
        children = range(self._size)[2 * self._rank + 1 :][:2]
        self._exchange(sent=[(child, memory) for child in children])

    def distinct(self, message: bytes) -> list[bytes]:
        summary = hashlib.sha256(message).digest() + len(message).to_bytes(8, "little")
        summaries = _split(memoryview(self.all_gather(summary)), [len(summary)] * self._size)
        senders = {bytes(each): rank for rank, each in enumerate(summaries)}
        if len(senders) == 1:
            return [message]
        sizes = [0] * self._size
        for each, sender in senders.items():
            sizes[sender] = int.from_bytes(each[-8:], "little")
        whole = memoryview(bytearray(sum(sizes)))
        parts = _split(whole, sizes)
        self.gather(memoryview(bytearray(message[: sizes[self._rank]])), parts)
        self._broadcast(whole)
        return [bytes(parts[sender]) for sender in senders.values()]


class _Transport:
    """The library's callbacks. Their context is the number of a connection, from 1."""

    def __init__(self, store: Any, rank: int, size: int, timeout: timedelta) -> None:
        self._store, self._rank, self._size, self._timeout = store, rank, size, timeout
        self.connections: list[_Connection] = []

    def connect(self) -> int:
        store = dist.PrefixStore(str(len(self.connections)), self._store)
        self.connections.append(_Connection(store, self._rank, self._size, self._timeout))
        return len(self.connections)

    def duplicate(self, _number: int, out: Any, _timeout: float) -> None:
        out[0] = self.connect()

    def _parts(self, address: int | None, sizes: Any) -> list[memoryview]:
        each = [] if self._rank else sizes[: self._size]
        return _split(_bytes_at(address, sum(each)), each)

    def all_gather(self, number: int, part: int, parts: int, size: int, _timeout: float) -> None:
        gathered = self.connections[number - 1].all_gather(_bytes_at(part, size))
        _bytes_at(parts, len(gathered))[:] = gathered

    def gather(
        self, number: int, part: int, size: int, parts: int, sizes: Any, _timeout: float
    ) -> None:
        self.connections[number - 1].gather(_bytes_at(part, size), self._parts(parts, sizes))

    def scatter(
        self, number: int, parts: int, sizes: Any, part: int, size: int, _timeout: float
    ) -> None:
        self.connections[number - 1].scatter(self._parts(parts, sizes), _bytes_at(part, size))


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
        return self._reach(lambda: self._transport.connections[0].distinct(message))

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

"""A group of several processes: the library's collectives, over channels made on demand."""

import itertools
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from ctypes import POINTER, c_char, c_void_p
from typing import Any

from ckpt._distributed._collectives import Collectives, Exchange, split
from ckpt._distributed._ranks import Group
from ckpt._ffi import _abi
from ckpt._ffi._errors import OutcomeUnknownError
from ckpt._ffi._gate import Gate
from ckpt._ffi._native import Handle, Out, fail, lib

_new = lib.quick("ckpt_group_new", POINTER(_abi.GroupSpec), Out)
_free = lib.quick("ckpt_group_free", c_void_p, result=None)

# The contexts of the library's callbacks.
_FOREGROUND, _BACKGROUND = 1, 2


def _bytes_at(address: int | None, size: int) -> memoryview:
    memory = (c_char * size).from_address(address) if address and size else bytearray()
    return memoryview(memory).cast("B")


class Network:
    """The ranks' channels. `connect` is collective, and makes the channel of a given number.

    All calls share the first channel, so ranks that make different ones meet there and find out.
    """

    def __init__(
        self, connect: Callable[[int], Exchange], rank: int, size: int, timeout: float
    ) -> None:
        self.rank, self.size, self.timeout = rank, size, timeout
        self.gate, self.process = Gate("group"), os.getpid()
        self._connect, self._numbers = connect, itertools.count()
        self._first: Collectives | None = None

    def new_channel(self) -> Collectives:
        return Collectives(self._connect(next(self._numbers)), self.rank, self.size)

    def first_channel(self) -> Collectives:
        if self._first is None:
            self._first = self.new_channel()
        return self._first


class _Callbacks:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._background: Collectives | None = None

    def _channel(self, context: int) -> Collectives:
        return (context == _BACKGROUND and self._background) or self._network.first_channel()

    def duplicate(self, _context: int, out: Any, _timeout: float) -> None:
        self._background, out[0] = self._network.new_channel(), _BACKGROUND

    def all_gather(self, context: int, part: int, parts: int, size: int, _timeout: float) -> None:
        gathered = self._channel(context).all_gather(_bytes_at(part, size))
        _bytes_at(parts, len(gathered))[:] = gathered

    def gather(
        self, context: int, part: int, size: int, parts: int, sizes: Any, _timeout: float
    ) -> None:
        gathered = self._channel(context).gather(_bytes_at(part, size))
        _bytes_at(parts, sum(self._sizes(sizes)))[:] = gathered

    def scatter(
        self, context: int, parts: int, sizes: Any, part: int, size: int, _timeout: float
    ) -> None:
        each = self._sizes(sizes)
        given = split(_bytes_at(parts, sum(each)), each)
        _bytes_at(part, size)[:] = self._channel(context).scatter(given)

    def _sizes(self, sizes: Any) -> list[int]:
        return [] if self._network.rank else list(sizes[: self._network.size])


def _unreachable(error: BaseException) -> OutcomeUnknownError:
    return OutcomeUnknownError(
        f"could not reach the other ranks, which must all make this call: {error}"
    )


def _guarded(kind: Any, method: Callable[..., None]) -> Any:
    def callback(*arguments: Any) -> int:
        try:
            method(*arguments)
        except BaseException as error:
            return fail(_unreachable(error))
        return 0

    return kind(callback)


class ConnectedGroup(Group):
    """Making one is not collective."""

    def __init__(self, network: Network) -> None:
        self.rank, self.size, self._network = network.rank, network.size, network
        callbacks = _Callbacks(network)
        self._spec = _abi.GroupSpec(
            rank=self.rank,
            size=self.size,
            timeout=network.timeout,
            context=_FOREGROUND,
            all_gather=_guarded(_abi.AllGatherFn, callbacks.all_gather),
            gather=_guarded(_abi.GatherFn, callbacks.gather),
            scatter=_guarded(_abi.ScatterFn, callbacks.scatter),
            duplicate=_guarded(_abi.DuplicateFn, callbacks.duplicate),
        )
        self.handle = Handle(_new, _free, self._spec)

    def turn(self) -> AbstractContextManager[object]:
        if os.getpid() != self._network.process:
            raise RuntimeError(
                "a forked process is not a rank of its parent's group; pass group=ckpt.LOCAL"
            )
        return self._network.gate.turn()

    def distinct(self, message: bytes) -> list[bytes]:
        try:
            return self.talk(lambda: self._network.first_channel().distinct(message))
        except RuntimeError as error:
            raise _unreachable(error) from error

    def separate(self) -> Group:
        return ConnectedGroup(self._network)

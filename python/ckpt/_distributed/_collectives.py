"""Collectives of bytes, over anything that carries messages between two ranks.

A rank talks only to those that are a power of two away. So among N ranks it needs about 2 log N
connections, and that goes for rank 0 too.
"""

import hashlib
import itertools
import struct
from collections.abc import Callable, Iterator, Sequence

Message = tuple[int, memoryview]  # the other rank, and the bytes
# Sends the first messages and fills the second. Those between two ranks arrive in order.
Exchange = Callable[[Sequence[Message], Sequence[Message]], None]

_SIZE = struct.Struct("<Q")


def split(whole: memoryview, sizes: Sequence[int]) -> list[memoryview]:
    ends = itertools.accumulate(sizes)
    return [whole[end - size : end] for size, end in zip(sizes, ends, strict=True)]


class Collectives:
    def __init__(self, exchange: Exchange, rank: int, size: int) -> None:
        self._carry, self._rank, self._size = exchange, rank, size
        self._broken = False

    def _exchange(self, sent: Sequence[Message] = (), received: Sequence[Message] = ()) -> None:
        if self._broken:
            raise RuntimeError("the group is unusable, since its communication failed earlier")
        self._broken = True
        self._carry([each for each in sent if each[1]], [each for each in received if each[1]])
        self._broken = False

    def _send(self, rank: int, data: bytes | bytearray | memoryview) -> None:
        messages = (bytearray(_SIZE.pack(len(data))), bytearray(data))
        self._exchange(sent=[(rank, memoryview(message)) for message in messages])

    def _receive(self, rank: int) -> memoryview:
        self._exchange(received=[(rank, size := memoryview(bytearray(_SIZE.size)))])
        self._exchange(received=[(rank, data := memoryview(bytearray(*_SIZE.unpack(size))))])
        return data

    def _parent(self) -> int:
        """In a binomial tree, where each subtree is a run of ranks."""
        return self._rank & (self._rank - 1)

    def _children(self) -> Iterator[int]:
        step = 1
        while not self._rank & step and self._rank + step < self._size:
            yield self._rank + step
            step *= 2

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

    def gather(self, part: bytes | memoryview) -> bytes:
        """Rank 0 gets the parts, joined in rank order."""
        joined = b"".join((part, *map(self._receive, self._children())))
        if self._rank == 0:
            return joined
        self._send(self._parent(), joined)
        return b""

    def scatter(self, parts: list[memoryview]) -> memoryview:
        """Rank 0 gives a part for each rank."""
        if self._rank:
            sizes = [size for (size,) in _SIZE.iter_unpack(self._receive(self._parent()))]
            parts = split(self._receive(self._parent()), sizes)
        for child in reversed(list(self._children())):
            parts, theirs = parts[: child - self._rank], parts[child - self._rank :]
            self._send(child, b"".join(_SIZE.pack(len(part)) for part in theirs))
            self._send(child, b"".join(theirs))
        return parts[0]

    def _broadcast(self, data: bytes) -> memoryview:
        """From rank 0."""
        found = self._receive(self._parent()) if self._rank else memoryview(data)
        for child in reversed(list(self._children())):
            self._send(child, found)
        return found

    def distinct(self, message: bytes) -> list[bytes]:
        """The different messages that the ranks give."""
        summary = hashlib.sha256(message).digest() + _SIZE.pack(len(message))
        summaries = split(memoryview(self.all_gather(summary)), [len(summary)] * self._size)
        senders = {bytes(each): rank for rank, each in enumerate(summaries)}
        if len(senders) == 1:
            return [message]
        sizes = [0] * self._size
        for each, sender in senders.items():
            (sizes[sender],) = _SIZE.unpack(each[-_SIZE.size :])
        parts = split(self._broadcast(self.gather(message[: sizes[self._rank]])), sizes)
        return [bytes(parts[sender]) for sender in senders.values()]

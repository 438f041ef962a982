"""A group of the ranks that take part in a `dcp.save`, whose process group a writer is not told.

The coordinator sends each rank a ticket with its plan. The ticket names a channel that no other
save is using, so saves on several threads need not come in the same order on every rank.
"""

import contextlib
import threading
import uuid
import weakref
from dataclasses import astuple, dataclass, field
from datetime import timedelta
from typing import Any

import torch.distributed as dist

from ckpt._distributed import _gloo
from ckpt._distributed._ranks import ALONE, Group
from ckpt._distributed._transport import ConnectedGroup

# The ranks have just left a collective of DCP's, and only the planner's finish_plan lies between.
ARRIVAL_TIMEOUT = timedelta(seconds=60)


@dataclass
class Ticket:
    save: str
    channel: str
    rank: int
    size: int

    def __reduce__(self) -> tuple[Any, ...]:
        """A planner that caches plans hands the writer an old one, so unpickling delivers this."""
        return _deliver, astuple(self)


_received = threading.local()


def _deliver(save: str, channel: str, rank: int, size: int) -> None:
    _received.ticket = Ticket(save, channel, rank, size)


@dataclass
class _Channels:
    """Those of the whole world, which are kept for the next save."""

    groups: dict[str, Group] = field(default_factory=dict)
    idle: list[str] = field(default_factory=list)  # known only to their coordinator


_worlds: "weakref.WeakKeyDictionary[Any, _Channels]" = weakref.WeakKeyDictionary()


def _channels(size: int) -> _Channels:
    if size == 1 or size != dist.get_world_size():
        return _Channels()
    return _worlds.setdefault(dist.group.WORLD, _Channels())


def issue_tickets(size: int) -> list[Ticket]:
    """On the coordinator, for each plan."""
    save = channel = uuid.uuid4().hex
    with contextlib.suppress(IndexError):
        channel = _channels(size).idle.pop()
    tickets = [Ticket(save, channel, rank, size) for rank in range(size)]
    _received.ticket = tickets[0]  # a lone rank's plan is not pickled
    return tickets


def _await_everyone(ticket: Ticket) -> None:
    """A rank whose planner has failed waits in DCP's next collective, and will never come."""
    store, key = _gloo.store_of(dist.group.WORLD), f"ckpt/dcp/{ticket.save}"
    all_came = store.add(f"{key}/count", 1) == ticket.size
    if not all_came:
        with contextlib.suppress(RuntimeError):
            store.wait([key], ARRIVAL_TIMEOUT)
    if store.compare_set(key, "", "go" if all_came else "stop") != b"go":
        raise TimeoutError(
            f"some rank did not start writing within {ARRIVAL_TIMEOUT.total_seconds():g} seconds "
            "of getting its plan, so nothing was saved; its own error may say why"
        )


class Membership:
    """This rank's, in one save. Keep it until DCP's last collective, as others may be reading."""

    def __init__(self) -> None:
        self._ticket = ticket = vars(_received).pop("ticket")
        self._channels, self.group = _channels(ticket.size), ALONE
        if ticket.size > 1:
            kept = self._channels.groups.pop(ticket.channel, None)
            _await_everyone(ticket)
            self.group = kept or self._connect(ticket)

    @staticmethod
    def _connect(ticket: Ticket) -> Group:
        rank = dist.get_rank() if ticket.size == dist.get_world_size() else ticket.rank
        prefix = f"ckpt/dcp/{ticket.channel}"
        return ConnectedGroup(_gloo.network_within(dist.group.WORLD, prefix, rank, ticket.size))

    def keep_channel(self) -> None:
        """On every rank, once it has saved."""
        self._channels.groups[self._ticket.channel] = self.group

    def free_channel(self) -> None:
        """On the coordinator, once all have."""
        self._channels.idle.append(self._ticket.channel)

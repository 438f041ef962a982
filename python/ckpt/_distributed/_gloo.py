"""A group over torch.distributed.

It has gloo connections of its own, so that its messages never mix with training's. They are made
through the process group's store rather than by `new_group`, which every rank of the job would
have to call, member or not.

Only `send` and `recv` are used, which run on the calling thread. Gloo's collectives run on worker
threads, which let go of their tensors some time after `wait` has returned. That takes the GIL, and
aborts the process if the interpreter has begun to exit by then.
"""

import contextlib
import os
import threading
import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from ckpt._distributed._collectives import Exchange, Message
from ckpt._distributed._ranks import ALONE, Group
from ckpt._distributed._transport import ConnectedGroup, Network

_LAZY = "TORCH_GLOO_LAZY_INIT"

_groups: "weakref.WeakKeyDictionary[Any, Group]" = weakref.WeakKeyDictionary()
# A store may outlive its process group, and must not show the next one stale addresses.
_generations: Counter[tuple[int, ...]] = Counter()
_making = threading.RLock()


@contextlib.contextmanager
def _advice() -> Iterator[None]:
    """A job that trains over NCCL has never had to tell gloo its interface."""
    try:
        yield
    except RuntimeError as error:
        chosen = os.environ.get("GLOO_SOCKET_IFNAME")
        raise RuntimeError(
            f"{error}. ckpt talks over gloo, even if training uses only NCCL: if every rank made "
            "the call, set GLOO_SOCKET_IFNAME to a network interface that joins the hosts, such as "
            f"that of NCCL_SOCKET_IFNAME (it is {repr(chosen) if chosen else 'not set'})"
        ) from error


@contextlib.contextmanager
def _lazily() -> Iterator[None]:
    """Two ranks then connect when they first talk. A full mesh takes a descriptor for each rank.

    Only this variable asks for that and still leaves the choice of interface to PyTorch.
    """
    if _LAZY in os.environ:
        yield
        return
    os.environ[_LAZY] = "1"
    try:
        yield
    finally:
        os.environ.pop(_LAZY, None)


def _connect(store: Any, rank: int, size: int, timeout: timedelta) -> Exchange:
    with _advice(), _lazily():
        gloo = dist.ProcessGroupGloo(store, rank, size, timeout)
    reached: set[int] = set()

    def exchange(sent: Sequence[Message], received: Sequence[Message]) -> None:
        peers = {peer for peer, _ in (*sent, *received)}
        with contextlib.nullcontext() if peers <= reached else _advice():
            transfers = [
                start([torch.frombuffer(memory, dtype=torch.uint8)], peer, 0)
                for start, messages in ((gloo.recv, received), (gloo.send, sent))
                for peer, memory in messages
            ]
            for transfer in transfers:
                transfer.wait(timeout)
        reached.update(peers)

    return exchange


def _timeout_of(process_group: Any) -> timedelta:
    """PyTorch has no public way to ask, so any failure gives the library's default."""
    try:
        backend = process_group._get_backend(process_group._device_types[0])
        return timedelta(seconds=backend.options._timeout.total_seconds())
    except (AttributeError, IndexError, RuntimeError):
        return timedelta(minutes=10)


def store_of(process_group: Any) -> Any:
    return dist.distributed_c10d._get_process_group_store(process_group)


def _network_for(process_group: Any) -> Network:
    ranks = tuple(dist.get_process_group_ranks(process_group))
    _generations[ranks] += 1
    prefix = f"ckpt/{_generations[ranks]}"
    return network_within(process_group, prefix, process_group.rank(), process_group.size())


def network_within(process_group: Any, prefix: str, rank: int, size: int) -> Network:
    """Of any `size` members of a process group that give the same, unused `prefix`."""
    store, timeout = store_of(process_group), _timeout_of(process_group)

    def connect(number: int) -> Exchange:
        return _connect(dist.PrefixStore(f"{prefix}/{number}", store), rank, size, timeout)

    return Network(connect, rank, size, timeout.total_seconds())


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
    with _making:
        if process_group not in _groups:
            _groups[process_group] = ConnectedGroup(_network_for(process_group))
        return _groups[process_group]

"""The processes of a JAX job, over the key-value store of its coordination service.

That touches no device, so a background save cannot interleave with training's collectives.
"""

import contextlib
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ckpt._distributed._collectives import Message
from ckpt._distributed._ranks import Group
from ckpt._distributed._transport import ConnectedGroup, Network
from ckpt._ffi import _exit

_TIMEOUT_SECONDS = 600.0
_LOOK_UP_MS = 1000  # how often a process that waits asks whether another has left
_LEFT = "ckpt/left"

_world: tuple[Any, Group] | None = None
_making = threading.RLock()


def _state() -> Any:
    """JAX has no public way to its client."""
    module = sys.modules.get("jax._src.distributed")
    return module.global_state if module and module.global_state.client else None


def job_size() -> int | None:
    """None unless `jax.distributed` is initialized."""
    return int(state.num_processes) if (state := _state()) else None


def is_first() -> bool:
    return not (state := _state()) or int(state.process_id) == 0


def uncoordinated_size() -> int:
    """The hosts of a TPU pod form one job even without `jax.distributed`."""
    bridge = sys.modules.get("jax._src.xla_bridge")
    return int(bridge.process_count()) if bridge and bridge.backends_are_initialized() else 1


class _Channel:
    """A message is a key, which names its two ranks and its turn. Its reader deletes it."""

    def __init__(self, client: Any, number: int, rank: int) -> None:
        self._client, self._number, self._rank = client, number, rank
        self._turns: Counter[tuple[int, int]] = Counter()

    def _next_key(self, source: int, target: int) -> str:
        self._turns[source, target] += 1
        return f"ckpt/{self._number}/{source}/{target}/{self._turns[source, target]}"

    def _wait_for(self, key: str, source: int) -> bytes:
        deadline, left = time.monotonic() + _TIMEOUT_SECONDS, False
        while True:
            try:
                return bytes(self._client.blocking_key_value_get_bytes(key, _LOOK_UP_MS))
            except RuntimeError as error:
                if "DEADLINE_EXCEEDED" not in str(error):
                    raise
            if left:  # and so had sent all that it ever will, before that last try
                raise RuntimeError(f"process {source} has left the job, or lost touch with it")
            if time.monotonic() > deadline:
                raise RuntimeError(f"timed out waiting for process {source}")
            left = bool(self._client.key_value_dir_get_bytes(f"{_LEFT}/{source}"))

    def __call__(self, sent: Sequence[Message], received: Sequence[Message]) -> None:
        if (state := _state()) is None or state.client is not self._client:
            raise RuntimeError("jax.distributed has been shut down")
        try:
            for target, data in sent:
                self._client.key_value_set_bytes(self._next_key(self._rank, target), bytes(data))
            for source, room in received:
                room[:] = self._wait_for(key := self._next_key(source, self._rank), source)
                self._client.key_value_delete(key)
        except BaseException:
            _leave(self._client, self._rank)
            raise


def _leave(client: Any, rank: int) -> None:
    """Tells those who wait for this process, as a closed connection would."""
    if (state := _state()) and state.client is client:
        with contextlib.suppress(RuntimeError):
            client.key_value_set_bytes(f"{_LEFT}/{rank}/{os.getpid()}", b"1")


def world() -> Group:
    global _world
    state = _state()
    client, rank, size = state.client, int(state.process_id), int(state.num_processes)
    with _making:
        if _world is None or _world[0] is not client:
            network = Network(lambda n: _Channel(client, n, rank), rank, size, _TIMEOUT_SECONDS)
            _world = (client, ConnectedGroup(network))
            # JAX's own handler shuts the client down.
            _exit.before_earlier_handlers(lambda: _leave(client, rank))
        return _world[1]

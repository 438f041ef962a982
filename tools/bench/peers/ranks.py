"""One rank of a job that holds row shards as DTensors, and talks over gloo on the loopback."""

import os
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Shard

from . import disk, memory
from .adapters.pytorch import Tensors
from .source import Source
from .systems import SYSTEMS


class Rank:
    """It serves every system, as a job for each would not fit in memory."""

    def __init__(self, rank: int, ranks: int, source: Source, meeting: Path) -> None:
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        torch.set_num_threads(max(1, len(os.sched_getaffinity(0)) // ranks))
        dist.init_process_group("gloo", meeting.as_uri(), rank=rank, world_size=ranks)
        mesh = init_device_mesh("cpu", (ranks,))
        self._share = source.rows(rank, ranks)
        self._state = Tensors(self._share)
        for name, shape, _ in source.entries:
            whole = torch.empty(shape, device="meta")
            self._state.tree[name] = DTensor.from_local(
                self._state.tree[name], mesh, [Shard(0)], shape=whole.shape, stride=whole.stride()
            )

    def save(self, system: str, path: Path) -> float:
        adapter = SYSTEMS[system].adapt(self._state)

        def durably() -> None:
            adapter.save(path)
            if dist.get_rank() == 0:  # a save returns only when every rank has written
                disk.make_durable(path)

        return self._together(durably)

    def restore(self, system: str, path: Path) -> float:
        adapter = SYSTEMS[system].adapt(self._state)
        self._state.spoil()
        seconds = self._together(lambda: adapter.restore(path))
        self._share.check(self._state.arrays())
        return seconds

    def _together(self, call: Callable[[], None]) -> float:
        """No rank takes a core for other work while another is being timed."""
        dist.barrier()
        memory.touch_free(2 * self._share.bytes)
        dist.barrier()
        start = time.perf_counter()
        call()
        seconds = time.perf_counter() - start
        dist.barrier()
        return seconds

"""PyTorch's distributed checkpoint."""

from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.staging import DefaultStager, StagingOptions

from . import Adapter, State


class Dcp(Adapter):
    def __init__(self, state: State, safetensors: bool = False) -> None:
        super().__init__(state)
        self._threads, self._safetensors = torch.get_num_threads(), safetensors
        # Its own checksums of the zip members are never checked on loading.
        torch.serialization.set_crc32_options(False)

    def _writer(self, path: Path) -> Any:
        if not self._safetensors:
            return dcp.FileSystemWriter(path, thread_count=self._threads)
        # Its threads each take a file.
        files = {name: 1 + index % self._threads for index, name in enumerate(self.state.tree)}
        return dcp.HuggingFaceStorageWriter(
            str(path), files, self._threads, save_distributed=dist.is_initialized()
        )

    def save(self, path: Path) -> None:
        dcp.save(self.state.tree, storage_writer=self._writer(path))

    def restore(self, path: Path) -> None:
        if self._safetensors:
            reader = dcp.HuggingFaceStorageReader(str(path), self._threads)
        else:
            reader = dcp.FileSystemReader(path)
        dcp.load(self.state.tree, storage_reader=reader)


class DcpBackground(Dcp):
    def __init__(self, state: State) -> None:
        super().__init__(state)
        # Pinned memory and copies that do not block need a GPU. Shared memory serves only a save
        # in another process. Staging in a thread would still have to end before the next step.
        options = StagingOptions(
            use_pinned_memory=False,
            use_shared_memory=False,
            use_async_staging=False,
            use_non_blocking_copy=False,
        )
        self._stager = DefaultStager(options)

    def save(self, path: Path) -> None:
        self._future = dcp.async_save(
            self.state.tree, storage_writer=self._writer(path), async_stager=self._stager
        )

    def wait(self) -> None:
        self._future.result()

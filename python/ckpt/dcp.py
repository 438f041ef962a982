"""Storage for `torch.distributed.checkpoint`.

dcp.save(state, storage_writer=ckpt.dcp.Writer(path))
dcp.load(state, storage_reader=ckpt.dcp.Reader(path))
"""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

import torch
from torch.distributed.checkpoint import StorageReader, StorageWriter
from torch.distributed.checkpoint.storage import WriteResult

from ckpt import _save
from ckpt._distributed._group import job_size
from ckpt._ffi._native import Path
from ckpt._plugins import _dcp_group, _dcp_read, _dcp_write
from ckpt._plugins._listings import forget_listings

__all__ = ["Reader", "Writer"]


def _done(result: Any) -> Any:
    future = torch.futures.Future()
    future.set_result(result)
    return future


class _Storage:
    def __init__(self, path: Path | None = None) -> None:
        self.checkpoint_id = None if path is None else os.fsdecode(path)

    def reset(self, checkpoint_id: Path | None = None) -> None:
        if checkpoint_id is not None:
            self.checkpoint_id = os.fsdecode(checkpoint_id)

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: Path) -> bool:
        return bool(os.fspath(checkpoint_id))

    def prepare_local_plan(self, plan: Any) -> Any:
        return plan

    def _path(self) -> str:
        if not self.checkpoint_id:
            raise ValueError(f"give the {type(self).__name__} a path, or DCP a checkpoint_id")
        return self.checkpoint_id


class Writer(_Storage, StorageWriter):  # type: ignore[misc]
    """For `dcp.save` and `dcp.async_save`. It writes an ordinary checkpoint, whole or not at all.

    path: a folder or a URL. DCP's `checkpoint_id` replaces it.
    compress, metadata: as for `ckpt.save`.
    overwrite: replace a checkpoint that is there, in one step.
    """

    def __init__(
        self,
        path: Path | None = None,
        *,
        compress: _save.Compression = "fast",
        metadata: Mapping[str, str] | None = None,
        overwrite: bool = True,
    ) -> None:
        super().__init__(path)
        _save.options_for(compress, overwrite)
        self._options: dict[str, Any] = {
            "compress": compress,
            "metadata": metadata,
            "overwrite": overwrite,
        }
        self._membership: _dcp_group.Membership | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A save in another process makes its own connections."""
        return vars(self) | {"_membership": None}

    def set_up_storage_writer(self, is_coordinator: bool, *args: Any, **kwargs: Any) -> None:
        path = self._path()
        if not kwargs.get("use_collectives", True) and job_size() > 1:
            raise ValueError("the ranks commit a checkpoint together: leave use_collectives=True")
        if is_coordinator and os.path.exists(os.path.join(path, ".metadata")):
            raise FileExistsError(
                f"{path} holds a checkpoint in DCP's own format, which other programs would go on "
                "loading; remove it, or save to another folder"
            )

    def prepare_global_plan(self, plans: list[Any]) -> list[Any]:
        tickets = _dcp_group.issue_tickets(len(plans))
        return [dataclasses.replace(p, storage_data=t) for p, t in zip(plans, tickets, strict=True)]

    def write_data(self, plan: Any, planner: Any) -> Any:
        self._membership = membership = _dcp_group.Membership()
        tree = _dcp_write.tree_of(plan, planner, membership.group)
        _save.save(self._path(), tree, group=membership.group, **self._options)
        membership.keep_channel()
        forget_listings(self._path())
        return _done([WriteResult(item.index, _size_of(item), None) for item in plan.items])

    def finish(self, metadata: Any, results: list[list[Any]]) -> None:
        """The checkpoint is already committed."""
        assert self._membership is not None
        self._membership.free_channel()


def _size_of(item: Any) -> int:
    data = item.tensor_data
    return int(data.chunk.sizes.numel() * data.properties.dtype.itemsize) if data else 0


class Reader(_Storage, StorageReader):  # type: ignore[misc]
    """For `dcp.load`, on any number of ranks. It reads every format that `ckpt.load` does.

    path: a folder, a file or a URL. DCP's `checkpoint_id` replaces it.
    """

    _contents: _dcp_read.Contents

    def read_metadata(self) -> Any:
        self._contents = _dcp_read.Contents(self._path())
        return self._contents.metadata

    def set_up_storage_reader(
        self, metadata: Any, is_coordinator: bool, *args: Any, **kwargs: Any
    ) -> None:
        pass

    def prepare_global_plan(self, plans: list[Any]) -> list[Any]:
        return plans

    def read_data(self, plan: Any, planner: Any) -> Any:
        self._contents.fill(plan.items, planner)
        return _done(None)

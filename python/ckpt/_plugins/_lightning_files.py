"""Checkpoints under the names that Lightning chooses, and the order of saves and removals.

Lightning takes whatever has a checkpoint's name for a whole one. So a new folder on a file system
is written under a hidden name, and renamed once it is committed.
"""

import contextlib
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from ckpt import _paths
from ckpt._ffi import _exit, _native
from ckpt._plugins._listings import forget_listings
from ckpt._plugins._unfinished import delete_stale

_UNFINISHED, _REPLACED = ".unfinished", ".replaced"


def normalized(path: _native.Path) -> str:
    """As Lightning's own storage reads it. A background save must not depend on `chdir`."""
    text = os.fsdecode(path).removeprefix("file://")
    return text.rstrip("/") if _paths.is_url(text) else os.path.abspath(os.path.expanduser(text))


def is_stock_shards(path: str) -> bool:
    """Whether this is a folder from one of Lightning's own sharded strategies."""
    return os.path.isfile(os.path.join(path, "meta.pt"))


def _stand_in(path: str) -> str:
    """A name that `ckpt_path="last"` also finds, if it finds `path`."""
    stem, suffix = os.path.splitext(path)
    return stem + _REPLACED + suffix


def _sync_folder_of(path: str) -> None:
    descriptor = os.open(os.path.dirname(path), os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _is_object(url: str) -> bool:
    """Whether a URL names a file, and not a folder."""
    folder, name = url.rsplit("/", 1)
    return not _paths.names_in(url) and name in _paths.names_in(folder)


def _storage_of(path: str) -> Any:
    """Lightning's own, for the files that it wrote."""
    from fsspec.core import url_to_fs

    return url_to_fs(path)[0]


class Draft(NamedTuple):
    """Where to write a checkpoint, and what then puts it at `path`."""

    folder: str
    overwrite: bool
    path: str
    replaces_object: bool = False

    def publish(self) -> None:
        """A folder cannot replace a file in one step, so the file stands by under another name."""
        forget_listings(self.path)
        stand_in = _stand_in(self.path)
        if self.folder != self.path:
            if os.path.lexists(self.path):
                remove(stand_in)
                os.rename(self.path, stand_in)
            os.rename(self.folder, self.path)
            _sync_folder_of(self.path)
        if self.folder != self.path or self.replaces_object:
            remove(stand_in)
        for link in _last_links(self.path):
            if os.path.exists(link) and os.path.islink(_stand_in(link)):
                os.unlink(_stand_in(link))


def draft_for(path: str) -> Draft:
    if _paths.is_url(path):
        if replaces_object := _is_object(path):
            _storage_of(path).mv(path, _stand_in(path))
        return Draft(path, True, path, replaces_object)
    folder, name = os.path.split(path)
    delete_stale(folder, f".*{_UNFINISHED}")
    if os.path.isdir(path) and not os.path.islink(path) and not is_stock_shards(path):
        return Draft(path, os.path.lexists(os.path.join(path, "manifest.json")), path)
    return Draft(os.path.join(folder, f".{name}{_UNFINISHED}"), True, path)


def _last_links(beside: str) -> list[str]:
    links = map(str, Path(beside).parent.glob("last*"))
    return [link for link in links if os.path.islink(link) and _REPLACED not in Path(link).name]


def guard_links(beside: str) -> None:
    """`save_last="link"` points `last.ckpt` at a checkpoint as soon as its save has started.

    Until that is published, a second link keeps the one before within reach.
    """
    for link in _last_links(beside):
        if os.path.exists(link) and not os.path.lexists(_stand_in(link)):
            os.symlink(os.readlink(link), _stand_in(link))


def remove(path: str) -> None:
    """Of a folder of ours, only our files go. What Lightning wrote goes as Lightning removes it."""
    if os.path.islink(path) or os.path.isfile(path):
        os.unlink(path)
    elif is_stock_shards(path) or (_paths.is_url(path) and _is_object(path)):
        _storage_of(path).rm(path, recursive=True)
    else:
        with contextlib.suppress(FileNotFoundError):
            _paths.delete(path)
        forget_listings(path)


class Queue:
    """What must follow a background save, such as the removal of the checkpoint before it."""

    def __init__(self) -> None:
        self._start_afresh()
        os.register_at_fork(after_in_child=self._start_afresh)

    def _start_afresh(self) -> None:
        self._thread = ThreadPoolExecutor(1, "ckpt-lightning")
        self._last: Future[None] | None = None

    def is_busy(self) -> bool:
        """It raises if a task has failed."""
        if self._last is not None and self._last.done():
            self.wait()
        return self._last is not None

    def add(self, work: Callable[[], object]) -> None:
        """The work is left undone if any before it fails."""
        before = self._last

        def task() -> None:
            if before is not None:
                before.result()
            work()

        _exit.add(self.wait)
        self._last = self._thread.submit(task)

    def wait(self) -> None:
        """It raises a failure once."""
        if self._last is not None:
            error, self._last = self._last.exception(), None
            if error is not None:
                raise error


queue = Queue()

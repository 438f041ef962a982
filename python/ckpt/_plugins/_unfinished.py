"""What a killed save leaves in a folder."""

import contextlib
import pathlib
import time

from ckpt import _paths
from ckpt._distributed._group import LOCAL
from ckpt._ffi._native import Path
from ckpt._save import save

_STALE_SECONDS = 3600


def delete_unfinished(path: Path) -> None:
    """The library deletes its own files only along with a checkpoint, so this makes one first."""
    save(path, {}, overwrite=True, group=LOCAL)
    _paths.delete(path)


def delete_stale(folder: str, pattern: str) -> None:
    """Deletes the temporary checkpoints in a local folder that have lain untouched for an hour."""
    for draft in pathlib.Path(folder).glob(pattern):
        with contextlib.suppress(OSError, ValueError):
            newest = max(entry.lstat().st_mtime for entry in [draft, *draft.iterdir()])
            if time.time() - newest > _STALE_SECONDS and not draft.is_symlink():
                try:
                    _paths.delete(draft)  # this needs no room on the disk
                except FileNotFoundError:
                    delete_unfinished(draft)

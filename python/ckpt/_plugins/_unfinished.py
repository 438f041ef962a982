"""What a killed save leaves in a folder."""

from ckpt import _paths
from ckpt._distributed._group import LOCAL
from ckpt._ffi._native import Path
from ckpt._save import save


def delete_unfinished(path: Path) -> None:
    """The library deletes its own files only along with a checkpoint, so this makes one first."""
    save(path, {}, overwrite=True, group=LOCAL)
    _paths.delete(path)

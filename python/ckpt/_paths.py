"""Folders on any storage, for the plug-ins, whose frameworks choose the checkpoints' names."""

import os
import re
from ctypes import CFUNCTYPE, c_char_p, c_int, c_void_p

from ckpt._ffi._native import Path, check, lib, path_text

_NameFn = CFUNCTYPE(c_int, c_void_p, c_char_p)
_list = lib.slow("ckpt_folder_list", c_char_p, _NameFn, c_void_p)
_delete = lib.slow("ckpt_delete", c_char_p)


def is_url(path: Path) -> bool:
    """Also for "s3:/bucket", which is what pathlib makes of a URL."""
    return bool(re.match(r"[A-Za-z][\w+.:-]*:/", os.fsdecode(path)))


def names_in(folder: Path) -> list[str]:
    """Sorted. A folder that does not exist has none."""
    names: list[str] = []

    def add(_context: None, name: bytes) -> int:
        names.append(os.fsdecode(name))
        return 0

    check(_list(path_text(folder), _NameFn(add), None))
    return names


def delete(path: Path) -> None:
    """Deletes a checkpoint. Other files in its folder stay."""
    check(_delete(path_text(path)))

"""Files that go with the arrays, such as a model's configuration and its tokenizer."""

import os
import pathlib
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from typing import Any

from ckpt._ffi._native import Handle, Path, check, lib, path_text, text

Assets = Any  # a path, a mapping of names to bytes or paths, an object to save, or a list of these
_Contents = bytes | pathlib.Path

_ASSET = 0
_BYTES, _FILE = (
    (c_void_p, c_int, c_char_p, c_char_p, c_size_t),
    (c_void_p, c_int, c_char_p, c_char_p),
)
_to_checkpoint = lib.quick("ckpt_checkpoint_attach", *_BYTES)
_file_to_checkpoint = lib.slow("ckpt_checkpoint_attach_file", *_FILE)
_to_conversion = lib.quick("ckpt_conversion_attach", *_BYTES)
_file_to_conversion = lib.slow("ckpt_conversion_attach_file", *_FILE)


def _files_in(folder: pathlib.Path) -> list[tuple[str, pathlib.Path]]:
    files = [(file.relative_to(folder), file) for file in sorted(folder.rglob("*"))]
    return [
        (name.as_posix(), file)
        for name, file in files
        if not file.is_dir() and not any(part.startswith(".") for part in name.parts)
    ]


def _at(path: Path) -> list[tuple[str, pathlib.Path]]:
    place = pathlib.Path(os.fsdecode(path))
    if not place.is_dir():
        return [(place.name, place)]
    if not (files := _files_in(place)):
        raise FileNotFoundError(f"the folder of assets {place} has no files")
    return files


def _named(name: Any, contents: Any) -> tuple[str, _Contents]:
    if isinstance(name, str) and isinstance(contents, bytes | bytearray | memoryview):
        return name, bytes(contents)
    if isinstance(name, str) and isinstance(contents, str | os.PathLike):
        if not os.path.isfile(contents):
            raise FileNotFoundError(
                f"the asset {name!r}: there is no file {os.fspath(contents)[:100]!r}. To store "
                "text, give it as bytes"
            )
        return name, pathlib.Path(contents)
    raise TypeError(f"assets must map names to bytes or paths, not {name!r} to {contents!r:.80}")


def _list(assets: Assets) -> Iterator[tuple[str, _Contents]]:
    if hasattr(assets, "save_pretrained"):
        if hasattr(assets, "state_dict"):
            raise TypeError(
                f"a {type(assets).__name__} cannot be an asset, which would hold all its weights "
                "again: put it in the tree, and give its `config` as the asset"
            )
        with tempfile.TemporaryDirectory() as folder:
            assets.save_pretrained(folder)
            yield from ((name, file.read_bytes()) for name, file in _at(folder))
    elif isinstance(assets, str | os.PathLike):
        yield from _at(assets)
    elif isinstance(assets, Mapping):
        yield from (_named(*item) for item in assets.items())
    elif isinstance(assets, Iterable) and not isinstance(assets, bytes | bytearray):
        for each in assets:
            yield from _list(each)
    else:
        raise TypeError(
            "assets must be paths, objects with save_pretrained(), or a dict of names to bytes or "
            f"paths, not {assets!r:.80}"
        )


def _attach(to: Handle, assets: Assets, copy: bool, attach: Any, attach_file: Any) -> bool:
    names: set[str] = set()
    for name, contents in () if assets is None else _list(assets):
        if name in names:
            raise ValueError(f"two assets would be named {name!r}")
        names.add(name)
        if copy and isinstance(contents, pathlib.Path):
            contents = contents.read_bytes()
        if isinstance(contents, bytes):
            check(attach(to, _ASSET, text(name), contents, len(contents)))
        else:
            check(attach_file(to, _ASSET, text(name), path_text(contents)))
    return bool(names)


def attach_to_checkpoint(checkpoint: Handle, assets: Assets, copy: bool) -> None:
    """With `copy`, the files are read now, and may then change."""
    _attach(checkpoint, assets, copy, _to_checkpoint, _file_to_checkpoint)


def attach_to_conversion(conversion: Handle, assets: Assets) -> bool:
    """Whether there were any."""
    return _attach(conversion, assets, False, _to_conversion, _file_to_conversion)

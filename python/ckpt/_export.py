"""Writing a checkpoint, or a tree, for other programs."""

import contextlib
import operator
import os
import re
import uuid
import warnings
from collections.abc import Iterator, Mapping
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p, pointer
from typing import Any, Literal

import numpy as np

from ckpt import _paths, _save
from ckpt._distributed import _group
from ckpt._ffi import _abi, _exit
from ckpt._ffi._assets import Assets, attach_to_conversion
from ckpt._ffi._calls import Progress, Watcher
from ckpt._ffi._errors import MismatchError, SaveWarning
from ckpt._ffi._globs import matcher
from ckpt._ffi._memory import DTYPES
from ckpt._ffi._native import Handle, Out, Path, check, lib, path_text, text
from ckpt._ffi._reader import Reader
from ckpt._ffi._selection import Globs, Rename, Selection
from ckpt._ffi._warnings import reported
from ckpt._latest import open_latest
from ckpt._open import list_assets
from ckpt._plugins._unfinished import delete_stale
from ckpt._trees._states import Survey


class ConvertOptions(_abi.Sized):
    _fields_ = (
        ("flags", c_uint32),
        ("device_count", c_uint32),
        ("remap", c_int),
        ("remap_count", c_uint32),
        ("remap_list", POINTER(c_uint32)),
        ("save", POINTER(_abi.SaveOptions)),
        ("max_shard_bytes", c_uint64),
    )


_new = lib.slow("ckpt_conversion_new", POINTER(c_void_p), POINTER(c_char_p), c_size_t, Out)
_free = lib.slow("ckpt_conversion_free", c_void_p, result=None)
_drop = lib.quick("ckpt_conversion_drop", c_void_p, c_char_p)
_rename = lib.quick("ckpt_conversion_rename", c_void_p, c_char_p, c_char_p)
_cast = lib.quick("ckpt_conversion_cast", c_void_p, c_char_p, c_int)
_cast_floats = lib.quick("ckpt_conversion_cast_floats", c_void_p, c_int)
_set_note = lib.quick("ckpt_conversion_set_note", c_void_p, c_int, c_char_p, c_char_p)
_write = lib.slow("ckpt_conversion_write", c_void_p, c_char_p, POINTER(ConvertOptions))
_warning = lib.quick("ckpt_conversion_warning", c_void_p, c_size_t, result=c_char_p)

_TIED = {"each": 0, "once": _abi.CONVERT_TIED_ONCE}
_OTHER_FORMATS = (".npz", ".h5", ".onnx")
_NOT_WRITTEN = (".bin", ".ckpt", ".gguf", ".hdf5", ".keras", ".npy", ".pb", ".pt", ".pth")


def _dtype_code(dtype: Any) -> int:
    """For a name, or the dtype of any framework."""
    name = str(dtype).removeprefix("torch.")
    if isinstance(dtype, type):
        name = np.dtype(dtype).name
    for code, known in DTYPES.items():
        if known.name == name:
            return code
    raise ValueError(f"cast: {dtype!r} is not a dtype such as 'bfloat16' or 'float32'")


def _byte_count(size: int | str | None) -> int:
    if size is None:
        return 0
    if not isinstance(size, str):
        count = operator.index(size)
    elif found := re.fullmatch(r"\s*(\d+\.?\d*)\s*(?:([KMGT])(I?))?(B?)\s*", size.upper()):
        unit = (1000 if found[4] and not found[3] else 1024) ** (
            "KMGT".index(found[2]) + 1 if found[2] else 0
        )
        count = int(float(found[1]) * unit)
    else:
        count = 0
    if not 0 < count < 2**63:
        raise ValueError(f"max_shard_size must be a number of bytes, or like '5GB', not {size!r}")
    return count


def _metadata(metadata: Mapping[str, str] | None) -> list[tuple[str, str]]:
    items = list(dict(metadata or {}).items())
    if not all(isinstance(part, str) for item in items for part in item):
        raise TypeError(f"metadata must be a dict of strings, not {metadata!r:.80}")
    return items


class _Conversion(Handle):
    def __init__(self, reader: Reader, selection: Selection) -> None:
        label = c_char_p(path_text(reader.path))
        super().__init__(_new, _free, reader._as_parameter_, pointer(label), 1)
        self._new_names = selection.new_names(reader.entries)
        self._kept = set(self._new_names) if not selection.only else set()
        for glob in selection.only:
            self._kept |= self._matches("only", glob)
        for glob in selection.exclude:
            self._kept -= self._matches("exclude", glob)
        if reader.entries and not self._kept:
            raise MismatchError("exclude leaves nothing to export")
        for prefix in selection.rename if isinstance(selection.rename, Mapping) else ():
            if not any(name.startswith(prefix) for name in reader.entries):
                raise MismatchError(f"rename: no name starts with {prefix!r}")
        for old, new in self._new_names.items():
            check(
                _rename(self, text(old), text(new)) if old in self._kept else _drop(self, text(old))
            )

    def _matches(self, argument: str, glob: str) -> set[str]:
        """As in ckpt-save, a glob is for the stored names, unless it matches only new ones."""
        matches, names = matcher(glob), self._new_names
        found = set(filter(matches, names)) or {old for old, new in names.items() if matches(new)}
        if not found:
            raise MismatchError(f"{argument}: nothing matches {glob!r}")
        return found

    def cast(self, casts: dict[str | None, int]) -> None:
        for glob, dtype in casts.items():
            if glob is None:
                check(_cast_floats(self, dtype))
                continue
            if not (names := self._matches("cast", glob) & self._kept):
                raise MismatchError(f"cast: {glob!r} matches only what is left out")
            for name in names:
                check(_cast(self, text(name), dtype))

    def warnings(self) -> list[str]:
        found: list[str] = []
        while (warning := _warning(self, len(found))) is not None:
            found.append(warning.decode(errors="backslashreplace"))
        return found


def _check_destination(destination: str, sharded: bool) -> None:
    if not destination:
        raise ValueError("the destination is empty")
    if destination.endswith(_NOT_WRITTEN):
        raise ValueError(
            f"{destination}: that format is not written. Name a folder, or a file that ends in "
            ".safetensors, .npz, .h5 or .onnx"
        )
    if sharded and destination.endswith(_OTHER_FORMATS):
        raise ValueError("max_shard_size needs a folder, or a file that ends in .safetensors")


@contextlib.contextmanager
def _saved(
    tree: Any, destination: str, ranks: _group.Group, group: Any, threads: int | None
) -> Iterator[str]:
    """Collective. A temporary checkpoint, on the storage of the destination."""
    with ranks.turn():
        token = min(ranks.distinct(uuid.uuid4().hex.encode())).decode()
    folder = os.path.dirname(destination.rstrip("/"))
    if not _paths.is_url(destination):
        folder = os.path.abspath(destination)
        while not os.path.isdir(folder):
            folder = os.path.dirname(folder)
        if ranks.rank == 0:  # of exports that were killed
            delete_stale(folder, ".ckpt-export-" + "[0-9a-f]" * 16)
    path = f"{folder}/.ckpt-export-{token[:16]}"
    _save.save(path, tree, compress="none", group=group, threads=threads)
    try:
        yield path
    finally:
        if ranks.rank == 0:
            _paths.delete(path)


@reported
@_exit.delayed()
def export(
    path_or_tree: Any,
    destination: Path,
    only: Globs = None,
    rename: Rename = None,
    cast: Any = None,
    max_shard_size: int | str | None = None,
    *,
    exclude: Globs = None,
    assets: Assets = None,
    tied: Literal["each", "once"] = "each",
    metadata: Mapping[str, str] | None = None,
    overwrite: bool = False,
    group: Any = None,
    threads: int | None = None,
    progress: Progress = False,
    base: Path | None = None,
) -> None:
    """Writes a checkpoint, a manager's latest step or a tree in another program's format.

    destination: a file that ends in .safetensors, .npz, .h5 or .onnx; or a folder, which gets
        model.safetensors. Beside safetensors, each asset becomes a file.
    base: where the base of a delta is, if it has moved.
    only, exclude: globs for the stored names, or else for the new ones.
    rename: a dict from old prefixes to new ones, or a function of a name.
    cast: a dtype for all floating-point arrays and no others, or a dict from globs to dtypes.
    max_shard_size: the most bytes of arrays in one safetensors file, as a number or like "5GB".
    assets: as for `save`. They add to those of the checkpoint, or replace them by name.
    tied: "each" writes tied arrays under each of their names, and "once" under the first.
    overwrite: replace the files that are there. An asset that is there already needs none.
    group: as for `save`. Its ranks all make this call, and rank 0 writes the result.
    """
    is_path = isinstance(path_or_tree, str | bytes | os.PathLike)
    sharded = (lambda: False) if is_path else Survey(path_or_tree).holds_dtensors
    ranks = _group.resolve(group, sharded, saving=not is_path)
    with ranks.turn(), ranks.together("ckpt.export", last=True):
        selection, where = Selection(only, exclude, rename), os.fsdecode(destination)
        _check_destination(where, max_shard_size is not None)
        if tied not in _TIED:
            raise ValueError(f"tied must be 'each' or 'once', not {tied!r}")
        casts = cast if isinstance(cast, Mapping) else {} if cast is None else {None: cast}
        codes = {glob: _dtype_code(dtype) for glob, dtype in casts.items()}
        notes, watcher = _metadata(metadata), Watcher(progress, "exporting")
        save_options = _save.options_for("fast", overwrite, threads)
        save_options.progress = watcher.callback()
        options = ConvertOptions(flags=_TIED[tied], save=pointer(save_options))
        options.max_shard_bytes = _byte_count(max_shard_size)

    def write(path: Path) -> list[str]:
        reader, passed_over = open_latest(path)
        with reader.with_base(base), _Conversion(reader, selection) as conversion:
            conversion.cast(codes)
            for key, value in notes:
                check(_set_note(conversion, _abi.METADATA, text(key), text(value)))
            has_assets = attach_to_conversion(conversion, assets) or list_assets(reader)
            if not where.endswith(_OTHER_FORMATS) and (
                has_assets or not where.endswith(".safetensors")
            ):
                options.flags |= _abi.CONVERT_PUBLISH
            watcher.run(lambda: check(_write(conversion, path_text(where), options)))
            return passed_over + conversion.warnings()

    source = (
        contextlib.nullcontext(path_or_tree)
        if is_path
        else _saved(path_or_tree, where, ranks, group, threads)
    )
    with contextlib.ExitStack() as stack:
        path = stack.enter_context(source)
        with ranks.turn(), ranks.together(last=True), stack:
            messages = write(path) if ranks.rank == 0 else []
    for message in messages:
        warnings.warn(message, SaveWarning, stacklevel=4)

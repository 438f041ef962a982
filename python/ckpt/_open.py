"""Looking into a checkpoint without loading it, and checking one."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p, cast
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ckpt import _restore
from ckpt._ffi import _abi, _exit
from ckpt._ffi._calls import Progress, Watcher
from ckpt._ffi._errors import DamagedError, Status
from ckpt._ffi._memory import DTYPES, Shape
from ckpt._ffi._native import Path, check, failure, int64s, lib
from ckpt._ffi._reader import Entry, Reader
from ckpt._ffi._warnings import reported
from ckpt._latest import open_latest
from ckpt._save import thread_count

T = TypeVar("T")
_OnDamage = CFUNCTYPE(None, c_void_p, c_char_p, c_char_p)


class ReadOptions(_abi.Sized):
    _fields_ = (
        ("threads", c_uint32),
        ("dtype", c_int),
        ("offset", _abi.Int64s),
        ("shape", _abi.Int64s),
    )


class VerifyOptions(_abi.Sized):
    _fields_ = (
        ("flags", c_uint32),
        ("threads", c_uint32),
        ("on_damage", c_void_p),
        ("progress", _abi.ProgressFn),
    )


class StoredAttachment(_abi.Sized):
    _fields_ = (("name", c_char_p), ("file", c_char_p), ("size", c_uint64), ("kind", c_int))


_read = lib.slow(
    "ckpt_reader_read", c_void_p, c_size_t, c_size_t, POINTER(ReadOptions), c_void_p, c_size_t
)
_verify = lib.slow("ckpt_reader_verify", c_void_p, POINTER(VerifyOptions))
_describe = lib.quick("ckpt_reader_describe", c_void_p, POINTER(_abi.ReaderInfo))
_attachment = lib.quick("ckpt_reader_attachment", c_void_p, c_size_t, POINTER(StoredAttachment))
_read_attachment = lib.slow("ckpt_reader_read_attachment", c_void_p, c_size_t, c_void_p, c_size_t)


def list_assets(reader: Reader) -> dict[str, tuple[int, int]]:
    """The number and the size of each, by name."""
    info, found, assets = _abi.ReaderInfo(), StoredAttachment(), {}
    check(_describe(reader, info))
    for number in range(info.attachment_count):
        check(_attachment(reader, number, found))
        if found.kind == 0:
            assets[found.name.decode()] = number, found.size
    return assets


def _span(index: Any, axis: int, length: int) -> tuple[int, int, Any]:
    """The start and the extent to read along an axis, and the index to apply to that."""
    if isinstance(index, slice):
        taken = range(length)[index]
        first, last = sorted((taken[0], taken[-1])) if taken else (0, -1)
        return first, last - first + 1, slice(None, None, taken.step)
    if isinstance(index, bool | np.bool_) or np.ndim(index) or not hasattr(index, "__index__"):
        raise IndexError(
            f"an index must be a number, a slice, ... or None, not {index!r:.80}; read a slice, "
            "and index that"
        )
    if not -length <= (at := operator.index(index)) < length:
        raise IndexError(f"index {at} is out of bounds for axis {axis} with size {length}")
    return at % length, 1, 0


def _box(key: Any, shape: Shape) -> tuple[list[int], list[int], tuple[Any, ...]]:
    indices = key if isinstance(key, tuple) else (key,)
    spare = len(shape) - sum(index is not None and index is not ... for index in indices)
    if spare < 0 or sum(index is ... for index in indices) > 1:
        raise IndexError(f"too many indices for an array of shape {shape}")
    offset, extent, rest, axis = [0] * len(shape), list(shape), [], 0
    for index in indices:
        if index is not None and index is not ...:
            offset[axis], extent[axis], inner = _span(index, axis, shape[axis])
            rest.append(inner)
            axis += 1
        else:
            rest.append(index)
            axis += spare if index is ... else 0
    return offset, extent, tuple(rest)


class _Shared:
    """A reader that threads share. It is freed when it is closed and the last has finished."""

    def __init__(self, reader: Reader) -> None:
        self._reader: Reader | None = reader

    def use(self, call: Callable[[Reader], T]) -> T:
        if (reader := self._reader) is None:
            raise ValueError("the checkpoint is closed")
        return call(reader)

    def read(self, call: Callable[[Reader], int]) -> None:
        with _exit.delayed():
            self.use(lambda reader: reader._wait_for(lambda: check(call(reader))))

    def close(self) -> None:
        self._reader = None


class LazyArray:
    """A stored array. Indexing reads that part of it, as a NumPy array."""

    def __init__(self, shared: _Shared, name: str, entry: Entry) -> None:
        self._shared, self._entry = shared, entry
        self.name = name
        self.shape: Shape = entry.shape
        self.dtype = DTYPES[entry.dtype]
        self.ndim = len(entry.shape)
        self.size = math.prod(entry.shape)
        self.nbytes = self.size * self.dtype.itemsize

    @reported
    def __getitem__(self, key: Any) -> Any:
        offset, extent, rest = _box(key, self.shape)
        array, entry = np.empty(extent, self.dtype), self._entry
        options = ReadOptions(offset=int64s(offset), shape=int64s(extent))
        where = (entry.variable, entry.component, options, array.ctypes.data, array.nbytes)
        self._shared.read(lambda reader: _read(reader, *where))
        part = array[rest]
        return part if part.size == array.size and part.flags.c_contiguous else part.copy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a stored array must be read, which makes a copy")
        return np.asarray(self[...], dtype)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar has no length")
        return self.shape[0]

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<ckpt.LazyArray {self.name!r}: {self.dtype} {list(self.shape)}>"


class _Assets(Mapping[str, bytes]):
    def __init__(self, shared: _Shared) -> None:
        self._shared, self._assets = shared, shared.use(list_assets)

    def __getitem__(self, name: str) -> bytes:
        number, size = self._assets[name]
        array = np.empty(size, np.uint8)
        self._shared.read(lambda reader: _read_attachment(reader, number, array.ctypes.data, size))
        return array.tobytes()

    def __contains__(self, name: object) -> bool:
        return name in self._assets

    def __iter__(self) -> Iterator[str]:
        return iter(self._assets)

    def __len__(self) -> int:
        return len(self._assets)


class OpenCheckpoint(Mapping[str, LazyArray]):
    """The arrays of a checkpoint, by name. A component's name can be looked up too."""

    def __init__(self, reader: Reader) -> None:
        self._shared, self._entries = _Shared(reader), reader.entries
        self.path = reader.path
        """Of the step, if a manager's folder was opened."""
        self.base = reader.base
        """The path of its base, if it is a delta."""
        self.metadata = reader.notes(_abi.METADATA)
        self.assets: Mapping[str, bytes] = _Assets(self._shared)
        """Each is read when it is looked up."""

    def __getitem__(self, name: str) -> LazyArray:
        entry = self._entries.get(name)
        if entry is None and isinstance(name, str) and "@" in name and "\0" not in name:
            entry = self._shared.use(lambda reader: reader.find(name))
        if entry is None:
            raise KeyError(name)
        return LazyArray(self._shared, name, entry)

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return f"<ckpt.OpenCheckpoint {self.path!r}: {len(self)} arrays>"

    def close(self) -> None:
        """Its arrays and assets can then no longer be read."""
        self._shared.close()

    def __enter__(self) -> "OpenCheckpoint":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


@reported
def open(path: Path, *, base: Path | None = None) -> OpenCheckpoint:
    """Opens a checkpoint in any format, or a manager's latest step, and reads none of its arrays.

    The result maps names to arrays that have `shape` and `dtype`, and that read what is indexed.

    base: where the base of a delta is, if it has moved.
    """
    reader, passed_over = open_latest(path)
    _restore.warn(passed_over + reader.warnings())
    return OpenCheckpoint(reader.with_base(base))


@reported
@_exit.delayed()
def verify(
    path: Path, *, threads: int | None = None, progress: Progress = False, base: Path | None = None
) -> None:
    """Reads every byte of a checkpoint, or of a manager's latest step, and checks its checksums.

    DamagedError names all that is damaged. In a format without checksums, such as safetensors,
    only the structure and the sizes can be checked.

    base: where the base of a delta is, if it has moved.
    """
    watcher = Watcher(progress, "verifying")
    reader, problems = open_latest(path)

    def note(_context: object, name: bytes | None, message: bytes) -> None:
        named = name is None or message.startswith(name)
        problems.append(
            (message if named else b"%s: %s" % (name, message)).decode(errors="backslashreplace")
        )

    def run() -> None:
        if (status := _verify(reader, options)) and not (status == Status.DAMAGED and problems):
            raise failure(status)

    on_damage = _OnDamage(note)
    options = VerifyOptions(threads=thread_count(threads), progress=watcher.callback())
    options.on_damage = cast(on_damage, c_void_p)
    with reader.with_base(base):
        watcher.run(run)
    if problems:
        raise DamagedError("\n  ".join([f"{reader.path} did not pass:", *problems]))

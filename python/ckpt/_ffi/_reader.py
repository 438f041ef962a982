"""A stored checkpoint in any format, as the C reader lists it."""

import os
import re
from collections.abc import Callable
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ckpt._ffi import _abi, _calls
from ckpt._ffi._errors import Status
from ckpt._ffi._memory import DTYPES, Shape
from ckpt._ffi._native import Handle, Out, Path, check, failure, lib, path_text, text

_Index = POINTER(c_size_t)
_open = lib.slow("ckpt_reader_open", c_char_p, c_uint32, Out)
_free = lib.slow("ckpt_reader_free", c_void_p, result=None)
_describe = lib.quick("ckpt_reader_describe", c_void_p, POINTER(_abi.ReaderInfo))
_variable = lib.quick("ckpt_reader_variable", c_void_p, c_size_t, POINTER(_abi.StoredVariable))
_variable_unchecked = lib.unchecked(_variable)
_component = lib.quick(
    "ckpt_reader_component", c_void_p, c_size_t, c_size_t, POINTER(_abi.StoredComponent)
)
_find = lib.quick("ckpt_reader_find", c_void_p, c_char_p, _Index, _Index)
_base = lib.quick("ckpt_reader_base", c_void_p, result=c_char_p)
_set_base = lib.quick("ckpt_reader_set_base", c_void_p, c_char_p)
_warning = lib.quick("ckpt_reader_warning", c_void_p, c_size_t, result=c_char_p)
_note = lib.quick("ckpt_reader_note", c_void_p, c_int, c_char_p, result=c_char_p)
_note_key = lib.quick("ckpt_reader_note_key", c_void_p, c_int, c_size_t, result=c_char_p)
_read = lib.slow("ckpt_reader_read", c_void_p, c_size_t, c_size_t, c_void_p, c_void_p, c_size_t)
_locate = lib.slow(
    "ckpt_reader_locate", c_void_p, c_size_t, c_size_t, POINTER(c_char_p), POINTER(c_uint64)
)

VALUE = c_size_t(-1).value


class Entry(NamedTuple):
    """A stored variable's value, or one of its components."""

    variable: int
    dtype: int
    shape: Shape
    kind: int
    component_count: int
    tiled: bool
    component: int = VALUE


class Reader(Handle):
    def __init__(self, path: Path, borrowed: int | None = None) -> None:
        """`borrowed` is a reader that the library has opened, and will free."""
        self.path = os.fsdecode(path)
        self.remote = re.match(r"(s3|gs|https?)://", self.path, re.IGNORECASE) is not None
        if borrowed is None:
            self._wait_for(lambda: Handle.__init__(self, _open, _free, path_text(path), 0))
        else:
            self._as_parameter_, self._free = c_void_p(borrowed), lambda _: None
        if self.path.lower().startswith(("http://", "https://")):  # its password or signature
            self.path = re.sub(r"(?<=//)[^/?#]*@|[?#].*", "", self.path)
        self._scratch = _abi.StoredVariable()
        self._shapes: dict[Shape, Shape] = {}  # so that entries share them

    def _wait_for(self, call: Callable[[], None]) -> None:
        """A network can take long enough for Ctrl-C to matter."""
        return _calls.run(call) if self.remote else call()

    def with_base(self, base: Path | None) -> "Reader":
        """Before any other use. None leaves a delta to find its own."""
        if base is not None:
            check(_set_base(self, path_text(base)))
        return self

    @property
    def base(self) -> str | None:
        path = _base(self)
        return None if path is None else os.fsdecode(path)

    def notes(self, notes: int) -> dict[str, str]:
        found: dict[str, str] = {}
        while (key := _note_key(self, notes, len(found))) is not None:
            found[key.decode()] = _note(self, notes, key).decode()
        return found

    def warnings(self) -> list[str]:
        found: list[str] = []
        while (warning := _warning(self, len(found))) is not None:
            found.append(f"{self.path}: {warning.decode(errors='backslashreplace')}")
        return found

    def _entry(self, variable: int) -> Entry:
        found = self._scratch
        if status := _variable_unchecked(self._as_parameter_, c_size_t(variable), byref(found)):
            raise failure(status)
        shape = tuple(found.shape[: found.rank])
        shape = self._shapes.setdefault(shape, shape)
        return Entry(variable, found.dtype, shape, found.kind, found.component_count, found.tiled)

    @cached_property
    def entries(self) -> dict[str, Entry]:
        """All variables, under each of their names."""
        return self._listing[0]

    @cached_property
    def tied(self) -> set[str]:
        """The names of the variables that have several."""
        return self._listing[1]

    @cached_property
    def _listing(self) -> tuple[dict[str, Entry], set[str]]:
        info, found = _abi.ReaderInfo(), self._scratch
        check(_describe(self, info))
        entries, tied = {}, set()
        for variable in range(info.variable_count):
            entry = self._entry(variable)
            entries[name := found.name.decode()] = entry
            if found.alias_count:
                aliases = [alias.decode() for alias in found.aliases[: found.alias_count]]
                entries.update(dict.fromkeys(aliases, entry))
                tied.update([name, *aliases])
        return entries, tied

    def find(self, name: str) -> Entry | None:
        """Looks up a variable's name or a component's."""
        variable, component = c_size_t(), c_size_t()
        status = _find(self, text(name), variable, component)
        if status == Status.NOT_FOUND:
            return None
        check(status)
        entry = self._entry(variable.value)
        return entry if component.value == VALUE else self.component(entry, component.value)[1]

    def component(self, entry: Entry, index: int) -> tuple[str, Entry]:
        found = _abi.StoredComponent()
        check(_component(self, entry.variable, index, found))
        shape = tuple(found.shape[: found.rank])
        check(_variable(self, entry.variable, self._scratch))
        name = (self._scratch.name + found.suffix).decode()
        return name, entry._replace(shape=shape, component=index)

    def read(self, entry: Entry) -> NDArray[Any]:
        """Reads a small value at once, apart from any restore."""
        array = np.empty(entry.shape, DTYPES[entry.dtype])
        where = (entry.variable, entry.component, None, array.ctypes.data, array.nbytes)
        self._wait_for(lambda: check(_read(self, *where)))
        return array

    def locate(self, entry: Entry) -> tuple[bytes, int] | None:
        """The file and offset of the entry's bytes, if they lie there whole and uncompressed."""
        if entry.component == VALUE and entry.component_count > 1:
            return None
        path, offset = c_char_p(), c_uint64()
        component = 0 if entry.component == VALUE else entry.component
        status = _locate(self, entry.variable, component, path, offset)
        if status == Status.UNSUPPORTED:
            return None
        check(status)
        return path.value or b"", offset.value

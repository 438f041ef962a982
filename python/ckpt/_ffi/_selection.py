"""The part of a checkpoint that a call asks for: `only`, `exclude`, `rename` and `mismatched`."""

from collections.abc import Callable, Iterable, Mapping
from ctypes import POINTER, c_char_p, c_size_t, c_void_p
from typing import Any, Literal

from ckpt._ffi import _abi
from ckpt._ffi._globs import matcher, quoted
from ckpt._ffi._native import Handle, Out, lib, text
from ckpt._ffi._reader import Reader

Globs = str | Iterable[str] | None
Rename = Mapping[str, str] | Callable[[str], str] | None
Mismatched = Literal["error", "skip", "overlap"]

_FLAGS = {"error": 0, "skip": _abi.RESTORE_SKIP_MISMATCHED, "overlap": _abi.RESTORE_OVERLAP}

_select = lib.slow("ckpt_reader_select", c_void_p, POINTER(_abi.Selection), Out)
_free = lib.slow("ckpt_reader_free", c_void_p, result=None)
_find_rename = lib.quick(
    "ckpt_rename_find", POINTER(_abi.Rename), c_size_t, c_char_p, result=POINTER(_abi.Rename)
)


def _globs(argument: str, globs: Globs) -> list[str]:
    found = [*globs] if isinstance(globs, Iterable) and not isinstance(globs, str) else [globs]
    if not all(isinstance(glob, str) for glob in found) and globs is not None:
        raise TypeError(f"{argument} must be a glob or a list of them, not {globs!r:.80}")
    return [glob for glob in found if glob is not None]


def _renames(pairs: Mapping[str, str]) -> Any:
    for old, new in pairs.items():
        if not isinstance(old, str) or not isinstance(new, str):
            raise TypeError(f"rename must turn names into names, not {old!r} into {new!r:.80}")
    return (_abi.Rename * len(pairs))(
        *(_abi.Rename(text(old), text(new)) for old, new in pairs.items())
    )


class Selection:
    def __init__(
        self,
        only: Globs = None,
        exclude: Globs = None,
        rename: Rename = None,
        mismatched: Mismatched = "error",
    ) -> None:
        if not isinstance(mismatched, str) or mismatched not in _FLAGS:
            raise ValueError(f"mismatched must be 'error', 'skip' or 'overlap', not {mismatched!r}")
        self.mismatched = mismatched
        self.only, self.exclude = _globs("only", only), _globs("exclude", exclude)
        if only is not None and not self.only:
            raise ValueError("only is empty, so it selects nothing; pass None for everything")
        if not (rename is None or isinstance(rename, Mapping) or callable(rename)):
            raise TypeError(f"rename must be a dict of prefixes or a function, not {rename!r:.80}")
        self.rename = rename
        self.filters = bool(self.only or self.exclude)
        self._only, self._exclude = [*map(matcher, self.only)], [*map(matcher, self.exclude)]

    def excludes(self, name: str) -> bool:
        return any(matches(name) for matches in self._exclude)

    def takes(self, name: str) -> bool:
        included = not self._only or any(matches(name) for matches in self._only)
        return included and not self.excludes(name)

    def new_names(self, names: Iterable[str]) -> dict[str, str]:
        """What each stored name becomes."""
        if callable(self.rename):
            new = {name: self.rename(name) for name in names}
            _renames(new)
            return new
        renames, new = _renames(self.rename or {}), {}
        for name in names:
            found = _find_rename(renames, len(renames), encoded := text(name))
            new[name] = (
                (found[0].to + encoded[len(getattr(found[0], "from")) :]).decode()
                if found
                else name
            )
        return new

    def _for(self, reader: Reader) -> _abi.Selection:
        """A function becomes a rename for each name, since the longest prefix applies."""
        rename = self.rename or {}
        renames = _renames(self.new_names(reader.entries) if callable(rename) else rename)
        return _abi.Selection(
            renames=renames,
            rename_count=len(renames),
            only=(c_char_p * len(self.only))(*map(quoted, self.only)),
            only_count=len(self.only),
            exclude=(c_char_p * len(self.exclude))(*map(quoted, self.exclude)),
            exclude_count=len(self.exclude),
        )

    def apply(self, reader: Reader, options: _abi.RestoreOptions) -> Reader:
        """Makes a restore from `reader` select this. The result shows what that restore sees."""
        options.flags |= _FLAGS[self.mismatched]
        if not self.filters and not self.rename:
            return reader
        options.selection = POINTER(_abi.Selection)(self._for(reader))
        return _Selected(reader, options.selection)


class _Selected(Reader):
    def __init__(self, reader: Reader, selection: Any) -> None:
        self._selected = Handle(_select, _free, reader, selection)
        assert self._selected._as_parameter_ is not None
        super().__init__(reader.path, self._selected._as_parameter_.value)


EVERYTHING = Selection()

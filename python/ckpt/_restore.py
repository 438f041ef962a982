"""Restoring into a tree, and the report of it."""

import operator
import warnings
from collections.abc import Callable, Sequence
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass, field
from typing import Any

from ckpt._distributed import _group
from ckpt._ffi import _abi, _exit
from ckpt._ffi._calls import Progress, Watcher
from ckpt._ffi._checkpoint import Checkpoint
from ckpt._ffi._errors import RestoreWarning, some
from ckpt._ffi._native import Handle, Path, check, failure, lib
from ckpt._ffi._reader import Reader
from ckpt._ffi._restoring import restore_from
from ckpt._ffi._selection import Globs, Mismatched, Rename, Selection
from ckpt._ffi._warnings import reported
from ckpt._save import thread_count
from ckpt._trees._selected import plan_for
from ckpt._trees._states import Survey

Remap = str | Sequence[int] | None

_free = lib.slow("ckpt_restore_free", c_void_p, result=None)
_names = lib.quick(
    "ckpt_restore_names", c_void_p, c_int, POINTER(POINTER(c_char_p)), POINTER(c_size_t)
)
_bytes_read = lib.quick("ckpt_restore_bytes_read", c_void_p, result=c_uint64)

_OTHER_RANKS = (
    ". Each rank saved its own, and the ranks are now others. If this is a data loader's position, "
    "samples may repeat or be skipped"
)
_REMAPS = {None: _abi.REMAP_DEFAULT, "first": _abi.REMAP_FIRST, "cycle": _abi.REMAP_CYCLE}


@dataclass(frozen=True, kw_only=True)
class Report:
    """What a restore did. In a group, the names are those of all the ranks."""

    tree: Any = field(repr=False)
    """The tree that was given, or a new one if it holds JAX arrays or cannot be changed."""
    matched: list[str] = field(repr=False)
    """Leaves that were filled."""
    unmatched: list[str]
    """Leaves that nothing is stored for."""
    unconsumed: list[str]
    """Stored variables that no leaf took."""
    unmatched_components: list[str]
    """New replicas, which keep their values."""
    unconsumed_components: list[str]
    """Stored replicas that were left out."""
    repeated: list[str]
    """Per-replica leaves in which several ranks got one value."""
    mismatched: list[str]
    """Leaves of another shape, which were skipped or filled in part."""
    bytes_read: int
    """By this rank, from data files."""
    step: int | None = None
    """The step that a manager restored."""


def options_for(
    strict: bool, cast: bool, remap: Remap, threads: int | None = None
) -> _abi.RestoreOptions:
    options = _abi.RestoreOptions(flags=_abi.RESTORE_PARTIAL, threads=thread_count(threads))
    options.flags |= (_abi.RESTORE_STRICT if strict else 0) | (_abi.RESTORE_CAST if cast else 0)
    if remap is None or isinstance(remap, str):
        if remap not in _REMAPS:
            raise ValueError(f"remap must be 'first', 'cycle' or a list of numbers, not {remap!r}")
        options.remap = _REMAPS[remap]
    else:
        numbers = list(map(operator.index, remap))
        if not all(0 <= number < 2**32 for number in numbers):
            raise ValueError(f"remap must list the numbers of stored components, not {remap!r}")
        options.remap, options.remap_count = _abi.REMAP_LIST, len(numbers)
        options.remap_list = (c_uint32 * len(numbers))(*numbers)
    return options


class Findings(Handle):
    """The library's report."""

    def __init__(self, restore: Callable[[c_void_p], int]) -> None:
        """If the restore fails midway, the exception's `overwritten` lists what it has changed."""

        def attempt(out: c_void_p) -> int:
            if status := restore(out):
                error = failure(status)
                vars(error)["overwritten"] = self.names(_abi.OVERWRITTEN) if out else []
                raise error
            return 0

        super().__init__(attempt, _free)

    def names(self, finding: int) -> list[str]:
        names, count = POINTER(c_char_p)(), c_size_t()
        check(_names(self, finding, names, count))
        return list(map(bytes.decode, names[: count.value]))

    def report(self, tree: Any, step: int | None = None) -> Report:
        return Report(
            tree=tree,
            matched=self.names(_abi.MATCHED),
            unmatched=self.names(_abi.UNMATCHED),
            unconsumed=self.names(_abi.UNCONSUMED),
            unmatched_components=self.names(_abi.UNMATCHED_COMPONENTS),
            unconsumed_components=self.names(_abi.UNCONSUMED_COMPONENTS),
            repeated=self.names(_abi.REPEATED),
            mismatched=self.names(_abi.MISMATCHED),
            bytes_read=_bytes_read(self),
            step=step,
        )

    def warnings(self, resuming: bool = False) -> list[str]:
        advice = _OTHER_RANKS if resuming else ""
        return [
            f"{text}: {some(names)}{advice}"
            for finding, text in (
                (_abi.UNCONSUMED_COMPONENTS, "these stored components were left out"),
                (_abi.UNMATCHED_COMPONENTS, "nothing is stored for these, which keep their values"),
            )
            if (names := self.names(finding))
        ]


def fill(
    checkpoint: Checkpoint,
    reader: Reader,
    options: _abi.RestoreOptions,
    watcher: Watcher,
    ranks: _group.Group = _group.ALONE,
) -> Findings:
    options.progress = watcher.callback()
    return ranks.run(
        lambda: Findings(lambda out: restore_from(checkpoint, reader, options, out)), watcher
    )


def warn(messages: list[str]) -> None:
    """Call from the public function itself, so that the warning points at its caller."""
    for message in messages:
        warnings.warn(message, RestoreWarning, stacklevel=4)


@reported
def restore(
    path: Path,
    tree: Any,
    *,
    only: Globs = None,
    exclude: Globs = None,
    rename: Rename = None,
    mismatched: Mismatched = "error",
    strict: bool = True,
    cast: bool = False,
    remap: Remap = None,
    group: Any = None,
    progress: Progress = False,
    threads: int | None = None,
    base: Path | None = None,
) -> Report:
    """Fills `tree` in place from a checkpoint in any supported format, at a path or a URL.

    Names, shapes and dtypes are checked first, so a mismatch changes nothing. JAX arrays cannot be
    changed: take the new ones from the report's `tree`.

    rename: a dict from stored prefixes to the tree's, or a function of a stored name.
    only, exclude: globs for the names after renaming. What they leave out is not read or changed,
        and does not count against `strict`.
    mismatched: for a leaf of another shape. "skip" leaves it as it is, and "overlap" fills the box
        that both shapes have. The report names such leaves.
    strict: raise MismatchError if a whole variable is missing or left over.
    cast: convert dtypes that differ.
    remap: which stored replica each rank gets: "first", "cycle", or a number for each rank.
    group: a process group, WORLD or LOCAL. None is the world if the tree is sharded over the ranks,
        as DTensors and global JAX arrays are, and otherwise this process.
    progress: True for a bar, or a function of the bytes done and the total.
    threads: how many threads do the work. None is one for each core.
    base: where the base of a delta is, if it has moved.
    """
    survey = Survey(tree)
    ranks = _group.resolve(group, survey.holds_dtensors, saving=False)
    with _exit.delayed(), ranks.turn(), Checkpoint(ranks.handle) as checkpoint:
        with ranks.together("ckpt.restore"):
            options = options_for(strict, cast, remap, threads)
            watcher = Watcher(progress, "restoring", draws=ranks.rank == 0)
            selection, reader = Selection(only, exclude, rename, mismatched), Reader(path)
            reader.with_base(base)
            plan = plan_for(survey, reader, selection, checkpoint, ranks, options)
        with reader, ranks.together(last=True):
            findings = fill(checkpoint, reader, options, watcher, ranks)
            report = findings.report(plan.finish())
            messages = reader.warnings() + plan.warnings() + findings.warnings(resuming=True)
    warn(messages)
    return report

"""A folder of steps."""

import contextlib
import functools
import operator
import os
import re
import weakref
from collections.abc import Callable, Iterator, Mapping
from ctypes import POINTER, c_int64, c_uint32, c_void_p, pointer
from typing import Any, Literal

from ckpt import _restore, _save, _steps
from ckpt._distributed import _group
from ckpt._distributed._group import Group
from ckpt._ffi import _abi, _exit
from ckpt._ffi._assets import Assets
from ckpt._ffi._calls import Progress, Watcher
from ckpt._ffi._gate import Gate
from ckpt._ffi._native import Out, Path, check, lib, path_text, text
from ckpt._ffi._selection import Globs, Mismatched, Rename, Selection
from ckpt._ffi._warnings import reported
from ckpt._native_manager import NativeManager
from ckpt._restore import Remap, Report
from ckpt._resume import Resumption
from ckpt._trees._states import Survey

_should_save = lib.slow("ckpt_manager_should_save", c_void_p, c_int64, POINTER(c_uint32))
_request_save = lib.quick("ckpt_manager_request_save", c_void_p, result=None)
_stats = lib.quick("ckpt_manager_stats", c_void_p, POINTER(_abi.SaveStats))
_list_steps = lib.slow("ckpt_manager_steps", c_void_p, Out)
_delete = lib.slow("ckpt_manager_delete", c_void_p, c_int64)

_MODES = {False: 0, True: _abi.MANAGER_BACKGROUND, "live": _abi.MANAGER_LIVE}
_KEEPING = {
    None: _abi.KEEP_BASE_IF_REMOTE,
    True: _abi.KEEP_BASE_ALWAYS,
    False: _abi.KEEP_BASE_NEVER,
}
_GOALS = {"lowest": _abi.LOWEST, "highest": _abi.HIGHEST}


def _anchored(folder: bytes) -> bytes:
    """A path that outlasts a change of the current folder, and is otherwise left for C to read.

    `os.path.abspath` would make a local path of a URL, and drop `link/..` without following it.
    """
    if not folder or re.match(rb"/|[A-Za-z][\w+.:-]*:/", folder):
        return folder
    return os.path.join(os.getcwdb(), folder)


def _count(name: str, value: int | None, least: int = 1, bits: int = 32) -> int:
    """Checked here, since ctypes would wrap a number around, and the library takes 0 for none."""
    if value is not None and not least <= operator.index(value) < 2**bits:
        raise ValueError(f"{name} must be from {least} to 2**{bits} - 1, not {value}")
    return operator.index(value or 0)


def _step(step: int) -> int:
    return _count("a step", operator.index(step), 0, 63)


def _choice(name: str, value: Any, choices: Mapping[Any, int]) -> int:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return choices[value]


class Manager:
    """Keeps a folder of steps: resumes from the latest, says when to save, and prunes.

    `folder` may be a URL, given as a string.

    In a group, every rank makes the same calls, but for `request_save`, `wait_taken`, `done` and
    those that only list steps. Calls from several threads take turns. A signal handler should call
    only `request_save`: a call that would have to wait for the one it interrupted raises.

    A step stays if any of these keeps it, and the latest always does. With none, all stay.
        max_to_keep: the last N that were committed.
        keep_every: those whose number is a multiple of this.
        keep_hours: one for each so many hours.
        keep_best: the best N by `best_metric`, whose `best_goal` is "lowest" or "highest".

    `should_save` is true every `save_steps` steps or `save_seconds`, or with neither, always. With
    `poll_calls`, the ranks talk only at each Nth call of it.

    background: True to save from a snapshot of at most `snapshot_bytes`. With "live", `save`
        returns at once, and no array may change until `wait_taken` has returned.
    link_unchanged: share the files of arrays that have not changed with the step before.
    full_every: only each Nth save is whole. Those between are deltas of it, so it is kept.
    base: in place of `full_every`, every step is a delta of this checkpoint.
    keep_base: True holds the base in memory, compressed, in place of reading it for each delta,
        and the path of a local folder holds it there. None is True if the base is remote.
    read_only: refuse to save and to delete.
    The other arguments are those of `save`.
    """

    @reported
    def __init__(
        self,
        folder: Path,
        max_to_keep: int | None = None,
        group: Any = None,
        *,
        keep_every: int | None = None,
        keep_hours: float | None = None,
        keep_best: int | None = None,
        best_metric: str | None = None,
        best_goal: Literal["lowest", "highest"] = "lowest",
        save_steps: int | None = None,
        save_seconds: float | None = None,
        poll_calls: int | None = None,
        background: bool | Literal["live"] = False,
        snapshot_bytes: int | None = None,
        link_unchanged: bool = False,
        read_only: bool = False,
        compress: _save.Compression = "fast",
        overwrite: bool = False,
        progress: Progress = False,
        threads: int | None = None,
        assets: Assets = None,
        full_every: int | None = None,
        keep_base: bool | Path | None = None,
        base: Path | None = None,
        trust_copies: bool = False,
    ) -> None:
        base = None if base is None else _anchored(path_text(base))
        save_options = _save.options_for(compress, overwrite, threads, base, trust_copies)
        save_options.stats = None
        keep_folder = None
        if isinstance(keep_base, (str, bytes, os.PathLike)):
            keep_folder, keep_base = _anchored(path_text(keep_base)), True
        self._options = _abi.ManagerOptions(
            flags=_choice("background", background, _MODES)
            | (_abi.MANAGER_LINK_UNCHANGED if link_unchanged else 0)
            | (_abi.MANAGER_READ_ONLY if read_only else 0),
            keep_last=_count("max_to_keep", max_to_keep),
            keep_every=_count("keep_every", keep_every, bits=63),
            keep_hours=keep_hours or 0,
            keep_best=_count("keep_best", keep_best),
            best_goal=_choice("best_goal", best_goal, _GOALS),
            best_metric=None if best_metric is None else text(best_metric),
            save_steps=_count("save_steps", save_steps, bits=63),
            save_seconds=save_seconds or 0,
            poll_calls=_count("poll_calls", poll_calls),
            snapshot_bytes=_count("snapshot_bytes", snapshot_bytes, bits=64),
            full_every=_count("full_every", full_every),
            keep_base=_choice("keep_base", keep_base, _KEEPING),
            keep_base_folder=keep_folder,
            save=pointer(save_options),
        )
        self._folder, self._group, self._threads = _anchored(path_text(folder)), group, threads
        self._background, self._progress, self._assets = background, progress, assets
        if isinstance(assets, Iterator):  # each save needs them again
            self._assets = list(assets)
        self._natives: dict[Group, NativeManager] = {}
        self._gate = Gate("manager")
        self._closed = self._request_waiting = False
        self.save_requested = False
        """Whether the last `should_save` was true because some rank called `request_save`."""
        # WORLD may yet grow, so it is the first real call that finds fault with it.
        early = _group.LOCAL if group is _group.WORLD and _group.job_size() == 1 else group
        self._last = self._native_for(_group.resolve(early, lambda: False, saving=False))

    def _native(self, holds_dtensors: Callable[[], bool], saving: bool) -> NativeManager:
        """With group=None, it takes a tree to tell who the ranks are."""
        if self._closed:
            raise ValueError("the manager is closed")
        return self._native_for(_group.resolve(self._group, holds_dtensors, saving))

    def _native_for(self, ranks: Group) -> NativeManager:
        if ranks not in self._natives:
            native = NativeManager(self._folder, self._options, ranks, self._progress, self._gate)
            weakref.finalize(self, native.abandon).atexit = False
            self._natives[ranks] = native
            if self._request_waiting:
                _request_save(native)
        self._last = self._natives[ranks]
        return self._last

    def _for_saving(self) -> NativeManager:
        """A save with group=None among several ranks is the world's, or else is refused."""
        return self._native(lambda: True, saving=True)

    @reported
    def restore_latest(
        self,
        tree: Any,
        *,
        only: Globs = None,
        exclude: Globs = None,
        rename: Rename = None,
        mismatched: Mismatched = "error",
        strict: bool = True,
        cast: bool = False,
        remap: Remap = None,
    ) -> Report | None:
        """Restores the latest step that is whole, as `restore` does. None if there are no steps.

        The report's `step` is its number. Damaged steps that were passed over give a warning.
        """
        part = functools.partial(Selection, only, exclude, rename, mismatched)
        report, messages = self._resume(_abi.NO_STEP, tree, part, strict, cast, remap)
        _restore.warn(messages)
        return report

    @reported
    def restore(
        self,
        step: int,
        tree: Any,
        *,
        only: Globs = None,
        exclude: Globs = None,
        rename: Rename = None,
        mismatched: Mismatched = "error",
        strict: bool = True,
        cast: bool = False,
        remap: Remap = None,
    ) -> Report:
        """Restores one step, with no fallback. Saves may then replace the steps above it."""
        part = functools.partial(Selection, only, exclude, rename, mismatched)
        report, messages = self._resume(_step(step), tree, part, strict, cast, remap)
        _restore.warn(messages)
        assert report is not None
        return report

    @_exit.delayed()
    def _resume(
        self,
        step: int,
        tree: Any,
        part: Callable[[], Selection],
        strict: bool,
        cast: bool,
        remap: Remap,
    ) -> tuple[Report | None, list[str]]:
        survey = Survey(tree)
        with self._gate.turn():
            native = self._native(survey.holds_dtensors, saving=False)
            with native.ranks.turn():
                with native.ranks.together("Manager.restore"):
                    native.settle()
                    options = _restore.options_for(strict, cast, remap, self._threads)
                    selection = part()
                resumption = Resumption(survey, native.ranks, options, selection, self._progress)
                return native.restoring(lambda: resumption.run(native, step))

    def should_save(self, step: int) -> bool:
        """Whether to save this step. All ranks get the same answer."""
        due = c_uint32()
        with self._gate.turn():
            native = self._for_saving()
            if native.ranks.size == 1:
                check(_should_save(native, _step(step), due))
            else:
                with native.ranks.turn():
                    native.run(_should_save, _step(step), due, watcher=Watcher())
        self.save_requested = bool(due.value & _abi.DUE_REQUESTED)
        return bool(due.value)

    def request_save(self) -> None:
        """Makes the next step due on all ranks, and its save durable. For a signal handler."""
        self._request_waiting = True
        for native in list(self._natives.values()):
            _request_save(native)

    @reported
    @_exit.delayed()
    def save(
        self,
        step: int,
        tree: Any,
        *,
        metrics: Mapping[str, float] | None = None,
        metadata: Mapping[str, str] | None = None,
        assets: Assets = None,
    ) -> None:
        """Saves a step, makes it the latest, and then prunes.

        `assets` takes the place of the manager's own.
        In the background, this first waits for the last save, and raises its error if it failed.
        """
        survey = Survey(tree)
        with self._gate.turn():
            native = self._native(survey.holds_dtensors, saving=True)
            with native.ranks.turn():
                with native.ranks.together("Manager.save"):
                    number = _step(step)
                    values = [_abi.Metric(text(k), float(x)) for k, x in (metrics or {}).items()]
                    native.settle()
                files = self._assets if assets is None else assets
                checkpoint = _save.collect(
                    survey, native.ranks, metadata, files, bool(self._background)
                )
                native.save(checkpoint, number, values)
            if _exit.begun:
                native.wait()

    def wait_taken(self) -> None:
        """Returns once a live save has read all that it needs, so that the arrays may change."""
        for native in list(self._natives.values()):
            if native.borrowed:
                with self._gate.turn():
                    native.wait_taken()

    def done(self) -> bool:
        """Whether no save is running."""
        natives = list(self._natives.values())
        return all(native.done() for native in natives)

    @reported
    def wait(self) -> None:
        """Returns once the last save is committed and synced, or raises what went wrong."""
        with self._gate.turn():
            for native in self._natives.values():
                native.wait()

    def stats(self) -> _save.Stats:
        """The figures of the last save that has committed and was waited for."""
        stats = _abi.SaveStats()
        check(_stats(self._last, stats))
        return _save.stats_of(stats)

    def _listing(self) -> _steps.Listing:
        native = self._last
        return native.beside_saves(lambda: _steps.Listing(_list_steps, native))

    def steps(self) -> list[_steps.Step]:
        """The folder's steps as they are now, oldest commit first."""
        return self._listing().steps()

    def latest_step(self) -> int | None:
        """The step that `restore_latest` would try first, or None."""
        return self._listing().latest()

    def best_step(self) -> int | None:
        """The step with the best value of `best_metric`, or None."""
        if self._options.best_metric is None:
            raise ValueError("the manager has no best_metric")
        return self._listing().best(self._options.best_metric, self._options.best_goal)

    @reported
    def delete(self, step: int) -> None:
        """Deletes a step. It refuses one that a delta needs, or that is a symbolic link."""
        with self._gate.turn():
            native = self._for_saving()
            with native.ranks.turn():
                with native.ranks.together("Manager.delete"):
                    number = _step(step)
                    native.settle()
                native.run(_delete, number)

    @reported
    def close(self) -> None:
        """Waits as `wait` does, and frees the snapshot's buffer."""
        with self._gate.turn(), contextlib.ExitStack() as stack:  # which closes all, whatever fails
            natives, self._natives, self._closed = self._natives, {}, True
            for native in natives.values():
                stack.callback(native.finish)

    def __enter__(self) -> "Manager":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

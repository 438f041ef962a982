"""A folder of steps."""

import functools
import operator
import os
import threading
import weakref
from collections.abc import Callable, Mapping
from ctypes import POINTER, c_bool, c_char_p, c_int64, c_size_t, c_uint32, c_void_p, pointer
from typing import Any, Literal

from ckpt import _restore, _save, _steps
from ckpt._distributed import _group
from ckpt._distributed._group import Group
from ckpt._ffi import _abi, _calls, _exit
from ckpt._ffi._calls import Progress, Watcher
from ckpt._ffi._checkpoint import Checkpoint
from ckpt._ffi._holder import Holder
from ckpt._ffi._native import Handle, Out, Path, check, lib, path_text, text
from ckpt._ffi._warnings import reported
from ckpt._restore import Remap, Report
from ckpt._resume import Resumption
from ckpt._trees._states import Survey
from ckpt._trees._track import gather

_new = lib.slow("ckpt_manager_new", c_char_p, POINTER(_abi.ManagerOptions), Out)
_close = lib.slow("ckpt_manager_close", c_void_p)
_should_save = lib.slow("ckpt_manager_should_save", c_void_p, c_int64, POINTER(c_uint32))
_request_save = lib.quick("ckpt_manager_request_save", c_void_p, result=None)
_save_step = lib.slow("ckpt_manager_save", c_void_p, c_void_p, c_int64, c_void_p, c_size_t)
_wait_taken = lib.slow("ckpt_manager_wait_taken", c_void_p, result=None)
_done = lib.quick("ckpt_manager_done", c_void_p, result=c_bool)
_cancel = lib.quick("ckpt_manager_cancel", c_void_p, result=None)
_wait = lib.slow("ckpt_manager_wait", c_void_p)
_stats = lib.quick("ckpt_manager_stats", c_void_p, POINTER(_abi.SaveStats))
_list_steps = lib.slow("ckpt_manager_steps", c_void_p, Out)
_delete = lib.slow("ckpt_manager_delete", c_void_p, c_int64)

_MODES = {False: 0, True: _abi.MANAGER_BACKGROUND, "live": _abi.MANAGER_LIVE}
_GOALS = {"lowest": _abi.LOWEST, "highest": _abi.HIGHEST}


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


class _Native(Handle):
    """The library's manager for one group. Only `finish` frees it, as that may have to wait."""

    def __init__(
        self, folder: bytes, options: _abi.ManagerOptions, ranks: Group, progress: Progress
    ) -> None:
        background = options.flags & (_abi.MANAGER_BACKGROUND | _abi.MANAGER_LIVE)
        # A group has one channel for background saves, which save_async may be using.
        self.ranks = ranks.separate() if background else ranks
        self.watcher = Watcher(progress, "saving", ranks.rank == 0, cancel=self.cancel)
        self.borrowed: list[Checkpoint] = []  # what a live save may be reading
        self._process = os.getpid()
        self.lock = threading.RLock()  # the exit may come while a daemon thread makes a call
        self._closing: c_void_p | None = None  # until the call that closes it has begun
        self.holder = Holder(self.lock, lambda: _done(self))
        # The callback needs the GIL, for which a background save should not wait without cause.
        self._callback = (
            self.watcher.callback() if progress or not background else _abi.ProgressFn()
        )
        options.save.contents.progress = self._callback
        options.group = self.ranks.handle and self.ranks.handle._as_parameter_
        self.ranks.run(
            lambda: Handle.__init__(self, _new, lambda _: None, folder, options), Watcher()
        )
        _exit.add(self.wait)

    def cancel(self) -> None:
        if self._as_parameter_:
            _cancel(self)

    def run(self, function: Callable[..., int], *arguments: Any) -> None:
        with self.lock:
            self.ranks.run(lambda: check(function(self, *arguments)), self.watcher)

    def give_back(self) -> None:
        while self.borrowed:
            self.borrowed.pop().close()

    def wait(self) -> None:
        with self.lock:
            if self._as_parameter_:
                self.run(_wait)
                self.give_back()
                self.holder.release()

    def _close(self) -> None:
        manager, self._closing = self._closing, None
        check(_close(manager))

    def finish(self) -> None:
        if os.getpid() != self._process:
            return
        with self.lock:
            self._closing, self._as_parameter_ = self._as_parameter_, None
            try:
                self.ranks.run(self._close, self.watcher)
            finally:
                # If Ctrl-C came before that call, the manager is still open, and may be saving.
                self._as_parameter_, self._closing = self._closing, None
                if not self._as_parameter_:
                    _exit.remove(self.wait)
                self.holder.release()

    def abandon(self) -> None:
        """The collector may run on a thread of the save itself, which cannot wait for it."""
        if threading.current_thread() is threading.main_thread() or _done(self):
            self.finish()


class Manager:
    """Keeps a folder of steps: resumes from the latest, says when to save, and prunes.

    In a group, every rank makes the same calls, but for `request_save`, `wait_taken`, `done` and
    those that only list steps.

    A step stays if any of these keeps it, and the latest always does. With none, all stay.
        max_to_keep: the last N that were committed.
        keep_every: those whose number is a multiple of this.
        keep_hours: one for each so many hours.
        keep_best: the best N by `best_metric`, whose `best_goal` is "lowest" or "highest".

    `should_save` is true every `save_steps` steps or `save_seconds`, or with neither, always. With
    `poll_calls`, the ranks talk only at each Nth call of it.

    background: True to save from a snapshot of at most `snapshot_bytes`. With "live" there is no
        snapshot, and no array may change until `wait_taken` has returned.
    link_unchanged: share the files of arrays that have not changed with the step before.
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
    ) -> None:
        save_options = _save.options_for(compress, overwrite)
        save_options.stats = None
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
            save=pointer(save_options),
        )
        self._folder, self._group = os.path.abspath(path_text(folder)), group
        self._background, self._progress = background, progress
        self._natives: dict[Group, _Native] = {}
        self._closed = self._request_waiting = False
        self.save_requested = False
        """Whether the last `should_save` was true because some rank called `request_save`."""
        self._last = self._native(lambda: False, saving=False)

    def _native(self, holds_dtensors: Callable[[], bool], saving: bool) -> _Native:
        """With group=None, it takes a tree to tell who the ranks are."""
        if self._closed:
            raise ValueError("the manager is closed")
        ranks = _group.resolve(self._group, holds_dtensors, saving)
        if ranks not in self._natives:
            native = _Native(self._folder, self._options, ranks, self._progress)
            weakref.finalize(self, native.abandon).atexit = False
            self._natives[ranks] = native
            if self._request_waiting:
                _request_save(native)
        self._last = self._natives[ranks]
        return self._last

    def _for_saving(self) -> _Native:
        """A save with group=None among several ranks is the world's, or else is refused."""
        return self._native(lambda: True, saving=True)

    @reported
    def restore_latest(
        self, tree: Any, *, strict: bool = True, cast: bool = False, remap: Remap = None
    ) -> Report | None:
        """Restores the latest step that is whole, as `restore` does. None if there are no steps.

        The report's `step` is its number. Damaged steps that were passed over give a warning.
        """
        report, messages = self._resume(_abi.NO_STEP, tree, strict, cast, remap)
        _restore.warn(messages)
        return report

    @reported
    def restore(
        self, step: int, tree: Any, *, strict: bool = True, cast: bool = False, remap: Remap = None
    ) -> Report:
        """Restores one step, with no fallback. Saves may then replace the steps above it."""
        report, messages = self._resume(_step(step), tree, strict, cast, remap)
        _restore.warn(messages)
        assert report is not None
        return report

    @_exit.delayed()
    def _resume(
        self, step: int, tree: Any, strict: bool, cast: bool, remap: Remap
    ) -> tuple[Report | None, list[str]]:
        survey = Survey(tree)
        native = self._native(survey.holds_dtensors, saving=False)
        with native.ranks.together():
            options = _restore.options_for(strict, cast, remap)
        return Resumption(survey, native.ranks, options, self._progress).run(native, step)

    def should_save(self, step: int) -> bool:
        """Whether to save this step. All ranks get the same answer."""
        native, due = self._for_saving(), c_uint32()
        if native.ranks.size == 1:
            check(_should_save(native, _step(step), due))
        else:
            native.ranks.run(lambda: check(_should_save(native, _step(step), due)), Watcher())
        self.save_requested = bool(due.value & _abi.DUE_REQUESTED)
        return bool(due.value)

    def request_save(self) -> None:
        """Makes the next step due on all ranks, and its save durable. For a signal handler."""
        self._request_waiting = True
        for native in list(self._natives.values()):
            _request_save(native)

    @_exit.delayed()
    @reported
    def save(
        self,
        step: int,
        tree: Any,
        *,
        metrics: Mapping[str, float] | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        """Saves a step, makes it the latest, and then prunes.

        In the background, this first waits for the last save, and raises its error if it failed.
        """
        survey = Survey(tree)
        native = self._native(survey.holds_dtensors, saving=True)
        with native.ranks.together():
            number = _step(step)
            values = [_abi.Metric(text(name), float(x)) for name, x in (metrics or {}).items()]
        array = (_abi.Metric * len(values))(*values)
        native.borrowed.append(gather(survey, native.ranks, metadata, bool(self._background)))
        try:
            with native.holder.starting(native.borrowed[-1].frozen):
                native.run(_save_step, native.borrowed[-1], number, array, len(array))
            del native.borrowed[:-1]
        finally:
            if self._background != "live":
                native.give_back()
        if _exit.begun:
            self.wait()

    def wait_taken(self) -> None:
        """Returns once a live save has read all that it needs, so that the arrays may change."""
        for native in self._natives.values():
            if native.borrowed:
                _calls.run(functools.partial(_wait_taken, native))
                native.give_back()

    def done(self) -> bool:
        """Whether no save is running."""
        return all(map(_done, self._natives.values()))

    @reported
    def wait(self) -> None:
        """Returns once the last save is committed and synced, or raises what went wrong."""
        for native in self._natives.values():
            native.wait()

    def stats(self) -> _save.Stats:
        """The figures of the last save that has committed and was waited for."""
        stats = _abi.SaveStats()
        check(_stats(self._last, stats))
        return _save.stats_of(stats)

    def _listing(self) -> _steps.Listing:
        return _steps.Listing(_list_steps, self._last)

    def steps(self) -> list[_steps.Step]:
        """The folder's steps as they are now, oldest commit first."""
        return self._listing().steps()

    def latest_step(self) -> int | None:
        return self._listing().latest()

    def best_step(self) -> int | None:
        """By `best_metric`."""
        if self._options.best_metric is None:
            raise ValueError("the manager has no best_metric")
        return self._listing().best(self._options.best_metric, self._options.best_goal)

    @reported
    def delete(self, step: int) -> None:
        self._for_saving().run(_delete, _step(step))

    @reported
    def close(self) -> None:
        """Waits as `wait` does, and frees the snapshot's buffer."""
        natives, self._natives, self._closed = self._natives, {}, True
        for native in natives.values():
            native.finish()

    def __enter__(self) -> "Manager":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

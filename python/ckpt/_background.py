"""Saving while training goes on."""

import contextlib
import os
from collections.abc import Mapping
from ctypes import POINTER, c_bool, c_char_p, c_void_p
from typing import Any

from ckpt._distributed import _group
from ckpt._ffi import _abi, _calls, _exit
from ckpt._ffi._assets import Assets
from ckpt._ffi._calls import Progress, Watcher
from ckpt._ffi._errors import CancelledError
from ckpt._ffi._gate import Gate
from ckpt._ffi._holder import Holder
from ckpt._ffi._native import Handle, Out, Path, check, lib, path_text
from ckpt._ffi._warnings import report, reported, warn_cancelled
from ckpt._save import Compression, Stats, collect, options_for, stats_of
from ckpt._trees._states import Survey

_new = lib.quick("ckpt_saver_new", c_void_p, Out)
_start = lib.slow("ckpt_saver_start", c_void_p, c_void_p, c_char_p, POINTER(_abi.SaveOptions))
_done = lib.quick("ckpt_saver_done", c_void_p, result=c_bool)
_cancel = lib.quick("ckpt_saver_cancel", c_void_p, result=None)
_wait = lib.slow("ckpt_saver_wait", c_void_p)


class _Saver(Handle):
    """The process has one, which is never freed, so that each save reuses the snapshot's buffer."""

    def __init__(self) -> None:
        super().__init__(_new, lambda _: None, None)
        self.gate = Gate("background save")
        self.holder = Holder(lambda: _done(self))
        self.last: PendingSave | None = None

    def _take_last(self) -> None:
        """Raises the last save's failure, unless someone has seen it or asked for it."""
        last, self.last = self.last, None
        if last is not None and last._outcome is None:
            try:
                last._wait()
            except CancelledError:
                if not last._cancelled:
                    raise

    def settle(self) -> None:
        """Ahead of the next save. Ctrl-C stops only that one."""
        _calls.wait_until(lambda: _done(self))
        try:
            self._take_last()
        except CancelledError as error:
            warn_cancelled(error)

    def at_exit(self) -> None:
        with self.gate.turn():
            self._take_last()
        report()


class PendingSave:
    """A save that goes on in the background."""

    def __init__(
        self, saver: _Saver, options: _abi.SaveOptions, watcher: Watcher, ranks: _group.Group
    ) -> None:
        # The save calls into the group, even if the program destroys its process group meanwhile.
        self._ranks: _group.Group | None = ranks
        self._saver, self._options, self._watcher = saver, options, watcher
        self._outcome: Stats | Exception | None = None
        self._cancelled = False

    def done(self) -> bool:
        """Whether it has ended, well or not. `wait` tells which."""
        return self._outcome is not None or bool(_done(self._saver))

    def cancel(self) -> None:
        """Unless it is too late, the save leaves the path as it was, and `wait` raises."""
        if self._outcome is None:
            self._cancelled = True
            _cancel(self._saver)

    def _collect(self) -> None:
        try:
            check(_wait(self._saver))
            self._outcome = stats_of(self._options.stats.contents)
        except Exception as error:
            cause = self._watcher.error
            self._outcome = cause if isinstance(cause, Exception) else error
        self._ranks = None

    def _abandon(self) -> None:
        self.cancel()
        with contextlib.suppress(Exception):
            self._wait()

    @reported
    def wait(self) -> Stats:
        """Returns once the checkpoint is committed and synced, or raises what went wrong."""
        if self._outcome is not None:
            return self._wait()
        if self._saver is not _saver:
            raise RuntimeError("the running save belongs to this process's parent")
        with self._saver.gate.turn(), _exit.awaiting_save():
            return self._wait()

    def _wait(self) -> Stats:
        if self._outcome is None:
            _calls.run(self._collect, self._watcher)
            self._saver.holder.release()
        if isinstance(self._outcome, Exception):
            raise self._outcome
        assert self._outcome is not None
        return self._outcome


_saver = _Saver()


def _start_afresh() -> None:
    global _saver
    _saver = _Saver()


os.register_at_fork(after_in_child=_start_afresh)  # a child has none of its parent's threads


@reported
@_exit.delayed()
def save_async(
    path: Path,
    tree: Any,
    *,
    compress: Compression = "fast",
    metadata: Mapping[str, str] | None = None,
    overwrite: bool = False,
    group: Any = None,
    progress: Progress = False,
    assets: Assets = None,
    threads: int | None = None,
    base: Path | None = None,
    trust_copies: bool = False,
) -> PendingSave:
    """As `save`, but returns once the values are copied. The tree may then change.

    JAX arrays on the CPU are held and not copied, and may be donated or deleted all the same.

    One such save runs at a time, so this first waits for the last. If that failed and `wait` has
    not said so, this raises its error and starts nothing. The process also waits before it exits,
    and a failure then gives it the exit status 1.
    """
    survey, saver = Survey(tree), _saver
    ranks = _group.resolve(group, survey.holds_dtensors, saving=True)
    with saver.gate.turn(), ranks.turn():
        with ranks.together("ckpt.save_async"):
            saver.settle()
            where = path_text(path)
            options = options_for(compress, overwrite, threads, base, trust_copies)
            watcher = Watcher(progress, "saving", ranks.rank == 0, cancel=lambda: _cancel(saver))
            if progress:
                options.progress = watcher.callback()
        pending = PendingSave(saver, options, watcher, ranks)

        def start() -> None:
            with saver.holder.starting(checkpoint.frozen):
                check(_start(saver, checkpoint, where, options))
            saver.last = pending
            _exit.add(saver.at_exit)

        with collect(survey, ranks, metadata, assets, background=True) as checkpoint:
            try:
                ranks.run(start, Watcher(cancel=lambda: _cancel(saver)))
            except BaseException:
                if saver.last is pending:  # it started, and then came Ctrl-C
                    pending._abandon()
                raise
    if _exit.begun:
        pending.wait()
    return pending

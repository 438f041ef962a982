"""The library's manager, and the memory that its background save is reading."""

import os
import threading
from collections.abc import Callable, Sequence
from ctypes import POINTER, c_bool, c_char_p, c_int64, c_size_t, c_void_p
from typing import Any, TypeVar

from ckpt._distributed._group import Group
from ckpt._ffi import _abi, _calls, _exit
from ckpt._ffi._calls import Progress, Watcher
from ckpt._ffi._checkpoint import Checkpoint
from ckpt._ffi._errors import CancelledError
from ckpt._ffi._gate import Gate, brief_lock
from ckpt._ffi._holder import Holder
from ckpt._ffi._native import Handle, Out, check, lib
from ckpt._ffi._warnings import report, warn_cancelled
from ckpt._frameworks import _storage

T = TypeVar("T")

_new = lib.slow("ckpt_manager_new", c_char_p, POINTER(_abi.ManagerOptions), Out)
_close = lib.slow("ckpt_manager_close", c_void_p)
_save = lib.slow("ckpt_manager_save", c_void_p, c_void_p, c_int64, c_void_p, c_size_t)
_wait_taken = lib.slow("ckpt_manager_wait_taken", c_void_p, result=None)
_done = lib.quick("ckpt_manager_done", c_void_p, result=c_bool)
_cancel = lib.quick("ckpt_manager_cancel", c_void_p, result=None)
_wait = lib.slow("ckpt_manager_wait", c_void_p)


class NativeManager(Handle):
    """For one group. Only `finish` frees it, as that may have to wait.

    Unless a method says otherwise, its caller has the turn at `gate`, which is the Manager's.
    """

    def __init__(
        self,
        folder: bytes,
        options: _abi.ManagerOptions,
        ranks: Group,
        progress: Progress,
        gate: Gate,
    ) -> None:
        self._live = bool(options.flags & _abi.MANAGER_LIVE)
        background = self._live or options.flags & _abi.MANAGER_BACKGROUND
        # A group has one channel for background saves, which save_async may be using.
        self.ranks = ranks.separate() if background else ranks
        self.borrowed: list[object] = []  # what a save may be reading
        self._gate, self._process = gate, os.getpid()
        self._watcher = Watcher(progress, "saving", ranks.rank == 0, cancel=self._give_up)
        self._holder = Holder(lambda: _done(self))
        self._given_up = False  # a call has raised for the last save, as by Ctrl-C
        self._listing, self._restoring = brief_lock(), False
        # The callback needs the GIL, for which a background save should not wait without cause.
        self._callback = (
            self._watcher.callback() if progress or not background else _abi.ProgressFn()
        )
        options.save.contents.progress = self._callback
        options.group = self.ranks.handle and self.ranks.handle._as_parameter_
        with self.ranks.turn():
            with self.ranks.together("Manager"):
                pass
            self.ranks.run(
                lambda: Handle.__init__(self, _new, lambda _: None, folder, options), Watcher()
            )
        _exit.add(self._at_exit)

    def _give_up(self) -> None:
        self._given_up = True
        _cancel(self)

    def run(
        self, function: Callable[..., int], *arguments: Any, watcher: Watcher | None = None
    ) -> None:
        self.ranks.run(lambda: check(function(self, *arguments)), watcher or self._watcher)

    def save(self, checkpoint: Checkpoint, step: int, metrics: Sequence[_abi.Metric]) -> None:
        """Call `settle` first."""
        array = (_abi.Metric * len(metrics))(*metrics)

        def start() -> None:
            self.borrowed.append(checkpoint)
            try:
                if self._live:
                    self.borrowed.append(_storage.hold(checkpoint.owners()))
                with self._holder.starting(checkpoint.frozen):
                    check(_save(self, checkpoint, step, array, len(array)))
            finally:
                if not self._live or _done(self):
                    self._give_back()

        self._given_up = True
        self.ranks.run(start, self._watcher)
        self._given_up = False

    def _give_back(self) -> None:
        while self.borrowed:
            if isinstance(borrowed := self.borrowed.pop(), Checkpoint):
                borrowed.close()

    def _take(self) -> None:
        _wait_taken(self)
        self._give_back()

    def wait_taken(self) -> None:
        _calls.run(self._take)

    def done(self) -> bool:
        """From anywhere."""
        done = bool(_done(self))
        if done and self.borrowed and self._gate.is_free():
            with self._gate.turn():
                if _done(self):
                    self._give_back()
        return done

    def _collect(self) -> None:
        """If an interruption cancelled the save, its exception has said so already."""
        try:
            check(_wait(self))
        except CancelledError:
            if not self._given_up:
                raise
        finally:
            if _done(self):
                self._give_back()
                self._holder.release()

    def wait(self) -> None:
        if self._as_parameter_:
            with _exit.awaiting_save():
                self._watcher.run(self._collect)

    def settle(self) -> None:
        """Waits, ahead of another call. Ctrl-C stops that call, and not the last save."""
        _calls.wait_until(lambda: _done(self))
        try:
            self._watcher.run(self._collect)
        except CancelledError as error:
            warn_cancelled(error)

    def restoring(self, restore: Callable[[], T]) -> T:
        """A restore notes damaged steps, which a listing reads."""
        try:
            with self._listing:
                self._restoring = True
            return restore()
        finally:
            self._restoring = False

    def beside_saves(self, listing: Callable[[], T]) -> T:
        """From anywhere. It waits only for a restore."""
        with self._listing:
            if not self._as_parameter_:
                raise ValueError("the manager is closed")
            if not self._restoring:
                return listing()
        with self._gate.turn():
            return self.beside_saves(listing)

    def finish(self) -> None:
        if os.getpid() != self._process:
            return
        try:
            self.wait()
        finally:
            # If Ctrl-C came before that call began, the save may be running. The exit waits for it.
            if _done(self):
                with self._listing:
                    manager, self._as_parameter_ = self._as_parameter_, None
                _exit.remove(self._at_exit)
                check(_close(manager))

    def _at_exit(self) -> None:
        with self._gate.turn():
            self.wait()
        report()

    def abandon(self) -> None:
        """The collector may run on a thread of the save itself, which cannot wait for it."""
        on_main = threading.get_ident() == threading.main_thread().ident
        if (on_main or _done(self)) and self._gate.is_free():
            try:
                with self._gate.turn():
                    self.finish()
            except BaseException as error:
                _exit.lost_save(error)

"""Long calls into the library: Ctrl-C, and progress."""

import _thread
import contextlib
import queue
import sys
import threading
import time
from collections.abc import Callable
from ctypes import CFUNCTYPE, c_int, c_void_p
from typing import Any, Generic, TypeVar

from ckpt._ffi import _abi, _gate
from ckpt._ffi._native import lib

T = TypeVar("T")
Progress = bool | Callable[[int, int], object] | None

_SIGNAL_SECONDS = 0.1
_POLL_SECONDS = 0.001

_CancelCheck = CFUNCTYPE(c_int, c_void_p)
_set_cancel_check = lib.quick("ckpt_set_cancel_check", c_void_p, c_void_p, result=None)


class _Bar:
    """Draws on standard error, ten times a second at most."""

    WIDTH = 24

    def __init__(self, label: str) -> None:
        self._label = label
        self._start = time.monotonic()
        self._drawn: float | None = None

    def __call__(self, done: int, total: int) -> None:
        now = time.monotonic()
        if done < total and self._drawn is not None and now - self._drawn < 0.1:
            return
        self._drawn = now
        share = done / total if total else 1.0
        bar = "#" * int(share * self.WIDTH)
        rate = done / max(now - self._start, 1e-3)
        sys.stderr.write(
            f"\r{self._label} [{bar:<{self.WIDTH}}] {share:4.0%} "
            f"of {total / 1e6:,.1f} MB at {rate / 1e6:,.0f} MB/s "
        )
        sys.stderr.flush()

    def end(self) -> None:
        if self._drawn is not None:
            self._drawn = None
            sys.stderr.write("\n")


class _Task(Generic[T]):
    """A call that one thread makes for another, at most once.

    A signal handler may raise between any two bytecodes of the main thread. So this uses no lock,
    which could stay held, and each change is one step that is safe to repeat.
    """

    def __init__(self, call: Callable[[], T], bell: "queue.SimpleQueue[None]") -> None:
        self._unclaimed, self._bell = [call], bell
        self._claims: dict[str, object] = {}
        self._outcome: list[tuple[T] | BaseException] = []

    def _claim(self, who: object) -> bool:
        return self._claims.setdefault("maker", who) is who

    def make(self) -> None:
        if self._claim(object()):
            try:
                self._outcome.append((self._unclaimed.pop()(),))
            except BaseException as error:
                self._outcome.append(error)
            self._bell.put(None)

    def withdraw(self, error: BaseException) -> None:
        """Ends it with `error`, unless it has begun."""
        if self._claim(self):
            self.end(error)

    def end(self, error: BaseException) -> None:
        """An outcome that it has already stands."""
        self._outcome.append(error)
        self._bell.put(None)

    def done(self) -> bool:
        return bool(self._outcome)

    def result(self) -> T:
        if isinstance(self._outcome[0], tuple):
            return self._outcome[0][0]
        raise self._outcome[0]


class Watcher:
    """Follows a call, and stops it once `error` is set: through its callback, or by `cancel`."""

    def __init__(
        self,
        progress: Progress = None,
        label: str = "",
        draws: bool = True,
        cancel: Callable[[], object] = lambda: None,
    ) -> None:
        if not (progress is None or isinstance(progress, bool) or callable(progress)):
            raise TypeError(f"progress must be True or a function, not {progress!r}")
        self._bar = _Bar(label) if progress is True and draws else None
        self._report = progress if callable(progress) else self._bar
        self._cancel = cancel
        self._request: _Task[Any] | None = None
        self._bell: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._caller = 0
        self.error: BaseException | None = None

    def callback(self) -> Any:
        return _abi.ProgressFn(self._on_progress)

    def _on_progress(self, _context: object, done: int, total: int) -> bool:
        try:
            if self._report is not None and self.error is None:
                with _gate.in_callback():
                    self._report(done, total)
        except BaseException as error:
            self.error = error
        return self.error is not None

    def on_caller(self, call: Callable[[], T]) -> T:
        """From a callback, runs the user's code on the user's thread, with its current device."""
        if threading.get_ident() == self._caller:
            return call()
        answered: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._request = request = _Task(call, answered)
        self._bell.put(None)
        answered.get()
        self._request = None
        return request.result()

    def _serve(self, task: _Task[T]) -> None:
        """Waits for the task, and meanwhile makes the calls that it asks for."""
        while not task.done():
            if request := self._request:
                request.make()
                if self.error is not None:  # which may have cut that short
                    request.end(self.error)
            # A signal that comes just as this wait begins does not end it.
            with contextlib.suppress(queue.Empty):
                self._bell.get(timeout=_SIGNAL_SECONDS)

    def _stop(self, task: _Task[T], error: BaseException) -> None:
        """The library may be using the caller's memory, so nothing returns before it does."""
        while True:
            try:
                self.error = error
                task.withdraw(error)
                self._cancel()
                return self._serve(task)
            except BaseException as another:
                error = another

    def _cancellable(self, call: Callable[[], T]) -> T:
        """Lets `error` end a wait for remote storage, also in a call that reports no progress."""
        check = _CancelCheck(lambda _: self.error is not None)
        _set_cancel_check(check, None)
        try:
            return call()
        finally:
            _set_cancel_check(None, None)

    def _run_aside(self, call: Callable[[], T]) -> T:
        task = _Task(lambda: self._cancellable(call), self._bell)
        try:
            _start(task.make)
            self._serve(task)
        except BaseException as error:
            self._stop(task, error)
        return task.result()

    def run(self, call: Callable[[], T]) -> T:
        self._caller = threading.get_ident()
        try:
            on_main = self._caller == threading.main_thread().ident
            return self._run_aside(call) if on_main else call()
        finally:
            error, self.error = self.error, None
            if self._bar:
                self._bar.end()
            if error is not None:
                raise error from None


def _start(work: Callable[[], None]) -> None:
    """`threading.Thread.start` waits under a lock, which Ctrl-C could leave held."""
    try:
        _thread.start_new_thread(work, ())
    except RuntimeError:  # as in an exit handler, where no thread may start
        work()


def run(call: Callable[[], T], watcher: Watcher | None = None) -> T:
    """Makes a call that takes long, or during which the library calls back into Python.

    Signal handlers run on the main thread, and ctypes would drop what one raises inside a callback.
    So the call goes to another thread while this one waits. What a handler raises cancels the call
    through the watcher, and is raised here when the call is over.
    """
    return (watcher or Watcher()).run(call)


def wait_until(ready: Callable[[], object]) -> None:
    """For work that Ctrl-C should leave running."""
    while not ready():
        time.sleep(_POLL_SECONDS)

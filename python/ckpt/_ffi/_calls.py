"""Long calls into the library: Ctrl-C, and progress."""

import contextlib
import queue
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from ckpt._ffi import _abi

T = TypeVar("T")
Progress = bool | Callable[[int, int], object] | None

_SIGNAL_SECONDS = 0.1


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


def _work(call: Callable[[], T], result: "Future[T]") -> None:
    if result.set_running_or_notify_cancel():
        try:
            result.set_result(call())
        except BaseException as error:
            result.set_exception(error)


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
        self._request: tuple[Callable[[], Any], Future[Any]] | None = None
        self._bell: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._caller = 0
        self.error: BaseException | None = None

    def callback(self) -> Any:
        return _abi.ProgressFn(self._on_progress)

    def _on_progress(self, _context: object, done: int, total: int) -> bool:
        try:
            if self._report is not None and self.error is None:
                self._report(done, total)
        except BaseException as error:
            self.error = error
        return self.error is not None

    def on_caller(self, call: Callable[[], T]) -> T:
        """From a callback, runs the user's code on the user's thread, with its current device."""
        if threading.get_ident() == self._caller:
            return call()
        result: Future[T] = Future()
        self._request = (call, result)
        self._bell.put(None)
        return result.result()

    def _run_aside(self, call: Callable[[], T]) -> T:
        result: Future[T] = Future()
        result.add_done_callback(lambda _: self._bell.put(None))
        started = False
        # The library may be using the caller's memory, so nothing returns before it does.
        while not result.done():
            try:
                if not started:
                    started = True
                    _start(lambda: _work(call, result))
                if request := self._request:
                    self._request = None
                    _work(*request)
                # A signal that comes just as this wait begins does not end it.
                with contextlib.suppress(queue.Empty):
                    self._bell.get(timeout=_SIGNAL_SECONDS)
            except BaseException as error:
                self.error = error
                result.cancel()  # which succeeds only if the call has not begun
                self._cancel()
        return result.result()

    def run(self, call: Callable[[], T]) -> T:
        self._caller = threading.get_ident()
        try:
            on_main = threading.current_thread() is threading.main_thread()
            return self._run_aside(call) if on_main else call()
        finally:
            if self._bar:
                self._bar.end()
            error, self.error = self.error, None
            if error is not None:
                raise error from None


def _start(work: Callable[[], None]) -> None:
    try:
        threading.Thread(target=work, name="ckpt").start()
    except RuntimeError:  # as in an exit handler, where no thread may start
        work()


def run(call: Callable[[], T], watcher: Watcher | None = None) -> T:
    """Makes a call that takes long, or during which the library calls back into Python.

    Signal handlers run on the main thread, and ctypes would drop what one raises inside a callback.
    So the call goes to another thread while this one waits. What a handler raises cancels the call
    through the watcher, and is raised here when the call is over.
    """
    return (watcher or Watcher()).run(call)

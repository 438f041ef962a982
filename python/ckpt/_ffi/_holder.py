"""Keeps alive the immutable arrays that a background save reads in place."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence

from ckpt._ffi._gate import brief_lock

_POLL_SECONDS = 0.02


class Holder:
    """Lets go soon after the save has ended, even if no one waits for it.

    A thread asks `done`, which spares the save a callback that would need the GIL.
    """

    def __init__(self, done: Callable[[], bool]) -> None:
        self._lock, self._done = brief_lock(), done
        self._held: list[object] = []
        self._watching = False

    @contextlib.contextmanager
    def starting(self, arrays: Sequence[object]) -> Iterator[None]:
        """Around the call that starts a save. If that raises, it or the last one may be running."""
        with self._lock:
            earlier = len(self._held)
            self._held += arrays
            if self._held and not self._watching:
                with contextlib.suppress(RuntimeError):  # in an exit handler, no thread may start
                    threading.Thread(target=self._watch, name="ckpt", daemon=False).start()
                    self._watching = True
            yield
            del self._held[:earlier]

    def release(self) -> None:
        """Lets go now, unless a save is running."""
        with self._lock:
            if self._held and self._done():
                self._held.clear()

    def _watch(self) -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            with self._lock:
                self.release()
                if not self._held:
                    self._watching = False
                    return

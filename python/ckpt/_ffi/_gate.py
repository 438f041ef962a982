"""One call at a time on a manager, a saver or a group, whichever thread or handler makes it.

A thread waits for its turn. A signal handler cannot, since the call that it has interrupted goes on
only when it returns; nor can a progress function, for which that call is waiting.
"""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

_gates: "set[weakref.ref[Gate]]" = set()
_brief_locks: "weakref.WeakSet[Any]" = weakref.WeakSet()


class _Thread(threading.local):
    in_callback = False


_thread = _Thread()


@contextmanager
def in_callback() -> Iterator[None]:
    """Around a progress function."""
    before, _thread.in_callback = _thread.in_callback, True
    try:
        yield
    finally:
        _thread.in_callback = before


def _living() -> "list[Gate]":
    return [gate for reference in _gates.copy() if (gate := reference())]


class Gate:
    """Its only state is a lock that `with` takes and frees in C, where Ctrl-C cannot come."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._lock: Any = threading.RLock()
        self._forked_in_use = False
        _gates.add(weakref.ref(self, _gates.discard))

    def is_free(self) -> bool:
        """Whether `turn` would go ahead at once, as things stand."""
        if _thread.in_callback or self._forked_in_use or self._lock._is_owned():
            return False
        return self._is_unlocked()

    def _is_unlocked(self) -> bool:
        return repr(self._lock).startswith("<unlocked")

    def turn(self) -> AbstractContextManager[object]:
        """For `with`, around a whole call."""
        if self._forked_in_use:
            raise RuntimeError(f"this process was forked during a call on the {self._what}")
        if _thread.in_callback:
            raise self._refusal("a progress function cannot make this call")
        # A thread that has one gate and waits for another might be what that one's holder awaits.
        if not self._is_unlocked() and any(gate._lock._is_owned() for gate in _living()):
            raise self._refusal(f"the {self._what} is in the middle of another call")
        lock: AbstractContextManager[object] = self._lock
        return lock

    def _refusal(self, reason: str) -> RuntimeError:
        return RuntimeError(
            f"{reason}; from a signal handler or a callback, call Manager.request_save() or set a "
            "flag, and let the training loop save"
        )


def brief_lock() -> AbstractContextManager[object]:
    """For a few statements. It is free in a forked child, whichever thread had it."""
    _brief_locks.add(lock := threading.RLock())
    return lock


def _in_child() -> None:
    for lock in _brief_locks:
        if not lock._is_owned():
            lock._at_fork_reinit()
    for gate in _living():
        gate._forked_in_use |= not gate._is_unlocked()


os.register_at_fork(after_in_child=_in_child)

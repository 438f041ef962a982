"""Ends the package's work before the interpreter exits.

Later than that, a save would be lost, and a thread that asks for the GIL is killed, which aborts
the process if the thread is inside PyTorch.
"""

import atexit
import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterator

Duty = Callable[[], object]

_duties: dict[Duty, None] = {}
_watching_worker = False
begun = False
"""True in exit handlers that run after ours. A background save must then be waited for at once."""


def _run_duties() -> None:
    global begun
    begun = True
    with contextlib.ExitStack() as stack:  # which runs them all, whatever they raise
        for duty in list(_duties):
            stack.callback(duty)


def add(duty: Duty) -> None:
    global _watching_worker
    _duties[duty] = None
    # A forked worker of multiprocessing ends without running the handlers of atexit.
    workers = sys.modules.get("multiprocessing")
    if workers and not _watching_worker and workers.parent_process():
        from multiprocessing.util import Finalize

        Finalize(None, _run_duties, exitpriority=0)
        _watching_worker = True


def remove(duty: Duty) -> None:
    _duties.pop(duty, None)


@contextlib.contextmanager
def delayed() -> Iterator[None]:
    """The process waits for the block, even if a daemon thread runs it."""
    ended = threading.Event()
    if threading.current_thread().daemon:
        add(ended.wait)
    try:
        yield
    finally:
        ended.set()
        remove(ended.wait)


def _forget() -> None:
    """A child has none of its parent's threads."""
    global _watching_worker
    _watching_worker = False
    _duties.clear()


atexit.register(_run_duties)
os.register_at_fork(after_in_child=_forget)

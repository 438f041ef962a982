"""Ends the package's work before the interpreter exits.

Later than that, a save would be lost, and a thread that asks for the GIL is killed, which aborts
the process if the thread is inside PyTorch.
"""

import atexit
import contextlib
import ctypes
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterator

Duty = Callable[[], object]

_duties: dict[Duty, None] = {}
_farewells: list[Duty] = []
_watching_worker = _failed = False
begun = False
"""True in exit handlers that run after ours. A background save must then be waited for at once."""


def _leave_worker() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    os._exit(1)


def _set_failing_status() -> None:
    """Python ignores what exit handlers raise, so this ends the process after all of them."""
    if _in_worker():
        from multiprocessing.util import Finalize

        Finalize(None, _leave_worker, exitpriority=-sys.maxsize)
    libc = ctypes.CDLL(None)
    for function, argument in ((libc._exit, 1), (libc.fflush, None)):  # the last runs first
        libc["__cxa_atexit"](function, ctypes.c_void_p(argument), None)


def lost_save(error: BaseException) -> None:
    """For a background save that failed where no caller can hear of it."""
    global _failed
    _failed = True
    if begun:
        _set_failing_status()
    print("ckpt: the last background save failed, so the exit status will be 1", file=sys.stderr)
    traceback.print_exception(error)


@contextlib.contextmanager
def awaiting_save() -> Iterator[None]:
    """Around a wait for a background save, which the program may make in an exit handler."""
    try:
        yield
    except BaseException:
        main = threading.main_thread()
        if threading.get_ident() == main.ident and not main.is_alive():
            _set_failing_status()
        raise


def _run_duties() -> None:
    global begun
    begun = True
    if _failed:
        _set_failing_status()
    for duty in list(_duties):
        try:
            duty()
        except BaseException as error:
            lost_save(error)
    while _farewells:
        _farewells.pop()()


def before_earlier_handlers(farewell: Duty) -> None:
    """The duties, and then `farewell`, run before the exit handlers that are there now."""
    _farewells.append(farewell)
    atexit.unregister(_run_duties)
    atexit.register(_run_duties)


def _in_worker() -> bool:
    """A forked worker of multiprocessing ends without running the handlers of atexit."""
    workers = sys.modules.get("multiprocessing")
    return bool(workers and workers.parent_process())


def add(duty: Duty) -> None:
    global _watching_worker
    _duties[duty] = None
    if not _watching_worker and _in_worker():
        from multiprocessing.util import Finalize

        Finalize(None, _run_duties, exitpriority=0)
        _watching_worker = True


def remove(duty: Duty) -> None:
    _duties.pop(duty, None)


@contextlib.contextmanager
def delayed() -> Iterator[None]:
    """The process waits for the block, even if a daemon thread runs it."""
    if not threading.current_thread().daemon:
        yield
        return
    ended = threading.Event()
    add(ended.wait)
    try:
        yield
    finally:
        ended.set()
        remove(ended.wait)


def _forget() -> None:
    """A child has none of its parent's threads."""
    global _watching_worker, _failed
    _watching_worker = _failed = False
    _farewells.clear()
    _duties.clear()


atexit.register(_run_duties)
os.register_at_fork(after_in_child=_forget)

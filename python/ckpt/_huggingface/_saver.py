"""Saves, each followed by work that must wait for its commit, such as rotation."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import ckpt
from ckpt._ffi import _exit

_running: "Future[None] | None" = None  # as with save_async, the process has one at a time


def _forget() -> None:
    global _running
    _running = None


os.register_at_fork(after_in_child=_forget)  # a child has none of its parent's threads


def wait() -> None:
    """For the last save and what follows it. Raises its error, once."""
    global _running
    if (running := _running) is not None:
        error = running.exception()
        _running = None
        if error:
            raise error


def _finish(pending: ckpt.PendingSave, then: Callable[[], None], outcome: "Future[None]") -> None:
    try:
        pending.wait()
        then()
    except BaseException as error:
        outcome.set_exception(error)
    else:
        outcome.set_result(None)


def save(path: str, tree: Any, then: Callable[[], None], background: bool, **options: Any) -> None:
    """Call `wait` first. `then` runs only if the save is committed and synced."""
    global _running
    if not background or _exit.begun:
        ckpt.save(path, tree, **options)
        then()
        return
    outcome: Future[None] = Future()
    arguments = (ckpt.save_async(path, tree, **options), then, outcome)
    threading.Thread(target=_finish, args=arguments, name="ckpt-rotation", daemon=False).start()
    _running = outcome
    _exit.add(wait)

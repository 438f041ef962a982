"""The ranks that save and restore together."""

import enum
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import c_int, c_void_p
from typing import Any, TypeVar

from ckpt._ffi import _calls
from ckpt._ffi._calls import Watcher
from ckpt._ffi._native import Handle, check, fail, lib

T = TypeVar("T")

_agree = lib.slow("ckpt_group_agree", c_void_p, c_int)


class Scope(enum.Enum):
    WORLD = "every rank of the job"
    LOCAL = "this process alone"

    def __repr__(self) -> str:
        return f"ckpt.{self.name}"


WORLD, LOCAL = Scope.WORLD, Scope.LOCAL


class Group:
    """This process alone. `_gloo` has the subclass for several."""

    rank = 0
    size = 1
    handle: Handle | None = None
    _interruption: BaseException | None = None

    def distinct(self, message: bytes) -> list[bytes]:
        """Collective. The different messages that the ranks give."""
        return [message]

    def separate(self) -> "Group":
        """Collective. The same ranks, over new connections."""
        return self

    def talk(self, call: Callable[[], T]) -> T:
        """Runs a collective that others will follow.

        If Ctrl-C comes and it succeeds all the same, the other ranks are on their way to the next
        one. So the interruption is held back until then, when they can be told.
        """
        results: list[T] = []
        try:
            _calls.run(lambda: results.append(call()))
        except BaseException as error:
            if not results:
                raise
            self._interruption = error
        return results[0]

    def _raise_interruption(self) -> None:
        error, self._interruption = self._interruption, None
        if error is not None:
            raise error

    def run(self, call: Callable[[], T], watcher: Watcher) -> T:
        """Runs a save or a restore, which an interruption that was held back cancels."""
        if self._interruption is not None:
            watcher.error, self._interruption = self._interruption, None
        try:
            return watcher.run(call)
        finally:
            self._raise_interruption()

    @contextmanager
    def together(self, last: bool = False) -> Iterator[None]:
        """Collective. If the block raises on any rank, it raises on all.

        Unless this is the `last` collective of a call, another block or `run` must follow.
        """
        if self.handle is None:
            yield
            return
        try:
            yield
            self._raise_interruption()
        except BaseException as error:
            ours = error
            _calls.run(lambda: _agree(self.handle, fail(ours)))
            raise
        self.talk(lambda: check(_agree(self.handle, 0)))
        if last:
            self._raise_interruption()


ALONE = Group()


def job_size() -> int:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return int(distributed.get_world_size())
    return 1


def resolve(group: Any, holds_dtensors: Callable[[], bool], saving: bool) -> Group:
    """The group that a call's `group` argument stands for. The first use of one is collective."""
    if group is LOCAL or ((group is None or group is WORLD) and job_size() == 1):
        return ALONE
    if group is None and not holds_dtensors():
        if not saving:
            return ALONE
        raise ValueError(
            f"this is one of {job_size()} ranks, and no DTensor in the tree shows who saves it: "
            "pass group=ckpt.WORLD if every rank makes this call, or group=ckpt.LOCAL if this "
            "process saves alone"
        )
    if "torch.distributed" not in sys.modules:
        raise TypeError(f"group must be a process group, ckpt.WORLD or ckpt.LOCAL, not {group!r}")
    from ckpt._distributed import _gloo

    return _gloo.group_for(None if group is WORLD else group)

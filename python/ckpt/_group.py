"""The ranks that save and restore together."""

import enum
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import c_int, c_void_p
from typing import Any

from . import _calls
from ._native import Handle, check, fail, lib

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

    def distinct(self, message: bytes) -> list[bytes]:
        """Collective. The different messages that the ranks give."""
        return [message]

    @contextmanager
    def together(self) -> Iterator[None]:
        """Collective. If the block raises on any rank, it raises on all."""
        try:
            yield
        except BaseException as error:
            if self.handle is not None:
                _calls.run(lambda ours=error: _agree(self.handle, fail(ours)))  # type: ignore[misc]
            raise
        if self.handle is not None:
            _calls.run(lambda: check(_agree(self.handle, 0)))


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
    from . import _gloo

    return _gloo.group_for(None if group is WORLD else group)

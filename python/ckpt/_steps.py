"""The steps in a manager's folder."""

import os
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p
from dataclasses import dataclass

from ckpt._ffi import _abi
from ckpt._ffi._native import Handle, check, lib

_free = lib.quick("ckpt_steps_free", c_void_p, result=None)
_count = lib.quick("ckpt_steps_count", c_void_p, result=c_size_t)
_at = lib.quick("ckpt_steps_at", c_void_p, c_size_t, POINTER(_abi.StepInfo))
_latest = lib.quick("ckpt_steps_latest", c_void_p, result=c_int64)
_best = lib.quick("ckpt_steps_best", c_void_p, c_char_p, c_int, result=c_int64)


@dataclass(frozen=True, kw_only=True)
class Step:
    """A step in a manager's folder."""

    number: int
    path: str
    time: float
    """When it was saved, in seconds since 1970."""
    metrics: dict[str, float]
    abandoned: bool
    """The run went back to a lower step after this was saved."""
    problem: str | None
    """Why it is damaged or unreadable."""
    base: str | None = None
    """The path of its base, if it is a delta."""


def _number(step: int) -> int | None:
    return None if step == _abi.NO_STEP else step


class Listing(Handle):
    def __init__(self, list_steps: Callable[..., int], of: Handle | bytes) -> None:
        super().__init__(list_steps, _free, of)

    def _step(self, index: int) -> Step:
        info = _abi.StepInfo()
        check(_at(self, index, info))
        metrics = info.metrics[: info.metric_count]
        return Step(
            number=info.number,
            path=os.fsdecode(info.path),
            time=info.time_ms / 1000,
            metrics={metric.name.decode(): metric.value for metric in metrics},
            abandoned=bool(info.flags & _abi.STEP_ABANDONED),
            base=info.base and os.fsdecode(info.base),
            problem=info.problem and info.problem.decode(errors="backslashreplace"),
        )

    def steps(self) -> list[Step]:
        return [self._step(index) for index in range(_count(self))]

    def latest(self) -> int | None:
        return _number(_latest(self))

    def best(self, metric: bytes, goal: int) -> int | None:
        return _number(_best(self, metric, goal))

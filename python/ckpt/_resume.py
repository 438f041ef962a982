"""Restoring through a manager, which may offer several steps before one proves whole."""

from ctypes import POINTER, c_int64, c_void_p
from typing import Any

from ckpt._distributed._group import Group
from ckpt._ffi import _abi
from ckpt._ffi._calls import Progress, Watcher
from ckpt._ffi._checkpoint import Checkpoint
from ckpt._ffi._errors import DamagedError
from ckpt._ffi._native import Handle, Out, fail, lib
from ckpt._ffi._reader import Reader
from ckpt._ffi._restoring import restore_from
from ckpt._ffi._selection import Selection
from ckpt._restore import Findings, Report
from ckpt._trees._objects import Plan
from ckpt._trees._selected import plan_for
from ckpt._trees._states import Survey

_restore_with = lib.slow(
    "ckpt_manager_restore_with",
    *(c_void_p, c_int64, _abi.RestoreFn, c_void_p, POINTER(_abi.Resumed), Out),
)


class Resumption:
    """What the tree needs depends on the step, as slots do, so each attempt has its own plan."""

    def __init__(
        self,
        survey: Survey,
        ranks: Group,
        options: _abi.RestoreOptions,
        selection: Selection,
        progress: Progress,
    ) -> None:
        self._survey, self._ranks, self._options = survey, ranks, options
        self._selection = selection
        self._watcher = Watcher(progress, "restoring", draws=ranks.rank == 0)
        options.progress = self._watcher.callback()
        self._plan: Plan | None = None
        self._messages: list[str] = []

    def _prepare(self, reader: Reader) -> Checkpoint:
        with self._ranks.together():
            checkpoint = Checkpoint(self._ranks.handle)
            self._plan = plan_for(
                self._survey, reader, self._selection, checkpoint, self._ranks, self._options
            )
            self._messages = reader.warnings()
        return checkpoint

    def _attempt(self, _context: None, _step: int, path: bytes, opened: int, report: Any) -> int:
        try:
            reader = Reader(path, opened)
            checkpoint = self._watcher.on_caller(lambda: self._prepare(reader))
        except BaseException as error:
            if not isinstance(error, DamagedError):
                self._watcher.error = error
            return fail(error)
        return int(restore_from(checkpoint, reader, self._options, report))

    def run(self, manager: Handle, step: int) -> tuple[Report | None, list[str]]:
        """The report, and what to warn of."""
        attempt, resumed = _abi.RestoreFn(self._attempt), _abi.Resumed()

        def restore() -> Findings:
            return Findings(lambda out: _restore_with(manager, step, attempt, None, resumed, out))

        with self._ranks.together(last=True):
            findings = self._ranks.run(restore, self._watcher)
            plan, self._plan = self._plan, None
            if plan is None:
                return None, []
            report = findings.report(plan.finish(), resumed.step)
        skipped = [resumed.warning.decode(errors="backslashreplace")] if resumed.warning else []
        return report, [
            *skipped,
            *self._messages,
            *plan.warnings(),
            *findings.warnings(resuming=True),
        ]

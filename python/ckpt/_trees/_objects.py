"""The last layer of matching a tree to what is stored: objects, and the plan of a whole tree."""

import contextlib
import functools
import gc
import re
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from ckpt._distributed._group import ALONE, Group, job_size
from ckpt._ffi import _abi
from ckpt._ffi._checkpoint import Checkpoint
from ckpt._ffi._errors import MismatchError
from ckpt._ffi._native import check
from ckpt._ffi._restoring import restore_from
from ckpt._frameworks import _registry, _schedulers
from ckpt._trees._arrays import Place, Result, Step
from ckpt._trees._match import Matcher
from ckpt._trees._outline import Node
from ckpt._trees._states import Survey, is_module, is_optimizer, is_scheduler
from ckpt._trees._structure import Stored
from ckpt._trees._tree import Keys, Parts, State, name_of
from ckpt._trees._understudy import understudy

_LOADER = re.compile("loader|sampler|dataset|datapipe|iterator", re.IGNORECASE)


def _is_loader(value: object) -> bool:
    """The package's own sampler resumes exactly on any number of ranks."""
    kinds = type(value).__mro__
    ours = any(kind.__module__.partition(".")[0] == "ckpt" for kind in kinds)
    return not ours and any(_LOADER.search(kind.__name__) for kind in kinds)


@contextlib.contextmanager
def _without_trace() -> Iterator[None]:
    torch = sys.modules.get("torch")
    with (
        warnings.catch_warnings(),
        torch.random.fork_rng([]) if torch else contextlib.nullcontext(),
    ):
        warnings.simplefilter("ignore")
        yield


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """A plan keeps many small objects, which would make the collector walk the whole program."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Plan(Matcher):
    """`at` is the path of the tree, for the rehearsal of one object."""

    def __init__(
        self,
        survey: Survey,
        stored: Stored,
        checkpoint: Checkpoint,
        group: Group,
        options: _abi.RestoreOptions,
        at: Keys | None = None,
    ) -> None:
        super().__init__(stored, checkpoint, group, options, rehearsal=at is not None)
        self.survey = survey
        self._orders: _schedulers.Orders = {}
        self._outcome: Any = None  # what the last object's loading returned
        with _without_collection():
            self._step = self.visit(survey.tree, at or (), Place())
            self.end_planning()

    def finish(self) -> Any:
        """Call after the restore. Returns the tree, or a new one if it could not be changed."""
        return self._step().value if self._step else self.survey.tree

    def parts(self, tensor: Any, parts: Parts, path: Keys, place: Place) -> Step | None:
        from ckpt._frameworks import _restore_parts

        return _restore_parts.plan(self, tensor, parts, path, place)

    def is_unlike(self, array: Any, node: Node, path: Keys) -> bool:
        if _registry.family_of(array) != "torch":
            return False
        from ckpt._frameworks import _restore_parts

        return _restore_parts.is_unlike(self, array, node, path)

    def object(self, value: Any, path: Keys, place: Place) -> Step | None:
        state = self.survey.state(value)
        if state is None:
            return None
        if _is_loader(value) and self.stored.ranks not in (0, job_size(), self.group.size):
            self.warn(
                f"samples may repeat or be skipped, since {self.stored.ranks} ranks saved the "
                f"positions of these, and {job_size()} now restore them",
                [name_of(path)],
            )
        if is_optimizer(value):
            from ckpt._frameworks import _optimizers

            if _optimizers.is_standard(value, state):
                return self.later(lambda: self._optimizer(value, path, place), value)
        start = len(self.reshaped)
        if is_module(value):
            from ckpt._frameworks import _restore_module

            load = _restore_module.plan(self, value, state, path, place, self._rehearse)
        else:
            unties = functools.cache(lambda: self._accepts(value, path))
            inner = self._state(value, state, path, Place(place.mark, True, unties=unties))
            load = lambda: state.load(inner().value)  # noqa: E731
        self._require_acceptance(value, path, start)

        def step() -> Result:
            self._outcome = load()
            return Result(value)

        return step

    def _optimizer(self, optimizer: Any, path: Keys, place: Place) -> Step | None:
        """This follows the modules, whose loading may give the parameters other shapes."""
        from ckpt._frameworks import _restore_optimizer

        if self.rehearsal:
            return None
        return _restore_optimizer.plan(self, self.survey, optimizer, path, place, self._orders)

    def _state(self, value: Any, state: State, path: Keys, place: Place) -> Step:
        if type(state.tree) is not dict:
            return self.visit(state.tree, path, place) or (lambda: Result(state.tree))
        if step := self.replaced(state.tree, path, place):
            return step
        fields = self.settings if is_scheduler(value) else self.fields
        if (optimizer := _schedulers.optimizer_of(value)) is None:
            return fields(state.tree, path, place)

        def plan() -> Step:
            start = len(self.reshaped)
            step = _schedulers.plan(self, fields, optimizer, state.tree, path, place, self._orders)
            self._require_acceptance(value, path, start)
            return step

        # Twice, so as to follow the optimizers, which wait once.
        return self.later(lambda: self.later(plan, state.tree), state.tree)

    def _require_acceptance(self, value: Any, path: Keys, start: int) -> None:
        """An object may take arrays of other shapes than its own, if its loading allows that."""
        reshaped, self.reshaped = self.reshaped[start:], self.reshaped[:start]
        if reshaped and not self.rehearsal:
            try:
                self._rehearse(value, path)
            except MismatchError as error:
                raise MismatchError(f"{reshaped[0]}, and {error}") from error.__cause__

    def _accepts(self, value: Any, path: Keys) -> bool:
        with contextlib.suppress(MismatchError):
            self._rehearse(value, path)
            return True
        return False

    def _rehearse(self, value: Any, path: Keys) -> Any:
        """Restores a copy of an object. MismatchError if it refuses, casts or ties the values."""
        flags = _abi.RESTORE_PARTIAL | (_abi.RESTORE_CAST if self.cast else 0)
        options = _abi.RestoreOptions(flags=flags)

        def trial(copy: Any, checkpoint: Checkpoint) -> Plan:
            return Plan(Survey(copy), self.stored, checkpoint, ALONE, options, path)

        try:
            with _without_trace(), Checkpoint() as checkpoint, Checkpoint() as unused:
                first = trial(copy := understudy(value), checkpoint)
                check(restore_from(checkpoint, self.stored.reader, options, None))
                first.finish()
                unmet = first.unmet and first.unmet & trial(copy, unused).unmet
        except (MemoryError, OSError):
            raise
        except Exception as error:
            raise MismatchError(f"its load_state_dict does not take that: {error}") from error
        if unmet:
            raise MismatchError(f"its load_state_dict would cast {min(unmet)}; ask for a cast")
        return first._outcome

"""What the calls need of a group: turns, agreement, and failures that reach every rank."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from ctypes import c_char_p, c_int, c_void_p
from typing import TypeVar

from ckpt._ffi import _calls
from ckpt._ffi._calls import Watcher
from ckpt._ffi._errors import Status
from ckpt._ffi._native import Handle, fail, failure, lib

T = TypeVar("T")

_agree = lib.slow("ckpt_group_agree_on", c_void_p, c_int, c_char_p)


class Group:
    """This process alone. `_transport` has the subclass for several."""

    rank = 0
    size = 1
    handle: Handle | None = None
    _interruption: BaseException | None = None

    def turn(self) -> AbstractContextManager[object]:
        """For `with`, around all the collectives of one call."""
        return nullcontext()

    def distinct(self, message: bytes) -> list[bytes]:
        """Collective. The different messages that the ranks give."""
        return [message]

    def separate(self) -> "Group":
        """The same ranks and the same turns, with a channel of its own for background saves."""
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

    def _meet(self, call: str) -> None:
        if status := _agree(self.handle, 0, call.encode()):
            error = failure(status)
            if call and status == Status.CONFLICT:
                error.args = (f"{error} (rank {self.rank} is in {call})",)
            raise error

    @contextmanager
    def together(self, call: str = "", last: bool = False) -> Iterator[None]:
        """Collective. If the block raises on any rank, it raises on all.

        The first block of a call names it, so that ranks in different calls all raise.
        Unless this is the `last` collective of a call, another block or `run` must follow.
        """
        if self.handle is None:
            yield
            return
        try:
            yield
            self._raise_interruption()
        except GeneratorExit:
            raise
        except BaseException as error:
            ours = error
            _calls.run(lambda: _agree(self.handle, fail(ours), b""))
            self._raise_interruption()
            raise
        self.talk(lambda: self._meet(call))
        if last:
            self._raise_interruption()


ALONE = Group()

"""The exceptions that the library's status codes become."""

from collections.abc import Sequence
from enum import IntEnum


class Status(IntEnum):
    OK = 0
    ARGUMENT = 1
    MEMORY = 2
    IO = 3
    NOT_FOUND = 4
    EXISTS = 5
    DAMAGED = 6
    FORMAT = 7
    UNSUPPORTED = 8
    SHAPE = 9
    DTYPE = 10
    LIMIT = 11
    CANCELLED = 12
    NOT_DURABLE = 13
    UNMATCHED = 14
    STATE = 15
    CONFLICT = 16
    OUTCOME_UNKNOWN = 17


class DamagedError(OSError):
    """A bad checksum, an invalid header, a missing or short file, or a delta without its base."""

    overwritten: Sequence[str] = ()
    """The leaves that a restore may have changed before it failed."""


class FormatError(ValueError):
    """A file's format or version, or a URL's scheme, is one that this build lacks."""


class MismatchError(ValueError):
    """Names, shapes, dtypes or the ranks' copies do not fit together."""


class CancelledError(RuntimeError):
    """The call was stopped, on this rank or another."""


class NotDurableError(OSError):
    """The checkpoint is there, but its last sync failed, so it may not survive a loss of power."""


class OutcomeUnknownError(RuntimeError):
    """The ranks lost touch. The checkpoint is whole or absent, and the group is unusable."""


class RestoreWarning(UserWarning):
    """A restore or a load went ahead, but left something out or may not be what was meant."""


class SaveWarning(UserWarning):
    """A save or a manager went ahead, but may not do what was meant."""


# A class comes before its bases, since status_of() takes the first that fits.
_CLASSES: dict[int, type[BaseException]] = {
    Status.DAMAGED: DamagedError,
    Status.FORMAT: FormatError,
    Status.UNSUPPORTED: FormatError,
    Status.SHAPE: MismatchError,
    Status.DTYPE: MismatchError,
    Status.UNMATCHED: MismatchError,
    Status.CONFLICT: MismatchError,
    Status.CANCELLED: CancelledError,
    Status.NOT_DURABLE: NotDurableError,
    Status.OUTCOME_UNKNOWN: OutcomeUnknownError,
    Status.NOT_FOUND: FileNotFoundError,
    Status.EXISTS: FileExistsError,
    Status.IO: OSError,
    Status.MEMORY: MemoryError,
    Status.ARGUMENT: ValueError,
    Status.LIMIT: ValueError,
}


def some(names: list[str]) -> str:
    more = f" and {len(names) - 8} more" if len(names) > 8 else ""
    return ", ".join(names[:8]) + more


def exception_for(status: int, message: str, errno: int = 0) -> BaseException:
    kind = _CLASSES.get(status, RuntimeError)
    if errno and issubclass(kind, OSError):
        return kind(errno, message)
    return kind(message)


def status_of(error: BaseException) -> int:
    """The code under which an exception travels through the library, or to other ranks."""
    if not isinstance(error, Exception):
        return Status.CANCELLED
    if isinstance(error, TypeError):
        return Status.ARGUMENT
    return next((code for code, kind in _CLASSES.items() if isinstance(error, kind)), Status.STATE)

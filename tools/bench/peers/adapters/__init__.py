"""How each library is called. Only workers import these modules."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from numpy.typing import NDArray


class State(ABC):
    """A program's tensors, in memory that their framework allocated."""

    tree: dict[str, Any]

    @abstractmethod
    def spoil(self) -> None:
        """Loses the values, so that a restore which does nothing fails the check."""

    @abstractmethod
    def arrays(self) -> Iterable[NDArray[Any]]:
        """The values, in the source's order."""


class Adapter(ABC):
    def __init__(self, state: State) -> None:
        self.state = state

    @abstractmethod
    def save(self, path: Path) -> None:
        """In a background adapter, returns as soon as training could go on."""

    def wait(self) -> None:  # noqa: B027
        """Returns once the files are written. Only background adapters have anything to do."""

    @abstractmethod
    def restore(self, path: Path) -> None:
        """Returns once the values are in the state's own memory."""

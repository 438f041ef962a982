"""libckpt, through its public Python API."""

from pathlib import Path
from typing import Any

import ckpt

from . import Adapter, State


class Ckpt(Adapter):
    def __init__(self, state: State, **options: Any) -> None:
        super().__init__(state)
        self._options = options

    def save(self, path: Path) -> None:
        ckpt.save(path, self.state.tree, **self._options)

    def restore(self, path: Path) -> None:
        self.state.tree = ckpt.restore(path, self.state.tree).tree


class CkptBackground(Ckpt):
    def save(self, path: Path) -> None:
        self._saving = ckpt.save_async(path, self.state.tree, **self._options)

    def wait(self) -> None:
        self._saving.wait()

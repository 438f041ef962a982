"""JAX arrays, and Orbax."""

import importlib
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from ..source import Source
from . import Adapter, State


class Arrays(State):
    """They cannot be changed, so a restore has to allocate new ones."""

    def __init__(self, source: Source) -> None:
        self._names = [entry.name for entry in source.entries]
        self.tree = {name: jax.device_put(values.copy()) for name, values in source.arrays()}
        jax.block_until_ready(self.tree)

    def spoil(self) -> None:
        self.tree = {
            name: jax.ShapeDtypeStruct(array.shape, array.dtype, sharding=array.sharding)
            for name, array in self.tree.items()
        }

    def arrays(self) -> Iterable[NDArray[Any]]:
        return (np.asarray(self.tree[name]) for name in self._names)


class Orbax(Adapter):
    def __init__(self, state: State, background: bool = False, **options: Any) -> None:
        super().__init__(state)
        ocp = self._ocp = importlib.import_module("orbax.checkpoint")
        logging.getLogger("absl").setLevel(logging.ERROR)
        kind = ocp.AsyncCheckpointer if background else ocp.Checkpointer
        self._checkpointer = kind(ocp.PyTreeCheckpointHandler(**options))
        self._background = background

    def save(self, path: Path) -> None:
        self._checkpointer.save(path, args=self._ocp.args.PyTreeSave(self.state.tree))

    def wait(self) -> None:
        if self._background:
            self._checkpointer.wait_until_finished()

    def restore(self, path: Path) -> None:
        each = self._ocp.checkpoint_utils.construct_restore_args(self.state.tree)
        wanted = self._ocp.args.PyTreeRestore(self.state.tree, restore_args=each)
        self.state.tree = jax.block_until_ready(self._checkpointer.restore(path, args=wanted))

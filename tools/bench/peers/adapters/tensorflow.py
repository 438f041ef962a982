"""TensorFlow's variables, and its checkpoints."""

import importlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..source import Source
from . import Adapter, State

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
tf = importlib.import_module("tensorflow")


class Variables(State):
    """A restore allocates new buffers for them: TensorFlow has no way to fill the old."""

    def __init__(self, source: Source) -> None:
        self.tree = {name: tf.Variable(values.copy()) for name, values in source.arrays()}

    def spoil(self) -> None:
        for variable in self.tree.values():
            variable.assign(tf.fill(variable.shape, tf.constant(np.nan, variable.dtype)))

    def arrays(self) -> Iterable[NDArray[Any]]:
        return (np.asarray(variable.value()) for variable in self.tree.values())


class RawOps(Adapter):
    def save(self, path: Path) -> None:
        tree = self.state.tree
        tf.raw_ops.SaveV2(
            prefix=str(path / "state"),
            tensor_names=list(tree),
            shape_and_slices=[""] * len(tree),
            tensors=list(tree.values()),
        )

    def restore(self, path: Path) -> None:
        tree = self.state.tree
        values = tf.raw_ops.RestoreV2(
            prefix=str(path / "state"),
            tensor_names=list(tree),
            shape_and_slices=[""] * len(tree),
            dtypes=[variable.dtype for variable in tree.values()],
        )
        for variable, value in zip(tree.values(), values, strict=True):
            variable.assign(value, read_value=False)

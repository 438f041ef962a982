"""NumPy arrays, and safetensors on them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from ..source import Source
from . import Adapter, State


class Arrays(State):
    def __init__(self, source: Source) -> None:
        self.tree = {name: values.copy() for name, values in source.arrays()}

    def spoil(self) -> None:
        for array in self.tree.values():
            array.reshape(-1).view(np.uint8).fill(0xFF)

    def arrays(self) -> Iterable[NDArray[Any]]:
        return self.tree.values()


class Safetensors(Adapter):
    def save(self, path: Path) -> None:
        safetensors.numpy.save_file(self.state.tree, path)

    def restore(self, path: Path) -> None:
        with safetensors.safe_open(path, "numpy") as file:
            for name in file.offset_keys():
                np.copyto(self.state.tree[name], file.get_tensor(name))

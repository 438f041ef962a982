"""PyTorch tensors, and the peers that save them."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..source import DTYPES, Source
from . import Adapter, State

warnings.filterwarnings("ignore", "torch.distributed is disabled")


class Tensors(State):
    def __init__(self, source: Source) -> None:
        self.tree, self._arrays = {}, []
        for name, values in source.arrays():
            tensor = self.tree[name] = torch.empty(values.shape, dtype=getattr(torch, source.dtype))
            raw = tensor.view(-1).view(torch.uint8).numpy()
            self._arrays.append(raw.view(DTYPES[source.dtype]).reshape(values.shape))
            np.copyto(self._arrays[-1], values)

    def spoil(self) -> None:
        for array in self._arrays:
            array.reshape(-1).view(np.uint8).fill(0xFF)

    def arrays(self) -> Iterable[NDArray[Any]]:
        return self._arrays


class Safetensors(Adapter):
    def __init__(self, state: State, backend: str) -> None:
        import safetensors.torch

        super().__init__(state)
        self._library, self._backend = safetensors, backend

    def save(self, path: Path) -> None:
        self._library.torch.save_file(self.state.tree, path)

    def restore(self, path: Path) -> None:
        with self._library.safe_open(path, "pt", backend=self._backend) as file:
            for name in file.offset_keys():
                self.state.tree[name].copy_(file.get_tensor(name))


class TorchSave(Adapter):
    def __init__(self, state: State) -> None:
        super().__init__(state)
        torch.serialization.set_crc32_options(False)

    def save(self, path: Path) -> None:
        torch.save(self.state.tree, path)

    def restore(self, path: Path) -> None:
        for name, tensor in torch.load(path, mmap=True, weights_only=True).items():
            self.state.tree[name].copy_(tensor)

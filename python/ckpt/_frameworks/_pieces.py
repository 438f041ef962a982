"""Leaves that stand for a rank's part of a larger tensor."""

from collections.abc import Callable
from typing import Any

from ckpt._ffi._memory import Shape, Spread


class Placed:
    """`tensor` holds this rank's part of a tensor of `shape`, and `memory()` says which part."""

    def __init__(self, tensor: Any, shape: Shape, memory: Callable[[], Spread | None]) -> None:
        self.tensor, self.shape, self.memory = tensor, shape, memory

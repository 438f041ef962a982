"""The libraries whose arrays are leaves. None but NumPy is imported until it is needed."""

import importlib
import sys
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ckpt._ffi._memory import Batch, Form, Memory, Shape, View
from ckpt._frameworks._pieces import Placed
from ckpt._trees._tree import Parts
from ckpt._trees._values import TYPES

# An array's memory; the simpler arrays that it is made of; or None on a rank that holds none.
Contents = Memory | Parts | None


class Framework(Protocol):
    """The modules `_numpy`, `_torch` and `_jax`. A tag starts with the framework's name."""

    def source(self, array: Any, marked: bool) -> tuple[str, Contents]:
        """The tag and the contents of an array to save."""

    def target(self, array: Any, marked: bool) -> tuple[Contents, Callable[[], Any] | None]:
        """The contents to restore into, and what then makes a new array if this is immutable."""

    def batch(self, arrays: list[Any], target: bool) -> tuple[str, Batch] | None:
        """For `batch_of`."""

    def empty_batch(self, forms: list[Form]) -> Batch | None:
        """New arrays in C order, as the owners. None if they cannot exist until they are filled."""

    def empty(self, dtype: int, shape: Shape, tag: str) -> tuple[View, Callable[[], Any]]:
        """New host memory, and what gives it as an array once it is filled."""

    def adopt(self, array: NDArray[Any], tag: str) -> Any:
        """The framework's array over the same memory."""


_ALIASES = {"np": "numpy", "pt": "torch"}
_BUILT_IN = frozenset({dict, list, tuple, *TYPES})
_by_name: dict[str, Framework] = {}
by_type: dict[type, Framework] = {}


def named(name: str) -> Framework:
    if name not in _by_name:
        module = _ALIASES.get(name, name)
        if module not in ("numpy", "torch", "jax"):
            raise ValueError(f"framework must be 'numpy', 'torch' or 'jax', not {name!r}")
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise ImportError(
                f"{module} is not installed; framework='numpy' loads its arrays without it"
            ) from error
        _by_name[name] = importlib.import_module(f"._{module}", __package__)
    return _by_name[name]


def family_of(value: object) -> str:
    """The name of an array's framework, and empty for anything else."""
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    if isinstance(value, np.ndarray | np.generic):
        return "" if isinstance(value, str | bytes) else "numpy"
    if torch and isinstance(value, torch.Tensor | Placed):
        return "torch"
    return "jax" if jax and isinstance(value, jax.Array | jax.ShapeDtypeStruct) else ""


def of(value: object) -> Framework | None:
    if type(value) in _BUILT_IN or not (name := family_of(value)):
        return None
    by_type[type(value)] = framework = named(name)
    return framework


def batch_of(items: Mapping[Any, Any], target: bool) -> tuple[str, Batch] | None:
    """The tag and the memory of a container's items, if all are ordinary arrays of one framework.

    This is only a short cut. On None, `source` or `target` takes each, and says what is wrong.
    """
    first = next(iter(items.values()), None)
    framework = by_type.get(type(first)) or of(first)
    try:
        return framework.batch(list(items.values()), target) if framework else None
    except (TypeError, ValueError):
        return None

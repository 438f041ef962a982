"""A cheap copy of an object, on which its own loading can be tried without changing it.

`copy.deepcopy` would copy every weight, and fails on what a model may refer to, such as a lock.
"""

import contextlib
import copy
import functools
import random
import sys
import types
from collections import deque
from typing import Any

import numpy as np

from ckpt._trees._values import TYPES

# An array of more elements than this is not copied: its stand-in is zeros that take no memory.
SMALL = 1024


def _tensor(tensor: Any) -> Any:
    torch = sys.modules["torch"]
    if torch.nn.parameter.is_lazy(tensor):
        return type(tensor)(tensor.requires_grad, tensor.device, tensor.dtype)
    dense = tensor.layout is torch.strided and not (tensor.is_quantized or tensor.is_nested)
    ordinary = type(tensor) in (torch.Tensor, torch.nn.Parameter)
    if dense and ((ordinary and tensor.numel() > SMALL) or hasattr(tensor, "to_local")):
        block = torch.from_numpy(np.zeros(tensor.numel() * tensor.element_size() + 16, np.uint8))
        result = block.view(tensor.dtype)[: tensor.numel()].view(tensor.shape)
        result = result if tensor.numel() > SMALL else result.clone()
    else:
        result = tensor.detach().clone()
    if isinstance(tensor, torch.nn.Parameter):
        return torch.nn.Parameter(result, tensor.requires_grad)
    return result


def _is_copyable(value: Any) -> bool:
    if isinstance(value, type | types.ModuleType):
        return False
    kind = type(value)
    shared = kind.__module__.startswith(("logging", "threading", "torch.distributed"))
    has_state = hasattr(kind, "load_state_dict")
    return has_state or (hasattr(value, "__dict__") and not shared and not hasattr(kind, "__del__"))


def _without_finalizer(kind: type) -> type:
    """It would run on the copy, and might close what the original still uses."""
    if not hasattr(kind, "__del__"):
        return kind
    return type(kind.__name__, (kind,), {"__del__": lambda _: None, "__slots__": ()})


class _Copier:
    def __init__(self) -> None:
        self._copies: dict[int, tuple[Any, Any]] = {}

    def __call__(self, value: Any) -> Any:
        if type(value) in TYPES:
            return value
        if id(value) not in self._copies:
            self._note(value, self._copy(value))
        return self._copies[id(value)][1]

    def _note(self, value: Any, result: Any) -> Any:
        """Before the contents are copied, since they may lead back here."""
        self._copies[id(value)] = (value, result)
        return result

    def _copy(self, value: Any) -> Any:
        torch = sys.modules.get("torch")
        if torch and isinstance(value, torch.Tensor):
            return _tensor(value)
        if isinstance(value, np.ndarray):
            return value.copy() if value.size <= SMALL else np.zeros(value.shape, value.dtype)
        generators = (random.Random, np.random.Generator, np.random.RandomState)
        if isinstance(value, (*generators, *([torch.Generator] if torch else []))):
            return copy.deepcopy(value)
        if isinstance(value, dict | list | deque | set | tuple):
            return self._container(value)
        if isinstance(value, types.MethodType | types.FunctionType | functools.partial):
            return self._function(value)
        return self._instance(value) if _is_copyable(value) else value

    def _container(self, value: Any) -> Any:
        if isinstance(value, tuple):
            items = list(map(self, value))
            same = all(ours is theirs for ours, theirs in zip(items, value, strict=True))
            return value if same else tuple.__new__(type(value), items)
        result = self._note(value, copy.copy(value))
        if isinstance(value, dict) and result is not value:
            result.clear()
            for key, item in value.items():
                result[self(key) if hasattr(key, "data_ptr") else key] = self(item)
        elif isinstance(value, list | deque):
            result.clear()
            result.extend(map(self, value))
        return self._with_attributes(value, result)

    def _function(self, value: Any) -> Any:
        """A hook must act on the copy, whichever way it refers to its object."""
        if isinstance(value, types.MethodType):
            return types.MethodType(value.__func__, self(value.__self__))
        if isinstance(value, functools.partial):
            return functools.partial(self(value.func), *self(value.args), **self(value.keywords))
        if not value.__closure__:
            return value
        cells = tuple(types.CellType() for _ in value.__closure__)
        result = types.FunctionType(
            value.__code__, value.__globals__, None, value.__defaults__, cells
        )
        result.__kwdefaults__ = value.__kwdefaults__
        vars(self._note(value, result)).update(vars(value))
        for cell, original in zip(cells, value.__closure__, strict=True):
            if original != types.CellType():  # it is not empty
                cell.cell_contents = self(original.cell_contents)
        return result

    def _instance(self, value: Any) -> Any:
        try:
            result = self._note(value, object.__new__(_without_finalizer(type(value))))
        except TypeError:  # its class is written in C
            if not isinstance(value, types.SimpleNamespace):
                return value
            result = self._note(value, copy.copy(value))
        if type(value).__name__ == "_WrappedHook":  # PyTorch's, which refers to its module weakly
            result.__setstate__(self(value.__getstate__()))
            return result
        return self._with_attributes(value, result)

    def _with_attributes(self, value: Any, result: Any) -> Any:
        for key, item in list(getattr(value, "__dict__", {}).items()):
            vars(result)[key] = self(item)
        for base in type(value).__mro__:
            for slot in vars(base).values() if "__slots__" in vars(base) else ():
                if isinstance(slot, types.MemberDescriptorType):
                    with contextlib.suppress(AttributeError):  # it is not set
                        slot.__set__(result, self(slot.__get__(value)))
        return result


def understudy(value: Any) -> Any:
    if (result := _Copier()(value)) is value:
        raise TypeError(f"a {type(value).__name__} cannot be copied, to try its loading")
    return result

"""Objects that give their state as a tree and take it back: modules, generators and the like."""

import contextlib
import random
import sys
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ckpt._ffi._marks import Mark
from ckpt._frameworks import _registry
from ckpt._trees import _values
from ckpt._trees._tree import Keys, branch_of, name_of


class State(NamedTuple):
    tree: Any
    load: Callable[[Any], object]
    # A module's names are fixed. Any other object takes what is stored, since a fresh one may not
    # have all its fields yet.
    fixed: bool = False


def _torch_instance(value: object, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def is_module(value: object) -> bool:
    return _torch_instance(value, "torch.nn", "Module")


def is_optimizer(value: object) -> bool:
    return _torch_instance(value, "torch.optim", "Optimizer")


def is_scheduler(value: object) -> bool:
    return _torch_instance(value, "torch.optim.lr_scheduler", "LRScheduler")


def _random_state(value: Any) -> State | None:
    if value is random or isinstance(value, random.Random):
        return State(value.getstate(), value.setstate)
    if "numpy.random" in sys.modules:
        if value is np.random or isinstance(value, np.random.RandomState):
            return State(value.get_state(legacy=False), value.set_state)
        bits = value.bit_generator if isinstance(value, np.random.Generator) else value
        if isinstance(bits, np.random.BitGenerator):
            return State(bits.state, lambda state: setattr(bits, "state", state))
    if _torch_instance(value, "torch", "Generator"):
        return State(value.get_state(), value.set_state)
    return None


def _state_of(value: Any) -> State | None:
    if is_module(value):
        from ckpt._frameworks import _modules

        return _modules.state_of(value)
    methods = [getattr(value, name, None) for name in ("state_dict", "load_state_dict")]
    if all(map(callable, methods)) and not isinstance(value, type):
        return State(value.state_dict(), value.load_state_dict)
    return _random_state(value)


class Survey:
    """What one call learns of its tree. Each object is asked for its state once."""

    def __init__(self, tree: Any) -> None:
        self.tree = tree
        self._states: dict[int, tuple[Any, State | None]] = {}

    def state(self, value: Any) -> State | None:
        if type(value) in (dict, list, tuple):
            return None
        if id(value) not in self._states:
            self._states[id(value)] = (value, _state_of(value))
        return self._states[id(value)][1]

    def _objects(self, value: Any, path: Keys) -> Iterator[tuple[Keys, Any]]:
        """The arrays, modules and optimizers. The walk that follows reports what is wrong."""
        if type(value) in _values.TYPES:
            return
        with contextlib.suppress(Exception):
            if isinstance(value, Mark):
                yield from self._objects(value.value, path)
            elif _registry.of(value) or is_module(value) or is_optimizer(value):
                yield path, value
            elif state := self.state(value):
                yield from self._objects(state.tree, path)
            elif branch := branch_of(value, path):
                for key, child in branch.items.items():
                    yield from self._objects(child, (*path, key))

    def _holds_global_jax_arrays(self) -> bool:
        if "jax" not in sys.modules:
            return False
        from ckpt._frameworks._jax import is_global

        return any(is_global(value) for _, value in self._objects(self.tree, ()))

    def holds_dtensors(self) -> bool:
        """Or JAX's global arrays, which likewise belong to all ranks."""
        if self._holds_global_jax_arrays():
            return True
        if "torch.distributed.tensor" not in sys.modules:
            return False
        from ckpt._frameworks._dense import is_dtensor

        for _, value in self._objects(self.tree, ()):
            tensors = [value]
            if is_optimizer(value):
                tensors = [tensor for group in value.param_groups for tensor in group["params"]]
            elif is_module(value):
                tensors = [*value.parameters(), *value.buffers()]
                # FSDP shows whole parameters from a forward pass until it is asked for its state.
                with contextlib.suppress(Exception):
                    tensors += state.tree.values() if (state := self.state(value)) else []
            if any(map(is_dtensor, tensors)):
                return True
        return False

    @cached_property
    def parameter_names(self) -> dict[int, list[str]]:
        """By a tensor's id, the names that it has in the tree, sorted."""
        from ckpt._frameworks import _modules

        names: dict[int, list[str]] = {}
        for path, value in self._objects(self.tree, ()):
            if is_module(value):
                self.state(value)  # which makes FSDP show the parameters that optimizers hold
                for key, parameter in _modules.parameters_of(value):
                    names.setdefault(id(parameter), []).append(name_of((*path, key)))
            else:
                names.setdefault(id(value), []).append(name_of(path))
        return {tensor: sorted(found) for tensor, found in names.items()}

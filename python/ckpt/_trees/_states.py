"""Objects that give their state as a tree and take it back: modules, generators and the like."""

import contextlib
import random
import sys
from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from ckpt._ffi._marks import Mark
from ckpt._frameworks import _registry
from ckpt._trees import _values
from ckpt._trees._containers import branch_of
from ckpt._trees._tree import Keys, ParameterName, State, name_of


def _torch_instance(value: object, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def is_module(value: object) -> bool:
    return _torch_instance(value, "torch.nn", "Module")


def is_optimizer(value: object) -> bool:
    return _torch_instance(value, "torch.optim", "Optimizer")


def is_scheduler(value: object) -> bool:
    return _torch_instance(value, "torch.optim.lr_scheduler", "LRScheduler")


def _is_zero(value: object) -> bool:
    return _torch_instance(value, "torch.distributed.optim", "ZeroRedundancyOptimizer")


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


class Survey:
    """What one call learns of its tree. Each object is asked for its state once."""

    def __init__(self, tree: Any) -> None:
        self.tree = tree
        self.saving_ranks: int | None = None
        """If fewer ranks save an object than share it, it must gather its own state."""
        self._states: dict[int, tuple[Any, State | None]] = {}

    def _state_of(self, value: Any) -> State | None:
        if is_module(value):
            from ckpt._frameworks import _modules

            return _modules.state_of(value, self.saving_ranks)
        if is_optimizer(value):
            from ckpt._frameworks import _optimizers, _zero

            local = _is_zero(value) and _zero.local_state(value, self.saving_ranks)
            return local or _optimizers.state_of(value)
        methods = [getattr(value, name, None) for name in ("state_dict", "load_state_dict")]
        if all(map(callable, methods)) and not isinstance(value, type):
            return State(value.state_dict(), value.load_state_dict)
        return _random_state(value)

    def state(self, value: Any) -> State | None:
        if type(value) in (dict, list, tuple):
            return None
        if id(value) not in self._states:
            self._states[id(value)] = (value, self._state_of(value))
        return self._states[id(value)][1]

    def tree_to_save(self, value: Any, marked: bool) -> Any:
        """Of an object that has a state."""
        state = self.state(value)
        assert state is not None
        if is_module(value):
            from ckpt._frameworks import _modules

            return _modules.branch_to_save(value, state)
        if is_optimizer(value):
            from ckpt._frameworks import _optimizers

            if _optimizers.is_standard(value, state):
                return _optimizers.by_name(self.layout(value, marked), self.parameter_names)
        return state.tree

    def layout(self, optimizer: Any, as_it_is: bool) -> Any:
        """An optimizer's `Layout`. With FSDP, it is in terms of the original parameters."""
        from ckpt._frameworks import _fsdp_optimizer, _optimizers, _zero

        state = self.state(optimizer)
        assert state is not None
        held = _zero.held_by(optimizer) if _is_zero(optimizer) else None
        layout = _optimizers.layout_of(optimizer, state, held)
        if as_it_is or "torch.distributed.fsdp" not in sys.modules:
            return layout
        modules = [value for _, value in self._objects(self.tree, ()) if is_module(value)]
        return _fsdp_optimizer.unflattened(layout, modules, self.saving_ranks)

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
        """Or anything else that belongs to all ranks by its nature."""
        if self._holds_global_jax_arrays():
            return True
        if "torch.distributed" not in sys.modules:
            return False
        from ckpt._frameworks import _fsdp
        from ckpt._frameworks._dense import is_dtensor

        for _, value in self._objects(self.tree, ()):
            tensors = [value]
            if _is_zero(value) or (is_module(value) and _fsdp.wrappers_in(value)):
                return True
            if is_optimizer(value):
                tensors = [tensor for group in value.param_groups for tensor in group["params"]]
            elif is_module(value) and "torch.distributed.tensor" in sys.modules:
                tensors = [*value.parameters(), *value.buffers()]
                # FSDP shows whole parameters from a forward pass until it is asked for its state.
                with contextlib.suppress(Exception):
                    tensors += state.tree.values() if (state := self.state(value)) else []
            if any(map(is_dtensor, tensors)):
                return True
        return False

    @cached_property
    def parameter_names(self) -> dict[Hashable, list[ParameterName]]:
        """By a tensor's id or an FSDP piece's key, the names that it has in the tree, sorted."""
        from ckpt._frameworks import _modules

        names: dict[Hashable, list[ParameterName]] = {}
        for path, value in self._objects(self.tree, ()):
            if is_module(value):
                self.state(value)  # which makes FSDP show the parameters that optimizers hold
                for name, key in _modules.parameters_of(value):
                    names.setdefault(key, []).append(ParameterName(name_of((*path, name)), name))
            else:
                names.setdefault(id(value), []).append(
                    ParameterName(name_of(path), name_of(path[-1:]))
                )
        return {key: sorted(set(found)) for key, found in names.items()}

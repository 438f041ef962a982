"""PyTorch modules, under the names that they have without their wrappers."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ckpt._trees._states import State

_PARALLEL = (torch.nn.parallel.DistributedDataParallel, torch.nn.DataParallel)
_WRAPPED = frozenset({"_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module"})


class _ExtraState:
    """What get_extra_state() gave. Unlike a module's own names, its structure is not fixed."""

    def __init__(self, state: Any) -> None:
        self._state = state

    def state_dict(self) -> Any:
        return self._state

    def load_state_dict(self, state: Any) -> None:
        self._state = state


def _cleaner(root: Any) -> Callable[[str], str]:
    """Drops wrappers from a key. "module" is dropped only under DDP, as a user may name one so."""
    parallel = {
        (*(part for part in name.split(".") if part and part not in _WRAPPED), "module")
        for name, module in root.named_modules(remove_duplicate=False)
        if isinstance(module, _PARALLEL)
    }

    def clean(key: str) -> str:
        if not parallel and "_mod" not in key:
            return key
        parts = tuple(part for part in key.split(".") if part not in _WRAPPED)
        return ".".join(part for i, part in enumerate(parts) if parts[: i + 1] not in parallel)

    return clean


def parameters_of(module: Any) -> Iterator[tuple[str, Any]]:
    clean = _cleaner(module)
    for name, parameter in module.named_parameters(remove_duplicate=False):
        yield clean(name), parameter


def state_of(module: Any) -> State:
    state, clean = module.state_dict(), _cleaner(module)
    keys = {clean(key): key for key in state}
    if len(keys) != len(state):
        keys = {key: key for key in state}
    tree = OrderedDict(
        (name, _ExtraState(state[key]) if key.endswith("_extra_state") else state[key])
        for name, key in keys.items()
    )

    def load(restored: dict[str, Any]) -> None:
        """The tensors were filled in place. This is for hooks, and for entries that are copies."""
        for name, key in keys.items():
            value = restored[name]
            state[key] = value.state_dict() if isinstance(value, _ExtraState) else value
        module.load_state_dict(state)

    return State(tree, load, fixed=True)

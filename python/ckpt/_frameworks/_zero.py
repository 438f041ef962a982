"""ZeroRedundancyOptimizer without consolidating: each rank has its own parameters' slots."""

from typing import Any

import torch

from ckpt._frameworks._optimizers import POSITIONAL, state_of
from ckpt._trees._tree import State


def _numbers(optimizer: Any, tree: dict[str, Any]) -> dict[int, int]:
    """Each parameter's key in a state dict, by its id."""
    return {
        id(tensor): number
        for live, packed in zip(optimizer.param_groups, tree["param_groups"], strict=True)
        for tensor, number in zip(live["params"], packed["params"], strict=True)
    }


def held_by(zero: Any) -> set[int] | None:
    """The ids of this rank's parameters."""
    if zero._overlap_with_ddp:
        return None
    return {id(tensor) for group in zero.optim.param_groups for tensor in group["params"]}


def local_state(zero: Any, saving_ranks: int | None) -> State | None:
    """None if only its consolidated state will do."""
    if zero._overlap_with_ddp or (saving_ranks is not None and saving_ranks < zero.world_size):
        return None
    tree, local = torch.optim.Optimizer.state_dict(zero), state_of(zero.optim)
    everyone = _numbers(zero, tree)
    numbers = {own: everyone[key] for key, own in _numbers(zero.optim, local.tree).items()}
    tree["state"] = {numbers.get(key, key): slots for key, slots in local.tree["state"].items()}

    def load(restored: dict[str, Any]) -> None:
        own = {number: key for key, number in numbers.items()}
        settings = [
            {key: value for key, value in group.items() if key not in POSITIONAL}
            for group in restored["param_groups"]
        ]
        groups = zip(local.tree["param_groups"], settings, strict=True)
        local.load(
            {
                "state": {own.get(key, key): slots for key, slots in restored["state"].items()},
                "param_groups": [old | new for old, new in groups],
            }
        )
        for group, new in zip(zero.param_groups, settings, strict=True):
            group.update(new)

    return State(tree, load)

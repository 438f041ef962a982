"""An Accelerator's processes, and the state that every training job has."""

import os
import random
import sys
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
from accelerate.optimizer import AcceleratedOptimizer
from accelerate.scheduler import AcceleratedScheduler
from accelerate.utils import broadcast_object_list

import ckpt
from ckpt._paths import is_url

T = TypeVar("T")

_FOREIGN_ENGINES = ("DEEPSPEED", "MEGATRON_LM", "XLA")


def require_supported(accelerator: Any, instead: str) -> None:
    if (engine := accelerator.distributed_type.value) in _FOREIGN_ENGINES:
        raise ValueError(f"{engine} keeps its state where ckpt cannot reach it: use {instead}")


def require_shared(accelerator: Any, folder: str, on_each_node: bool) -> None:
    if on_each_node and accelerator.num_processes > 1 and not is_url(folder):
        raise ValueError(
            "save_on_each_node is not supported, as each process writes a part of one checkpoint: "
            "turn it off, and save to a URL or to a file system that all nodes share"
        )


def group_of(accelerator: Any) -> Any:
    return ckpt.WORLD if accelerator.num_processes > 1 else ckpt.LOCAL


def on_first_process(accelerator: Any, function: Callable[[], T]) -> T:
    """All processes get its result or its exception, and so cannot disagree about a folder."""
    if accelerator.num_processes == 1:
        return function()
    outcome: list[Any] = [None, None]
    if accelerator.is_main_process:
        try:
            outcome[0] = function()
        except Exception as error:
            outcome[1] = error
    broadcast_object_list(outcome)
    if outcome[1] is not None:
        raise outcome[1]
    result: T = outcome[0]
    return result


def warn(message: str, category: type[Warning] = ckpt.RestoreWarning) -> None:
    """Points at the nearest caller outside the package."""
    level, frame, package = 1, sys._getframe(), os.path.dirname(ckpt.__file__) + os.sep
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


def unwrapped(value: Any) -> Any:
    """The optimizer or the scheduler that `Accelerator.prepare` was given."""
    while isinstance(value, AcceleratedOptimizer):
        value = value.optimizer
    return value.scheduler if isinstance(value, AcceleratedScheduler) else value


def stored_names(path: str) -> list[str]:
    with ckpt.open(path) as checkpoint:
        return list(checkpoint)


def parts_among(names: list[str]) -> set[str]:
    return {name.partition("/")[0] for name in names}


def random_states(device: Any) -> ckpt.PerReplica:
    """Of this process's global generators, with that of its own device."""
    states = {
        "python": random.getstate(),
        "numpy": np.random.get_state(legacy=False),
        "cpu": torch.get_rng_state(),
    }
    if device.type != "cpu":
        states[device.type] = torch.get_device_module(device).get_rng_state(device)
    return ckpt.PerReplica(states)


def set_random_states(states: dict[str, Any] | None, device: Any) -> None:
    """A process that the saved job did not have gets None, and keeps its own."""
    if states is None:
        return
    random.setstate(states["python"])
    np.random.set_state(states["numpy"])
    torch.set_rng_state(states["cpu"])
    if device.type != "cpu" and device.type in states:
        torch.get_device_module(device).set_rng_state(states[device.type], device)

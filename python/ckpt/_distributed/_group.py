"""Which ranks a call's `group` argument stands for."""

import enum
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any

from ckpt._distributed import _coordinator
from ckpt._distributed._ranks import ALONE, Group
from ckpt._ffi._errors import RestoreWarning, SaveWarning

__all__ = ["ALONE", "LOCAL", "WORLD", "Group", "job_size", "resolve"]

# What torchrun, Open MPI, MPICH, MVAPICH and srun tell each process that they start.
_LAUNCHERS = {
    "WORLD_SIZE": "RANK",
    "OMPI_COMM_WORLD_SIZE": "OMPI_COMM_WORLD_RANK",
    "PMI_SIZE": "PMI_RANK",
    "MV2_COMM_WORLD_SIZE": "MV2_COMM_WORLD_RANK",
    "SLURM_STEP_NUM_TASKS": "SLURM_PROCID",
}


class Scope(enum.Enum):
    WORLD = "every rank of the job"
    LOCAL = "this process alone"

    def __repr__(self) -> str:
        return f"ckpt.{self.name}"


WORLD, LOCAL = Scope.WORLD, Scope.LOCAL


def _torch_size() -> int | None:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return int(distributed.get_world_size())
    return None


def job_size() -> int:
    return max(_torch_size() or 1, _coordinator.job_size() or 1)


def _launcher_sign() -> str | None:
    """What shows that this process was started as one of several, though nothing connects them."""
    if _torch_size() or _coordinator.job_size():
        return None
    for size_name, rank_name in _LAUNCHERS.items():
        value = os.environ.get(size_name, "")
        if value.isdecimal() and int(value) > 1 and rank_name in os.environ:
            return f"{size_name} is {value}"
    return None


def _check_lone_world(saving: bool) -> None:
    """A launcher proves nothing: it may start unrelated programs, or their group may have ended."""
    jax_size = _coordinator.uncoordinated_size()
    if sign := f"JAX has {jax_size} processes" if jax_size > 1 else _launcher_sign():
        message = (
            f"ckpt.WORLD is only this process, although {sign}: first call "
            "torch.distributed.init_process_group() or jax.distributed.initialize(), or pass "
            "group=ckpt.LOCAL if this process is to act alone"
        )
        if saving and jax_size > 1:
            raise ValueError(message)
        warnings.warn(message, SaveWarning if saving else RestoreWarning, stacklevel=3)


def _check_lone_save() -> None:
    """Under JAX, it is usual for the first process to save the host's arrays by itself."""
    doubt = (
        f"this is one of {job_size()} ranks, and no DTensor or global JAX array in the tree "
        "shows who saves it: pass group=ckpt.WORLD if every rank makes this call, or "
        "group=ckpt.LOCAL if this process saves alone"
    )
    if (_torch_size() or 1) > 1:
        raise ValueError(doubt)
    if not _coordinator.is_first():
        warnings.warn(f"saving alone, but {doubt}", SaveWarning, stacklevel=3)


def resolve(group: Any, holds_dtensors: Callable[[], bool], saving: bool) -> Group:
    """The group that a call's `group` argument stands for."""
    if group is LOCAL:
        return ALONE
    if isinstance(group, Group):
        return group
    if (group is None or group is WORLD) and job_size() == 1:
        if group is WORLD:
            _check_lone_world(saving)
        return ALONE
    if group is None and not holds_dtensors():
        if saving:
            _check_lone_save()
        return ALONE
    if (group is None or group is WORLD) and job_size() != _torch_size():
        return _coordinator.world()
    if "torch.distributed" not in sys.modules:
        raise TypeError(f"group must be a process group, ckpt.WORLD or ckpt.LOCAL, not {group!r}")
    from ckpt._distributed import _gloo

    return _gloo.group_for(None if group is WORLD else group)

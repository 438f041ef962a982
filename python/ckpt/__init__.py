"""Checkpoints for PyTorch, NumPy and JAX training code, on any number of devices.

Start with `save`, `restore` and `Manager`. The plug-ins are modules that you import: `ckpt.dcp`,
`ckpt.lightning`, `ckpt.transformers` and `ckpt.accelerate`.
"""

from ckpt._background import PendingSave, save_async
from ckpt._distributed._group import LOCAL, WORLD
from ckpt._export import export
from ckpt._ffi._errors import (
    CancelledError,
    DamagedError,
    FormatError,
    MismatchError,
    NotDurableError,
    OutcomeUnknownError,
    RestoreWarning,
    SaveWarning,
)
from ckpt._ffi._marks import Mean, PerReplica, Shard, Sum
from ckpt._ffi._native import version as __version__
from ckpt._folders import get_include, get_library_dir
from ckpt._load import load, metadata
from ckpt._manager import Manager
from ckpt._model import Function, Model, load_model
from ckpt._open import LazyArray, OpenCheckpoint, verify
from ckpt._open import open as open
from ckpt._restore import Report, restore
from ckpt._sampler import Sampler
from ckpt._save import Stats, save
from ckpt._steps import Step
from ckpt._trees._classes import register

# Without `open`, so that `from ckpt import *` does not hide the built-in one.
__all__ = [
    "LOCAL",
    "WORLD",
    "CancelledError",
    "DamagedError",
    "FormatError",
    "Function",
    "LazyArray",
    "Manager",
    "Mean",
    "MismatchError",
    "Model",
    "NotDurableError",
    "OpenCheckpoint",
    "OutcomeUnknownError",
    "PendingSave",
    "PerReplica",
    "Report",
    "RestoreWarning",
    "Sampler",
    "SaveWarning",
    "Shard",
    "Stats",
    "Step",
    "Sum",
    "__version__",
    "export",
    "get_include",
    "get_library_dir",
    "load",
    "load_model",
    "metadata",
    "register",
    "restore",
    "save",
    "save_async",
    "verify",
]

# So that tracebacks and pickles do not name the private modules, which may change.
for _name in __all__:
    if isinstance(_public := globals()[_name], type):
        _public.__module__ = __name__

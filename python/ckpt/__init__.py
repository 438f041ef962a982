"""Checkpoints for PyTorch, NumPy and JAX training code, on any number of devices."""

from ._background import PendingSave, save_async
from ._errors import (
    CancelledError,
    DamagedError,
    FormatError,
    MismatchError,
    NotDurableError,
    OutcomeUnknownError,
    RestoreWarning,
)
from ._group import LOCAL, WORLD
from ._load import load, metadata
from ._manager import Manager
from ._marks import Mean, PerReplica, Shard, Sum
from ._model import Function, Model, load_model
from ._native import version as __version__
from ._restore import Report, restore
from ._save import Stats, save
from ._steps import Step

__all__ = [
    "LOCAL",
    "WORLD",
    "CancelledError",
    "DamagedError",
    "FormatError",
    "Function",
    "Manager",
    "Mean",
    "MismatchError",
    "Model",
    "NotDurableError",
    "OutcomeUnknownError",
    "PendingSave",
    "PerReplica",
    "Report",
    "RestoreWarning",
    "Shard",
    "Stats",
    "Step",
    "Sum",
    "__version__",
    "load",
    "load_model",
    "metadata",
    "restore",
    "save",
    "save_async",
]

# So that tracebacks and pickles do not name the private modules, which may change.
for _name in __all__:
    if isinstance(_public := globals()[_name], type):
        _public.__module__ = __name__

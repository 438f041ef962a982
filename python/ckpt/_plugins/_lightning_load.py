"""Loads the dict of a Lightning checkpoint, from a folder of ours or a file of Lightning's."""

import contextlib
import copy
import dataclasses
import enum
import inspect
import os
import pickle
import sys
import typing
import warnings
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import torch
from lightning_utilities import apply_to_collection

from ckpt import _restore
from ckpt._ffi._calls import Watcher
from ckpt._ffi._checkpoint import Checkpoint
from ckpt._ffi._errors import FormatError, RestoreWarning, some
from ckpt._ffi._marks import PLAIN
from ckpt._ffi._reader import Reader
from ckpt._ffi._warnings import reported
from ckpt._plugins import _lightning_hparams
from ckpt._trees._build import Builder
from ckpt._trees._outline import Node
from ckpt._trees._structure import Stored
from ckpt._trees._tree import DICT_TYPES


def _classes_shown_by(cls: Any) -> Iterator[Any]:
    """In the constructors' annotations and defaults, and in the modules that define them."""
    for base in cls.__mro__:
        if not inspect.isfunction(constructor := vars(base).get("__init__")):
            continue
        for parameter in inspect.signature(constructor).parameters.values():
            yield from (parameter.annotation, type(parameter.default))
        with contextlib.suppress(NameError, TypeError):  # a name that only a checker sees
            yield from typing.get_type_hints(constructor).values()
        for value in list(getattr(sys.modules.get(base.__module__), "__dict__", {}).values()):
            if isinstance(value, enum.EnumMeta) or dataclasses.is_dataclass(value):
                yield value


def _losses(builder: Builder) -> list[str]:
    unknown = list(dict.fromkeys(builder.classes.unknown))
    advice = "values of these classes come back as dicts or plain values; see ckpt.register"
    return builder.warnings() + ([f"{advice}: {some(unknown)}"] if unknown else [])


def _part(root: Node, keys: Iterable[Any]) -> Node:
    return dataclasses.replace(root, children={key: root.children[key] for key in keys})


@reported
def load(path: str, cls: Any = None, skip: Collection[str] = ()) -> dict[str, Any]:
    """`cls` is to be made from the hyperparameters. Without one, their losses do not matter."""
    with Reader(path) as reader, Checkpoint() as checkpoint:
        stored = Stored(reader)
        if not isinstance(root := stored.root, Node) or root.type not in DICT_TYPES:
            raise FormatError(f"{path}: it does not hold a dict, as a Lightning checkpoint does")
        own_key = getattr(cls, "CHECKPOINT_HYPER_PARAMS_KEY", None)
        unused = [k for k in _lightning_hparams.KEYS if k in root.children and k != own_key]
        used = [key for key in root.children if key not in unused and key not in skip]
        builder = Builder(stored, checkpoint)
        for kind in _classes_shown_by(cls) if cls else ():
            builder.classes.add(kind)
        get = builder.build(_part(root, used), (), PLAIN)
        get_unused = Builder(stored, checkpoint).build(_part(root, unused), (), PLAIN)
        options = _restore.options_for(strict=False, cast=False, remap=None)
        with _restore.fill(checkpoint, reader, options, Watcher()) as findings:
            messages = reader.warnings() + findings.warnings()
        result: dict[str, Any] = get()
        result.update(get_unused())
    for message in messages + _losses(builder):
        warnings.warn(message, RestoreWarning, stacklevel=3)
    return result


def load_file(path: str, weights_only: bool | None, stock_load: Any) -> dict[str, Any] | None:
    """A file that Lightning saved, as Lightning loads it. None if that would need its code run."""
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        if not file.read(2).startswith((b"PK", b"\x80")):
            return None
    try:
        result: dict[str, Any] = stock_load(path, weights_only is not False)
    except pickle.UnpicklingError:
        if weights_only is False:
            raise
        return None
    return result


def device_for(map_location: Any) -> Any:
    """Where `torch.load` would put a tensor that was on the CPU. None if it stays there."""
    if callable(map_location):
        map_location = getattr(map_location(torch.UntypedStorage(), "cpu"), "device", None)
    elif isinstance(map_location, dict):
        map_location = map_location.get("cpu")
    device = torch.device(map_location or "cpu")
    return None if device.type == "cpu" else device


def copied(checkpoint: dict[str, Any], device: Any) -> dict[str, Any]:
    """A deep copy whose tensors are on `device`. Tied ones stay tied."""
    memo: dict[int, Any] = {}
    by_memory: dict[Any, Any] = {}

    def note(tensor: Any) -> Any:
        if type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout is torch.strided:
            key = (tensor.data_ptr(), tensor.device, tensor.dtype, tensor.shape, tensor.stride())
            if key not in by_memory:
                by_memory[key] = tensor.detach().to(device, copy=True)
            memo[id(tensor)] = by_memory[key]
        return tensor

    apply_to_collection(checkpoint, torch.Tensor, note, allow_frozen=True)
    return copy.deepcopy(checkpoint, memo)

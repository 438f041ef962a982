"""Hyperparameters, which Lightning pickles whatever they are, as values that need no pickle.

A value that a tree cannot hold is stored in a simpler form. A list under the checkpoint's key
CHANGES has the path of each such value, and what it was.
"""

import contextlib
import functools
import inspect
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from ckpt._ffi._errors import FormatError
from ckpt._frameworks import _registry
from ckpt._trees import _classes, _values
from ckpt._trees._containers import branch_of
from ckpt._trees._tree import Keys

CHANGES = "ckpt_converted"
KEYS = ("hyper_parameters", "datamodule_hyper_parameters")
_TYPE_KEYS = dict(zip(KEYS, ("hparams_type", "datamodule_hparams_type"), strict=True))
_FUNCTIONS = ("torch.nn.functional.", "torch._C._nn.")

Change = tuple[Keys, str]


@functools.cache
def _torch_callables() -> dict[str, Any]:
    """The fixed list of classes and functions that load as themselves, such as `nn.ReLU`."""
    nn, optim = torch.nn, torch.optim
    bases = {
        nn: nn.Module,
        optim: optim.Optimizer,
        optim.lr_scheduler: optim.lr_scheduler.LRScheduler,
    }
    found: list[Any] = [
        value
        for module, base in bases.items()
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, base)
    ]
    found += [
        value
        for name, value in vars(nn.functional).items()
        if inspect.isroutine(value) and name[0] != "_" and _label(value).startswith(_FUNCTIONS)
    ]
    return {_label(value): value for value in [*found, torch.relu, torch.sigmoid, torch.tanh]}


def _label(named: Any) -> str:
    return f"{getattr(named, '__module__', None)}.{getattr(named, '__name__', None)}"


def _description(value: Any) -> str:
    named = inspect.isclass(value) or inspect.isroutine(value)
    return _label(value) if named else f"an instance of {_label(type(value))}"


def _is_config(value: Any) -> bool:
    return "omegaconf" in sys.modules and sys.modules["omegaconf"].OmegaConf.is_config(value)


def _config_contents(config: Any) -> Any:
    """References are resolved if they can be, as they may lead out of this part of it."""
    omegaconf = sys.modules["omegaconf"]
    with contextlib.suppress(omegaconf.errors.OmegaConfBaseException):
        return omegaconf.OmegaConf.to_container(config, resolve=True)
    return omegaconf.OmegaConf.to_container(config)


def _simplified(value: Any, path: Keys, changes: list[Change]) -> Any:
    if _values.is_plain(value) or _registry.of(value) or type(value) in _classes.registered:
        return value
    for sort, simpler in _simpler_forms(value):
        inner = _simplified(simpler, path, changes)
        changes.append((path, sort))
        return inner
    with contextlib.suppress(TypeError, ValueError):  # it has keys that are not plain
        if not hasattr(value, "state_dict") and (branch := branch_of(value, path)):
            inner_changes: list[Change] = []
            items = {k: _simplified(v, (*path, k), inner_changes) for k, v in branch.items.items()}
            value = branch.rebuild(items) if inner_changes else value
            changes += inner_changes
            return value
    known = _torch_callables().get(text := _description(value)) is value
    changes.append((path, "torch" if known else "omitted"))
    return text


def _simpler_forms(value: Any) -> Iterator[tuple[str, Any]]:
    if _is_config(value):
        yield "omegaconf", _config_contents(value)
    elif type(value).__name__ == "AttributeDict" and isinstance(value, dict):
        yield "AttributeDict", dict(value)
    elif type(value) is functools.partial:
        yield "partial", {"func": value.func, "args": value.args, "keywords": value.keywords}


def simplify(checkpoint: Mapping[str, Any]) -> Any:
    """The checkpoint to save. The given one stays as it is."""
    changes: list[Change] = []
    simpler = {k: _simplified(checkpoint[k], (k,), changes) for k in KEYS if k in checkpoint}
    if not changes:
        return checkpoint
    kept = {key: value for key, value in checkpoint.items() if key not in _TYPE_KEYS.values()}
    return kept | simpler | {CHANGES: changes}


def omitted(checkpoint: Mapping[str, Any]) -> list[Keys]:
    """The paths of the values of which only a description is stored."""
    return [path for path, sort in checkpoint.get(CHANGES, ()) if sort == "omitted"]


def _original(value: Any, sort: str, attribute_dict: type) -> Any:
    if sort == "omegaconf":
        with contextlib.suppress(ImportError):
            from omegaconf import OmegaConf

            return OmegaConf.create(value, flags={"allow_objects": True})
    if sort == "partial" and callable(value["func"]):
        return functools.partial(value["func"], *value["args"], **value["keywords"])
    if sort == "AttributeDict":
        return attribute_dict(value)
    return _torch_callables()[value] if sort == "torch" else value


def _replaced(tree: Any, path: Keys, sort: str, attribute_dict: type) -> Any:
    if not path:
        return _original(tree, sort, attribute_dict)
    branch = branch_of(tree, ())
    assert branch is not None
    inner = _replaced(branch.items[path[0]], path[1:], sort, attribute_dict)
    return branch.rebuild({**branch.items, path[0]: inner})


def bring_back(checkpoint: dict[str, Any], attribute_dict: type) -> None:
    """Undoes `simplify` in place, except for what was omitted."""
    for path, sort in checkpoint.get(CHANGES, ()):
        try:
            key = path[0]
            checkpoint[key] = _replaced(checkpoint[key], path[1:], sort, attribute_dict)
        except (AssertionError, LookupError, TypeError) as error:
            raise FormatError(f"{CHANGES} does not fit the hyperparameter {path}") from error
    for key, type_key in _TYPE_KEYS.items():
        if _is_config(checkpoint.get(key)):
            checkpoint[type_key] = type(checkpoint[key])


def missing(checkpoint: Mapping[str, Any], cls: Any) -> dict[str, Any]:
    """The omitted arguments of a class. Each is the default if that is what was saved, or None."""
    parameters = inspect.signature(cls.__init__).parameters
    stored, found = checkpoint.get(cls.CHECKPOINT_HYPER_PARAMS_KEY, {}), {}
    whole: Any = checkpoint.get(cls.CHECKPOINT_HYPER_PARAMS_NAME)
    for key, *path in omitted(checkpoint):
        if key == cls.CHECKPOINT_HYPER_PARAMS_KEY:
            name = whole if whole in parameters and whole not in stored else path[0]
            default = parameters[name].default if name in parameters else None
            # Two lambdas have one name, as do two instances.
            named = len(path) == 1 and "<" not in _label(default) and name in stored
            found[name] = default if named and stored[name] == _label(default) else None
    return found

"""`save_state` and `load_state` for Accelerate, with checkpoints that are atomic and checksummed.

Tested with Accelerate 1.16. Every process makes the same calls.
"""

import os
import pickle
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from accelerate.utils import load

import ckpt
from ckpt import _paths
from ckpt._huggingface import _job, _saver
from ckpt._huggingface._series import Entry, Kind, Series, doubts, newest_first, warn_of_two

__all__ = ["load_state", "save_state", "wait"]

_Path = str | os.PathLike[str]


def _is_stock(path: str, names: list[str]) -> bool:
    """Accelerate writes the random states after the model and the optimizer."""
    return any(name.startswith("random_states_") for name in names)


def _series_in(folder: str) -> Series:
    return Series(folder, "checkpoint_", _is_stock)


def _automatic_series(accelerator: Any) -> Series | None:
    if not accelerator.project_configuration.automatic_checkpoint_naming:
        return None
    if accelerator.project_dir is None:
        raise ValueError("automatic_checkpoint_naming needs a project_dir")
    return _series_in(os.path.join(accelerator.project_dir, "checkpoints"))


def _given(path: _Path | None) -> str:
    if path is None:
        raise ValueError("give a path, or turn on automatic_checkpoint_naming")
    return os.path.expanduser(os.fsdecode(path))


def _numbered(name: str, values: Iterable[Any]) -> dict[str, Any]:
    """As Accelerate names its files: model, model_1 and so on."""
    return {f"{name}_{index}" if index else name: value for index, value in enumerate(values)}


def _objects(accelerator: Any) -> dict[str, Any]:
    return {
        **_numbered("model", accelerator._models),
        **_numbered("optimizer", map(_job.unwrapped, accelerator._optimizers)),
        **_numbered("scheduler", map(_job.unwrapped, accelerator._schedulers)),
        **_numbered("custom", map(_job.unwrapped, accelerator._custom_objects)),
        **({} if accelerator.scaler is None else {"scaler": accelerator.scaler}),
    }


def _stateful_loaders(accelerator: Any) -> dict[str, Any]:
    loaders = _numbered("dataloader", accelerator._dataloaders).items()
    return {name: it for name, it in loaders if getattr(it, "use_stateful_dataloader", False)}


def _require_local(path: str) -> None:
    if _paths.is_url(path):
        raise ValueError(f"the accelerator has hooks, which need a folder on a disk, not {path}")


def _run_save_hooks(accelerator: Any, path: str) -> list[str]:
    """Returns the models that the hooks have saved in their own way, by taking their weights."""
    if not (hooks := accelerator._save_model_state_pre_hook.values()):
        return []
    _require_local(path)
    os.makedirs(path, exist_ok=True)
    models = [] if accelerator.distributed_type.value == "FSDP" else accelerator._models
    given = _numbered("model", (accelerator.get_state_dict(it, unwrap=False) for it in models))
    weights = list(given.values())
    for hook in hooks:
        hook(list(accelerator._models), weights, path)
    left = set(map(id, weights))
    replaced = not left <= set(map(id, given.values()))
    taken = [] if replaced else [name for name, state in given.items() if id(state) not in left]
    return _job.on_first_process(accelerator, lambda: taken)


def _prepare(series: Series | None, path: str) -> dict[str, str]:
    """Returns the metadata."""
    if series is None:
        if _is_stock(path, _paths.names_in(path)):
            warn_of_two(path, "Accelerate", ckpt.SaveWarning)
        return {}
    if series.kind_of(path) is not Kind.UNFINISHED:
        raise FileExistsError(
            f"{path} already exists: call load_state() first to go on from it, or set "
            "accelerator.project_configuration.iteration to a number that is free"
        )
    return series.next_metadata()


def save_state(
    accelerator: Any,
    path: _Path | None = None,
    *,
    background: bool = False,
    compress: str | int = "fast",
) -> str:
    """Saves what `accelerator.save_state` does, to a folder or a URL, and returns that.

    A checkpoint that is there is replaced in one step. With `automatic_checkpoint_naming`, `path`
    is ignored, as in Accelerate, and `total_limit` deletes old checkpoints after the commit.

    background: return once the state is copied. The next call, `wait` or the exit waits for the
        save, and reports its failure.
    compress: as in `ckpt.save`.
    """
    _job.require_supported(accelerator, "accelerator.save_state()")
    wait()
    project, series = accelerator.project_configuration, _automatic_series(accelerator)
    folder = series.path_of(project.iteration) if series else _given(path)
    _job.require_shared(accelerator, folder, project.save_on_each_node)
    metadata = _job.on_first_process(accelerator, lambda: _prepare(series, folder))
    taken = _run_save_hooks(accelerator, folder)
    tree = {name: value for name, value in _objects(accelerator).items() if name not in taken}
    for name, loader in _stateful_loaders(accelerator).items():
        tree[name] = ckpt.PerReplica(loader.state_dict())
    tree |= {"step": accelerator.step, "random": _job.random_states(accelerator.device)}
    limit = project.total_limit if accelerator.is_main_process else None

    def rotate() -> None:
        if series and limit is not None:
            series.rotate(limit, [folder])
            series.clear_killed_before(folder)

    options = {"compress": compress, "metadata": metadata, "group": _job.group_of(accelerator)}
    _saver.save(folder, tree, rotate, background, overwrite=True, **options)
    project.iteration += 1
    return folder


def wait() -> None:
    """Returns once the last background save is committed and synced, or raises what went wrong."""
    _saver.wait()


def _run_load_hooks(accelerator: Any, path: str) -> set[str]:
    """Returns the models that the hooks have loaded, by taking them from the list."""
    if not (hooks := accelerator._load_model_state_pre_hook.values()):
        return set()
    _require_local(path)
    given = [] if accelerator.distributed_type.value == "FSDP" else accelerator._models
    left = list(given)
    for hook in hooks:
        hook(left, path)
    return {name for name, model in _numbered("model", given).items() if model not in left}


def _examine(path: str) -> list[str]:
    """Returns the names of the variables."""
    if _is_stock(path, _paths.names_in(path)):
        warn_of_two(path, "Accelerate", ckpt.RestoreWarning)
    return _job.stored_names(path)


def _require_data_only(path: str) -> None:
    """Accelerate unpickles the states of registered objects with no restriction."""
    for file in sorted(Path(path).glob("custom_checkpoint_*.pkl")):
        try:
            load(file, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise ckpt.FormatError(
                f"{file} is damaged, or would run code as it loads: if you trust it, call "
                "accelerator.load_state() on its folder"
            ) from error


def _load(accelerator: Any, entry: Entry) -> None:
    if entry.kind is Kind.STOCK:
        _job.on_first_process(accelerator, lambda: _require_data_only(entry.path))
        accelerator.load_state(entry.path)
        return
    stored = _job.parts_among(_job.on_first_process(accelerator, lambda: _examine(entry.path)))
    absent = _run_load_hooks(accelerator, entry.path) - stored
    loaders = _stateful_loaders(accelerator)
    tree = {name: value for name, value in _objects(accelerator).items() if name not in absent}
    tree |= {name: ckpt.PerReplica(None) for name in ("random", *loaders)} | {"step": None}
    unused = {"scaler"} & stored - tree.keys()  # as when moving on from float16 to bfloat16
    ckpt.restore(entry.path, tree, exclude=[*unused] or None, group=_job.group_of(accelerator))
    for name, loader in loaders.items():
        if tree[name].value is not None:
            loader.load_state_dict(tree[name].value)
    accelerator.step = tree["step"]
    _job.set_random_states(tree["random"].value, accelerator.device)


def _choices(accelerator: Any, path: _Path | None) -> list[Entry]:
    series = _automatic_series(accelerator) if path is None else None
    if series is None:
        series = _series_in(folder := _given(path))
        if (kind := series.kind_of(folder)) is not Kind.UNFINISHED:
            return [Entry(0, folder, kind)]
    if not newest_first(entries := series.entries()):
        raise FileNotFoundError(f"there is no whole checkpoint at {series.folder}")
    return entries


def load_state(accelerator: Any, path: _Path | None = None) -> str:
    """Restores what `save_state` saved, on any number of processes, and returns its path.

    Call it after `prepare` and `register_for_checkpointing`. It also takes the folders that
    `accelerator.save_state` wrote, unless a registered object's state there would run code.

    With `automatic_checkpoint_naming`, no `path` means the newest checkpoint that is whole, and
    later saves take the numbers after those in the folder. FileNotFoundError if there is none.
    """
    _job.require_supported(accelerator, "accelerator.load_state()")
    wait()
    entries = _job.on_first_process(accelerator, lambda: _choices(accelerator, path))
    newest, *older = newest_first(entries)
    for message in doubts(newest, entries):
        _job.warn(message)
    while True:
        try:
            _load(accelerator, newest)
            break
        except ckpt.DamagedError as error:
            if not older:
                raise
            _job.warn(f"{error}: resuming from {older[0].path} instead")
            newest, *older = older
    if series := _automatic_series(accelerator):
        saved = _job.on_first_process(accelerator, lambda: newest_first(series.entries()))
        project = accelerator.project_configuration
        project.iteration = max([project.iteration, *(entry.number + 1 for entry in saved)])
    return newest.path

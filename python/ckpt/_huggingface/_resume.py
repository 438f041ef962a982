"""Choosing the checkpoint that a Trainer resumes from, and showing it to Transformers' own code."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import ckpt
from ckpt import _paths
from ckpt._huggingface import _job, _stock
from ckpt._huggingface._series import Entry, Kind, Series, newest_first


def series_in(folder: str) -> Series:
    return Series(folder, _stock.PREFIX, _stock.is_whole)


def _require_some(folder: str) -> list[Entry]:
    if not newest_first(entries := series_in(folder).entries()):
        stock = "; Transformers' own checkpoints must be on a disk" if _paths.is_url(folder) else ""
        unfinished = f": {entries[-1].path} is not whole{stock}" if entries else ""
        raise ValueError(f"No valid checkpoint found in {folder}{unfinished}")
    return entries


def choices(wanted: Any, run_folder: str) -> tuple[list[Entry], str | None]:
    """What `resume_from_checkpoint` allows, and a warning if that is not what it names."""
    if wanted is True:
        return _require_some(run_folder), None
    series = series_in(path := os.fsdecode(wanted))
    if (kind := series.kind_of(path)) is not Kind.UNFINISHED:
        return [Entry(0, path, kind)], None
    if series.number_of(path) is None or not (os.path.isdir(path) or _paths.names_in(path)):
        return _require_some(path), None
    # get_last_checkpoint(), which most scripts call, gives a save that was killed.
    entries = _require_some(os.path.dirname(path.rstrip("/")) or ".")
    return entries, f"{path} is not whole, so training resumes from the newest checkpoint beside it"


@dataclass
class Source:
    """One of our checkpoints, while training resumes from it."""

    path: str
    names: list[str]
    state: dict[str, Any]
    random: dict[str, Any] | None = None


def _is_same(first: Any, second: Any) -> bool:
    """As text, since a NaN in the log equals nothing."""
    return json.dumps(first, sort_keys=True) == json.dumps(second, sort_keys=True)


def _state_of(path: str) -> Any:
    """People edit the plain file, say to change `save_steps`, and Transformers obeys it."""
    stored = json.loads(text := ckpt.load(path, only="trainer_state")["trainer_state"])
    if _paths.is_url(path):
        return stored
    if (plain := _stock.state_in(path)) is None:
        with contextlib.suppress(OSError):
            _stock.write_state(path, text)
    elif not _is_same(plain, stored):
        _job.warn(f"{path}: {_stock.STATE_FILE} has changed since the save, and is used as it is")
    return plain or stored


def read(path: str) -> Source:
    if "trainer_state" not in (names := _job.stored_names(path)):
        raise ValueError(f"{path} is a checkpoint, but not a Trainer's: use ckpt.restore() on it")
    return Source(path, names, _state_of(path))


@contextlib.contextmanager
def folder_with_state(source: Source) -> Iterator[str]:
    """Transformers opens the state file itself, and looks for the best checkpoint on the disk."""
    if not _paths.is_url(source.path) and _stock.state_in(source.path):
        yield source.path
        return
    with tempfile.TemporaryDirectory(prefix="ckpt-") as folder:
        _stock.write_state(folder, json.dumps(source.state | {"best_model_checkpoint": None}))
        yield folder

"""Saving a tree."""

import operator
from collections.abc import Mapping
from ctypes import POINTER, c_char_p, c_void_p, pointer
from dataclasses import dataclass, fields
from typing import Any

from ckpt._distributed import _group
from ckpt._ffi import _abi, _exit
from ckpt._ffi._assets import Assets, attach_to_checkpoint
from ckpt._ffi._calls import Progress, Watcher
from ckpt._ffi._checkpoint import Checkpoint
from ckpt._ffi._native import Path, check, lib, path_text
from ckpt._ffi._warnings import reported
from ckpt._trees._states import Survey
from ckpt._trees._track import gather

Compression = str | int

_save = lib.slow("ckpt_checkpoint_save", c_void_p, c_char_p, POINTER(_abi.SaveOptions))

_COMPRESSIONS = {"fast": _abi.COMPRESS_FAST, "none": _abi.COMPRESS_NONE}


@dataclass(frozen=True, kw_only=True)
class Stats:
    """What a save did. In a group, the bytes are this rank's."""

    variables: int
    diverged: int
    """Unmarked leaves whose copies differ between ranks. All the copies were stored."""
    bytes: int
    """Of tensors, before compression."""
    stored_bytes: int
    linked_bytes: int
    """Of files that are shared with an earlier step, and were not written."""
    seconds: float
    excess_bytes: int
    """Of a background save, those that did not fit the snapshot, and that the call waited for."""


def stats_of(stats: _abi.SaveStats) -> Stats:
    return Stats(**{field.name: getattr(stats, field.name) for field in fields(Stats)})


def thread_count(threads: int | None) -> int:
    if threads is not None and not 1 <= operator.index(threads) < 2**32:
        raise ValueError(f"threads must be at least 1, or None for all cores, not {threads}")
    return operator.index(threads or 0)


def collect(
    survey: Survey,
    ranks: _group.Group,
    metadata: Mapping[str, str] | None,
    assets: Assets,
    background: bool = False,
) -> Checkpoint:
    """Collective. All that a save is to store."""
    checkpoint = gather(survey, ranks, metadata, background)
    with ranks.together():
        if ranks.rank == 0:
            attach_to_checkpoint(checkpoint, assets, copy=background)
    return checkpoint


def options_for(
    compress: Compression,
    overwrite: bool,
    threads: int | None = None,
    base: Path | None = None,
    trust_copies: bool = False,
) -> _abi.SaveOptions:
    if isinstance(compress, str) and compress in _COMPRESSIONS:
        compression = _COMPRESSIONS[compress]
    elif type(compress) is int and 1 <= compress <= 22:
        compression = compress
    else:
        raise ValueError(
            f"compress must be 'fast', 'none' or a zstd level from 1 to 22, not {compress!r}"
        )
    return _abi.SaveOptions(
        flags=(_abi.SAVE_OVERWRITE if overwrite else 0)
        | (_abi.SAVE_TRUST_COPIES if trust_copies else 0),
        threads=thread_count(threads),
        compression=compression,
        base=None if base is None else path_text(base),
        stats=pointer(_abi.SaveStats()),
    )


@reported
@_exit.delayed()
def save(
    path: Path,
    tree: Any,
    *,
    compress: Compression = "fast",
    metadata: Mapping[str, str] | None = None,
    overwrite: bool = False,
    group: Any = None,
    progress: Progress = False,
    assets: Assets = None,
    threads: int | None = None,
    base: Path | None = None,
    trust_copies: bool = False,
) -> Stats:
    """Saves a tree to the folder `path`. It is whole or absent, and synced when this returns.

    path: may be a URL such as "s3://bucket/key". Give that as a string, and not a pathlib.Path.
    compress: "fast", "none", or a zstd level.
    metadata: strings to store beside the tree.
    overwrite: replace a checkpoint that is there, in one step.
    group: a process group, WORLD or LOCAL. None is the world if the tree is sharded over the ranks,
        as DTensors and global JAX arrays are, and this process if the job has no other.
    progress: True for a bar, or a function of the bytes done and the total.
    assets: files to store with the tree: paths, objects with `save_pretrained`, or a dict of names
        to bytes or paths. In a group, they are those of rank 0.
    threads: how many threads do the work. None is one for each core.
    base: a whole checkpoint in any format. Only the differences from it are stored, so the result,
        a delta, cannot be read without it.
    trust_copies: take the ranks' copies of an array above 64 KiB to be equal, so that each rank
        reads only the share that it writes. If they do differ, the checkpoint gets parts of any of
        them, with no error. All ranks must give the same.
    """
    survey = Survey(tree)
    ranks = _group.resolve(group, survey.holds_dtensors, saving=True)
    with ranks.turn():
        with ranks.together("ckpt.save"):
            where = path_text(path)
            options = options_for(compress, overwrite, threads, base, trust_copies)
            watcher = Watcher(progress, "saving", draws=ranks.rank == 0)
            options.progress = watcher.callback()
        with collect(survey, ranks, metadata, assets) as checkpoint:
            ranks.run(lambda: check(_save(checkpoint, where, options)), watcher)
    return stats_of(options.stats.contents)

"""Checkpoints for Lightning, whether it is imported as `lightning` or as `pytorch_lightning`.

trainer = Trainer(plugins=[ckpt.lightning.CheckpointIO()])
"""

import importlib
import importlib.util
import os
import warnings
from collections.abc import Callable
from typing import Any, TypeVar, cast

from lightning_utilities import apply_to_collection
from torch.distributed._shard.sharded_tensor import ShardedTensor

from ckpt import _save
from ckpt._background import save_async
from ckpt._distributed._group import LOCAL, WORLD
from ckpt._ffi._errors import MismatchError, SaveWarning, some
from ckpt._ffi._native import Path
from ckpt._plugins import _lightning_files as files
from ckpt._plugins import _lightning_hparams as hparams
from ckpt._plugins import _lightning_load as loading
from ckpt._plugins._dcp_boxes import of_sharded_tensor
from ckpt._plugins._lightning_files import queue
from ckpt._restore import restore
from ckpt._trees._tree import name_of

__all__ = [
    "CheckpointIO",
    "FSDPStrategy",
    "ModelParallelStrategy",
    "StrategyMixin",
    "load_from_checkpoint",
]

T = TypeVar("T")

# The same code is published under two names, whose classes do not know each other.
_HAS_LIGHTNING = importlib.util.find_spec("lightning") is not None
_PACKAGE = "lightning.pytorch" if _HAS_LIGHTNING else "pytorch_lightning"
_SHARDED_KEYS = ("state_dict", "optimizer_states")


def _module(name: str, package: str = _PACKAGE) -> Any:
    return importlib.import_module(f"{package}.{name}")


_StockIO: Any = _module("plugins").CheckpointIO
_StockFSDP: Any = _module("strategies").FSDPStrategy
_StockModelParallel: Any = _module("strategies").ModelParallelStrategy


def _load(path: Path, weights_only: bool | None, **options: Any) -> dict[str, Any]:
    def stock_load(file: str, safely: bool) -> Any:
        return _module("plugins").TorchCheckpointIO().load_checkpoint(file, weights_only=safely)

    queue.wait()
    where = files.normalized(path)
    checkpoint = loading.load_file(where, weights_only, stock_load)
    if checkpoint is None:
        checkpoint = loading.load(where, **options)
        hparams.bring_back(checkpoint, _module("utilities").AttributeDict)
    return checkpoint


class CheckpointIO(_StockIO):  # type: ignore[misc]
    """Saves each checkpoint as a folder, whole or not at all. It also loads Lightning's own files.

    compress: as for `ckpt.save`.
    background: return once the values are copied. An error is raised by the next call.
    """

    def __init__(self, *, compress: _save.Compression = "fast", background: bool = False) -> None:
        _save.options_for(compress, overwrite=True)
        self._compress, self._background = compress, background
        self._started_step: Any = None
        self._warned: set[str] = set()

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Path, storage_options: Any = None
    ) -> None:
        tree, where = self._prepare(checkpoint, storage_options), files.normalized(path)
        step = checkpoint.get("global_step")
        if step is not None and step == self._started_step and queue.is_busy():
            # `save_last` follows each save at once, and would otherwise wait for it.
            copy, self._started_step = loading.copied(tree, "cpu"), None
            queue.add(lambda: self._write(copy, files.draft_for(where), LOCAL, True)())
            return
        queue.wait()
        self._save(tree, files.draft_for(where), LOCAL, leads=True)
        self._started_step = step

    def load_checkpoint(
        self, path: Path, map_location: Any = None, weights_only: bool | None = None
    ) -> dict[str, Any]:
        """No code in a file is run, unless `weights_only` is False and Lightning saved it."""
        checkpoint, device = _load(path, weights_only), loading.device_for(map_location)
        return loading.copied(checkpoint, device) if device else checkpoint

    def remove_checkpoint(self, path: Path) -> None:
        """This takes place only once the saves before it are committed."""
        where = files.normalized(path)
        if queue.is_busy():
            queue.add(lambda: files.remove(where))
        else:
            files.remove(where)

    def teardown(self) -> None:
        """Waits for background saves. `Trainer.fit` ends with this, and so does the process."""
        queue.wait()

    def _prepare(self, checkpoint: dict[str, Any], storage_options: Any) -> Any:
        if storage_options is not None:
            raise TypeError(
                "storage_options is not supported: an object store's settings come from the "
                "environment"
            )
        tree = hparams.simplify(checkpoint)
        if names := {name_of(path) for path in hparams.omitted(tree)} - self._warned:
            self._warned |= names
            warnings.warn(
                "these cannot be stored without pickling, so only their names are. Resuming does "
                "not need them, and load_from_checkpoint takes them as arguments. Pass `ignore` to "
                f"save_hyperparameters, or see ckpt.register: {some(sorted(names))}",
                SaveWarning,
                stacklevel=3,
            )
        return tree

    def _write(
        self, tree: Any, draft: files.Draft, group: Any, leads: bool, write: Any = _save.save
    ) -> Callable[[], None]:
        """Returns what ends the save."""
        result = write(
            draft.folder, tree, compress=self._compress, overwrite=draft.overwrite, group=group
        )

        def finish() -> None:
            if write is save_async:
                result.wait()
            if leads:
                draft.publish()

        return finish

    def _save(self, tree: Any, draft: files.Draft, group: Any, leads: bool) -> None:
        if not self._background:
            self._write(tree, draft, group, leads)()
            return
        if leads:
            files.guard_links(draft.path)
        queue.add(self._write(tree, draft, group, leads, save_async))


if _HAS_LIGHTNING and importlib.util.find_spec("lightning_fabric"):
    _module("plugins", "lightning_fabric").CheckpointIO.register(CheckpointIO)


class StrategyMixin:
    """For a subclass of Lightning's ModelParallelStrategy or FSDPStrategy, as its first base.

    Each rank saves its own shards, with the settings of the Trainer's `CheckpointIO` plug-in.
    """

    def _ckpt_io(self: Any) -> CheckpointIO:
        if not isinstance(self.checkpoint_io, CheckpointIO):
            self.checkpoint_io = CheckpointIO()
        io: CheckpointIO = self.checkpoint_io
        return io

    def save_checkpoint(
        self: Any, checkpoint: dict[str, Any], filepath: Path, storage_options: Any = None
    ) -> None:
        io, leads = self._ckpt_io(), self.is_global_zero
        shards = {key: checkpoint[key] for key in _SHARDED_KEYS if key in checkpoint}
        holds_a_part = not leads and bool(shards.get("state_dict"))
        if not self.reduce_boolean_decision(holds_a_part, all=False):
            if leads:  # the strategy has gathered the whole state here
                io.save_checkpoint(checkpoint, filepath, storage_options)
            return
        shards = apply_to_collection(shards, ShardedTensor, of_sharded_tensor)
        tree = io._prepare(checkpoint | shards if leads else shards, storage_options)
        queue.wait()
        draft = self.broadcast(files.draft_for(files.normalized(filepath)) if leads else None)
        io._save(tree, draft, WORLD, leads)

    def load_checkpoint(
        self: Any, checkpoint_path: Path, weights_only: bool | None = None
    ) -> dict[str, Any]:
        queue.wait()
        path = self.broadcast(files.normalized(checkpoint_path))
        stock: Any = super()
        if os.path.isfile(path) or files.is_stock_shards(path):
            checkpoint: dict[str, Any] = stock.load_checkpoint(path, weights_only=weights_only)
            return checkpoint
        checkpoint = _load(path, weights_only, skip=_SHARDED_KEYS)
        tree = {"state_dict": self.model}
        if self.lightning_module.trainer.state.fn == "fit" and "lr_schedulers" in checkpoint:
            tree["optimizer_states"] = list(self.optimizers)
        strict = self.lightning_module.strict_loading
        report = restore(path, tree, strict=False, cast=True, group=WORLD)
        left_over = [name for name in report.unconsumed if name.partition("/")[0] in tree]
        if strict and (names := report.unmatched + left_over):
            raise MismatchError(f"{path}: these are missing or left over: {some(names)}")
        return checkpoint

    def remove_checkpoint(self: Any, filepath: Path) -> None:
        if self.is_global_zero:
            self._ckpt_io().remove_checkpoint(filepath)

    def teardown(self: Any) -> None:
        stock: Any = super()
        try:
            queue.wait()
        finally:
            stock.teardown()


class FSDPStrategy(StrategyMixin, _StockFSDP):  # type: ignore[misc]
    """Lightning's strategy for the first FSDP, which by itself bypasses plug-ins."""


class ModelParallelStrategy(StrategyMixin, _StockModelParallel):  # type: ignore[misc]
    """Lightning's strategy for FSDP2 and tensor parallelism, which by itself bypasses plug-ins."""


def _package_of(cls: Any) -> str:
    for base in cls.__mro__ if isinstance(cls, type) else ():
        if (
            base.__name__ in ("LightningModule", "LightningDataModule")
            and ".core." in base.__module__
        ):
            return base.__module__.partition(".core.")[0]
    raise TypeError(f"the class must be a LightningModule or a LightningDataModule, not {cls!r}")


def load_from_checkpoint(
    cls: type[T],
    checkpoint_path: Path,
    /,
    map_location: Any = None,
    strict: bool | None = None,
    weights_only: bool | None = None,
    **kwargs: Any,
) -> T:
    """As `cls.load_from_checkpoint`, which cannot read a folder. The module is on the CPU unless
    `map_location` says otherwise.

    kwargs: replace stored hyperparameters, and give those that were not stored.
    """
    package, kind = _package_of(cls), cast(Any, cls)
    checkpoint = _load(checkpoint_path, weights_only, cls=cls)
    defaults = hparams.missing(checkpoint, cls)
    if names := [name for name, value in defaults.items() if value is None and name not in kwargs]:
        raise MismatchError(
            f"{os.fsdecode(checkpoint_path)}: these hyperparameters could not be stored, so pass "
            f"them as arguments: {some(names)}"
        )
    kwargs = defaults | kwargs
    checkpoint = _module("utilities.migration", package).migrate_checkpoint(checkpoint)[0]
    checkpoint.setdefault(kind.CHECKPOINT_HYPER_PARAMS_KEY, {}).update(kwargs)
    if issubclass(cls, _module("core", package).LightningModule):
        kwargs["strict"] = strict
    result = _module("core.saving", package)._load_state(cls, checkpoint, **kwargs)
    device = loading.device_for(map_location)
    return cast(T, result.to(device) if device and hasattr(result, "to") else result)

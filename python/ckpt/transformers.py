"""Transformers' Trainer, with checkpoints that are atomic, checksummed and saved in the background.

    from ckpt.transformers import Trainer

Tested with Transformers 5.27. The import fails if a private method that this needs has changed.
"""

import copy
import functools
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import transformers

import ckpt
from ckpt import _paths
from ckpt._huggingface import _adapters, _job, _resume, _saver, _stock
from ckpt._huggingface._series import (
    Entry,
    Kind,
    Series,
    doubts,
    newest_first,
    remove_companions,
    warn_of_two,
)

__all__ = ["Trainer", "TrainerMixin"]

_stock.check_methods(transformers.Trainer)

_LOCAL_OUTPUT = "trainer_output"  # Transformers' default
_NEVER_CALLED = ("_save_optimizer_and_scheduler", "_save_scaler", "_save_rng_state")
_NOT_PASSED_ON = (
    *("_save_checkpoint", "_load_from_checkpoint", "_load_optimizer_and_scheduler"),
    *("_load_scaler", "_load_rng_state", "_load_best_model"),
)


class TrainerMixin(transformers.Trainer):  # type: ignore[misc]
    """Gives any subclass of Transformers' Trainer our checkpoints:

        class Trainer(transformers.Seq2SeqTrainer, TrainerMixin): ...

    `output_dir` may be a URL. Set the two attributes on the class or on a trainer.
    """

    save_in_background: bool = True
    """Training goes on while a copy of the state is written. The copy takes host memory."""
    save_compression: str | int = "fast"
    """As `compress` in `ckpt.save`."""

    # Scripts look at its parameters.
    @functools.wraps(transformers.Trainer.__init__)  # type: ignore[misc]
    def __init__(self, *args: Any, **options: Any) -> None:
        self.__url: str | None = None
        args = tuple(map(self.__with_local_output, args))
        options = {name: self.__with_local_output(value) for name, value in options.items()}
        with _stock.allowing_sharded_models([*args, *options.values()]):
            super().__init__(*args, **options)
        _job.require_supported(self.accelerator, "transformers.Trainer")
        _job.require_shared(self.accelerator, self.__folder(None), self.args.save_on_each_node)
        self.__source: _resume.Source | None = None
        self.__series: Series | None = None
        self.__peft_names: set[str] | None = None
        self.__processor_files: dict[str, bytes] | None = None
        self.__saved_steps: set[int] = set()
        self.__preemption: _stock.Preemption | None = None
        self.__warn_of_overrides()
        for index, callback in enumerate(callbacks := self.callback_handler.callbacks):
            if type(callback).__name__ == "JITCheckpointCallback":
                callbacks[index] = self.__preemption = _stock.Preemption(callback, self.accelerator)

    def __with_local_output(self, value: Any) -> Any:
        """Transformers would take a URL for a local folder, and its logs need one."""
        if isinstance(value, transformers.TrainingArguments) and _paths.is_url(value.output_dir):
            self.__url, value = os.fsdecode(value.output_dir), copy.copy(value)
            value.output_dir = _LOCAL_OUTPUT
            _paths.names_in(self.__url)  # so that a wrong URL fails now, not at the first save
        return value

    def __warn_of_overrides(self) -> None:
        order = type(self).__mro__
        for index, kind in enumerate(order[: order.index(transformers.Trainer)]):
            behind = index > order.index(TrainerMixin)
            for name in vars(kind).keys() & {*_NEVER_CALLED, *(_NOT_PASSED_ON if behind else ())}:
                remedy = (
                    "save that state in _save_checkpoint() or in a callback"
                    if name in _NEVER_CALLED
                    else f"list {kind.__name__} before TrainerMixin among the bases"
                )
                message = f"{kind.__name__}.{name}() is not called for ckpt's checkpoints: {remedy}"
                _job.warn(message, ckpt.SaveWarning)

    def __folder(self, trial: Any) -> str:
        local: str = os.fsdecode(self._get_output_dir(trial))
        if self.__url is None:
            return local
        return self.__url + local.removeprefix(self.args.output_dir)

    def __on_first(self, function: Callable[[], _job.T]) -> _job.T:
        return _job.on_first_process(self.accelerator, function)

    def __training_state(self) -> dict[str, Any]:
        parts = {
            "optimizer": _job.unwrapped(self.optimizer),
            "scheduler": _job.unwrapped(self.lr_scheduler),
            "scaler": self.accelerator.scaler,
        }
        return {name: part for name, part in parts.items() if part is not None}

    # Saving

    def wait_for_checkpoint(self) -> None:
        """Returns once the last checkpoint is committed and synced, or raises what went wrong.

        `train` does this before it returns. Call it in an `on_save` that reads the checkpoint.
        """
        _saver.wait()

    def __model_to_save(self) -> Any:
        if not _adapters.has_adapters(self.model):
            return self.model
        if self.__peft_names is None:
            self.__peft_names = _adapters.names_that_peft_saves(self.model)
        return _adapters.tree_of(self.model, self.__peft_names)

    def __tree_to_save(self) -> dict[str, Any]:
        tree = {"model": self.__model_to_save(), "step": self.state.global_step}
        if not self.args.save_only_model:
            tree |= self.__training_state() | {"random": _job.random_states(self.args.device)}
        if self.accelerator.is_main_process:  # the others' differ, in the times that they logged
            tree["trainer_state"] = _stock.state_text(self)
        return tree

    def __assets(self) -> dict[str, bytes]:
        """With these, `ckpt.export` makes a folder for `from_pretrained`."""
        model = self.accelerator.unwrap_model(self.model, keep_torch_compile=False)
        if not isinstance(model, transformers.PreTrainedModel) or _adapters.has_adapters(model):
            return {}
        if self.__processor_files is None:  # a large tokenizer takes a second to save
            self.__processor_files = _stock.processor_files(self)
        return self.__processor_files | _stock.configuration_files(model)

    def __prepare(self, series: Series, path: str, assets: dict[str, bytes]) -> dict[str, str]:
        """On the first process. Fills `assets`, and returns the metadata."""
        assets |= self.__assets()
        if (kind := series.kind_of(path)) is Kind.STOCK:
            warn_of_two(path, "Transformers", ckpt.SaveWarning)
        elif kind is Kind.OURS:
            series.refuse_other_run(path)
            # After a kill, the old one would pass for the user's edit.
            remove_companions(path, [_stock.STATE_FILE])
        return series.next_metadata()

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        _saver.wait()
        if self.hp_search_backend is None and trial is None:
            self.store_flos()
        if self.__series is None or self.__series.folder != self.__folder(trial):
            self.__series = _resume.series_in(self.__folder(trial))
        series, limit = self.__series, self.args.save_total_limit or 0
        path = series.path_of(self.state.global_step)
        self.__saved_steps.add(self.state.global_step)
        if self.state.best_global_step in self.__saved_steps:
            self.state.best_model_checkpoint = series.path_of(self.state.best_global_step)
        kept = [path, self.state.best_model_checkpoint or path]
        tree = self.__tree_to_save()
        state, assets = tree.get("trainer_state"), dict[str, bytes]()

        def finish() -> None:
            if state and not _paths.is_url(path):
                _stock.write_state(path, state)
            if state and limit > 0:
                series.rotate(limit, kept, [_stock.STATE_FILE])
                series.clear_killed_before(path)

        _saver.save(
            *(path, tree, finish, self.save_in_background),
            metadata=self.__on_first(lambda: self.__prepare(series, path, assets)),
            assets=assets,
            compress=self.save_compression,
            overwrite=True,
            group=_job.group_of(self.accelerator),
        )
        if not _paths.is_url(path):
            os.makedirs(path, exist_ok=True)  # callbacks put their own files there
        self.__hand_over(path)

    def __hand_over(self, path: str) -> None:
        """To those that need the checkpoint's files at once."""
        pushing = self.args.push_to_hub and self.args.hub_strategy != "end"
        uploading = any(map(_stock.uploads_checkpoints, self.callback_handler.callbacks))
        if pushing or uploading or not self.is_in_train:
            _saver.wait()
        if pushing:
            self.save_model(self.args.output_dir, _internal_call=True)
            self._push_from_checkpoint(path)

    def _finalize_training(self, trial: Any, num_train_samples: int, start_time: float) -> Any:
        _saver.wait()
        self.accelerator.wait_for_everyone()
        best, series = self.state.best_model_checkpoint, _resume.series_in(self.__folder(trial))
        if not best or self.args.save_total_limit != 1:
            return super()._finalize_training(trial, num_train_samples, start_time)
        # Transformers would remove all other folders, whatever they hold, and fail on a URL.
        self.args.save_total_limit = None
        try:
            output = super()._finalize_training(trial, num_train_samples, start_time)
        finally:
            self.args.save_total_limit = 1
        if not (self.__preemption and self.__preemption.has_stopped):
            self.__on_first(lambda: series.rotate(1, [best], [_stock.STATE_FILE]))
        return output

    def save_model(self, output_dir: Any = None, _internal_call: bool = False) -> None:
        """As in Transformers, for `from_pretrained`. The folder may be a URL."""
        folder = self.__url if output_dir is None else output_dir
        if folder is None or not _paths.is_url(folder):
            super().save_model(output_dir, _internal_call)
            return
        with tempfile.TemporaryDirectory(prefix="ckpt-") as local:
            super().save_model(local, _internal_call=True)
            self.__on_first(lambda: _upload(Path(local), os.fsdecode(folder)))
        if self.args.push_to_hub and not _internal_call:
            super().save_model(self.args.output_dir)

    # Resuming

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **options: Any) -> Any:
        """As in Transformers. `resume_from_checkpoint` is True for the newest whole checkpoint in
        `output_dir`, or the path or URL of a checkpoint or of a folder of them. Checkpoints that
        Transformers' own Trainer saved count too.
        """
        self.__series = self.__peft_names = self.__processor_files = None
        self.__saved_steps = set()
        run = functools.partial(self.__run, args, options)
        if resume_from_checkpoint is None or resume_from_checkpoint is False:
            return run(None)
        entries, warning = self.__on_first(
            lambda: _resume.choices(resume_from_checkpoint, self.__folder(None))
        )
        newest, *older = newest_first(entries)
        for message in filter(None, [warning, *doubts(newest, entries)]):
            _job.warn(message)
        while True:
            try:
                return self.__resume(newest, run)
            except _Damaged as damaged:
                if not older:
                    raise damaged.error from None
                _job.warn(f"{damaged.error}: resuming from {older[0].path} instead")
                newest, *older = older

    def __run(self, args: tuple[Any, ...], options: dict[str, Any], folder: str | None) -> Any:
        try:
            return super().train(folder, *args, **options)
        finally:
            _saver.wait()

    def __resume(self, entry: Entry, run: Callable[[str], Any]) -> Any:
        if entry.kind is Kind.STOCK:
            return run(entry.path)
        try:
            self.__source = self.__on_first(lambda: _resume.read(entry.path))
        except ckpt.DamagedError as error:
            raise _Damaged(error) from None
        try:
            with _resume.folder_with_state(self.__source) as folder:
                return run(folder)
        finally:
            self.__source = None

    def __restore(self, path: str, names: list[str], parts: dict[str, Any], only: Any) -> None:
        """The model is always in the tree, as the optimizer's slots are named for it."""
        model = self.model
        if _adapters.has_adapters(model):
            model = _adapters.tree_of(model, {name.removeprefix("model/") for name in names})
        group = _job.group_of(self.accelerator)
        ckpt.restore(path, {"model": model, **parts}, only=only, group=group)

    def __restore_source(self, source: _resume.Source, parts: dict[str, Any], only: Any) -> None:
        try:
            self.__restore(source.path, source.names, parts, only)
        except ckpt.DamagedError as error:
            if self.neftune_noise_alpha is not None:
                self.neftune_hook_handle.remove()  # the next attempt adds it again
            raise _Damaged(error) from None

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: Any = None) -> None:
        if self.__source:
            self.__restore_source(self.__source, {}, "model")
        elif (
            _resume.series_in("").kind_of(path := os.fsdecode(resume_from_checkpoint)) is Kind.OURS
        ):
            self.__restore(path, _job.stored_names(path), {}, "model")
        else:
            super()._load_from_checkpoint(resume_from_checkpoint, model)

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        """Also reads the scaler and the random states, so that all damage is met before a step."""
        if (source := self.__source) is None:
            super()._load_optimizer_and_scheduler(checkpoint)
            return
        self.__find_best(source)
        if "optimizer" not in (stored := _job.parts_among(source.names)):
            _job.warn(
                f"{source.path} was saved with save_only_model, so the optimizer, the scheduler "
                "and the random generators start afresh"
            )
            return
        parts = self.__training_state() | {"random": ckpt.PerReplica(None)}
        self.__restore_source(source, parts, sorted(stored & parts.keys()))
        source.random = parts["random"].value

    def __find_best(self, source: _resume.Source) -> None:
        """Transformers forgets a best checkpoint at a URL, or in a folder that has moved."""
        series = _resume.series_in(os.path.dirname(source.path.rstrip("/")))
        saved = source.state.get("best_model_checkpoint")
        if saved and self.state.best_model_checkpoint is None:
            paths = [saved, os.path.join(series.folder, os.path.basename(saved))]
            whole = (path for path in paths if series.kind_of(path) is not Kind.UNFINISHED)
            self.state.best_model_checkpoint = self.__on_first(lambda: next(whole, None))

    def _load_scaler(self, checkpoint: str | None) -> None:
        if self.__source is None:
            super()._load_scaler(checkpoint)

    def _load_rng_state(self, checkpoint: str | None) -> None:
        if self.__source is None:
            super()._load_rng_state(checkpoint)
        else:
            _job.set_random_states(self.__source.random, self.args.device)

    def _load_best_model(self) -> None:
        path = self.state.best_model_checkpoint
        if _resume.series_in("").kind_of(path) is Kind.STOCK:
            super()._load_best_model()
        else:
            self.__restore(path, _job.stored_names(path), {}, "model")


class Trainer(TrainerMixin):
    """Takes the place of `transformers.Trainer`. See `TrainerMixin`."""


class _Damaged(Exception):
    """The checkpoint to resume from is damaged, and training has not begun."""

    def __init__(self, error: ckpt.DamagedError) -> None:
        self.error = error


def _upload(local: Path, url: str) -> None:
    """Publishes what `save_pretrained` wrote. Each further adapter has a folder of its own."""
    assets = {}
    for path in sorted(local.iterdir()):
        if path.is_dir():
            _upload(path, os.path.join(url, path.name))
        elif ".safetensors" not in path.name:
            assets[path.name] = path.read_bytes()
    weights = [*local.glob("*.safetensors.index.json"), *local.glob("*.safetensors")]
    if weights:
        name = weights[0].name.removesuffix(".index.json")
        ckpt.export(weights[0], os.path.join(url, name), assets=assets, overwrite=True)
    elif assets:
        message = f"{url} has no weights, so these were not uploaded: {', '.join(assets)}"
        _job.warn(message, ckpt.SaveWarning)

"""What the plug-in relies on in Transformers' own Trainer and its folders."""

import contextlib
import copy
import dataclasses
import inspect
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import transformers

TESTED = "5.27"
PREFIX = "checkpoint-"
STATE_FILE = "trainer_state.json"

# Private methods that the plug-in overrides or calls, with their parameters.
_METHODS = {
    "_save_checkpoint": ("model", "trial"),
    "_load_from_checkpoint": ("resume_from_checkpoint", "model"),
    "_load_optimizer_and_scheduler": ("checkpoint",),
    "_load_scaler": ("checkpoint",),
    "_load_rng_state": ("checkpoint",),
    "_load_best_model": (),
    "_finalize_training": ("trial", "num_train_samples", "start_time"),
    "_get_output_dir": ("trial",),
    "_push_from_checkpoint": ("checkpoint_folder",),
}


def check_methods(trainer: type) -> None:
    """An override of a method that was renamed would never be called, and nothing would show it."""
    for name, parameters in _METHODS.items():
        method = getattr(trainer, name, None)
        if not method or tuple(inspect.signature(method).parameters)[1:] != parameters:
            raise ImportError(
                f"ckpt.transformers needs Trainer.{name}({', '.join(parameters)}), which "
                f"Transformers {transformers.__version__} lacks: it is tested with {TESTED}"
            )


@contextlib.contextmanager
def allowing_sharded_models(arguments: list[Any]) -> Iterator[None]:
    """Around `Trainer.__init__`. It refuses to save the optimizer of a model that was loaded with
    a `DistributedConfig`, as its own files cannot hold that."""
    sharded = any(getattr(it, "is_distributed_loading_by_transformers", False) for it in arguments)
    args = next((it for it in arguments if isinstance(it, transformers.TrainingArguments)), None)
    if not sharded or args is None or args.save_only_model:
        yield
        return
    args.save_only_model = True
    try:
        yield
    finally:
        args.save_only_model = False


def state_in(path: str) -> Any:
    """The contents of a folder's state file; None if that is absent or cut short."""
    try:
        with open(os.path.join(path, STATE_FILE), encoding="utf-8") as file:
            return json.load(file)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None


def write_state(path: str, text: str) -> None:
    """As Transformers lays it out. A kill can cut it short, but the checkpoint has the original."""
    with open(os.path.join(path, STATE_FILE), "w", encoding="utf-8") as file:
        file.write(json.dumps(json.loads(text), indent=2, sort_keys=True) + "\n")


def is_whole(path: str, names: list[str]) -> bool:
    """Transformers writes the state file last. Alone, that is what is left of a save of ours."""
    if "checkpoint-is-incomplete.txt" in names:
        return False
    has_tensors = any(name.endswith((".safetensors", ".bin", ".pt", "_fsdp_0")) for name in names)
    return has_tensors and state_in(path) is not None


def state_text(trainer: Any) -> str:
    """The trainer's state, with that of its callbacks as it is now."""
    states: dict[str, list[Any]] = {}
    for callback in [*trainer.callback_handler.callbacks, trainer.control]:
        if isinstance(callback, transformers.trainer_callback.ExportableState):
            states.setdefault(type(callback).__name__, []).append(callback.state())
    state = trainer.state
    state.stateful_callbacks |= {k: each if each[1:] else each[0] for k, each in states.items()}
    # dataclasses.asdict() would copy the whole log, while training waits.
    fields = {field.name: getattr(state, field.name) for field in dataclasses.fields(state)}
    return json.dumps(fields)


def configuration_files(model: Any) -> dict[str, bytes]:
    """Those that `save_pretrained` writes beside the weights."""
    config = copy.deepcopy(model.config)
    config.architectures, config.dtype = [type(model).__name__.removeprefix("FSDP")], model.dtype
    configs = {"config.json": config}
    if model.can_generate():
        configs["generation_config.json"] = model.generation_config
    return {name: each.to_json_string().encode() for name, each in configs.items()}


def processor_files(trainer: Any) -> dict[str, bytes]:
    """Of the tokenizer or the like, which Transformers saves with each checkpoint."""
    processor = trainer.processing_class
    if processor is None:
        processor = getattr(trainer.data_collator, "tokenizer", None)
    if processor is None:
        return {}
    with tempfile.TemporaryDirectory(prefix="ckpt-") as folder:
        processor.save_pretrained(folder)
        files = (file for file in Path(folder).rglob("*") if file.is_file())
        return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def uploads_checkpoints(callback: Any) -> bool:
    """Whether it is one of the trackers that send the checkpoint's folder away in `on_save`."""
    on_save = getattr(type(callback), "on_save", None)
    if not getattr(on_save, "__module__", "").startswith("transformers.integrations"):
        return False
    setting = getattr(callback, "_log_model", getattr(callback, "_log_artifacts", True))
    return setting not in (False, "false", "end")


class Preemption(transformers.TrainerCallback):  # type: ignore[misc]
    """Stands in for the callback of `enable_jit_checkpoint`, whose processes each save when their
    own signal comes, even in the middle of a step. Here all save at the end of one step."""

    def __init__(self, stock: Any, accelerator: Any) -> None:
        self._stock, self._accelerator = stock, accelerator
        self.has_stopped = False

    def on_step_end(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        if self._stock.jit_manager.is_checkpoint_requested:
            self._stock.jit_manager.is_checkpoint_requested = False
            self._accelerator.set_trigger()
        self.has_stopped = self._accelerator.check_trigger()
        if self.has_stopped:
            control.should_save = control.should_training_stop = True

    def on_train_end(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        self._stock.on_train_end(args, state, control, **others)

"""The part of a PEFT model that a checkpoint needs: all but the frozen base."""

from collections.abc import Collection
from typing import Any

from ckpt._frameworks import _fsdp
from ckpt._frameworks._modules import cleaner


def has_adapters(model: Any) -> bool:
    """The first FSDP mixes adapters and base in flat parameters, so its models are saved whole."""
    return bool(getattr(model, "peft_config", None)) and not _fsdp.wrappers_in(model)


def _entries(model: Any) -> dict[str, Any]:
    """The parameters themselves, so that an optimizer's slots are named for them."""
    state, clean = model.state_dict(keep_vars=True), cleaner(model)
    return {clean(name): value for name, value in state.items()}


def _is_trained(name: str, value: Any) -> bool:
    statistics = (".running_mean", ".running_var", ".num_batches_tracked")
    return getattr(value, "requires_grad", False) or name.endswith(statistics)


def names_that_peft_saves(model: Any) -> set[str]:
    """With frozen adapters, and embeddings that were resized. This may ask the Hub, so is slow."""
    from peft import get_peft_model_state_dict

    saved = {
        name
        for adapter in model.peft_config
        for name in get_peft_model_state_dict(model, adapter_name=adapter, unwrap_compiled=True)
    }
    adapters = set(model.peft_config)
    return {name for name in _entries(model) if name in saved or adapters & set(name.split("."))}


def tree_of(model: Any, names: Collection[str]) -> dict[str, Any]:
    """All that training changes, and `names`."""
    entries = _entries(model).items()
    return {name: value for name, value in entries if name in names or _is_trained(name, value)}

"""Makes the files of raw bytes behind the workloads. Each is made once, and kept."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .source import Entry, Source
from .worker import Worker, running

Tensors = Iterator[tuple[str, Any]]
ADAM_STEPS = 20


def _normal() -> Tensors:
    import torch

    torch.manual_seed(0)
    for index in range(128):
        yield f"layers.{index}.weight", torch.empty(1024, 4096).normal_(0, 0.02)


def _gpt2() -> Tensors:
    """The parameters alone. The published file also has attention masks, which flatter a codec."""
    from transformers import AutoModelForCausalLM

    yield from AutoModelForCausalLM.from_pretrained("openai-community/gpt2").named_parameters()


def _adam() -> Tensors:
    """distilgpt2, trained a little on Python's language reference."""
    from pydoc_data.topics import topics

    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").train()
    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    tokens = tokenizer(" ".join(" ".join(topics.values()).split()), verbose=False)["input_ids"]
    optimizer = torch.optim.Adam(model.parameters(), lr=5e-5)
    for batch in torch.tensor(tokens[: ADAM_STEPS * 128]).view(ADAM_STEPS, 1, 128):
        optimizer.zero_grad()
        model(batch, labels=batch).loss.backward()
        optimizer.step()
    for name, parameter in model.named_parameters():
        yield f"model.{name}", parameter
        for slot, value in optimizer.state[parameter].items():
            yield f"optimizer.{name}.{slot}", value


_MAKERS: dict[str, Callable[[], Tensors]] = {"normal": _normal, "gpt2": _gpt2, "adam": _adam}


def write(name: str, dtype: str, file: Path) -> None:
    import torch

    entries = []
    with file.open("wb") as stream:
        for key, tensor in _MAKERS[name]():
            entries.append(Entry(key, tuple(tensor.shape), stream.tell()))
            stream.write(
                tensor.detach().to(getattr(torch, dtype)).ravel().view(torch.uint8).numpy()
            )
    file.with_suffix(".json").write_text(json.dumps(entries))


def fetch(name: str, dtype: str, cache: Path) -> Source:
    file = cache / f"{name}-{dtype}.bin"
    index = file.with_suffix(".json")
    if not index.exists():
        with running([Worker(file.name, "datasets:write", name, dtype, file)]):
            pass
    entries = [Entry(key, tuple(shape), at) for key, shape, at in json.loads(index.read_text())]
    return Source(file, dtype, entries)

"""Fine-tunes distilgpt2 with AdamW, and keeps snapshots of it. That takes a few minutes."""

from pathlib import Path
from pydoc_data.topics import topics

import torch
from safetensors.torch import save_file

MODEL = "distilbert/distilgpt2"
TOKENS = 64
WARM_UP = 10  # Adam's first steps move every weight by the whole rate, and later ones do not
RUNS = {"1e-6": 1, "2e-5": 50}  # for each rate, the steps between its two snapshots


def keep(model: torch.nn.Module, optimizer: torch.optim.Optimizer, stem: Path) -> None:
    """The weights in bfloat16, and the first block's training state in float32."""
    weights, state = {}, {}
    for name, parameter in model.named_parameters():
        weights[name] = parameter.detach().bfloat16()
        if ".h.0." in name:
            state[name] = parameter.detach()
            state |= {f"{name}.{slot}": value for slot, value in optimizer.state[parameter].items()}
    save_file(state, f"{stem}-state.safetensors")
    save_file(weights, f"{stem}-weights.safetensors")


def fine_tune(rate: str, apart: int, folder: Path) -> None:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_pretrained(MODEL).train()
    text = " ".join(" ".join(topics.values()).split())
    tokens = AutoTokenizer.from_pretrained(MODEL)(text, verbose=False)["input_ids"]
    optimizer = torch.optim.AdamW(model.parameters(), lr=float(rate), fused=True)
    steps = WARM_UP + apart
    for step, batch in enumerate(torch.tensor(tokens[: steps * TOKENS]).view(steps, 1, TOKENS), 1):
        optimizer.zero_grad()
        model(batch, labels=batch).loss.backward()
        optimizer.step()
        if step in (WARM_UP, steps):
            keep(model, optimizer, folder / f"{rate}-{'old' if step == WARM_UP else 'new'}")


def make_snapshots(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for rate, apart in RUNS.items():
        if not (folder / f"{rate}-new-weights.safetensors").exists():
            fine_tune(rate, apart, folder)

"""Trains a language model with FSDP2, and resumes by itself on any number of ranks.

    torchrun --nproc-per-node 2 examples/fsdp2.py run --steps 4
    torchrun --nproc-per-node 3 examples/fsdp2.py run --steps 8
    python examples/fsdp2.py run --steps 12

The default model needs the transformers package; `--model tiny` does not. The text is this file.
After each save and restore it prints a hash of every parameter and optimizer slot.
"""

import argparse
import hashlib
import importlib
import os
import signal
from pathlib import Path
from typing import Any

import ckpt
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor

BATCH, LENGTH = 2, 32


def build(name: str) -> tuple[Any, list[Any], Any]:
    """The model, the blocks to shard one by one, and the text as tokens."""
    text = Path(__file__).read_text()
    if name != "tiny":
        transformers = importlib.import_module("transformers")
        model = transformers.AutoModelForCausalLM.from_pretrained(name).train()
        tokens = transformers.AutoTokenizer.from_pretrained(name)(text, verbose=False).input_ids
        return model, list(model.transformer.h), torch.tensor(tokens)
    nn = torch.nn
    blocks = [
        nn.Sequential(nn.Linear(a, b), nn.GELU(), nn.Dropout(0.1)) for a, b in ((10, 2), (2, 10))
    ]
    model = nn.Sequential(nn.Embedding(256, 10), *blocks, nn.Linear(10, 256))
    model[-1].weight = model[0].weight
    return model, blocks, torch.tensor(list(text.encode()))


def loss_of(model: Any, tokens: Any, data: Any) -> Any:
    starts = torch.randint(len(tokens) - LENGTH, (BATCH, 1), generator=data)
    batch = tokens[starts + torch.arange(LENGTH + 1)]
    output = model(batch[:, :-1])
    logits = getattr(output, "logits", output)
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten())


def fingerprint(model: Any, optimizer: Any) -> str:
    digest = hashlib.sha256()
    for _, parameter in sorted(model.named_parameters()):
        for tensor in (
            parameter,
            *(slot for _, slot in sorted(optimizer.state[parameter].items())),
        ):
            whole = tensor.full_tensor() if isinstance(tensor, DTensor) else tensor
            digest.update(whole.detach().numpy().tobytes())
    return digest.hexdigest()[:16]


def train(folder: str, name: str, steps: int, save_steps: int) -> None:
    rank = dist.get_rank() if dist.is_initialized() else 0

    def log(message: str) -> None:
        if rank == 0:
            print(message, flush=True)

    torch.manual_seed(0)
    model, blocks, tokens = build(name)
    if dist.is_initialized():
        mesh = init_device_mesh("cpu", (dist.get_world_size(),))
        for module in (*blocks, model):
            fully_shard(module, mesh=mesh)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, total_iters=10)
    torch.manual_seed(1 + rank)
    data = torch.Generator().manual_seed(1000 + rank)

    state = {
        "model": model,
        "optimizer": optimizer,
        "scheduler": scheduler,
        "random": ckpt.PerReplica({"dropout": torch.default_generator, "data": data}),
    }
    with ckpt.Manager(folder, max_to_keep=3, save_steps=save_steps, background=True) as manager:
        signal.signal(signal.SIGTERM, lambda *_: manager.request_save())
        start = 0
        if report := manager.restore_latest(state):
            start = report.step or 0
            log(f"restored step {start}: state {fingerprint(model, optimizer)}")
        for step in range(start + 1, steps + 1):
            loss = loss_of(model, tokens, data)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            scheduler.step()
            log(f"step {step}: loss {loss.item()!r}")
            if manager.should_save(step) or step == steps:
                manager.save(step, state)
                log(f"saved step {step}: state {fingerprint(model, optimizer)}")
                if manager.save_requested:
                    break


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", help="where the steps are kept")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a GPT-2 model, or tiny")
    parser.add_argument("--steps", type=int, default=4, help="the step to train up to")
    parser.add_argument("--save-steps", type=int, default=2, help="save at multiples of this")
    arguments = parser.parse_args()
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
    train(arguments.folder, arguments.model, arguments.steps, arguments.save_steps)
    if dist.is_initialized():
        # Gloo's threads may still be freeing the last tensors, and would abort an exiting process.
        dist.barrier()
        dist.destroy_process_group()


if __name__ == "__main__":
    main()

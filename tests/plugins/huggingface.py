"""A tiny GPT-2 with dropout, its data, and ways to run and to kill a job that trains it."""

import multiprocessing
import os
import random
import signal

import ckpt
import numpy as np
import ranks
import torch
import transformers
from support import flip_a_bit, frozen

ranks.preload("ckpt.transformers", "ckpt.accelerate", "peft", "huggingface")

CONFIG = transformers.GPT2Config(
    vocab_size=32, n_positions=8, n_embd=16, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0
)
TOKENS = torch.randint(32, (24, 8), generator=torch.Generator().manual_seed(0))
DATA = [{"input_ids": row, "labels": row} for row in TOKENS]


class Noisy(transformers.GPT2LMHeadModel):
    """Its loss depends on all three global generators."""

    def forward(self, input_ids=None, labels=None, **others):
        output = super().forward(input_ids=input_ids, labels=labels)
        if self.training:
            output.loss = output.loss * (1 + random.random() + np.random.rand())
        return output


def new_model(seed=0):
    transformers.set_seed(seed)
    return Noisy(CONFIG)


def snapshot(model, optimizer, scheduler):
    return frozen([dict(model.state_dict()), optimizer.state_dict(), scheduler.state_dict()])


def join_job(rank):
    """Tells Accelerate what torchrun would."""
    size = str(torch.distributed.get_world_size())
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=size, LOCAL_WORLD_SIZE=size)
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="0")


def _die_saving(name, function, arguments):
    def deadly(save):
        def die(done, total):
            if done:
                os.kill(os.getpid(), signal.SIGKILL)

        return lambda path, tree, **options: save(
            path, tree, progress=path.endswith(name) and die, **options
        )

    ckpt.save, ckpt.save_async = deadly(ckpt.save), deadly(ckpt.save_async)
    function(*arguments)


def exit_code_of(function, *arguments):
    process = multiprocessing.get_context("forkserver").Process(target=function, args=arguments)
    process.start()
    process.join()
    return process.exitcode


def kill_while_saving(path, function, *arguments):
    assert exit_code_of(_die_saving, path.name, function, arguments) == -signal.SIGKILL
    assert list(path.glob("*.h5")) and not (path / "manifest.json").exists()


def damage(path, part):
    """Flips a bit of one variable under `part`, in a checkpoint that is not compressed."""
    values = ckpt.load(path, only=part, framework="numpy")
    while isinstance(values, dict):
        values = next(iter(values.values()))
    flip_a_bit(path, values)


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())

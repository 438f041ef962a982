"""How long a checkpoint holds up Transformers' Trainer: the stock one and ours, in turns.

Each turn trains distilgpt2 with AdamW and keeps one checkpoint. The pause is the time from the end
of a step that saves to the start of the next. A background save also slows the steps beside it, so
the cost is what a checkpoint adds to the whole period between two saves.
"""

import argparse
import contextlib
import io
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import ckpt.transformers
import torch
import transformers

ROOT = Path(__file__).resolve().parents[2]
TRAINERS = {"stock": transformers.Trainer, "ckpt": ckpt.transformers.Trainer}
WARM_UP = 3  # steps before the first save; all but the first show what a step takes


class Clock(transformers.TrainerCallback):  # type: ignore[misc]
    def __init__(self, saves: range) -> None:
        self.saves = saves
        self.begun: dict[int, float] = {}
        self.ended: dict[int, float] = {}

    def on_step_begin(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        self.begun[state.global_step + 1] = time.perf_counter()

    def on_step_end(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        if args.device.type != "cpu":
            torch.accelerator.synchronize()
        self.ended[state.global_step] = time.perf_counter()
        control.should_save = state.global_step in self.saves

    def pauses(self) -> list[float]:
        return [self.begun[step + 1] - self.ended[step] for step in self.saves]

    def costs(self) -> list[float]:
        plain, period = (self.ended[WARM_UP] - self.ended[1]) / (WARM_UP - 1), self.saves.step
        return [self.ended[n + period] - self.ended[n] - period * plain for n in self.saves]


def turn(kind: Any, model: Any, data: list[Any], options: argparse.Namespace) -> tuple[Clock, int]:
    """The times, and the size of the checkpoint."""
    clock = Clock(range(WARM_UP, WARM_UP + options.saves * options.period, options.period))
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        args = transformers.TrainingArguments(
            folder,
            max_steps=clock.saves.stop,
            per_device_train_batch_size=1,
            save_strategy="no",
            save_total_limit=1,
            use_cpu=not torch.accelerator.is_available(),
            disable_tqdm=True,
            report_to="none",
        )
        with contextlib.redirect_stdout(io.StringIO()):
            kind(model, args, train_dataset=data, callbacks=[clock]).train()
        return clock, sum(path.stat().st_size for path in Path(folder).glob("*/*"))


def spread(seconds: list[float]) -> str:
    return f"{statistics.median(seconds):.2f} ({min(seconds):.2f} to {max(seconds):.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--folder", type=Path, default=ROOT / "build", help="on the disk to test")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--saves", type=int, default=3, help="in each turn")
    parser.add_argument("--period", type=int, default=5, help="steps between saves")
    parser.add_argument("--tokens", type=int, default=32, help="in each step")
    options = parser.parse_args()

    transformers.logging.disable_progress_bar()
    model = transformers.AutoModelForCausalLM.from_pretrained(options.model)
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    tokens = tokenizer((ROOT / "docs/training.md").read_text(), verbose=False).input_ids
    rows = torch.tensor(tokens).unfold(0, options.tokens, options.tokens)
    data = [{"input_ids": row, "labels": row} for row in rows]

    clocks: dict[str, list[Clock]] = {name: [] for name in TRAINERS}
    sizes = {}
    for number in range(options.rounds):
        for name in sorted(TRAINERS, reverse=bool(number % 2)):
            clock, sizes[name] = turn(TRAINERS[name], model, data, options)
            clocks[name].append(clock)

    print(f"Seconds for each checkpoint: median (range) of {options.rounds * options.saves}")
    print(f"{'':8}{'pause':24}{'the first':12}{'cost':24}MiB")
    medians = {}
    for name, turns in clocks.items():
        pauses = [seconds for clock in turns for seconds in clock.pauses()]
        costs = [seconds for clock in turns for seconds in clock.costs()]
        medians[name] = statistics.median(pauses)
        first = pauses[0]  # in which ckpt also sets up the memory for its copy
        print(f"{name:8}{spread(pauses):24}{first:<12.2f}{spread(costs):24}{sizes[name] >> 20}")
    print(f"The pause is {medians['ckpt'] / medians['stock']:.2f} of the stock one.")


if __name__ == "__main__":
    main()

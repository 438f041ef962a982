"""What is saved, and by which systems unless others are asked for."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from . import datasets
from .source import Entry, Source
from .systems import CODE, PAUSE, PLAIN, SYSTEMS

Kind = Literal["plain", "alone", "pause", "reshard", "codec"]
MAIN = ("ckpt", "safetensors", "safetensors-pread", "torch", "dcp", "orbax", "tensorflow")
ALL = (*MAIN, "ckpt-none", "dcp-safetensors", "fio", "memcpy")
SLOWEST = ("orbax", "tensorflow")
CODECS = ("ckpt-codec", "zipnn")
LARGE, SMALL = (1024, 4096), (32, 64)


@dataclass(frozen=True)
class Workload:
    title: str
    systems: tuple[str, ...]
    dataset: str = "normal"
    dtype: str = "bfloat16"
    cut: tuple[int, tuple[int, ...]] | None = None  # so many tensors of this shape
    kind: Kind = "plain"  # "alone" is plain, in one round and with one process alive at a time
    rounds: int = 5
    charted: bool = True
    once: tuple[str, ...] = ()  # systems too slow to take part in every round

    @property
    def steps(self) -> tuple[str, ...]:
        return {"pause": PAUSE, "codec": CODE, "reshard": ("save", "cold")}.get(self.kind, PLAIN)

    def admits(self, name: str) -> bool:
        system = SYSTEMS[name]
        if self.kind == "reshard":
            return name in self.systems
        return any(step in system.steps for step in self.steps)

    def source(self, cache: Path, shrink: int) -> Source:
        source = datasets.fetch(self.dataset, self.dtype, cache)
        entries = source.entries
        if self.cut:
            # The values repeat after 1 GiB, which is far beyond the window of any codec here.
            count, shape = self.cut
            step, period = source.bytes_of(Entry("", shape, 0)), source.bytes
            entries = [Entry(f"layers.{i}.weight", shape, i * step % period) for i in range(count)]
        return replace(source, entries=entries[-max(1, len(entries) // shrink) :])


WORKLOADS = {
    "synthetic": Workload("1 GiB of synthetic bfloat16", ALL, once=SLOWEST),
    "gpt2-bf16": Workload(  # its calls are short, and so they vary more
        "GPT-2 in bfloat16", (*ALL, "orbax-zstd"), "gpt2", rounds=11, once=("orbax-zstd",)
    ),
    "gpt2-f32": Workload("GPT-2 in float32", MAIN, "gpt2", "float32", rounds=3),
    "adam": Workload(
        "distilgpt2 with Adam state, in float32", MAIN, "adam", "float32", rounds=3, once=SLOWEST
    ),
    "10gib": Workload(
        "10 GiB of synthetic bfloat16",
        ("ckpt", "safetensors-pread", "fio"),
        cut=(1280, LARGE),
        kind="alone",
    ),
    "small": Workload(
        "20,000 tensors of 4 KiB",
        ("ckpt", "safetensors", "safetensors-pread", "torch", "dcp", "tensorflow"),
        cut=(20_000, SMALL),
        once=("dcp",),
    ),
    "small-numpy": Workload(
        "20,000 NumPy arrays of 4 KiB", ("ckpt-numpy", "safetensors-numpy"), cut=(20_000, SMALL)
    ),
    "small-2k": Workload(  # Orbax would take minutes on 20,000
        "2,000 tensors of 4 KiB",
        ("ckpt", "safetensors", "safetensors-pread", "orbax"),
        cut=(2_000, SMALL),
        once=("orbax",),
        charted=False,
    ),
    "small-200k": Workload("200,000 tensors of 4 KiB", ("ckpt",), cut=(200_000, SMALL), rounds=3),
    "reshard": Workload(
        "1 GiB saved by 4 ranks and restored by 3",
        ("ckpt", "ckpt-none", "dcp", "dcp-safetensors", "fio"),
        kind="reshard",
    ),
    "pause": Workload(
        "The pause of a background save of 1 GiB",
        ("ckpt-async", "dcp-async", "ckpt-async-jax", "orbax-async", "memcpy"),
        kind="pause",
        rounds=3,
    ),
    "codec-bf16": Workload("One core's codec, on GPT-2 in bfloat16", CODECS, "gpt2", kind="codec"),
    "codec-f32": Workload(
        "One core's codec, on GPT-2 in float32", CODECS, "gpt2", "float32", kind="codec"
    ),
    "codec-adam": Workload(
        "One core's codec, on Adam state", CODECS, "adam", "float32", kind="codec", rounds=1
    ),
}

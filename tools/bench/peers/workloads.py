"""What is saved, and by which systems unless others are asked for."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from . import datasets
from .source import Entry, Source

Kind = Literal["plain", "alone", "pause", "reshard", "codec"]
OURS = ("ckpt", "ckpt-none")
ALL = (
    *OURS,
    "safetensors",
    "torch",
    "dcp",
    "dcp-safetensors",
    "orbax",
    "tensorflow",
    "fio",
    "memcpy",
)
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
    once: tuple[str, ...] = ()  # systems too slow to take part in every round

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
    "synthetic": Workload("1 GiB of synthetic bfloat16", ALL),
    "gpt2-bf16": Workload("GPT-2 in bfloat16", ALL, "gpt2"),
    "gpt2-f32": Workload("GPT-2 in float32", ALL, "gpt2", "float32"),
    "adam": Workload("distilgpt2 with Adam state, in float32", ALL, "adam", "float32"),
    "10gib": Workload(
        "10 GiB of synthetic bfloat16",
        (*OURS, "safetensors", "fio"),
        cut=(1280, LARGE),
        kind="alone",
    ),
    "small": Workload(
        "20,000 tensors of 4 KiB",
        ("ckpt", "safetensors", "torch", "dcp", "tensorflow"),
        cut=(20_000, SMALL),
        once=("dcp", "dcp-safetensors", "orbax"),
    ),
    "small-numpy": Workload(
        "20,000 NumPy arrays of 4 KiB", ("ckpt-numpy", "safetensors-numpy"), cut=(20_000, SMALL)
    ),
    "small-2k": Workload("2,000 tensors of 4 KiB", ("ckpt",), cut=(2_000, SMALL)),
    "small-200k": Workload("200,000 tensors of 4 KiB", ("ckpt",), cut=(200_000, SMALL)),
    "reshard": Workload(
        "1 GiB saved by 4 ranks and restored by 3",
        (*OURS, "dcp", "dcp-safetensors"),
        kind="reshard",
    ),
    "pause": Workload(
        "The pause of a background save of 1 GiB",
        ("ckpt-async", "dcp-async", "ckpt-async-jax", "orbax-async", "memcpy"),
        kind="pause",
    ),
    "codec-bf16": Workload("One core's codec, on GPT-2 in bfloat16", CODECS, "gpt2", kind="codec"),
    "codec-f32": Workload(
        "One core's codec, on GPT-2 in float32", CODECS, "gpt2", "float32", kind="codec"
    ),
    "codec-adam": Workload(
        "One core's codec, on distilgpt2 with Adam state",
        CODECS,
        "adam",
        "float32",
        kind="codec",
        once=CODECS,
    ),
}

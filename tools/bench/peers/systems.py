"""The systems, with the settings that each is given and the reasons for them."""

import pkgutil
from dataclasses import dataclass, field
from typing import Any, Literal

from .adapters import Adapter, State
from .source import Source

Role = Literal["ours", "baseline", "peer", "limit"]
BASELINE = "ckpt-baseline"
TORCH, NUMPY, JAX = "pytorch:Tensors", "arrays:Arrays", "orbax:Arrays"
TENSORFLOW = "tensorflow:Variables"
PLAIN, PAUSE, CODE = ("save", "cold", "warm"), ("pause",), ("code",)


@dataclass(frozen=True)
class System:
    label: str
    note: str
    adapter: str = ""  # "module:name" in adapters/
    options: dict[str, Any] = field(default_factory=dict)
    state: str = TORCH
    role: Role = "peer"
    steps: tuple[str, ...] = PLAIN
    allocates: bool = False  # memory for the values, in a save or a restore

    def adapt(self, state: State) -> Adapter:
        adapter: Adapter = _resolve(self.adapter)(state, **self.options)
        return adapter

    def hold(self, source: Source) -> State:
        state: State = _resolve(self.state)(source)
        return state


def _resolve(name: str) -> Any:
    return pkgutil.resolve_name(f"{__package__}.adapters.{name}")


_ALLOCATOR = " `malloc` uses huge pages, which speeds its restores."
SYSTEMS = {
    "ckpt": System("libckpt", "`save` and `restore`, with no options.", "ours:Ckpt", role="ours"),
    BASELINE: System(
        "libckpt, baseline",
        "The libckpt that `--baseline` names, with no options.",
        "ours:Ckpt",
        role="baseline",
    ),
    "ckpt-none": System(
        "libckpt, uncompressed",
        '`compress="none"`.',
        "ours:Ckpt",
        {"compress": "none"},
        role="ours",
    ),
    "ckpt-numpy": System(
        "libckpt, NumPy", "No options, on NumPy arrays.", "ours:Ckpt", state=NUMPY, role="ours"
    ),
    "ckpt-async": System(
        "libckpt",
        "`save_async`, with no options.",
        "ours:CkptBackground",
        role="ours",
        steps=PAUSE,
    ),
    "ckpt-async-jax": System(
        "libckpt, JAX",
        "`save_async`, on JAX arrays.",
        "ours:CkptBackground",
        state=JAX,
        role="ours",
        steps=PAUSE,
    ),
    "ckpt-codec": System(
        "libckpt",
        "The default codec from C, with its checksums, into buffers that exist.",
        role="ours",
        steps=CODE,
    ),
    "safetensors": System(
        "safetensors",
        "`save_file`; `safe_open` and `copy_` in the file's order. `mmap` is its best when warm.",
        "pytorch:Safetensors",
        {"backend": "mmap"},
    ),
    "safetensors-pread": System(
        "safetensors, pread",
        'Likewise with `backend="pread"`, which can be faster when cold.',
        "pytorch:Safetensors",
        {"backend": "pread"},
    ),
    "safetensors-numpy": System(
        "safetensors, NumPy",
        "As `safetensors`, on NumPy arrays.",
        "arrays:Safetensors",
        state=NUMPY,
    ),
    "torch": System(
        "torch.save",
        "With its CRC-32 off; `torch.load` with `mmap=True`, and `copy_`.",
        "pytorch:TorchSave",
    ),
    "dcp": System(
        "DCP",
        "`FileSystemWriter` with a thread for each core, and CRC-32 off." + _ALLOCATOR,
        "dcp:Dcp",
        allocates=True,
    ),
    "dcp-safetensors": System(
        "DCP, safetensors",
        "`HuggingFaceStorageWriter` and its reader, with a file and a thread for each core: slower"
        " to save, and faster to restore. `malloc` uses huge pages.",
        "dcp:Dcp",
        {"safetensors": True},
        allocates=True,
    ),
    "dcp-async": System(
        "DCP",
        "`async_save` with one `DefaultStager`, which keeps its buffers between saves.",
        "dcp:DcpBackground",
        steps=PAUSE,
    ),
    "orbax": System(
        "Orbax",
        "`PyTreeCheckpointHandler` on OCDBT, without compression, which is faster." + _ALLOCATOR,
        "orbax:Orbax",
        {"use_compression": False},
        JAX,
        allocates=True,
    ),
    "orbax-zstd": System(
        "Orbax, compressed",
        "With compression, as by default.",
        "orbax:Orbax",
        state=JAX,
        allocates=True,
    ),
    "orbax-async": System(
        "Orbax",
        "`AsyncCheckpointer`. On a CPU it copies nothing, and holds the immutable arrays instead.",
        "orbax:Orbax",
        {"background": True, "use_compression": False},
        JAX,
        steps=PAUSE,
    ),
    "tensorflow": System(
        "TensorFlow",
        "`SaveV2` and `RestoreV2`, the operations behind `tf.train.Checkpoint`." + _ALLOCATOR,
        "tensorflow:RawOps",
        state=TENSORFLOW,
        allocates=True,
    ),
    "zipnn": System(
        "ZipNN",
        "One thread, in pieces of 4 MiB, with a heap that is already resident. It has no checksum.",
        steps=CODE,
    ),
    "fio": System(
        "fio",
        "Direct I/O from huge pages to a preallocated file, at the best of six settings.",
        role="limit",
        steps=("save", "cold"),
    ),
    "memcpy": System(
        "memcpy", "Between resident buffers, on all cores.", role="limit", steps=("warm", "pause")
    ),
}

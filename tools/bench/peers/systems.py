"""The systems, with the settings that each is given and the reasons for them."""

import pkgutil
from dataclasses import dataclass, field
from typing import Any, Literal

from .adapters import Adapter, State
from .source import Source

Role = Literal["ours", "peer", "limit"]
TORCH, NUMPY, JAX = "pytorch:Tensors", "arrays:Arrays", "orbax:Arrays"
TENSORFLOW = "tensorflow:Variables"


@dataclass(frozen=True)
class System:
    label: str
    note: str
    adapter: str = ""  # "module:name" in adapters/
    options: dict[str, Any] = field(default_factory=dict)
    state: str = TORCH
    role: Role = "peer"

    def adapt(self, state: State) -> Adapter:
        adapter: Adapter = _resolve(self.adapter)(state, **self.options)
        return adapter

    def hold(self, source: Source) -> State:
        state: State = _resolve(self.state)(source)
        return state


def _resolve(name: str) -> Any:
    return pkgutil.resolve_name(f"{__package__}.adapters.{name}")


SYSTEMS = {
    "ckpt": System("libckpt", "`save` and `restore`, with no options.", "ours:Ckpt", role="ours"),
    "ckpt-none": System(
        "libckpt, uncompressed",
        '`compress="none"`.',
        "ours:Ckpt",
        {"compress": "none"},
        role="ours",
    ),
    "ckpt-numpy": System("libckpt, NumPy", "", "ours:Ckpt", state=NUMPY, role="ours"),
    "ckpt-async": System("libckpt", "", "ours:CkptBackground", role="ours"),
    "ckpt-async-jax": System("libckpt, JAX", "", "ours:CkptBackground", state=JAX, role="ours"),
    "safetensors": System("safetensors", "", "pytorch:Safetensors", {"backend": "mmap"}),
    "safetensors-pread": System(
        "safetensors, pread", "", "pytorch:Safetensors", {"backend": "pread"}
    ),
    "safetensors-numpy": System("safetensors, NumPy", "", "arrays:Safetensors", state=NUMPY),
    "torch": System("torch.save", "", "pytorch:TorchSave", {"mmap": True, "crc": False}),
    "torch-plain": System(
        "torch.save, defaults", "", "pytorch:TorchSave", {"mmap": False, "crc": True}
    ),
    "dcp": System("DCP", "", "dcp:Dcp", {"threads": 1}),
    "dcp-one": System("DCP, one thread", "", "dcp:Dcp", {"threads": 0}),
    "dcp-many": System("DCP, 4 threads a core", "", "dcp:Dcp", {"threads": 4}),
    "dcp-safetensors": System(
        "DCP, safetensors", "", "dcp:Dcp", {"threads": 1, "safetensors": True}
    ),
    "dcp-async": System("DCP", "", "dcp:DcpBackground", {"keep_stager": True}),
    "dcp-async-plain": System("DCP, defaults", "", "dcp:DcpBackground", {"keep_stager": False}),
    "orbax": System("Orbax", "", "orbax:Orbax", {"use_compression": False}, JAX),
    "orbax-plain": System("Orbax, defaults", "", "orbax:Orbax", {}, JAX),
    "orbax-zarr3": System(
        "Orbax, zarr3", "", "orbax:Orbax", {"use_compression": False, "use_zarr3": True}, JAX
    ),
    "orbax-files": System(
        "Orbax, no OCDBT", "", "orbax:Orbax", {"use_compression": False, "use_ocdbt": False}, JAX
    ),
    "orbax-async": System(
        "Orbax", "", "orbax:Orbax", {"background": True, "use_compression": False}, JAX
    ),
    "tensorflow": System("TensorFlow", "", "tensorflow:RawOps", state=TENSORFLOW),
    "tensorflow-plain": System(
        "TensorFlow, Checkpoint", "", "tensorflow:Checkpoint", state=TENSORFLOW
    ),
    "ckpt-codec": System("libckpt", "", role="ours"),
    "zipnn": System("ZipNN", ""),
    "fio": System("fio", "", role="limit"),
    "memcpy": System("memcpy", "", role="limit"),
}

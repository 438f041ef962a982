"""The hardware and the versions that a result comes from."""

import os
import platform
import re
import shutil
import subprocess
from importlib import metadata
from pathlib import Path

import ckpt

PACKAGES = ("torch", "safetensors", "orbax-checkpoint", "jax", "tensorflow-cpu", "zipnn", "numpy")


def _field(file: str, name: str) -> str:
    found = re.search(rf"^{name}\s*:\s*(.*)", Path(file).read_text(), re.MULTILINE)
    return found[1] if found else ""


def _output(*command: str) -> str:
    if not shutil.which(command[0]):
        return ""
    return " ".join(subprocess.run(command, capture_output=True, text=True).stdout.split())


def describe(folder: Path) -> dict[str, str]:
    processor = _field("/proc/cpuinfo", "model name") or platform.machine()
    memory = int(_field("/proc/meminfo", "MemTotal").split()[0]) / 2**20
    installed = {each.name.replace("_", "-"): each.version for each in metadata.distributions()}
    commit = _output("git", "-C", str(Path(__file__).parent), "describe", "--always", "--dirty")
    return {
        "Processor": f"{processor}, {len(os.sched_getaffinity(0))} cores, {memory:.0f} GiB",
        "Disk": _output("findmnt", "-no", "SOURCE,FSTYPE,OPTIONS", "-T", str(folder)),
        "System": f"Linux {platform.release()}, Python {platform.python_version()}",
        "libckpt": f"{ckpt.__version__} {commit}",
        "Peers": ", ".join(f"{name} {installed[name]}" for name in PACKAGES if name in installed),
        "fio": _output("fio", "--version"),
    }

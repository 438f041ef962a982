"""Measures deltas of distilgpt2, fine-tuned with AdamW.

Usage: PYTHONPATH=tools/bench:python CKPT_LIBRARY_DIR=build/lib python -m deltas SNAPSHOTS PART...
The first run fine-tunes the model, and keeps the snapshots. The part `store` needs --minio and
tools/bench/remote/requirements.txt, and talks only to servers that it starts.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

from remote.systems import State
from safetensors.torch import load_file

from . import on_disk
from .fine_tune import RUNS, make_snapshots
from .on_store import time_store

ENDINGS = {
    "weights in float32": (".weight", ".bias"),
    "Adam's first moment": (".exp_avg",),
    "Adam's second moment": (".exp_avg_sq",),
}


def load_pair(folder: Path, rate: str, kind: str) -> tuple[State, State]:
    old, new = (load_file(folder / f"{rate}-{age}-{kind}.safetensors") for age in ("old", "new"))
    return {k: v.clone() for k, v in old.items()}, {k: v.clone() for k, v in new.items()}


def title_of(rate: str) -> str:
    return f"rate {rate}, {RUNS[rate]} apart"


def print_sizes(snapshots: Path, rate: str, folder: Path) -> None:
    print(f"\n{'Shares of the raw size, ' + title_of(rate):<44}   whole   delta")
    old, new = load_pair(snapshots, rate, "weights")
    on_disk.print_sizes("weights in bfloat16", old, new, folder)
    unrelated = {name: value.flatten().flip(0).view_as(value) for name, value in old.items()}
    on_disk.print_sizes("the same, with an unrelated base", unrelated, new, folder)
    pair = load_pair(snapshots, rate, "state")
    for title, ending in ENDINGS.items():
        old, new = ({k: v for k, v in state.items() if k.endswith(ending)} for state in pair)
        on_disk.print_sizes(f"first block: {title}", old, new, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("snapshots", type=Path, help="a folder on the disk to measure")
    parser.add_argument("parts", nargs="+", choices=("sizes", "memory", "disk", "store"))
    parser.add_argument("--minio", help="MinIO's program")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--round-trip-ms", type=float, default=30, help="to the object store")
    arguments = parser.parse_args()
    if "store" in arguments.parts and not arguments.minio:
        parser.error("the part `store` needs --minio")
    warnings.filterwarnings("ignore", "torch.distributed is")
    make_snapshots(arguments.snapshots)
    nearest = load_pair(arguments.snapshots, next(iter(RUNS)), "weights")
    with tempfile.TemporaryDirectory(dir=arguments.snapshots) as scratch:
        folder = Path(scratch, "files")
        folder.mkdir()
        if "memory" in arguments.parts:
            on_disk.print_memory(*nearest, folder)
        for rate in RUNS if "sizes" in arguments.parts else ():
            print_sizes(arguments.snapshots, rate, folder)
        if "disk" in arguments.parts:
            on_disk.time_saves(*nearest, folder, arguments.rounds)
        for rate in RUNS if "disk" in arguments.parts else ():
            pair = load_pair(arguments.snapshots, rate, "weights")
            on_disk.time_restores(title_of(rate), *pair, folder, arguments.rounds)
    if "store" in arguments.parts:
        time_store(*nearest, arguments.minio, arguments.rounds, arguments.round_trip_ms / 1e3)


main()

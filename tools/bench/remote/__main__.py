"""Times GPT-2 in bfloat16 on its way to MinIO and back, through a link of 30 ms.

Usage: PYTHONPATH=tools/bench:python CKPT_LIBRARY_DIR=build/lib python -m remote MINIO_PROGRAM
It needs tools/bench/remote/requirements.txt, and talks only to servers that it starts.
"""

import argparse
import importlib
import statistics
import sys
import time
import warnings
from collections import defaultdict
from typing import Any

import torch

from remote.servers import link_to, minio
from remote.systems import BUCKET, SYSTEMS, State, System, s3_client

LINKS = {"100 MB/s in all": (100e6, 0), "25 MB/s a connection": (0, 25e6), "no cap": (0, 0)}


def load_model(name: str, tensors: int | None) -> State:
    model = importlib.import_module("transformers").AutoModel.from_pretrained(name)
    items = list(model.state_dict().items())[-tensors if tensors else 0 :]
    return {key: value.to(torch.bfloat16).contiguous() for key, value in items}


def time_once(system: System, state: State, store: Any) -> tuple[float, float]:
    key = f"run-{time.monotonic_ns()}/checkpoint"
    target = {name: torch.zeros_like(value) for name, value in state.items()}
    start = time.monotonic()
    system.save(key, state)
    saved = time.monotonic()
    system.restore(key, target)
    restored = time.monotonic()
    if not all(torch.equal(target[name], value) for name, value in state.items()):
        sys.exit(f"{system.name} restored other values")
    for item in store.list_objects_v2(Bucket=BUCKET)["Contents"]:
        store.delete_object(Bucket=BUCKET, Key=item["Key"])
    return saved - start, restored - saved


def compare(endpoint: str, state: State, store: Any, rounds: int) -> dict[str, list[float]]:
    """The medians of interleaved rounds, after one that opens the connections."""
    systems, times = [kind(endpoint) for kind in SYSTEMS], defaultdict(list)
    for turn in range(rounds + 1):
        for system in systems[turn % 3 :] + systems[: turn % 3]:
            times[system.name].append(time_once(system, state, store))
    return {
        name: [statistics.median(column) for column in zip(*rows[1:], strict=True)]
        for name, rows in times.items()
    }


def report(link: str, times: dict[str, list[float]]) -> None:
    print(f"\n{link:<28}    save  restore")
    for name, (save, restore) in times.items():
        print(f"{name:<28}{save:6.2f} s {restore:6.2f} s")
    ours = times.pop("libckpt")
    ratios = [min(peer[i] for peer in times.values()) / ours[i] for i in (0, 1)]
    print(f"{'best peer / libckpt':<28}{ratios[0]:6.2f}   {ratios[1]:6.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("minio", help="MinIO's program")
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tensors", type=int, help="only the model's last N, for a quick trial")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "torch.distributed is")
    state = load_model(arguments.model, arguments.tensors)
    print(f"{arguments.model}: {sum(value.nbytes for value in state.values()) / 1e6:.0f} MB")
    with minio(arguments.minio) as port:
        store = s3_client(f"http://127.0.0.1:{port}")
        for link, rates in LINKS.items():
            with link_to(port, rates) as endpoint:
                report(link, compare(endpoint, state, store, arguments.rounds))


main()

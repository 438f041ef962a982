"""Times GPT-2 in bfloat16 on its way to MinIO and back, through a link of 30 ms.

Usage: PYTHONPATH=tools/bench:python CKPT_LIBRARY_DIR=build/lib python -m remote MINIO_PROGRAM
It needs tools/bench/remote/requirements.txt, and talks only to servers that it starts.
"""

import argparse
import contextlib
import importlib
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from remote.systems import BUCKET, SYSTEMS, State, System, s3_client

ROUND_TRIP = 0.03
LINKS = {"100 MB/s in all": (100e6, 0), "25 MB/s a connection": (0, 25e6), "no cap": (0, 0)}
SETTINGS = {
    "AWS_ACCESS_KEY_ID": "dummykey",
    "AWS_SECRET_ACCESS_KEY": "dummysecret",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "MINIO_ROOT_USER": "dummykey",
    "MINIO_ROOT_PASSWORD": "dummysecret",
    "MINIO_UPDATE": "off",
    "MINIO_BROWSER": "off",
    "MINIO_CALLHOME_ENABLE": "off",
    "no_proxy": "*",
}


@contextlib.contextmanager
def running(*command: object) -> Iterator[Any]:
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout
        finally:
            process.kill()


@contextlib.contextmanager
def minio(program: str) -> Iterator[int]:
    """Keeps its objects in memory, so that no disk is measured."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        options = ["--quiet", "--address", f"127.0.0.1:{port}", "--certs-dir", f"{folder}/certs"]
        with running(program, "server", *options, f"{folder}/data"):
            time.sleep(3)
            s3_client(f"http://127.0.0.1:{port}").create_bucket(Bucket=BUCKET)
            yield port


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
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(SETTINGS)
    proxy = Path(__file__).with_name("link.py")
    with minio(arguments.minio) as port:
        store = s3_client(f"http://127.0.0.1:{port}")
        for link, rates in LINKS.items():
            with running(sys.executable, proxy, port, ROUND_TRIP, *rates) as output:
                endpoint = f"http://127.0.0.1:{int(output.readline())}"
                report(link, compare(endpoint, state, store, arguments.rounds))


main()

#!/usr/bin/env python3
"""Checks libckpt on the ONNX model of all-MiniLM-L6-v2, and times it against ONNX Runtime.

The model is imported, sharded over four devices and exported. Then rounds alternate between the two
runtimes, each in a new process, since either's idle threads would spin on the other's cores.
It needs onnx, onnxruntime, huggingface_hub and what the Python package does.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
TOKENS = 128
TOLERANCE = 1e-4
CALLS = 20


def make_inputs(batch: int) -> dict[str, Any]:
    random = np.random.default_rng(0)
    lengths = np.array([TOKENS, *random.integers(1, TOKENS, batch - 1)])
    return {
        "input_ids": random.integers(1000, 30000, (batch, TOKENS)),
        "attention_mask": (np.arange(TOKENS) < lengths[:, None]).astype(np.int64),
        "token_type_ids": np.zeros((batch, TOKENS), np.int64),
    }


def onnx_runtime(path: Path) -> Callable[[dict[str, Any]], Any]:
    import onnxruntime  # type: ignore[import-untyped]

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(path, options)
    return lambda inputs: session.run(None, inputs)[0]


def require(holds: bool, claim: str) -> None:
    print(f"{'ok' if holds else 'FAILED':6}  {claim}")
    if not holds:
        sys.exit(1)


def check(programs: Path, original: Path, folder: Path) -> None:
    import onnx

    def run(name: str, *arguments: object) -> None:
        subprocess.run([programs / name, *map(str, arguments), "--quiet"], check=True)

    sharded, exported = folder / "sharded", folder / "exported.onnx"
    run("ckpt-save", original, "-o", sharded, "--devices=4", "--shard=*=0")
    run("ckpt-save", sharded, "-o", exported)
    onnx.checker.check_model(exported, full_check=True)
    require(onnx.load(exported) == onnx.load(original), "the export is valid, and equal as a model")
    inputs = make_inputs(batch=3)
    expected = onnx_runtime(original)(inputs)
    require(np.array_equal(onnx_runtime(exported)(inputs), expected), "its outputs are equal")
    np.savez(folder / "in.npz", **inputs)
    files = ["--inputs", folder / "in.npz", "-o", folder / "out.npz"]
    for devices in (1, 4):
        run("ckpt-run", sharded, *files, "--devices", devices)
        with np.load(folder / "out.npz") as outputs:
            errors = [np.abs(each - expected).max() for each in outputs.values()]
        claim = f"ckpt-run --devices {devices} is within {max(errors):.1e}"
        require(len(errors) == devices and max(errors) <= TOLERANCE, claim)


def time_alone(path: Path, devices: int) -> None:
    """Prints the seconds to load and call once, and the median of further calls."""
    import ckpt
    import onnxruntime  # noqa: F401

    inputs = make_inputs(batch=1)
    start = time.perf_counter()
    call = ckpt.load_model(path, devices=devices) if devices else onnx_runtime(path)
    call(inputs)
    times = [time.perf_counter() - start]
    for _ in range(CALLS):
        start = time.perf_counter()
        call(inputs)
        times.append(time.perf_counter() - start)
    print(times[0], statistics.median(times[1:]))


def report(label: str, ours: list[float], theirs: list[float]) -> None:
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    print(
        f"{label:32}{statistics.median(ours) * 1e3:7.1f} ms against "
        f"{statistics.median(theirs) * 1e3:6.1f}: {statistics.median(ratios):.2f} times "
        f"({min(ratios):.2f} to {max(ratios):.2f})"
    )


def benchmark(build: Path, original: Path, folder: Path, rounds: int) -> None:
    environment = os.environ | {
        "PYTHONPATH": str(ROOT / "python"),
        "CKPT_LIBRARY_DIR": str(build / "lib"),
    }
    firsts: dict[int, list[float]] = {0: [], 1: [], 4: []}
    calls: dict[int, list[float]] = {0: [], 1: [], 4: []}
    whole = []
    np.savez(folder / "in.npz", **make_inputs(batch=1))
    command = [f"{build}/bin/ckpt-run", f"{folder}/sharded", f"--inputs={folder}/in.npz"]
    for _ in range(rounds):
        for devices in calls:
            path = folder / "sharded" if devices else original
            child = [sys.executable, "-B", __file__, f"--model={path}", f"--alone={devices}"]
            first, call = map(float, subprocess.check_output(child, env=environment).split())
            firsts[devices].append(first)
            calls[devices].append(call)
        start = time.perf_counter()
        subprocess.run([*command, "-qo", folder / "out.npz"], check=True)
        whole.append(time.perf_counter() - start)
    print(f"\n{TOKENS} tokens on {len(os.sched_getaffinity(0))} cores, against ONNX Runtime")
    report("a call, on 1 device", calls[1], calls[0])
    report("a replica's call, on 4 devices", calls[4], calls[0])
    report("load and first call", firsts[1], firsts[0])
    report("all of ckpt-run, against that", whole, firsts[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the CMake build")
    parser.add_argument("--model", type=Path, help="the ONNX file (default: download it)")
    parser.add_argument("--rounds", type=int, default=5, help="0 checks without timing")
    parser.add_argument("--alone", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.alone is not None:
        time_alone(arguments.model, arguments.alone)
        return
    from huggingface_hub import hf_hub_download

    model = arguments.model or Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    with tempfile.TemporaryDirectory() as folder:
        check(arguments.build / "bin", model, Path(folder))
        if arguments.rounds > 0:
            benchmark(arguments.build.resolve(), model, Path(folder), arguments.rounds)


if __name__ == "__main__":
    main()

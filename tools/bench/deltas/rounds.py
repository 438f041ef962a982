"""Interleaved rounds of timed calls."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from remote.systems import State


@dataclass(frozen=True)
class Trial:
    """Only `run` is timed."""

    run: Callable[[], object]
    prepare: Callable[[], object] = lambda: None
    check: Callable[[], object] = lambda: None


def medians(trials: Mapping[str, Trial], rounds: int) -> dict[str, float]:
    """Of `rounds` rounds, after one that warms up. Each starts with another trial."""
    names = list(trials)
    times: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(rounds + 1):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            trials[name].prepare()
            start = time.perf_counter()
            trials[name].run()
            times[name].append(time.perf_counter() - start)
            trials[name].check()
    return {name: statistics.median(each[1:]) for name, each in times.items()}


def report(title: str, times: Mapping[str, float], reference: str) -> None:
    print(f"\n{title}\n{'':<44}{'ms':>8}  speed, as a multiple of {reference}")
    for name, seconds in times.items():
        print(f"  {name:<42}{1e3 * seconds:8.1f}  {times[reference] / seconds:.2f}", flush=True)


def fastest_peer(times: Mapping[str, float]) -> str:
    return min((name for name in times if not name.startswith("libckpt")), key=times.__getitem__)


def assign(target: State, values: State) -> None:
    for name, value in values.items():
        target[name].copy_(value)


def spoil(target: State) -> None:
    for value in target.values():
        value.zero_()


def require_equal(target: State, values: State) -> None:
    if not all(torch.equal(target[name], value) for name, value in values.items()):
        raise SystemExit("a restore gave other values")

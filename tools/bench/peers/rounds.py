"""Runs the rounds of one workload, in which the systems take turns."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import codec, disk, limits, machine
from .results import Measures, Result
from .source import Source
from .worker import Worker, running
from .workloads import Workload

Step = Callable[[str, str], Measures]  # of a system and the step's name
STEPS = ("save", "cold", "warm")
LIMIT_STEPS = {"fio": ("save", "cold"), "memcpy": ("warm", "pause")}


@dataclass(frozen=True)
class Setup:
    folder: Path  # emptied after each round
    cache: Path
    build: Path
    rounds: int
    shrink: int


class Run:
    def __init__(self, workload: Workload, setup: Setup) -> None:
        self._workload, self._setup = workload, setup
        self._source: Source = workload.source(setup.cache, setup.shrink)
        self._result = Result(
            bytes=self._source.bytes,
            tensors=len(self._source.entries),
            shrink=setup.shrink,
            cores=len(os.sched_getaffinity(0)),
            machine=machine.describe(setup.folder),
        )

    def measure(self, systems: Sequence[str]) -> Result:
        match self._workload.kind:
            case "plain":
                self._in_workers(systems, STEPS, self._setup.rounds)
            case "alone":
                for system in systems:
                    self._in_workers([system], STEPS, 1)
            case "pause":  # the first call is reported apart
                self._in_workers(systems, ["pause"], 1 + self._setup.rounds)
                for got in self._result.samples.values():
                    got["first pause"] = [got["pause"].pop(0)]
            case "codec":
                self._in_workers(systems, ["code"], self._setup.rounds)
            case "reshard":
                self._reshard(systems)
        return self._result

    def _take_turns(
        self, systems: Sequence[str], steps: Sequence[str], rounds: int, step: Step
    ) -> None:
        """All save, then all restore: what is compared is close in time."""
        for number in range(rounds):
            print(f"{self._workload.title}: round {number + 1} of {rounds}", file=sys.stderr)
            present = [name for name in systems if number == 0 or name not in self._workload.once]
            first = number * max(1, len(present) // rounds) % max(1, len(present))
            for name in steps:
                for system in present[first:] + present[:first]:
                    if name in LIMIT_STEPS.get(system, steps):
                        disk.settle(self._setup.folder)
                        self._result.add(system, step(system, name))
            disk.empty(self._setup.folder)

    def _in_workers(self, systems: Sequence[str], steps: Sequence[str], rounds: int) -> None:
        folder, source = self._setup.folder, self._source
        settings = limits.best_fio_settings(folder, self._setup.cache) if "fio" in systems else {}
        for way, (block, depth) in settings.items():
            self._result.machine["fio"] += f", {way}s of {block} MiB at depth {depth}"

        def start(system: str) -> Worker:
            if system == "fio":
                return Worker(system, "limits:Fio", source.bytes, settings)
            if system == "memcpy":
                return Worker(system, "limits:Memcpy", source.bytes)
            if system == "ckpt-codec":
                return Worker(system, "codec:Ours", source, self._setup.build)
            if system == "zipnn":
                return Worker(system, "codec:ZipNN", source, **codec.ZIPNN_ENVIRONMENT)
            return Worker(system, "trials:Trial", system, source, folder)

        workers = {system: start(system) for system in systems}
        with running(list(workers.values())):
            self._take_turns(
                systems,
                steps,
                rounds,
                lambda system, step: workers[system].call(step, folder / system),
            )

    def _reshard(self, systems: Sequence[str]) -> None:
        folder = self._setup.folder

        def job(ranks: int) -> list[Worker]:
            meeting = folder.parent / f"meeting-of-{ranks}"
            return [
                Worker(f"rank {rank} of {ranks}", "ranks:Rank", rank, ranks, self._source, meeting)
                for rank in range(ranks)
            ]

        def slowest(workers: list[Worker], method: str, system: str) -> float:
            for worker in workers:
                worker.send(method, system, folder / system)
            return max(float(worker.receive()) for worker in workers)

        def step(system: str, name: str) -> Measures:
            path = folder / system
            if name == "save":
                return {"save": slowest(savers, "save", system), "size": disk.size(path)}
            disk.make_cold(path)
            return {"cold": slowest(restorers, "restore", system)}

        savers, restorers = job(4), job(3)
        with running(savers + restorers):
            self._take_turns(systems, ["save", "cold"], self._setup.rounds, step)

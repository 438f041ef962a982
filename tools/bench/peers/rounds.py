"""Runs the rounds of one workload, in which the systems take turns."""

import os
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import codec, disk, limits, machine, memory
from .results import Measures, Result
from .source import Source
from .systems import BASELINE, SYSTEMS
from .worker import Worker, running
from .workloads import Workload

Step = Callable[[str, str], Measures]  # of a system and the step's name


@dataclass(frozen=True)
class Setup:
    folder: Path  # emptied after each round
    cache: Path
    build: Path
    rounds: int | None  # or each workload's own
    shrink: int
    baseline: Path | None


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
        rounds = self._setup.rounds or self._workload.rounds
        match self._workload.kind:
            case "plain" | "codec":
                self._in_workers(systems, rounds)
            case "alone":
                for system in systems:
                    self._in_workers([system], 1)
            case "pause":  # the first call is reported apart
                self._in_workers(systems, 1 + rounds)
                for got in self._result.samples.values():
                    got["first pause"] = [got["pause"].pop(0)]
            case "reshard":
                self._reshard(systems, rounds)
        return self._result

    def _take_turns(self, systems: Sequence[str], rounds: int, step: Step) -> None:
        """All save, then all restore: what is compared is close in time."""
        for number in range(rounds):
            progress = f"{self._workload.title}: round {number + 1} of {rounds}"
            print(time.strftime("%T"), progress, file=sys.stderr)
            present = [name for name in systems if number == 0 or name not in self._workload.once]
            first = number * max(1, len(present) // rounds) % max(1, len(present))
            for name in self._workload.steps:
                for system in present[first:] + present[:first]:
                    if name in SYSTEMS[system].steps:
                        disk.settle(self._setup.folder)
                        self._result.add(system, step(system, name))
            disk.empty(self._setup.folder)

    def _fio(self) -> Worker:
        settings = limits.best_fio_settings(self._setup.folder, self._setup.cache)
        for way, (block, depth) in settings.items():
            self._result.machine[f"fio's {way}s"] = f"{block} MiB at depth {depth}"
        return Worker("fio", "limits:Fio", self._source.bytes, settings)

    def _in_workers(self, systems: Sequence[str], rounds: int) -> None:
        folder, source = self._setup.folder, self._source
        fio = self._fio() if "fio" in systems else None  # it is tuned while nothing else runs

        def start(system: str) -> Worker:
            if fio and system == "fio":
                return fio
            if system == "memcpy":
                return Worker(system, "limits:Memcpy", source.bytes)
            if system == "ckpt-codec":
                return Worker(system, "codec:Ours", source, self._setup.build)
            if system == BASELINE:
                return Worker(system, "trials:baseline", self._setup.baseline, source, folder)
            if system == "zipnn":
                return Worker(system, "codec:ZipNN", source, **codec.ZIPNN_ENVIRONMENT)
            environment = memory.HUGE_PAGES if SYSTEMS[system].allocates else {}
            return Worker(system, "trials:Trial", system, source, folder, **environment)

        workers = {system: start(system) for system in systems}
        with running(list(workers.values())):
            self._take_turns(
                systems,
                rounds,
                lambda system, step: workers[system].call(step, folder / system),
            )

    def _reshard(self, systems: Sequence[str], rounds: int) -> None:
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
            if system == "fio":
                return dict(fio[0].call(name, path))
            if name == "save":
                return {"save": slowest(savers, "save", system), "size": disk.size(path)}
            disk.make_cold(path)
            return {"cold": slowest(restorers, "restore", system)}

        fio = [self._fio()] if "fio" in systems else []
        savers, restorers = job(4), job(3)
        with running(fio + savers + restorers):
            self._take_turns(systems, rounds, step)

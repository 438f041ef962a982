"""The samples of a run, as they are kept in JSON, and the statistics of them."""

import json
import statistics
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .systems import SYSTEMS

Measures = dict[str, float]  # seconds, but bytes for "size" and "... memory"


@dataclass(frozen=True)
class Spread:
    median: float
    low: float
    high: float

    @staticmethod
    def of(values: Iterable[float]) -> "Spread":
        ordered = sorted(values)
        return Spread(statistics.median(ordered), ordered[0], ordered[-1])

    def __str__(self) -> str:
        if self.low == self.high:
            return number(self.median)
        return f"{number(self.median)} ({number(self.low)} to {number(self.high)})"


def number(value: float) -> str:
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2 if value >= 0.1 else 3}f}"


@dataclass
class Result:
    """One workload's. `samples[system][measure]` has a value for each round."""

    bytes: int
    tensors: int
    shrink: int
    cores: int
    machine: dict[str, str]
    samples: dict[str, dict[str, list[float]]] = field(default_factory=dict)

    def add(self, system: str, measures: Measures) -> None:
        for measure, value in measures.items():
            self.samples.setdefault(system, {}).setdefault(measure, []).append(value)

    def get(self, system: str, measure: str) -> list[float]:
        return self.samples.get(system, {}).get(measure, [])

    def median(self, system: str, measure: str) -> float:
        return statistics.median(self.get(system, measure))

    def share(self, system: str) -> float:
        """Its size, as a share of the tensors'."""
        return self.median(system, "size") / self.bytes

    def systems(self) -> list[str]:
        return [name for name in SYSTEMS if name in self.samples]

    def fastest(self, measure: str) -> str | None:
        """The peer with the lowest median."""
        peers = [name for name in self.systems() if SYSTEMS[name].role == "peer"]
        peers = [name for name in peers if self.get(name, measure)]
        return min(peers, key=lambda name: self.median(name, measure), default=None)

    def ratio(self, above: str, below: str, measure: str) -> Spread:
        """Of the rounds in which both took part."""
        pairs = zip(self.get(above, measure), self.get(below, measure), strict=False)
        return Spread.of(first / second for first, second in pairs)


Results = dict[str, Result]


def write(results: Results, file: Path) -> None:
    file.write_text(json.dumps({name: asdict(each) for name, each in results.items()}) + "\n")


def read(files: Iterable[Path]) -> Results:
    """A later file's workload replaces an earlier one's, as only one run's rounds compare."""
    return {
        name: Result(**fields)
        for file in files
        for name, fields in json.loads(file.read_text()).items()
    }

"""The command line."""

import argparse
import sys
import tempfile
from collections.abc import Callable, Collection
from pathlib import Path

from . import chart, results, tables
from .rounds import Run, Setup
from .systems import BASELINE, SYSTEMS
from .workloads import WORKLOADS

HOME = Path(__file__).resolve().parents[3] / "build-peers"


def _names(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        for name in text.split(","):
            if name not in known:
                raise argparse.ArgumentTypeError(f"{name} is none of {', '.join(known)}")
        return list(dict.fromkeys(text.split(",")))

    return parse


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not a whole number above 0")
    return int(text)


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tools/bench/peers.sh",
        description="Measures libckpt beside its peers, and prints the results as Markdown.",
        epilog=f"Workloads: {', '.join(WORKLOADS)}. Systems: {', '.join(SYSTEMS)}.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("-w", "--workloads", type=_names(WORKLOADS), help="with commas (default: all)")
    add("-s", "--systems", type=_names(SYSTEMS), help="with commas (default: each workload's own)")
    add("-r", "--rounds", type=_count, help="default: each workload's own")
    add("--shrink", type=_count, default=1, metavar="N", help="use 1/N of the tensors, as a test")
    add("--folder", type=Path, default=HOME, help="on the disk to measure (default: build-peers)")
    add("--cache", type=Path, default=HOME / "data", help="keeps 3 GB of inputs between runs")
    add("--json", type=Path, metavar="FILE", help="write the samples here, after each workload")
    add(
        "--load",
        type=Path,
        nargs="+",
        default=[],
        metavar="FILE",
        help="start from these samples, and measure only what --workloads names",
    )
    add("--chart", type=Path, metavar="FILE", help="draw the results, as .svg or .png")
    add("--venv", type=Path, help="use this environment as it is, and install nothing")
    add("--build", type=Path, help="use this CMake build as it is")
    add(
        "--baseline",
        type=lambda text: Path(text).resolve(),
        metavar="FOLDER",
        help="also measure another libckpt, whose package is in FOLDER/python and library in"
        " FOLDER/lib",
    )
    asked = parser.parse_args()
    if BASELINE in (asked.systems or []) and not asked.baseline:
        parser.error(f"{BASELINE} needs --baseline")
    return asked


def main() -> None:
    asked = _parse()
    found = results.read(asked.load)
    for folder in (asked.folder, asked.cache):
        folder.mkdir(parents=True, exist_ok=True)
    names = asked.workloads or ([] if asked.load else WORKLOADS)
    for name in names:
        workload = WORKLOADS[name]
        systems = list(filter(workload.admits, asked.systems or workload.systems))
        if asked.baseline and "ckpt" in systems and workload.admits(BASELINE):
            systems = list(dict.fromkeys([*systems, BASELINE]))
        if not systems:
            print(f"{workload.title}: none of these systems can take part", file=sys.stderr)
            continue
        with tempfile.TemporaryDirectory(dir=asked.folder.resolve()) as scratch:
            files = Path(scratch, "files")
            setup = Setup(
                files, asked.cache, asked.build, asked.rounds, asked.shrink, asked.baseline
            )
            setup.folder.mkdir()
            found[name] = Run(workload, setup).measure(systems)
        if asked.json:
            results.write(found, asked.json)
    if asked.json and not names:
        results.write(found, asked.json)
    print(tables.report(found))
    if asked.chart:
        chart.draw(found, asked.chart)


if __name__ == "__main__":
    main()

"""The results as Markdown."""

from collections.abc import Iterable, Sequence

from .results import Result, Results, Spread
from .systems import SYSTEMS
from .workloads import WORKLOADS

MIB = 1 << 20
HEADINGS = {
    "save": "Save",
    "cold": "Cold restore",
    "warm": "Warm restore",
    "encode": "Encode",
    "decode": "Decode",
}


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (heading, *rows)]
    return "\n".join([lines[0], "|---" * len(heading) + "|", *lines[1:]])


def _memory(result: Result, system: str, *steps: str) -> str:
    """The worst call's, which is often the first, as allocators keep what they were given."""
    values = [value for step in steps for value in result.get(system, f"{step} memory")]
    if not values:
        return ""
    return f"{max(values) / MIB:.0f} ({Spread.of(values).median / MIB:.0f})"


def _speeds(result: Result) -> str:
    measures = [each for each in HEADINGS if any(each in got for got in result.samples.values())]
    in_seconds = result.bytes / result.tensors < 65536
    with_memory = any("save memory" in got for got in result.samples.values())

    def speed(system: str, measure: str) -> str:
        seconds = result.get(system, measure)
        values = seconds if in_seconds else [result.bytes / each / 1e9 for each in seconds]
        return str(Spread.of(values)) if values else ""

    def against_fastest(system: str, measure: str) -> str:
        peer = result.fastest(measure)
        return (
            str(result.ratio(peer, system, measure)) if peer and result.get(system, measure) else ""
        )

    heading = [
        "",
        *(f"{HEADINGS[each]}, {'s' if in_seconds else 'GB/s'}" for each in measures),
        "Size",
    ]
    heading += ["Save, MiB", "Restore, MiB"] if with_memory else []
    rows = []
    for system in result.systems():
        size = (
            f"{result.median(system, 'size') / result.bytes:.3f}"
            if result.get(system, "size")
            else ""
        )
        memory = [_memory(result, system, "save"), _memory(result, system, "cold", "warm")]
        rows.append(
            [SYSTEMS[system].label, *(speed(system, each) for each in measures), size, *memory]
        )
        ratios = [against_fastest(system, each) for each in measures]
        if SYSTEMS[system].role == "ours" and any(ratios):
            rows.append(["... times as fast as the fastest peer", *ratios, "", "", ""])
    return table(heading, (row[: len(heading)] for row in rows))


def _pauses(result: Result) -> str:
    def row(system: str) -> list[str]:
        first, *later = (seconds * 1e3 for seconds in result.get(system, "pause"))
        spreads = Spread.of([first]), Spread.of(later)
        return [SYSTEMS[system].label, *map(str, spreads), _memory(result, system, "pause")]

    return table(["", "First call, ms", "Later calls, ms", "MiB"], map(row, result.systems()))


def workload(name: str, result: Result) -> str:
    rounds = max(len(values) for got in result.samples.values() for values in got.values())
    facts = f"{result.bytes / MIB:,.0f} MiB in {result.tensors:,} tensors; rounds: {rounds}."
    body = _pauses(result) if WORKLOADS[name].kind == "pause" else _speeds(result)
    return f"### {WORKLOADS[name].title}\n\n{facts}\n\n{body}"


def method(results: Results) -> str:
    used = {system for result in results.values() for system in result.samples}
    settings = [(f"`{name}`", each.note) for name, each in SYSTEMS.items() if name in used]
    facts = {fact: None for result in results.values() for fact in result.machine.items()}
    return f"{table(['System', 'Settings'], settings)}\n\n{table(['Machine', ''], facts)}"

"""The results as Markdown."""

from collections.abc import Iterable, Sequence

from .results import Result, Results, Spread
from .systems import BASELINE, SYSTEMS
from .workloads import WORKLOADS

MIB = 1 << 20
LEGEND = """\
A figure is the median of the rounds, with their range, and a ratio is the median of the rounds'
own. A figure with no range is from one round. Rates are of the tensors' bytes. MiB is how far the
resident set rose in the worst call, and in the median call. It includes mapped files, but not the
rest of the page cache."""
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

    def against(rival: str | None, system: str, measure: str) -> str:
        if rival and result.get(rival, measure) and result.get(system, measure):
            return str(result.ratio(rival, system, measure))
        return ""

    def comparisons(system: str) -> dict[str, list[str]]:
        found = {"the fastest peer": [against(result.fastest(m), system, m) for m in measures]}
        if system == "ckpt":
            found["the baseline"] = [against(BASELINE, system, each) for each in measures]
        return found

    heading = [
        "",
        *(f"{HEADINGS[each]}, {'s' if in_seconds else 'GB/s'}" for each in measures),
        "Size",
    ]
    heading += ["Save, MiB", "Restore, MiB"] if with_memory else []
    rows = []
    for system in result.systems():
        size = f"{result.share(system):.3f}" if result.get(system, "size") else ""
        memory = [_memory(result, system, "save"), _memory(result, system, "cold", "warm")]
        rows.append(
            [SYSTEMS[system].label, *(speed(system, each) for each in measures), size, *memory]
        )
        for rival, ratios in comparisons(system).items():
            if SYSTEMS[system].role == "ours" and any(ratios):
                rows.append([f"... times as fast as {rival}", *ratios, "", "", ""])
    return table(heading, (row[: len(heading)] for row in rows))


def _pauses(result: Result) -> str:
    def row(system: str) -> list[str]:
        series = result.get(system, "first pause"), result.get(system, "pause")
        spreads = (Spread.of(seconds * 1e3 for seconds in each) for each in series)
        return [SYSTEMS[system].label, *map(str, spreads), _memory(result, system, "pause")]

    return table(["", "First call, ms", "Later calls, ms", "MiB"], map(row, result.systems()))


def _workload(name: str, result: Result) -> str:
    rounds = max(len(values) for got in result.samples.values() for values in got.values())
    facts = f"{result.bytes / MIB:,.0f} MiB in {result.tensors:,} tensors; rounds: {rounds}."
    if result.shrink > 1:
        facts += f" **Only 1/{result.shrink} of the workload.**"
    body = _pauses(result) if WORKLOADS[name].kind == "pause" else _speeds(result)
    return f"### {WORKLOADS[name].title}\n\n`{name}`: {facts}\n\n{body}"


def _method(results: Results) -> str:
    used = {system for result in results.values() for system in result.samples}
    settings = [(f"`{name}`", each.note) for name, each in SYSTEMS.items() if name in used]
    facts = {fact: None for result in results.values() for fact in result.machine.items()}
    return f"{table(['System', 'Settings'], settings)}\n\n{table(['Machine', ''], facts)}"


def report(results: Results) -> str:
    workloads = [_workload(name, results[name]) for name in WORKLOADS if name in results]
    parts = ["## Workloads", LEGEND, *workloads]
    return "\n\n".join([*parts, "## Method", _method(results)])

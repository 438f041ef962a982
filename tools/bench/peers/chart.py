"""One chart: libckpt's speed as a multiple of the fastest peer's, wins and losses alike."""

import importlib
import math
import textwrap
from pathlib import Path
from typing import Any

from .results import Results, Spread, number
from .systems import SYSTEMS
from .workloads import WORKLOADS

PANELS = {"save": "Durable save", "cold": "Cold restore", "warm": "Warm restore"}
# Middle tones on no background, for light pages and dark ones.
INK, LOSS = "#7b838c", "#e5534b"
SERIES = {
    "default": ("#2f81f7", ("ckpt", "ckpt-numpy")),
    "uncompressed": ("#c68a12", ("ckpt-none",)),
}
STYLE = {
    "font.size": 9,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "svg.fonttype": "none",
    "svg.hashsalt": "peers",  # the same results give the same file
    **dict.fromkeys(("text.color", "xtick.color", "ytick.color", "axes.edgecolor"), INK),
    **dict.fromkeys(("axes.spines.left", "axes.spines.right", "axes.spines.top"), False),
}
Cell = tuple[str, dict[str, Spread]]  # the peer, and each series' ratio to it


def _cells(results: Results) -> dict[tuple[str, str], Cell]:
    cells = {}
    for name in (name for name, each in WORKLOADS.items() if each.charted and name in results):
        for measure in PANELS:
            if peer := results[name].fastest(measure):
                ratios = {
                    series: results[name].ratio(peer, system, measure)
                    for series, (_, systems) in SERIES.items()
                    for system in systems
                    if results[name].get(system, measure)
                }
                if ratios:
                    cells[name, measure] = SYSTEMS[peer].label, ratios
    return cells


def _draw_cell(axes: Any, row: int, cell: Cell) -> None:
    peer, ratios = cell
    axes.text(
        0, row - 0.36, f"vs {peer}", size=7, va="center", transform=axes.get_yaxis_transform()
    )
    for place, (series, ratio) in enumerate(ratios.items()):
        y = row - 0.1 + 0.29 * place
        low, median, high = map(math.log2, (ratio.low, ratio.median, ratio.high))
        axes.barh(y, median, height=0.24, color=SERIES[series][0])
        axes.plot([low, high], [y, y], color=INK, linewidth=1)
        lost = ratio.median < 1
        axes.annotate(
            number(ratio.median),
            (low if lost else high, y),
            (-3 if lost else 3, 0),
            textcoords="offset points",
            ha="right" if lost else "left",
            va="center",
            size=8,
            color=LOSS if lost else INK,
            weight="bold" if lost else "normal",
        )


def draw(results: Results, file: Path) -> None:
    """The file's suffix gives its format."""
    cells = _cells(results)
    if not cells:
        raise SystemExit("a chart needs a workload with libckpt and a peer")
    names = list(dict.fromkeys(name for name, _ in cells))
    spreads = [ratio for _, ratios in cells.values() for ratio in ratios.values()]
    reach = 1.0 + max(
        1, *(abs(math.log2(end)) for each in spreads for end in (each.low, each.high))
    )
    step = math.ceil(reach / 4)
    ticks = [step * each for each in range(-int(reach / step), int(reach / step) + 1)]

    plot = importlib.import_module("matplotlib.pyplot")
    plot.rcParams.update(STYLE)
    figure, panels = plot.subplots(
        1, len(PANELS), figsize=(9, 1.2 + 0.55 * len(names)), sharey=True, layout="constrained"
    )
    for axes, (measure, title) in zip(panels, PANELS.items(), strict=True):
        axes.set(title=title, xlim=(-reach, reach), ylim=(len(names) - 0.5, -0.6))
        axes.set_xticks(ticks, [f"1/{2**-at}" if at < 0 else str(2**at) for at in ticks])
        axes.set_yticks(
            range(len(names)), [textwrap.fill(WORKLOADS[name].title, 23) for name in names]
        )
        axes.tick_params(axis="y", length=0)
        axes.axvspan(-reach, 0, color=LOSS, alpha=0.07, linewidth=0)
        axes.axvline(0, color=INK, linewidth=0.8)
        for row, name in enumerate(names):
            if (name, measure) in cells:
                _draw_cell(axes, row, cells[name, measure])
    figure.supxlabel(
        "libckpt's speed as a multiple of the fastest peer's: left of 1, it loses. "
        "Bars are medians, and lines are ranges.",
        size=9,
    )
    patches = [plot.Rectangle((0, 0), 1, 1, color=colour) for colour, _ in SERIES.values()]
    figure.legend(patches, SERIES, loc="outside upper right", ncols=len(SERIES), frameon=False)
    figure.savefig(file, transparent=True, metadata={"Date": None, "Creator": None})

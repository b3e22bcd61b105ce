"""A study's figures, as SVG."""

import io
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from atomcore.display import safe
from atomcore.studies.findings import Comparison, Runs
from atomcore.studies.statistics import Difference

MOST_ARMS = 40
"""More than this would be unreadable. The tables have them all."""

_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "atomcore",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def figures(comparison: Comparison, runs: Runs) -> dict[str, list[bytes]]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):  # the browser has the glyphs that we lack
        return {"curves": [_svg(_curves(comparison, runs))], "seeds": list(map(_svg, _seeds(comparison)))}


def _curves(comparison: Comparison, runs: Runs) -> Figure:
    arms = list(runs)[:MOST_ARMS]
    figure = Figure((9.5, 3.4 + 0.2 * (len(arms) // 3)), layout="constrained")
    losses, gaps = figure.subplots(1, 2)
    lines = []
    for index, arm in enumerate(arms):
        style = {"color": f"C{index % 10}", "linestyle": ("-", "--", ":", "-.")[index // 10]}
        by_step = defaultdict(list)
        for point in (point for run in runs[arm].values() for point in run.curve):
            by_step[point.step].append(point.val_ce)
        means = {step: Difference.of(values) for step, values in sorted(by_step.items())}
        lines.append(_band(losses, [(step, mean.delta, *mean.interval()) for step, mean in means.items()], style))
        for against in dict.fromkeys(one.against for one in comparison.budgets if one.arm == arm.name):
            own = [one for one in comparison.budgets if (one.arm, one.against) == (arm.name, against)]
            _band(gaps, [(one.step, one.delta, one.ci_low, one.ci_high) for one in own], style)
    losses.set(xlabel="step", ylabel="held-out loss, nats a byte")
    gaps.set(xlabel="step", ylabel="paired difference")
    gaps.axhline(0, color="grey", linewidth=0.8)
    figure.legend(lines, [_label(arm.name) for arm in arms], loc="outside lower center", ncols=3, frameon=False)
    return figure


def _band(axes: Any, points: Sequence[tuple[float, float, float, float]], style: dict[str, str]) -> Any:
    steps, means, lows, highs = ([point[column] for point in points] for column in range(4))
    axes.fill_between(steps, lows, highs, color=style["color"], alpha=0.18, linewidth=0)
    return axes.plot(steps, means, marker="o", markersize=3, **style)[0]


def _seeds(comparison: Comparison) -> Iterator[Figure]:
    for metric in dict.fromkeys(row.metric for row in comparison.rows if row.differences):
        rows = [row for row in comparison.rows if row.metric == metric and row.differences][:MOST_ARMS]
        figure = Figure((9.5, 0.9 + 0.3 * len(rows)), layout="constrained")
        axes = figure.subplots()
        for place, row in enumerate(rows):
            if row.ci_low is not None and row.ci_high is not None:
                axes.plot(
                    [row.ci_low, row.ci_high],
                    [place, place],
                    color="C0",
                    alpha=0.25,
                    linewidth=8,
                    solid_capstyle="butt",
                )
            axes.plot(list(row.differences.values()), [place] * len(row.differences), "o", color="C0", markersize=4)
        axes.axvline(0, color="grey", linewidth=0.8)
        axes.set_yticks(range(len(rows)), [_label(row.arm) for row in rows])
        axes.set(xlabel=f"difference in {safe(metric)}", ylim=(len(rows) - 0.5, -0.5))
        yield figure


def _label(name: str) -> str:
    return safe(name)[:50]


def _svg(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return file.getvalue()

"""A study's findings as tables of text, the same in the terminal, the page and Markdown."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from atomcore.studies.findings import Comparison


class Table(NamedTuple):
    header: tuple[str, ...]
    rows: list[tuple[str, ...]]


def verdict_table(comparison: Comparison) -> Table:
    header = ("metric", "arm", "against", "n", "mean", "difference", "95% interval", "verdict", "note")
    return Table(header, [
        (
            row.metric, row.arm, row.against or "", str(row.n), _number(row.mean), _number(row.delta, "+"),
            _interval(row.ci_low, row.ci_high), row.verdict, row.note,
        )
        for row in comparison.rows
    ])  # fmt: skip


def arm_table(comparison: Comparison) -> Table:
    return Table(("arm", "status", "parameters", "seconds a run", "held-out text seen in training"), [
        (
            arm.name, "; ".join([arm.status, *arm.failures]), "" if arm.parameters is None else f"{arm.parameters:,}",
            "" if arm.train_seconds is None else f"{arm.train_seconds:.1f}", f"{arm.overlap:.0%}",
        )
        for arm in comparison.arms
    ])  # fmt: skip


def budget_table(comparison: Comparison) -> Table:
    parameters = {arm.name: arm.parameters for arm in comparison.arms}
    return Table(("arm", "against", "step", "difference", "95% interval", "seconds", "parameters"), [
        (
            one.arm, one.against, f"{one.step:,}", _number(one.delta, "+"), _interval(one.ci_low, one.ci_high),
            f"{one.train_seconds:.1f} / {one.control_seconds:.1f}",
            f"{parameters[one.arm]:,} / {parameters[one.against]:,}",
        )
        for one in comparison.budgets
    ])  # fmt: skip


def _number(value: float | None, sign: str = "") -> str:
    return "" if value is None else f"{value:{sign},.{4 if abs(value) < 1000 else 0}f}"


def _interval(low: float | None, high: float | None) -> str:
    return "" if low is None or math.isnan(low) else f"{_number(low, '+')} to {_number(high, '+')}"

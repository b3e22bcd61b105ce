"""Paired differences, and which of them to believe."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import stdtr, stdtrit

ALPHA = 0.05
POWER = 0.8

Better = Literal["lower", "higher"] | None


@dataclass(frozen=True)
class Difference:
    """The mean of paired differences, with its standard error. With one pair that is NaN, as is all that follows."""

    n: int
    delta: float
    error: float

    @classmethod
    def of(cls, differences: Sequence[float]) -> "Difference":
        n = len(differences)
        error = float(np.std(differences, ddof=1)) / math.sqrt(n) if n > 1 else math.nan
        return cls(n, float(np.mean(differences)), error)

    def interval(self, alpha: float = ALPHA) -> tuple[float, float]:
        half = self._quantile(1 - alpha / 2) * self.error
        return self.delta - half, self.delta + half

    def p_value(self) -> float:
        """Of the two-sided t-test."""
        if self.error == 0:
            return float(self.delta == 0)
        return float(2 * stdtr(self.n - 1, -abs(self.delta) / self.error))

    def detectable(self, comparisons: int) -> float:
        """About the least true effect that would get a verdict four times in five, among so many comparisons."""
        return (self._quantile(1 - ALPHA / 2 / max(1, comparisons)) + self._quantile(POWER)) * self.error

    def _quantile(self, share: float) -> float:
        return float(stdtrit(self.n - 1, share))


def verdicts(comparisons: Sequence[tuple[Difference, Better]]) -> list[str]:
    """`better`, `worse` or `inconclusive` for each. Holm's correction runs over those that could get a verdict."""
    found = ["inconclusive"] * len(comparisons)
    family = sorted(
        (each.p_value(), index) for index, (each, better) in enumerate(comparisons) if testable(each, better)
    )
    for rank, (p_value, index) in enumerate(family):
        if p_value > ALPHA / (len(family) - rank):
            break
        difference, better = comparisons[index]
        found[index] = "better" if (difference.delta < 0) == (better == "lower") else "worse"
    return found


def testable(difference: Difference, better: Better) -> bool:
    return better is not None and math.isfinite(difference.error)

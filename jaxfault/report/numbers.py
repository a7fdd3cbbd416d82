"""Scores, intervals and p-values as text."""

import math
from dataclasses import dataclass

import pandas as pd

from jaxfault.comparison.metrics import Metric, metric_named
from jaxfault.comparison.scores import Scores

NOTHING = "—"


@dataclass(frozen=True)
class Unit:
    """How one metric's numbers are written: a share in percent, and anything else as it is."""

    label: str
    times: float = 100
    decimals: int = 2
    is_percent: bool = True

    @classmethod
    def of(cls, scores: Scores, key: str) -> "Unit":
        return cls.sized(metric_named(key), scores.values(key).abs().mean().min(), scores.shown_times(key))

    @classmethod
    def sized(cls, metric: Metric, size: float, times: float) -> "Unit":
        """With three digits of a value of this `size`."""
        decimals = 2 if metric.is_share or not size > 0 else min(max(2 - math.floor(math.log10(size)), 0), 8)
        return cls(metric.label, times, decimals, metric.is_share)

    @property
    def heading(self) -> str:
        return self.label + " (%)" * self.is_percent

    @property
    def points(self) -> str:
        """What follows a difference's heading."""
        return " (pp)" * self.is_percent

    def number(self, value: float, sign: str = "") -> str:
        if pd.isna(value):
            return NOTHING
        return f"{value * self.times:{sign}z.{self.decimals}f}".replace("-", "−")

    def mean_and_sd(self, values: pd.Series) -> str:
        return self.number(values.mean()) + (f" ± {self.number(values.std())}" if values.count() > 1 else "")

    def interval(self, low: float, high: float, sign: str = "") -> str:
        return NOTHING if pd.isna(low) else f"[{self.number(low, sign)}, {self.number(high, sign)}]"

    def margin(self, margin: float) -> str:
        return f"±{margin * self.times:g}" + " pp" * self.is_percent


def p_value(p: float) -> str:
    return NOTHING if pd.isna(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def stated(p: float) -> str:
    """What follows a "p" in a sentence."""
    text = p_value(p)
    return text.replace("<", "< ") if "<" in text else f"= {text}"


def count(value: float | None) -> str:
    return NOTHING if pd.isna(value) else f"{int(value or 0):,}"

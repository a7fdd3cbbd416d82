"""The even grid: its period, the steps between rows, and uneven readings put on it from the past alone."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from jaxfault.data.align.order import in_order, merged, repeats
from jaxfault.data.dataset import Spacing
from jaxfault.data.parse.labels import UNLABELLED
from jaxfault.data.parse.rows import Rows, joined_rows, texts

APART = 1 << 40  # steps between runs, so that nothing is ever filled from one into the next
ON_TIME = 1e-3  # of a period: a reading this close to a grid time is of that time
LATE_STEPS = 10  # how long a late reading is waited for. From further back, the clock has started again.
Times = Float[np.ndarray, " row"]


def is_one_period(ratio: Any) -> Any:
    """Whether a step, as a multiple of the period, is that period with some jitter."""
    return (ratio > 0.75) & (ratio < 1.33)


def median(steps: np.ndarray) -> float:
    """A step that really occurs, which the mean of the middle two need not be."""
    return float(np.quantile(steps, 0.5, method="lower")) if len(steps) else 1.0


def usual_step(steps: Times, dated: bool) -> float:
    """The period of evenly sampled rows. At kHz rates, their times are often rounded to a part of it."""
    step = median(steps)
    near = steps[steps < 2.2 * step]
    first = near[:200]
    if len(first) > 20 and not (dated and step == 1) and (spread := np.ptp(first)) > 1e-3 * step:
        is_frequent = 0.1 <= np.mean(first > first.min() + spread / 2) <= 0.9
        if is_frequent and np.ptp(np.cumsum(first - first.mean())) <= 2 * spread and step < 0.1:
            return float(f"{near[near < first.max() + spread / 2].mean():.6g}")
    # Without the rounding error of subtracting large times, which would add up along the grid.
    return (round(step, 6) if dated else 0) or float(f"{step:.9g}")


def steps_of_tags(rows: Rows) -> pd.DataFrame:
    """The `step` before each reading of a long table, with its `run` and `tag`."""
    order = np.lexsort((rows.tags, rows.runs))
    runs, tags = rows.runs[order], rows.tags[order]
    within = (np.diff(runs) == 0) & (np.diff(tags) == 0)
    return pd.DataFrame({"step": np.diff(rows.times[order]), "tag": tags[1:], "run": runs[1:]})[within]


def fastest_step(series: pd.DataFrame) -> float:
    """The usual step of the fastest tag, among those with enough readings to tell."""
    steps = series.groupby("tag")["step"]
    usual, sizes = steps.agg(median), steps.size()
    steady = usual[sizes >= min(10, sizes.max())]
    return float(steady.min()) if len(steady) else 1.0


def whole_steps(ratios: Times, spacing: Spacing) -> Int[np.ndarray, " row"]:
    """The grid's steps between rows that are so many periods apart."""
    steps = np.where((ratios < -LATE_STEPS) | ~(ratios < APART), APART, np.rint(ratios)).astype(np.int64)
    return np.where(steps == 2, 1, steps) if spacing == "rounded" else steps


@dataclass
class Resampler:
    """One run on the grid. Each step takes the last reading of each sensor at or before it."""

    period: float
    awaited: Bool[np.ndarray, " sensor"]  # in a long table, a step is complete once these have passed it
    is_long: bool
    origin: float = np.nan
    waiting: Rows | None = None
    latest: np.ndarray | None = None  # each sensor's last time
    surplus: int = 0  # readings that a later one of their step replaced

    def push(self, rows: Rows, *, final: bool = False) -> Rows:
        """A row for each step that has a reading and can get no more."""
        if self.latest is None:
            self.latest = np.full(len(self.awaited), -np.inf)
        now = rows.times[-1] if len(rows.times) else np.inf
        self.latest[rows.tags if self.is_long else slice(None)] = rows.times if self.is_long else now
        rows = joined_rows([self.waiting, rows]) if self.waiting else rows
        origin = rows.times.min(initial=np.inf) if np.isnan(self.origin) else self.origin
        ticks = np.ceil((rows.times - origin) / self.period - ON_TIME)
        slowest = max(self.latest[self.awaited].min(initial=now), now - LATE_STEPS * self.period)
        done = (ticks <= (min(slowest, now) - origin) / self.period + ON_TIME) | final
        if self.is_long and not final:  # more readings of this very time may follow
            done &= ticks < (now - origin) / self.period - ON_TIME
        self.waiting, self.origin = rows.take(~done), origin if done.any() else self.origin
        rows = merged(in_order(rows.take(done)))[0]
        return self._spread(rows.take(~repeats(rows)))

    def _spread(self, rows: Rows) -> Rows:
        ticks = np.ceil((rows.times - self.origin) / self.period - ON_TIME)
        new = np.diff(ticks, prepend=np.nan) != 0
        step, size = np.cumsum(new) - 1, int(new.sum())
        values, labels = (
            np.full((size, len(self.awaited)), np.nan, rows.values.dtype),
            np.full(size, UNLABELLED, np.int32),
        )
        for column, readings in enumerate(rows.values.T):
            known = ~np.isnan(readings)
            values[step[known], rows.tags[known] if self.is_long else column] = readings[
                known
            ]  # the last stays
            self.surplus += int(known.sum())
        self.surplus -= int((~np.isnan(values)).sum())
        labels[step[rows.labels != UNLABELLED]] = rows.labels[rows.labels != UNLABELLED]
        times, tags = self.origin + ticks[new] * self.period, np.zeros(size, np.int32)
        return Rows(rows.runs[new], times, values, tags, labels, rows.places[new], texts(size), texts(size))

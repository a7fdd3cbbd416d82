"""Rows in order of run and time, with one rule for those that repeat a time."""

import numpy as np
from jaxtyping import Bool

from jaxfault.data.dataset import streaks
from jaxfault.data.parse.labels import UNLABELLED
from jaxfault.data.parse.numbers import HUGE
from jaxfault.data.parse.rows import Rows

REPEATED = "its time is not after the last row's"


def in_order(rows: Rows) -> Rows:
    """By run, time and tag. A row without a time stays behind the one before it."""
    times = rows.times
    if (lost := np.isnan(times)).any():
        times = np.append(-np.inf, times)[np.arange(1, len(times) + 1) - streaks(lost)]
    runs, steps = np.diff(rows.runs), times[1:] > times[:-1]
    if ((runs > 0) | ((runs == 0) & steps)).all():
        return rows
    return rows.take(np.lexsort((rows.tags, lost, times, rows.runs)))


def repeats(rows: Rows) -> Bool[np.ndarray, " row"]:
    """Among ordered rows, those with the run, time and tag of the row before."""
    same = np.zeros(len(rows.times), bool)
    same[1:] = (rows.times[1:] == rows.times[:-1]) & (np.diff(rows.runs) == 0) & (np.diff(rows.tags) == 0)
    return same


def merged(rows: Rows) -> tuple[Rows, Bool[np.ndarray, " row"]]:
    """The first of the ordered rows of one time takes the readings of all, and the others get a problem.

    Where they disagree neither can be trusted, so the reading is missing. The second result marks those.
    """
    repeat, disputed = repeats(rows), np.zeros(len(rows.times), bool)
    if not repeat.any():
        return rows, disputed
    members = np.flatnonzero(repeat | np.append(repeat[1:], False))
    starts = np.flatnonzero(~repeat[members])
    labels = np.where(rows.labels[members] == UNLABELLED, np.nan, rows.labels[members])
    cells = np.column_stack([rows.values[members], labels])
    readings = np.where(np.isfinite(cells) & (cells >= HUGE), np.nan, cells)
    low, high, marked = (
        np.fmin.reduceat(readings, starts),
        np.fmax.reduceat(readings, starts),
        np.fmax.reduceat(cells, starts),
    )
    agreed = np.where(low < high, np.nan, np.where(np.isnan(low), marked, low))
    rows = rows._replace(
        values=rows.values.copy(),
        labels=rows.labels.copy(),
        problems=np.where(repeat, REPEATED, rows.problems),
    )
    firsts = members[starts]
    rows.values[firsts], rows.labels[firsts] = agreed[:, :-1], np.nan_to_num(agreed[:, -1], nan=UNLABELLED)
    disputed[firsts] = (low < high).any(axis=1)
    return rows, disputed

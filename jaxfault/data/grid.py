"""A table's rows in order of time, on an even grid that uses only the past."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxfault.data.columns import MAX_READINGS
from jaxfault.data.labels import UNLABELLED
from jaxfault.data.names import check_size, counted
from jaxfault.data.runs import Finding, Spacing, stretches
from jaxfault.data.table import Table
from jaxfault.errors import InputError

APART = 1 << 40  # slots between recordings, so that nothing is ever filled from one into the next
ON_TIME = 1e-3  # of a period: a reading this close to a grid time is of that time


@dataclass(eq=False)
class Grid:
    """Rows numbered by slot: neighbours in time differ by 1."""

    period: float
    slots: Int[np.ndarray, " row"]
    recording: Int[np.ndarray, " row"]
    times: Float[np.ndarray, " row"]
    values: Float[np.ndarray, "row sensor"]
    labels: Int[np.ndarray, " row"]
    spacing: Spacing


def put_on_grid(table: Table, period: str | float | None) -> Grid:
    """Evenly sampled rows keep their times; others go to the first grid time that is not before them."""
    table = _without_repeats(_in_order(table))
    steps = np.diff(table.times)
    within = _same_series(table)
    if period is not None:
        return _resampled(table, table.clock.span(period))
    if table.tags is not None:
        series = pd.DataFrame({"step": steps, "tag": table.tags[1:], "recording": table.recording[1:]})[
            within
        ]
        step = _rounded(_fastest(series), table)
        if len(table.recordings) > 1:
            for _, own in series.groupby("recording"):
                if own["tag"].value_counts().max() >= 10:
                    _check_period(table, own["recording"].iloc[0], _fastest(own), step)
        return _resampled(table, step)

    step = _rounded(median(steps[within]), table)
    ratios = steps[within] / step
    slots = np.rint(ratios)
    spacing: Spacing = "even"
    if table.clock.dated and step == 1 and (ratios == slots).all() and np.mean(slots == 2) > 0.02:
        # Stamps in whole seconds cannot show a logger that takes a little longer; no row is missing.
        message = f"Took {counted((slots == 2).sum(), 'step')} of 2 s as the rounding of a step of about 1 s."
        table.findings.append(Finding("assumed", message))
        _check_one_period(table, step)
        slots[slots == 2], spacing = 1, "rounded"
    if (slots != 1).any():
        _check_one_period(table, step)
        if (slots == 0).any() or np.mean((np.abs(ratios - slots) > 0.35) & (slots < 4)) > 0.1:
            return _resampled(table, step)
    jumps = np.full(len(table.times), APART)
    jumps[1:][within] = np.minimum(slots, APART)
    return Grid(
        step, np.cumsum(jumps), table.recording, table.times, table.values, table.labels.rows, spacing
    )


def is_one_period(ratio: Any) -> Any:
    """Whether a step, as a multiple of the period, is that period with some jitter."""
    return (ratio > 0.75) & (ratio < 1.33)


def ticks_after(elapsed: Float[np.ndarray, " row"], period: float) -> Float[np.ndarray, " row"]:
    """The first step of a grid that is not before each reading."""
    return np.ceil(elapsed / period - ON_TIME)


def median(steps: np.ndarray) -> float:
    """A step that really occurs, which the mean of the middle two need not be."""
    return float(np.quantile(steps, 0.5, method="lower")) if len(steps) else 1.0


def _fastest(series: pd.DataFrame) -> float:
    """The usual step of a long table's fastest tag, among those with enough readings to tell."""
    steps = series.groupby("tag")["step"]
    usual, sizes = steps.agg(median), steps.size()
    steady = usual[sizes >= min(10, sizes.max())]
    return float(steady.min()) if len(steady) else 1.0


def _rounded(step: float, table: Table) -> float:
    """Without the rounding error of subtracting large times, which would add up along the grid."""
    return (round(step, 6) if table.clock.dated else 0) or float(f"{step:.9g}")


def _same_series(table: Table) -> np.ndarray:
    same = table.recording[1:] == table.recording[:-1]
    return same if table.tags is None else same & (table.tags[1:] == table.tags[:-1])


def _take(table: Table, rows: Int[np.ndarray, " some"]) -> Table:
    return replace(
        table,
        values=table.values[rows],
        recording=table.recording[rows],
        times=table.times[rows],
        labels=table.labels._replace(rows=table.labels.rows[rows]),
        tags=None if table.tags is None else table.tags[rows],
        place=lambda row, place=table.place: place(rows[row]),  # type: ignore[misc]
    )


def _in_order(table: Table) -> Table:
    """By run, then tag, then time."""
    timed = ~np.isnan(table.times)
    if not timed.any():
        raise InputError(
            f"{table.place(0)}: no row has a time. Check --time-column, or --ignore that column."
        )
    if not timed.all():
        first = table.place(int(np.argmin(timed)))
        message = f"Left out {counted((~timed).sum(), 'row')} without a time or run, first at {first}."
        table.findings.append(Finding("dropped", message))
    timed &= (table.recording >= 0) & (table.tags is None or table.tags >= 0)
    if not timed.any():
        raise InputError(f"{table.name} has no row with a tag to use. Check --tag-column and --ignore.")
    if table.tags is None and timed.all():
        runs, steps = np.diff(table.recording), np.diff(table.times)
        if ((runs > 0) | ((runs == 0) & (steps >= 0))).all():
            return table
    tags = () if table.tags is None else (table.tags,)
    order = np.lexsort((table.times, *tags, table.recording))
    return _take(table, order[timed[order]])


def _without_repeats(table: Table) -> Table:
    """Merge rows of one time. Where they disagree neither can be trusted, so the reading is missing."""
    repeat = np.append(False, _same_series(table) & (np.diff(table.times) == 0))
    if not repeat.any():
        return table
    rows = np.flatnonzero(repeat | np.append(repeat[1:], False))
    firsts = np.flatnonzero(~repeat[rows])
    labels = np.where(table.labels.rows[rows] == UNLABELLED, np.nan, table.labels.rows[rows])
    cells = np.column_stack([table.values[rows], labels])
    low, high = np.fmin.reduceat(cells, firsts), np.fmax.reduceat(cells, firsts)
    merged = (np.cumsum(~repeat) - 1)[rows[firsts]]
    disputed = (low < high).any(axis=1)
    if (neighbours := np.diff(merged[disputed]) == 1).any():
        row = rows[firsts[disputed][np.argmax(neighbours)]]
        raise InputError(
            f"{table.place(row + 1)} has the same time as {table.place(row)} but other readings, and the "
            "next time is repeated too. If these are different runs, name each in a column, and give it as "
            "--run-column. If the clocks went back, export in UTC or in the order of recording. If the times "
            "were rounded, export all their digits."
        )
    low[low < high] = np.nan
    result = _take(table, np.flatnonzero(~repeat))
    result.values[merged] = low[:, :-1]
    result.labels.rows[merged] = np.nan_to_num(low[:, -1], nan=UNLABELLED)
    message = f"Merged {counted(repeat.sum(), 'row')} into another of the same time"
    ending = (
        f"; at {counted(disputed.sum(), 'time')} they disagree, which counts as missing."
        if disputed.any()
        else "."
    )
    table.findings.append(Finding("dropped", message + ending))
    return result


def _check_one_period(table: Table, period: float) -> None:
    for start, stop in stretches(table.recording):
        if stop - start > 10:
            _check_period(table, table.recording[start], median(np.diff(table.times[start:stop])), period)


def _check_period(table: Table, recording: int, own: float, period: float) -> None:
    """Filling out a slower run would mark it, and so its class, with repeated rows."""
    if not is_one_period(own / period):
        slowest = f"{max(own, period):g}{'s' if table.clock.dated else ''}"
        raise InputError(
            f"{table.name}: run {table.recordings[recording].name!r} has a row every "
            f"{table.clock.show(own)}, but most have one every {table.clock.show(period)}. "
            f"Put them on one grid with --period {slowest}."
        )


def _resampled(table: Table, period: float) -> Grid:
    origin = np.full(len(table.recordings), np.inf)
    for start, stop in stretches(table.recording):
        origin[table.recording[start]] = table.times[start:stop].min()
    ticks = ticks_after(table.times - origin[table.recording], period)
    advice = "Use a longer --period."
    check_size(table.name, int(ticks.max()), APART // 2, f"steps of {table.clock.show(period)}", advice)
    where, slots = pd.factorize(ticks.astype(np.int64) + APART * table.recording.astype(np.int64), sort=True)
    del ticks
    check_size(table.name, len(slots) * len(table.sensors), MAX_READINGS, "readings on its grid", advice)

    values = np.full((len(slots), len(table.sensors)), np.nan, table.values.dtype)
    if table.tags is None:
        series = [(sensor, slice(None), sensor) for sensor in range(len(table.sensors))]
    else:
        edges = [0, *(np.flatnonzero(~_same_series(table)) + 1), len(where)]
        series = [(table.tags[start], slice(start, stop), 0) for start, stop in pairwise(edges)]
    surplus = 0
    for sensor, rows, column in series:
        readings = table.values[rows, column]
        known = ~np.isnan(readings)
        last = _last_in_slot(where[rows][known])
        values[where[rows][known][last], sensor] = readings[known][last]
        surplus += int((~last).sum())

    labels = np.full(len(slots), UNLABELLED, np.int32)
    latest = np.flatnonzero(table.labels.rows != UNLABELLED)
    if len(table.labels.classes) > 1:
        latest = latest[np.lexsort((table.times[latest], where[latest]))]
        latest = latest[_last_in_slot(where[latest])]
    labels[where[latest]] = table.labels.rows[latest]

    message = f"Put the readings on a grid of {table.clock.show(period)}, each step taking the last before it"
    ending = f", which passed over {counted(surplus, 'earlier reading')}." if surplus else "."
    table.findings.append(Finding("resampled", message + ending))
    recording = (slots // APART).astype(np.int32)
    times = origin[recording] + slots % APART * period
    return Grid(period, slots, recording, times, values, labels, "resampled")


def _last_in_slot(slots: Int[np.ndarray, " row"]) -> np.ndarray:
    return np.diff(slots, append=-1) != 0

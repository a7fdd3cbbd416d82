"""The fill rule: a missing reading takes the last one for a short span, and after that the run ends."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxfault.data.columns import MAX_READINGS, only_columns
from jaxfault.data.cutting import cut_into_runs
from jaxfault.data.events import label_by_events
from jaxfault.data.grid import APART, Grid, median, put_on_grid
from jaxfault.data.labels import UNLABELLED
from jaxfault.data.names import check_size, counted, folded, listed, some
from jaxfault.data.options import ReadOptions
from jaxfault.data.runs import Dataset, Finding
from jaxfault.data.table import Table
from jaxfault.errors import InputError

HOLD_LONGER = " If a sensor is logged only when it changes, raise --fill-limit."


def fill_from_past(
    readings: Float[np.ndarray, " row"], slots: Int[np.ndarray, " row"], limit: int
) -> Bool[np.ndarray, " row"]:
    """Fill NaNs in place from a reading at most `limit` slots earlier, and return the rows filled."""
    missing = np.isnan(readings)
    last = np.maximum.accumulate(np.where(missing, 0, np.arange(len(readings))))
    filled = missing & ~missing[last] & (slots - slots[last] <= limit)
    readings[filled] = readings[last[filled]]
    return filled


def with_skipped_slots(
    slots: Int[np.ndarray, " row"], limit: int, check: Callable[[int], None] = lambda rows: None
) -> tuple[Int[np.ndarray, " slot"], Int[np.ndarray, " slot"]]:
    """A few absent rows are rows whose readings are all missing. More are a gap.

    For each slot that is then a row: the last row that was read, and how many slots ago that was.
    """
    steps = np.diff(slots, append=slots[-1] + 1)
    copies = np.where(steps <= limit + 1, steps, 1)
    check(int(copies.sum()))
    rows = np.repeat(np.arange(len(copies)), copies)
    return rows, np.arange(len(rows)) - (np.cumsum(copies) - copies)[rows]


def to_dataset(table: Table, options: ReadOptions) -> Dataset:
    """Order, grid, fill and cut a table, counting all that is changed."""
    grid = put_on_grid(table, options.period)
    gappy = np.isnan(np.minimum.reduce(grid.values))  # a NaN anywhere in a column shows in its minimum
    limits = _limits(grid, gappy, options.fill_limit)
    read = len(grid.slots)
    grid = _with_skipped_rows(table, grid, min(limits, default=0))
    sensors, usable = _fill(table, grid, gappy | (len(grid.slots) > read), limits, options)
    values = only_columns(grid.values, sensors)

    labels = table.labels._replace(rows=grid.labels)
    logged: list[list[int]] = []
    if options.events is not None:
        labels, logged = label_by_events(table, grid.recording, grid.times, options)
    if unlabelled := int((usable & (labels.rows == UNLABELLED)).sum()):
        table.findings.append(Finding("dropped", f"Left out {counted(unlabelled, 'row')} without a label."))
        usable &= labels.rows != UNLABELLED
    if not usable.any():
        raise InputError(
            f"{table.name}: no row has a label and a reading of every sensor. "
            "Use --ignore for sensors that are often missing, or raise --fill-limit."
        )
    grid = replace(grid, values=values, labels=labels.rows)
    runs, histories = cut_into_runs(table, grid, usable, labels.normal, logged)
    return Dataset(
        table.name,
        tuple(runs),
        tuple(table.sensors[i] for i in sensors),
        labels.classes,
        labels.normal,
        table.clock.unit,
        findings=tuple(table.findings),
        period=grid.period,
        dated=table.clock.dated,
        fill_limits=tuple(limits[i] for i in sensors),
        histories=tuple(histories),
        spacing=grid.spacing,
    )


def _limits(grid: Grid, gappy: Bool[np.ndarray, " sensor"], fill_limit: int) -> list[int]:
    """A sensor may miss `fill_limit` readings at its own rate, so a slow one is held between its readings."""

    def limit(slots: Int[np.ndarray, " reading"]) -> int:
        steps = np.diff(slots)
        steps = steps[steps < APART // 2]
        # A sensor that often reads in neighbouring rows is not slow, however many holes it has.
        slow = len(steps) > 1 and np.mean(steps == 1) < 0.1
        return min((fill_limit + 1) * int(median(steps) if slow else 1) - 1, APART // 4)

    usual = limit(grid.slots)
    return [limit(grid.slots[~np.isnan(grid.values[:, i])]) if gap else usual for i, gap in enumerate(gappy)]


def _with_skipped_rows(table: Table, grid: Grid, limit: int) -> Grid:
    def check(rows: int) -> None:
        readings = rows * len(table.sensors)
        check_size(table.name, readings, MAX_READINGS, "readings on its grid", "Use a longer --period.")

    rows, late = with_skipped_slots(grid.slots, limit, check)
    if not (added := len(rows) - len(grid.slots)):
        return grid
    values = grid.values[rows]
    values[late > 0] = np.nan
    table.findings.append(Finding("filled", f"Added {counted(added, 'row')} where the times skip a step."))
    slots, times = grid.slots[rows] + late, grid.times[rows] + late * grid.period
    return Grid(grid.period, slots, grid.recording[rows], times, values, grid.labels[rows], grid.spacing)


def _fill(
    table: Table, grid: Grid, gappy: Bool[np.ndarray, " sensor"], limits: Sequence[int], options: ReadOptions
) -> tuple[list[int], Bool[np.ndarray, " row"]]:
    """Fill the grid. Return the sensors worth keeping, and the rows in which all of those are known."""
    usable = np.ones(len(grid.slots), bool)
    sensors, filled, lacking, sparse, advice = [], {}, {}, [], ""
    ignored = listed(options.ignore)
    for i, name in enumerate(table.sensors):
        if folded(name) in ignored:
            continue
        if gappy[i]:
            readings = grid.values[:, i].copy()
            rows = fill_from_past(readings, grid.slots, limits[i])
            missing = np.isnan(readings)
            # Keeping a sensor that is mostly missing would cost most rows of all the others.
            if missing.all() or (missing.mean() > 0.5 and folded(name) not in listed(options.keep)):
                sparse.append(
                    f"{name} ({'no numbers' if missing.all() else f'{missing.mean():.0%} missing'})"
                )
                advice = advice if missing.all() else HOLD_LONGER
                continue
            grid.values[rows, i] = readings[rows]
            usable &= ~missing
            slow = f", held for up to {limits[i]:,} rows" if limits[i] != options.fill_limit else ""
            filled[f"{name} ({rows.sum():,}{slow})"] = int(rows.sum())
            lacking[f"{name} ({missing.sum():,})"] = int(missing.sum())
        sensors.append(i)

    def worst(counts: dict[str, int]) -> str:
        return some((name for name, count in Counter(counts).most_common() if count), 5)

    if not sensors:
        raise InputError(f"{table.name} has no column of readings. Left out: {some(sparse) or 'none'}.")
    if sparse:
        table.findings.append(
            Finding("dropped", f"Left out {counted(len(sparse), 'column')}: {some(sparse, 20)}.{advice}")
        )
    if total := sum(filled.values()):
        span = f"for up to {counted(options.fill_limit, 'row')}"
        message = f"Filled {counted(total, 'missing reading')} from the past, {span}: {worst(filled)}."
        table.findings.append(Finding("filled", message))
    if not usable.all():
        message = f"Left out {counted((~usable).sum(), 'row')} that could not be filled: {worst(lacking)}."
        table.findings.append(Finding("dropped", message + HOLD_LONGER))
    return sensors, usable

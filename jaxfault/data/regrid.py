"""Unevenly timed rows and long tables, put on training's grid as they come."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pandas as pd

from jaxfault.data.clock import LAST_DAY, Clock, Seconds
from jaxfault.data.grid import ON_TIME, ticks_after
from jaxfault.data.rows import Rows, Texts, joined_rows, texts
from jaxfault.data.runs import stretches

GRID_CELLS = 1 << 22  # the most readings that one piece is spread into


def on_grid(
    pieces: Iterable[Rows],
    sensors: int,
    is_long: bool,
    period: Callable[[], float],
    clock: Clock,
    at_once: int,
) -> Iterator[Rows]:
    """A row for each step of the grid that has a reading. It comes once no more readings can belong to it.

    `at_once` runs may take turns. One more ends the run that has been silent longest.
    """
    runs: dict[str, tuple[float, Rows]] = {}  # each one's first time, and the rows of its open step

    def spread(origin: float, rows: Rows) -> Iterator[Rows]:
        if not len(rows.times):
            return
        ticks = ticks_after(rows.times - origin, period())
        new = np.diff(ticks, prepend=np.nan) != 0
        step, times = np.cumsum(new) - 1, origin + ticks[new] * period()
        values, labels = np.full((len(times), sensors), np.nan), texts(len(times))
        row, column = np.nonzero(~np.isnan(rows.values))
        # Of several readings in one step, the last stays.
        values[step[row], rows.tags[row] if is_long else column] = rows.values[row, column]
        labels[step[rows.labels != ""]] = rows.labels[rows.labels != ""]
        yield Rows(
            rows.runs[new], shown(times, clock), times, values, rows.tags[new], labels, texts(len(times))
        )

    for piece in _in_small_parts(pieces, max(GRID_CELLS // sensors, 1)):
        if piece.problems[0]:
            yield piece._replace(values=np.full((len(piece.times), sensors), np.nan))
            continue
        origin, waiting = runs.pop(piece.runs[0], (piece.times[0], piece.take(slice(0))))
        if len(runs) == at_once:
            yield from spread(*runs.pop(next(iter(runs))))
        rows = joined_rows([waiting, piece])
        ticks = ticks_after(rows.times - origin, period())
        on_time = not is_long and ticks[-1] - (rows.times[-1] - origin) / period() < ON_TIME
        done = len(ticks) if on_time else stretches(ticks)[-1][0]
        runs[piece.runs[0]] = origin, rows.take(np.arange(done, len(ticks)))  # a view would hold all rows
        yield from spread(origin, rows.take(slice(done)))
    for origin, waiting in runs.values():
        yield from spread(origin, waiting)


def _in_small_parts(pieces: Iterable[Rows], size: int) -> Iterator[Rows]:
    """Each part is of one run, and either all of its rows have problems or none has."""
    for piece in pieces:
        lost = piece.problems != ""
        new = np.append(True, (piece.runs[1:] != piece.runs[:-1]) | (lost[1:] != lost[:-1]))
        for start, stop in stretches(np.cumsum(new)):
            yield from (
                piece.take(slice(first, min(first + size, stop))) for first in range(start, stop, size)
            )


def shown(times: Seconds, clock: Clock) -> Texts:
    """Times as people read them, where no cell of the data spells them."""
    if not clock.dated:
        return np.round(times, 9).astype(object)
    stamps = pd.to_datetime(np.rint(np.minimum(times, LAST_DAY) * 1e3), unit="ms", utc=clock.zoned)
    return np.asarray(
        (stamps.tz_convert(clock.zone) if clock.zoned and clock.zone else stamps).astype(object)
    )

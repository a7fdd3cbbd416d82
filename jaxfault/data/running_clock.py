"""A time column that is read piece by piece, and gives what it would have given whole."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxfault.data.clock import HOUR, BadTime, Clock, Place, Seconds
from jaxfault.data.labels import coded
from jaxfault.data.numbers import is_text
from jaxfault.data.table import alike

MOST_BAD_TIMES = 20  # in one piece; more are no mishap but the wrong column, zone or order of day and month


class RunningClock:
    """Reads each piece behind a few earlier cells, which show midnight, or that the clocks went back."""

    def __init__(self, clock: Clock, heading: str, mark: str | None) -> None:
        self.clock, self.heading, self.mark = clock, heading, mark
        self.earlier: list[pa.ChunkedArray] = []
        self.times, self.runs = np.empty(0), np.empty(0, object)

    def read(
        self, cells: pa.ChunkedArray, place: Place, runs: np.ndarray, tags: pa.ChunkedArray | None
    ) -> tuple[Seconds, np.ndarray, dict[int, str]]:
        """The times, with NaN where there is none; the times to show; and why some could not be read."""
        known, size = len(self.times), len(cells)
        both, runs = alike([*self.earlier, cells]), np.concatenate([self.runs, runs])
        series = np.zeros(len(runs), int) if (runs == runs[0]).all() else pd.factorize(runs)[0]
        if tags is not None:  # in a table sorted by tag, each tag passes the same hours
            own = coded(tags).rows
            series = series * (own.max() + 1) + np.append(np.full(known, own[0]), own)
        reasons: dict[int, str] = {}
        while True:
            try:
                times = self.clock.read(
                    both, self.heading, lambda i: place(max(i - known, 0)), series, self.mark
                )
                break
            except BadTime as error:
                row = error.row - known
                if len(reasons) == MOST_BAD_TIMES or (row < 0 and len(reasons) == size):
                    raise
                # Earlier cells were right, so if one is blamed, a new one disagrees with it.
                row = row if row >= 0 else len(reasons)
                reasons[row] = str(error).partition(". ")[0]
                both = pc.if_else(np.arange(len(both)) == known + row, None, both)
        if known:
            times = times + (self.times[-1] - times[known - 1])
        self._remember(both, times, runs)
        plain = not (self.clock.dated or self.clock.of_day) and ":" not in str(cells[0])
        shown = pc.utf8_trim(cells, ' \t"') if is_text(cells) else cells
        return times[known:], times[known:] if plain else np.array(shown.to_pylist(), object), reasons

    def _remember(self, cells: pa.ChunkedArray, times: Seconds, runs: np.ndarray) -> None:
        """The last cell, and one from every ten minutes of the two hours before it."""
        if len(rows := np.flatnonzero(~np.isnan(times))):
            last = rows[-1]
            rows = rows[(np.abs(times[rows] - times[last]) < 2 * HOUR) & (runs[rows] == runs[last])]
            rows = rows[np.diff(times[rows] // 600, append=np.inf) != 0][-20:]
            self.earlier, self.times, self.runs = [cells.take(rows)], times[rows], runs[rows]

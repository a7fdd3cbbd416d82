"""A time column that is read piece by piece, and gives what it would have given whole."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxfault.data.clock import HOUR, BadTime, Clock, Place, Seconds
from jaxfault.data.labels import coded
from jaxfault.data.numbers import is_text
from jaxfault.data.runs import streaks
from jaxfault.data.table import alike
from jaxfault.errors import InputError

MOST_BAD_TIMES = 20  # in one piece; more are no mishap but the wrong column, zone or order of day and month
PATIENCE = 3  # times on end that disagree with the earlier ones, after which those were the wrong ones


class RunningClock:
    """Reads each piece behind a few earlier cells, which show midnight, or that the clocks went back."""

    def __init__(self, clock: Clock, heading: str, mark: str | None) -> None:
        self.clock, self.heading, self.mark = clock, heading, mark
        self.untaught = replace(clock)
        self._forget()

    def _forget(self) -> None:
        vars(self.clock).update(vars(self.untaught))
        self.earlier: list[pa.ChunkedArray] = []
        self.times, self.runs, self.refused = np.empty(0), np.empty(0, object), 0

    def read(
        self, cells: pa.ChunkedArray, place: Place, runs: np.ndarray, tags: pa.ChunkedArray | None
    ) -> tuple[Seconds, np.ndarray, dict[int, str]]:
        """The times, with NaN where there is none; the times to show; and why some could not be read."""
        if self.refused >= PATIENCE:
            self._forget()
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
                if len(reasons) == MOST_BAD_TIMES:
                    raise
                row = self._culprit(both, error.row, known) - known
                reasons[row] = str(error).partition(". ")[0]
                if known + row != error.row:
                    reasons[row] = f"{place(row)}: {str(cells[row])!r} is unlike the other times"
                both = pc.if_else(np.arange(len(both)) == known + row, None, both)
        if known:
            times = times + (self.times[-1] - times[known - 1])
        self._remember(both, times, runs)
        self.refused = streaks(np.isin(np.arange(size), list(reasons)), self.refused)[-1] if reasons else 0
        plain = not (self.clock.dated or self.clock.of_day) and ":" not in str(cells[0])
        shown = pc.utf8_trim(cells, ' \t"') if is_text(cells) else cells
        return times[known:], times[known:] if plain else np.array(shown.to_pylist(), object), reasons

    def _culprit(self, cells: pa.ChunkedArray, blamed: int, known: int) -> int:
        """One stray cell can make the right ones look wrong. It is a new one, and of the rarest form."""
        forms = coded(pc.replace_substring_regex(cells.cast(pa.string()), r"\d+([.,]\d+)?", "n")).rows
        peers = np.where(cells.is_null().to_numpy(), np.inf, np.bincount(forms)[forms])
        rarest = known + int(peers[known:].argmin())
        if blamed < known:
            return rarest
        try:
            replace(self.clock).read(cells[blamed : blamed + 1], self.heading, str, None, self.mark)
        except InputError:
            return blamed
        return rarest if peers[rarest] < peers[blamed] else blamed

    def _remember(self, cells: pa.ChunkedArray, times: Seconds, runs: np.ndarray) -> None:
        """The last cell, and one from every ten minutes of the two hours before it."""
        if len(rows := np.flatnonzero(~np.isnan(times))):
            last = rows[-1]
            rows = rows[(np.abs(times[rows] - times[last]) < 2 * HOUR) & (runs[rows] == runs[last])]
            rows = rows[np.diff(times[rows] // 600, append=np.inf) != 0][-20:]
            self.earlier, self.times, self.runs = [cells.take(rows)], times[rows], runs[rows]

"""A stream's rows that come out of order, taken as a file's would be, as far as that is still possible."""

from collections.abc import Callable, Iterator
from copy import copy
from typing import Any

import numpy as np

from jaxfault.data.align.grid import LATE_STEPS
from jaxfault.data.align.order import REPEATED, in_order, merged
from jaxfault.data.parse.rows import Rows, joined_rows


class Follower:
    """One run's state, and what it was before the last few rows, so that those can be taken again.

    An answer that was given stands. Later ones are those that the file would get.
    """

    def __init__(self, state: tuple, answer: Callable[[tuple, Rows], Any]) -> None:
        self.state, self.answer = state, answer
        self.recent: list[tuple[tuple, Rows]] = []  # rows in order of time, each after a state

    def follow(self, rows: Rows, period: float) -> Iterator[tuple[Rows, Any]]:
        reach = LATE_STEPS * period
        while len(rows.times):
            timed, known = np.flatnonzero(~np.isnan(rows.times)), self._times()
            steps = np.diff(rows.times[timed], prepend=known[-1])
            odd = timed[(steps <= 0) | (steps > reach)]
            stop = max(odd[0], 1) if len(odd) else len(rows.times)
            part, rows, time = rows.take(slice(stop)), rows.take(slice(stop, None)), rows.times[0]
            if len(odd) and odd[0] == 0:
                if 0 <= known[-1] - time <= reach:  # it repeats a time, or is a little late
                    self._take_again(_sorted_in(self._recent_rows(), part))
                    part = part._replace(times=np.full(1, np.nan), problems=np.full(1, REPEATED, object))
                elif 0 < time - known[-2] <= reach:  # the row before it had a wrong time
                    self._take_again(self._recent_rows().take(slice(-1)))
            yield part, self._advance(part)

    def _advance(self, rows: Rows) -> Any:
        if (timed := ~np.isnan(rows.times)).any():
            self.recent.append((tuple(map(copy, self.state)), rows.take(timed)))
            while sum(len(own.times) for _, own in self.recent[1:]) > LATE_STEPS + 1:
                del self.recent[0]
        return self.answer(self.state, rows)

    def _recent_rows(self) -> Rows:
        return joined_rows(rows for _, rows in self.recent)

    def _take_again(self, rows: Rows) -> None:
        self.state, self.recent = self.recent[0][0], []
        # In two parts, so that the older rows can be forgotten.
        for part in (rows.take(slice(-LATE_STEPS - 2)), rows.take(slice(-LATE_STEPS - 2, None))):
            if len(part.times):
                self._advance(part)

    def _times(self) -> np.ndarray:
        """The last two."""
        return np.concatenate([[np.nan] * 2, *(own.times[-2:] for _, own in self.recent[-2:])])[-2:]


def _sorted_in(before: Rows, late: Rows) -> Rows:
    """Only the rows since the clock last started again are ordered."""
    restarts = np.cumsum(np.append(np.diff(before.times, prepend=-np.inf) < 0, False))
    rows = joined_rows([before, late])
    ordered = merged(in_order(rows._replace(runs=restarts, labels=np.zeros_like(restarts))))[0]
    return ordered._replace(runs=rows.runs, labels=rows.labels).take(ordered.problems == "")

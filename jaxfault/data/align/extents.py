"""The times that recordings cover: which overlap, and which files go on in each other."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

# The pause that still counts as going on: this many rows, or this share of a recording's duration.
PAUSE_ROWS, PAUSE_SHARE = 10, 0.05


class Extent(NamedTuple):
    """The time that one of a table's recordings covers."""

    start: float
    end: float
    recording: int
    margin: float  # its half of the longest pause

    @classmethod
    def of(cls, recording: int, start: float, end: float, period: float) -> "Extent":
        return cls(start, end, recording, max(PAUSE_ROWS * period, PAUSE_SHARE * (end - start)) / 2)

    def overlaps(self, later: "Extent") -> bool:
        """By more than the few rows that consecutive exports repeat."""
        shorter = min(self.end - self.start, later.end - later.start)
        return self.end - later.start >= min(2 * min(self.margin, later.margin), shorter / 2)

    def reaches(self, later: "Extent") -> bool:
        return later.start - self.end <= self.margin + later.margin


def overlaps(by_start: Iterable[Extent]) -> Iterator[tuple[Extent, Extent]]:
    """Each extent that begins before an earlier one has ended, with the earlier one that ends last."""
    latest = None
    for own in by_start:
        if latest and own.start <= latest.end:
            yield latest, own
        if not latest or own.end > latest.end:
            latest = own


def following_each_other(by_start: Sequence[Extent]) -> list[tuple[int, int]]:
    """Pairs of recordings, of which the second goes on where the first ends."""
    # Beside a parallel recording, there is no telling which file goes on in which.
    parallel = {own for pair in overlaps(by_start) if pair[0].overlaps(pair[1]) for own in pair}
    pairs = (pair for pair in pairwise(by_start) if pair[0].reaches(pair[1]) and not parallel & set(pair))
    return [(before.recording, after.recording) for before, after in pairs]


def as_histories(pairs: Iterable[tuple[int, int]], names: Sequence[str]) -> tuple[np.ndarray, dict[int, str]]:
    """For each recording, the first of its history; and by that one, the name of each history of several."""
    into, joined = np.arange(len(names), dtype=np.int32), {}
    for before, after in pairs:
        into[after] = into[before]
        joined[int(into[after])] = f"{names[int(into[after])]} to {names[after]}"
    return into, joined

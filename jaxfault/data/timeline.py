"""What dates say about recordings: which are parts of one, and which saw the same event."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from jaxfault.data.grid import Grid
from jaxfault.data.names import counted, some
from jaxfault.data.runs import Finding, Split, stretches
from jaxfault.data.table import Table

# The pause that still counts as going on: this many rows, or this share of a recording's duration.
PAUSE_ROWS, PAUSE_SHARE = 10, 0.05


class Extent(NamedTuple):
    """The time that one of a table's recordings covers."""

    start: float
    end: float
    recording: int
    margin: float  # its half of the longest pause

    def overlaps(self, later: "Extent") -> bool:
        """By more than the few rows that consecutive exports repeat."""
        shorter = min(self.end - self.start, later.end - later.start)
        return self.end - later.start >= min(2 * min(self.margin, later.margin), shorter / 2)

    def reaches(self, later: "Extent") -> bool:
        return later.start - self.end <= self.margin + later.margin


def related_recordings(
    table: Table,
    grid: Grid,
    rows: dict[int, list[slice]],
    normal: int | None,
    logged: Iterable[Sequence[int]],
) -> list[list[list[int]]]:
    """Groups that stay on one side of a split. Each holds chains: recordings that are one, in time order.

    `rows` has the grid's rows of each recording, and `logged` the recordings that hold each logged event.
    """
    if not table.clock.dated or len(rows) == 1:
        return [[[i]] for i in rows]
    from scipy.cluster.hierarchy import DisjointSet  # slow to import

    extents = {i: _extent(grid, i, pieces) for i, pieces in rows.items()}
    by_start = sorted(extents.values())
    links = [pair for holders in logged for pair in pairwise(i for i in holders if i in rows)]
    if _start_is_made_up(grid, rows, by_start):
        message = "Most runs start at one moment but hold different classes, so each has a clock of its own."
        table.findings.append(Finding("assumed", message))
    else:
        overlaps = list(_overlaps(by_start))
        _report_overlaps(table, overlaps)
        links += _shared_faults(grid, rows, extents, normal)
        # Beside a parallel recording, there is no telling which file goes on in which.
        parallel = {own for pair in overlaps if pair[0].overlaps(pair[1]) for own in pair}
        links += [
            (before.recording, after.recording)
            for before, after in (pairwise(by_start) if table.one_history else ())
            if before.reaches(after)
            and not parallel & {before, after}
            and table.recordings[before.recording].split == table.recordings[after.recording].split
        ]
    together = DisjointSet(rows)
    for pair in links:
        together.merge(*pair)
    groups = sorted(together.subsets(), key=min)
    return [_chains(table, sorted(extents[i] for i in group)) for group in groups]


def _extent(grid: Grid, recording: int, pieces: list[slice]) -> Extent:
    start, end = grid.times[[pieces[0].start, pieces[-1].stop - 1]].tolist()
    return Extent(start, end, recording, max(PAUSE_ROWS * grid.period, PAUSE_SHARE * (end - start)) / 2)


def _start_is_made_up(grid: Grid, rows: dict[int, list[slice]], extents: Sequence[Extent]) -> bool:
    """Simulators give every run one start. So may loggers of one plant, but they see the same faults."""
    start, count = Counter(own.start for own in extents).most_common(1)[0]
    classes = (
        frozenset(np.unique(grid.labels[np.r_[*rows[own.recording]]]).tolist())
        for own in extents
        if own.start == start
    )
    return 2 * count > len(extents) and len(set(classes)) > 1


def _overlaps(by_start: Iterable[Extent]) -> Iterator[tuple[Extent, Extent]]:
    """Each extent that begins before an earlier one has ended, with the earlier one that ends last."""
    latest = None
    for own in by_start:
        if latest and own.start <= latest.end:
            yield latest, own
        if not latest or own.end > latest.end:
            latest = own


def _report_overlaps(table: Table, overlaps: Sequence[tuple[Extent, Extent]]) -> None:
    if overlaps:
        pairs = (" and ".join(table.recordings[own.recording].name for own in pair) for pair in overlaps)
        message = (
            f"Runs overlap in time in {counted(len(overlaps), 'place')}, and stay on one side of the split "
            f"where they hold one event: {some(pairs)}."
        )
        if any(first.start == second.start for first, second in overlaps):
            message += (
                " If each holds other sensors of one plant, join them in one table. If they are independent "
                "runs with a made-up start, --ignore the time column or count it from 0."
            )
        table.findings.append(Finding("overlap", message))


def _shared_faults(
    grid: Grid, rows: dict[int, list[slice]], extents: dict[int, Extent], normal: int | None
) -> Iterator[tuple[int, int]]:
    """Recordings whose stretches of one fault touch or overlap in time."""
    faults = defaultdict(list)
    for i, pieces in rows.items():
        labels, times = grid.labels[np.r_[*pieces]], grid.times[np.r_[*pieces]]
        for start, stop in stretches(labels):
            if labels[start] != normal:
                # A fault may have gone on unseen beyond either end of the recording.
                before, after = (extents[i].margin * edge for edge in (start == 0, stop == len(labels)))
                faults[labels[start]].append(Extent(times[start] - before, times[stop - 1] + after, i, 0))
    for spans in faults.values():
        yield from ((first.recording, second.recording) for first, second in _overlaps(sorted(spans)))


def _chains(table: Table, by_start: Sequence[Extent]) -> list[list[int]]:
    """A group's recordings are one, on each side of an official split, unless they ran in parallel."""
    sides: defaultdict[Split | None, list[Extent]] = defaultdict(list)
    for own in by_start:
        sides[table.recordings[own.recording].split].append(own)
    chains = []
    for side in sides.values():
        members = [own.recording for own in side]
        parallel = any(before.overlaps(after) for before, after in pairwise(side))
        chains += [[i] for i in members] if parallel else [members]
    return chains

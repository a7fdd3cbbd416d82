"""What dates say about recordings: which are parts of one, and which saw the same event."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from jaxfault.data.align.extents import PAUSE_ROWS, Extent, following_each_other, overlaps
from jaxfault.data.align.table import Table
from jaxfault.data.dataset import Split, stretches
from jaxfault.text import counted, some


def related_recordings(
    table: Table,
    rows: dict[int, list[slice]],
    logged: Iterable[Sequence[int]],
) -> list[list[list[int]]]:
    """Groups that stay on one side of a split. Each holds chains: recordings that are one, in time order.

    `rows` has the grid's rows of each recording, and `logged` the recordings that hold each logged event.
    """
    if not table.clock.format.dated or len(rows) == 1:
        return [[[i]] for i in rows]
    from scipy.cluster.hierarchy import DisjointSet  # slow to import

    times = table.rows.times
    extents = {
        i: Extent.of(i, times[own[0].start], times[own[-1].stop - 1], table.period) for i, own in rows.items()
    }
    by_start = sorted(extents.values())
    links = [pair for holders in logged for pair in pairwise(i for i in holders if i in rows)]
    if _start_is_made_up(table, rows, by_start):
        message = "Most runs start at one moment but hold different classes, so each has a clock of its own."
        table.note("assumed", message)
    else:
        _report_overlaps(table, list(overlaps(by_start)))
        links += _shared_faults(table, rows, extents)
        pairs = following_each_other(by_start) if table.one_history else ()
        links += [(a, b) for a, b in pairs if table.recordings[a].split == table.recordings[b].split]
    together = DisjointSet(rows)
    for pair in links:
        together.merge(*pair)
    groups = sorted(together.subsets(), key=min)
    return [_chains(table, sorted(extents[i] for i in group)) for group in groups]


def _joined(column: np.ndarray, pieces: list[slice]) -> np.ndarray:
    return np.concatenate([column[piece] for piece in pieces])


def _start_is_made_up(table: Table, rows: dict[int, list[slice]], extents: Sequence[Extent]) -> bool:
    """Simulators give every run one start. So may loggers of one plant, but they see the same faults."""
    start, count = Counter(own.start for own in extents).most_common(1)[0]
    classes = (
        frozenset(np.unique(_joined(table.rows.labels, rows[own.recording])).tolist())
        for own in extents
        if own.start == start
    )
    return 2 * count > len(extents) and len(set(classes)) > 1


def _report_overlaps(table: Table, found: Sequence[tuple[Extent, Extent]]) -> None:
    if found:
        pairs = (" and ".join(table.recordings[own.recording].name for own in pair) for pair in found)
        message = (
            f"Runs overlap in time in {counted(len(found), 'place')}, and stay on one side of the split "
            f"where they hold one event: {some(pairs)}."
        )
        if any(first.start == second.start for first, second in found):
            message += (
                " If each holds other sensors of one plant, join them in one table. If they are independent "
                "runs with a made-up start, --ignore the time column or count it from 0."
            )
        table.note("overlap", message)


def _shared_faults(
    table: Table, rows: dict[int, list[slice]], extents: dict[int, Extent]
) -> Iterator[tuple[int, int]]:
    """Recordings whose stretches of one fault touch or overlap in time."""
    faults, near = defaultdict(list), PAUSE_ROWS * table.period * (table.rules > 1)
    for i, pieces in rows.items():
        labels, times = _joined(table.rows.labels, pieces), _joined(table.rows.times, pieces)
        for start, stop in stretches(labels):
            if labels[start] != table.normal:
                # A fault may have gone on unseen beyond either end of the recording.
                before, after = (
                    max(extents[i].margin * edge, near) for edge in (start == 0, stop == len(labels))
                )
                faults[labels[start]].append(Extent(times[start] - before, times[stop - 1] + after, i, 0))
    for spans in faults.values():
        yield from ((first.recording, second.recording) for first, second in overlaps(sorted(spans)))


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

"""A filled grid as runs: cut at its gaps, and joined where one recording goes on in another."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
from jaxtyping import Bool

from jaxfault.data.align.table import Table
from jaxfault.data.align.timeline import related_recordings
from jaxfault.data.dataset import Run, stretches
from jaxfault.text import counted, some


def cut_into_runs(
    table: Table,
    usable: Bool[np.ndarray, " row"],
    logged: Iterable[Sequence[int]],
) -> tuple[list[Run], list[str]]:
    """A run for each unbroken stretch, and the names of the histories that were joined from files."""
    pieces = _pieces(table, usable)
    runs, joined, gaps = [], [], 0
    for chains in related_recordings(table, pieces, logged):
        first = table.recordings[chains[0][0]]
        for chain in chains:
            name, split, _ = table.recordings[chain[0]]
            if len(chain) > 1:
                joined.append(name := f"{name} to {table.recordings[chain[-1]].name}")
            parts = _end_to_end(table, [pieces[i] for i in chain])
            gaps += len(parts) - 1
            for number, rows in enumerate(parts, 1):
                title = name if len(parts) == 1 else f"{name} (part {number})"
                arrays = table.rows.values[rows], table.rows.labels[rows], table.rows.times[rows]
                runs.append(Run(title, *arrays, first.group or first.name, split, name))
    if joined:
        reason = "follow each other" if table.one_history else "hold one event"
        message = f"Took runs that {reason} as one recording: {some(joined)}."
        table.note("assumed", message)
    if repeated := int(usable.sum()) - sum(len(run.labels) for run in runs):
        message = f"Left out {counted(repeated, 'row')} whose times the run before already has."
        table.note("dropped", message)
    if gaps:
        message = f"Cut the data at {counted(gaps, 'gap')}, which no window spans."
        table.note("gap", message)
    return runs, [*table.histories.values(), *joined] if table.one_history else []


def _pieces(table: Table, usable: Bool[np.ndarray, " row"]) -> dict[int, list[slice]]:
    """The unbroken stretches of each recording."""
    piece = np.cumsum(table.steps != 1)
    pieces: dict[int, list[slice]] = {}
    for start, stop in stretches(np.where(usable, piece, 0)):
        if usable[start]:
            pieces.setdefault(int(table.rows.runs[start]), []).append(slice(start, stop))
    if lost := [run.name for i, run in enumerate(table.recordings) if i not in pieces]:
        message = f"No row is left of {counted(len(lost), 'run')}: {some(lost)}."
        table.note("dropped", message)
    return pieces


def _end_to_end(table: Table, recordings: Sequence[list[slice]]) -> list[slice | np.ndarray]:
    """The rows of each unbroken stretch of a chain. Slices where possible, so that runs are not copies."""
    parts = [[rows] for rows in recordings[0]]
    for pieces in recordings[1:]:
        end = table.rows.times[parts[-1][-1].stop - 1]
        for rows in pieces:
            start = rows.start + int(np.searchsorted(table.rows.times[rows], end + table.period / 2))
            if start < rows.stop:
                if table.rows.times[start] - end >= 1.5 * table.period:
                    parts.append([])
                parts[-1].append(slice(start, rows.stop))
    return [
        slice(part[0].start, part[-1].stop)
        if all(before.stop == after.start for before, after in pairwise(part))
        else np.r_[*part]
        for part in parts
    ]

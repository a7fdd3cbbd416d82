"""Labels from an event log: a table of start, end and label."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from jaxtyping import Float, Int

from jaxfault.data.clock import DAY, Clock, Place
from jaxfault.data.formats import open_sheet
from jaxfault.data.labels import Coded, Labels, classify, coded
from jaxfault.data.names import ROLE_NAMES, bare, counted, some
from jaxfault.data.numbers import readings_of
from jaxfault.data.options import ReadOptions
from jaxfault.data.runs import Finding
from jaxfault.data.sheet import Sheet
from jaxfault.data.table import Table, alike
from jaxfault.errors import InputError

EVENT_COLUMNS = {
    "start": ("start", "starttime", "startdate", "from", "begin"),
    "end": ("end", "endtime", "enddate", "to", "stop"),
    "label": (*ROLE_NAMES["label"], "event"),
    "run": ROLE_NAMES["run"],
}


def label_by_events(
    table: Table, recording: Int[np.ndarray, " row"], times: Float[np.ndarray, " row"], options: ReadOptions
) -> Labels:
    """Label rows that stand in order of run and time. An event covers its start and its end."""
    source = options.events if isinstance(options.events, pd.DataFrame) else Path(str(options.events))
    sheet = open_sheet(source, replace(options, sheet=None))
    cells, lines = _read(sheet)

    def place(i: int) -> str:
        return f"{sheet.name}, {sheet.line_word} {lines[i % len(lines)]}"

    start, end = _spans(cells, table.clock, sheet, place, options)
    names = coded(cells["label"])
    texts = [names.texts[i] for i in names.rows]
    runs = coded(cells["run"]) if "run" in cells else Coded([""], np.zeros(len(lines), int))
    events = [i for i in np.argsort(start, kind="stable") if texts[i] or not np.isnan(start[i])]
    for i in events:
        if not texts[i] or not start[i] <= end[i]:
            raise InputError(
                f"{place(i)}: an event needs a label and a start, and cannot end before it starts."
            )
    normal = options.normal_label or "normal"
    kinds = classify(
        Coded([normal, *(t or normal for t in texts)], np.arange(len(texts) + 1)),
        options.normal_label,
        sheet.name,
    )

    bounds = np.searchsorted(recording, np.arange(len(table.recordings) + 1))
    spans = {run.name: (bounds[i], bounds[i + 1]) for i, run in enumerate(table.recordings)}
    if not table.clock.dated and "run" not in cells and len(spans) > 1:
        firsts = times[bounds[:-1][np.diff(bounds) > 0]]
        if len(set(firsts)) < len(firsts):
            raise InputError(
                f"{sheet.name}: each run has its own clock, so the event log needs a run column."
            )
    slack = 1e-6 if table.clock.dated else 1e-9 * np.abs(times).max()
    owner = np.full(len(times), -1)
    unmatched = []
    for i in events:
        run = runs.texts[runs.rows[i]]
        if run and run not in spans:
            raise InputError(f"{place(i)}: the data has no run {run!r}. Its runs are {some(spans)}.")
        matched = 0
        for first, stop in [spans[run]] if run else spans.values():
            low, high = first + np.searchsorted(times[first:stop], [start[i] - slack, end[i] + slack])
            for other in set(np.unique(owner[low:high]).tolist()) - {-1}:
                if kinds.rows[other + 1] != kinds.rows[i + 1] and end[other] > start[i]:
                    raise InputError(
                        f"{place(i)}: {texts[i]!r} overlaps {texts[other]!r} ({place(other)}). "
                        "A row has one class: shorten one event, or give the overlap a label of its own."
                    )
            owner[low:high] = i
            matched += high - low
        if not matched:
            unmatched.append(lines[i])
    if len(unmatched) == len(events):
        raise InputError(f"{sheet.name}: no event falls within the data. Check --date-order and --timezone.")
    if unmatched:
        message = (
            f"{counted(len(unmatched), 'event')} matched no row: {sheet.line_word} {some(sorted(unmatched))}."
        )
        table.findings.append(Finding("dropped", message))
    return kinds._replace(rows=kinds.rows[owner + 1])


def _read(sheet: Sheet) -> tuple[dict[str, pa.ChunkedArray], Int[np.ndarray, " event"]]:
    batches = list(sheet.batches)
    columns = {bare(name): i for i, name in enumerate(sheet.columns)}
    found = {
        role: [columns[name] for name in names if name in columns] for role, names in EVENT_COLUMNS.items()
    }
    if not batches or not all(found[role] for role in ("start", "end", "label")):
        raise InputError(
            f"{sheet.name} has the columns {some(sheet.columns)}. "
            "An event log needs start, end and label, and a row for each event."
        )
    cells = {role: pa.chunked_array([b.columns[at[0]] for b in batches]) for role, at in found.items() if at}
    return cells, np.concatenate([batch.lines for batch in batches])


def _spans(
    cells: dict[str, pa.ChunkedArray], data: Clock, sheet: Sheet, place: Place, options: ReadOptions
) -> tuple[Float[np.ndarray, " event"], Float[np.ndarray, " event"]]:
    clock = replace(data, dated=False, zoned=False, strict=True)
    both = alike([cells["start"], cells["end"]])
    start, end = np.split(
        clock.read(both, "date" if data.dated else "time", place, np.arange(len(both)), options.decimal), 2
    )
    if clock.dated != data.dated:
        kinds = ("dates", "plain numbers") if clock.dated else ("plain numbers", "dates")
        raise InputError(
            f"{sheet.name} has {kinds[0]}, but the data's times are {kinds[1]}. Make them alike."
        )
    if clock.zoned != data.zoned:
        raise InputError(
            f"{sheet.name}: only the {'events' if clock.zoned else 'readings'} have a time zone. "
            "Name the zone of the others with --timezone, such as --timezone UTC."
        )
    if clock.dated:  # an end without a time of day includes that day
        ends = [str(cell) for cell in cells["end"].to_pylist()]
        end = end + (DAY - 1e-3) * np.array([":" not in text and not readings_of(text) for text in ends])
    return start, np.where(np.isnan(end), np.inf, end)

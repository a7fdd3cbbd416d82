"""Labels from an event log: a table of start, end and label."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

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
from jaxfault.data.runs import Finding, stretches
from jaxfault.data.sheet import Sheet
from jaxfault.data.table import Table, alike
from jaxfault.errors import InputError

EVENT_COLUMNS = {
    "start": ("start", "starttime", "startdate", "from", "begin"),
    "end": ("end", "endtime", "enddate", "to", "stop"),
    "label": (*ROLE_NAMES["label"], "event"),
    "run": ROLE_NAMES["run"],
}


class Event(NamedTuple):
    start: float
    end: float
    label: str
    run: str  # "" for whichever run is going on at the time
    place: str


def label_by_events(
    table: Table, recording: Int[np.ndarray, " row"], times: Float[np.ndarray, " row"], options: ReadOptions
) -> Labels:
    """Label rows that stand in order of run and time. An event covers its start and its end."""
    source = options.events if isinstance(options.events, pd.DataFrame) else Path(str(options.events))
    sheet = open_sheet(source, replace(options, sheet=None))
    events = sorted(read_events(sheet, table.clock, options))
    texts = [*(event.label for event in events), options.normal_label or "normal"]
    kinds = classify(Coded(texts, np.arange(len(texts))), options.normal_label, sheet.name)

    firsts, stops = np.array(stretches(recording)).T
    names = np.array([table.recordings[i].name for i in recording[firsts]], object)
    begins, ends = times[firsts], times[stops - 1]
    if not table.clock.dated and len(set(begins)) < len(begins) and not all(event.run for event in events):
        raise InputError(f"{sheet.name}: each run has its own clock, so the event log needs a run column.")
    slack = 1e-6 if table.clock.dated else 1e-9 * np.abs(times).max()
    owner = np.full(len(times), -1)  # the last of `kinds` is normal
    unmatched = []
    for i, event in enumerate(events):
        span, matched = [event.start - slack, event.end + slack], 0
        touched = np.flatnonzero((begins <= span[1]) & (ends >= span[0]))
        for run in touched[names[touched] == event.run] if event.run else touched:
            low, high = firsts[run] + np.searchsorted(times[firsts[run] : stops[run]], span)
            for j in set(np.unique(owner[low:high]).tolist()) - {-1}:
                if kinds.rows[j] != kinds.rows[i] and events[j].end > event.start:
                    raise InputError(
                        f"{event.place}: {event.label!r} overlaps {events[j].label!r} ({events[j].place}). "
                        "A row has one class: shorten one event, or give the overlap a label of its own."
                    )
            owner[low:high] = i
            matched += high - low
        if not matched:
            unmatched.append(event.place.removeprefix(f"{sheet.name}, "))
    if len(unmatched) == len(events):
        raise InputError(
            f"{sheet.name}: no event falls within the data. Check --date-order, --timezone and any run names."
        )
    if unmatched:
        message = f"{counted(len(unmatched), 'event')} matched no row: {some(unmatched)}."
        table.findings.append(Finding("dropped", message))
    return kinds._replace(rows=kinds.rows[owner])


def read_events(sheet: Sheet, clock: Clock, options: ReadOptions) -> list[Event]:
    """The events, in the time of the data that `clock` has read."""
    cells, lines = _read(sheet)

    def place(i: int) -> str:
        return f"{sheet.name}, {sheet.line_word} {lines[i % len(lines)]}"

    def texts(role: str) -> list[str]:
        column = coded(cells[role]) if role in cells else Coded([""], np.zeros(len(lines), int))
        return [column.texts[i] for i in column.rows]

    start, end = _spans(cells, clock, sheet, place, options)
    rows = map(Event, start, end, texts("label"), texts("run"), map(place, range(len(lines))))
    events = [event for event in rows if event.label or not np.isnan(event.start)]
    for event in events:
        if not event.label or not event.start <= event.end:
            raise InputError(
                f"{event.place}: an event needs a label and a start, and cannot end before it starts."
            )
    return events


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

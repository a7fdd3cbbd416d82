"""Labels from an event log: a table of start, end and label."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Int

from jaxfault.data.clock import DAY, Seconds
from jaxfault.data.event_log import Event, read_events
from jaxfault.data.formats import open_sheet
from jaxfault.data.labels import Coded, Labels, classify
from jaxfault.data.names import counted, some
from jaxfault.data.options import ReadOptions
from jaxfault.data.runs import Finding, stretches
from jaxfault.data.table import Table
from jaxfault.errors import InputError


def label_by_events(
    table: Table, recording: Int[np.ndarray, " row"], times: Seconds, options: ReadOptions
) -> tuple[Labels, list[list[int]]]:
    """Label rows that stand in order of run and time, and list the recordings that hold each event.

    An event covers its start and its end.
    """
    source = options.events if isinstance(options.events, pd.DataFrame) else Path(str(options.events))
    sheet = open_sheet(source, replace(options, sheet=None))
    events, notes = read_events(sheet, table.clock, options)
    table.findings += [Finding("assumed", f"{note}.") for note in notes]

    firsts, stops = np.array(stretches(recording)).T
    names = np.array([table.recordings[i].name for i in recording[firsts]], object)
    begins, ends = times[firsts], times[stops - 1]
    if not table.clock.dated and len(set(begins)) < len(begins) and not all(event.run for event in events):
        raise InputError(f"{sheet.name}: each run has its own clock, so the event log needs a run column.")
    if table.clock.of_day:
        chosen = [names == event.run if event.run else slice(None) for event in events]
        events = [
            _on_its_day(event, begins[own], ends[own]) for event, own in zip(events, chosen, strict=True)
        ]
    events.sort()
    texts = [*(event.label for event in events), options.normal_label or "normal"]
    kinds = classify(Coded(texts, np.arange(len(texts))), options.normal_label, sheet.name)

    slack = 1e-6 if table.clock.dated else 1e-9 * np.abs(times).max()
    owner = np.full(len(times), -1)  # the last of `kinds` is normal
    unmatched, logged = [], []
    for i, event in enumerate(events):
        span, holders = [event.start - slack, event.end + slack], []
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
            if high > low:
                holders.append(int(recording[low]))
        if kinds.rows[i] != kinds.normal:
            logged.append(holders)
        if not holders:
            unmatched.append(event.place.removeprefix(f"{sheet.name}, "))
    if len(unmatched) == len(events):
        raise InputError(
            f"{sheet.name}: no event falls within the data. Check --date-order, --timezone and any run names."
        )
    if unmatched:
        message = f"{counted(len(unmatched), 'event')} matched no row: {some(unmatched)}."
        table.findings.append(Finding("dropped", message))
    return kinds._replace(rows=kinds.rows[owner]), logged


def _on_its_day(event: Event, begins: Seconds, ends: Seconds) -> Event:
    """Place an event that has only times of day, in runs that may pass midnight."""
    for edge in event.start, event.end:
        shifts = [
            day * DAY
            for day in range(-1, int(ends.max(initial=0) // DAY) + 1)
            if ((begins <= edge + day * DAY) & (edge + day * DAY <= ends)).any()
        ]
        if len(shifts) > 1:
            raise InputError(
                f"{event.place}: the data passes this time of day on {len(shifts)} days. "
                "Add the date to the data and to the event log."
            )
        if shifts:
            return event._replace(start=event.start + shifts[0], end=event.end + shifts[0])
    return event

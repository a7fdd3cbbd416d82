"""Labels from an event log: a table of start, end and label."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Int

from jaxfault.data.clock import DAY, Clock, Seconds
from jaxfault.data.event_log import Event, read_events
from jaxfault.data.formats import open_sheet
from jaxfault.data.labels import Coded, Labels, classify
from jaxfault.data.names import counted, some
from jaxfault.data.options import ReadOptions
from jaxfault.data.runs import Finding, stretches
from jaxfault.data.table import Table
from jaxfault.errors import InputError

UNMATCHED_ADVICE = "Check --date-order, --timezone and any run names."


class EventLog:
    """The events of `--events`, in the time of the data that a clock has read. Each covers both its ends."""

    def __init__(self, options: ReadOptions, clock: Clock) -> None:
        given = options.events
        source = given if isinstance(given, pd.DataFrame) else Path(str(given)).expanduser()
        sheet = open_sheet(source, replace(options, sheet=None))
        self.name, self.clock = sheet.name, clock
        self.events, notes = read_events(sheet, replace(clock, partial=False), options)
        self.findings = [Finding("assumed", f"{note}.") for note in notes]
        texts = [
            *(event.label for event in self.events),
            "normal" if options.normal_label is None else options.normal_label,
        ]
        self.kinds = classify(Coded(texts, np.arange(len(texts))), options.normal_label, sheet.name)
        self.holders: list[set[int]] = [set() for _ in self.events]  # the recordings that hold each event

    def label(self, names: Sequence[str], recording: Int[np.ndarray, " row"], times: Seconds) -> Labels:
        """For rows that stand in order of run and time: all of them, or the next few."""
        firsts, stops = np.array(stretches(recording)).T
        own_names = np.array([names[i] for i in recording[firsts]], object)
        begins, ends, events, kinds = times[firsts], times[stops - 1], self.events, self.kinds.rows
        if not self.clock.dated and len(set(begins)) < len(begins) and not all(event.run for event in events):
            raise InputError(f"{self.name}: each run has its own clock, so the event log needs a run column.")
        if self.clock.of_day:
            chosen = [own_names == event.run if event.run else slice(None) for event in events]
            events = [
                _on_its_day(event, begins[own], ends[own]) for event, own in zip(events, chosen, strict=True)
            ]

        slack = 1e-6 if self.clock.dated else 1e-9 * np.abs(times).max()
        owner = np.full(len(times), -1)  # the last of `kinds` is normal
        for event, i in sorted((event, i) for i, event in enumerate(events)):
            span = [event.start - slack, event.end + slack]
            touched = np.flatnonzero((begins <= span[1]) & (ends >= span[0]))
            for run in touched[own_names[touched] == event.run] if event.run else touched:
                low, high = firsts[run] + np.searchsorted(times[firsts[run] : stops[run]], span)
                for j in set(np.unique(owner[low:high]).tolist()) - {-1}:
                    if kinds[j] != kinds[i] and events[j].end > event.start:
                        raise InputError(
                            f"{event.place}: {event.label!r} overlaps {events[j].label!r} "
                            f"({events[j].place}). A row has one class: shorten one event, or give the "
                            "overlap a label of its own."
                        )
                owner[low:high] = i
                if high > low:
                    self.holders[i].add(int(recording[low]))
        return self.kinds._replace(rows=kinds[owner])

    def unmatched(self) -> list[str]:
        """Where in the log the events stand that have labelled no row."""
        pairs = zip(self.events, self.holders, strict=True)
        return [event.place.removeprefix(f"{self.name}, ") for event, holders in pairs if not holders]


def label_by_events(
    table: Table, recording: Int[np.ndarray, " row"], times: Seconds, options: ReadOptions
) -> tuple[Labels, list[list[int]]]:
    """Label rows that stand in order of run and time, and list the recordings that hold each event."""
    log = EventLog(options, table.clock)
    labels = log.label([own.name for own in table.recordings], recording, times)
    table.findings += log.findings
    if len(unmatched := log.unmatched()) == len(log.events):
        raise InputError(f"{log.name}: no event falls within the data. {UNMATCHED_ADVICE}")
    if unmatched:
        message = f"{counted(len(unmatched), 'event')} matched no row: {some(unmatched)}."
        table.findings.append(Finding("dropped", message))
    kinds = zip(log.holders, log.kinds.rows, strict=False)
    return labels, [sorted(holders) for holders, kind in kinds if kind != labels.normal]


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

"""Labels from an event log: a table of start, end and label."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Int

from jaxfault.data.dataset import Finding, stretches
from jaxfault.data.files.formats import open_sheet
from jaxfault.data.options import ReadOptions
from jaxfault.data.parse.clock import Clock
from jaxfault.data.parse.event_log import Event, read_events
from jaxfault.data.parse.labels import UNLABELLED, Coded, classify
from jaxfault.data.parse.stamps import Seconds
from jaxfault.data.time_units import DAY
from jaxfault.errors import InputError
from jaxfault.text import counted, some

UNMATCHED_ADVICE = "Check --date-order, --timezone and any run names."


class EventLog:
    """The events of `--events`, in the time of the data that a clock has read. Each covers both its ends."""

    def __init__(self, options: ReadOptions, clock: Clock) -> None:
        given = options.events
        source = given if isinstance(given, pd.DataFrame) else Path(str(given)).expanduser()
        sheet = open_sheet(source, replace(options, sheet=None, header_row=None))
        self.name, self.clock, self.rule = sheet.name, clock.format, options.overlaps
        self.events, notes = read_events(sheet, own := replace(clock, notes=[]), options)
        self.notes = notes + own.notes
        self.overlaps: dict[str, None] = {}
        texts = [
            *(event.label for event in self.events),
            "normal" if options.normal_label is None else options.normal_label,
        ]
        self.kinds = classify(Coded(texts, np.arange(len(texts))), options.normal_label, sheet.name)
        self.holders: list[set[int]] = [set() for _ in self.events]  # the recordings that hold each event

    def label(
        self, names: Sequence[str], recording: Int[np.ndarray, " row"], times: Seconds
    ) -> Int[np.ndarray, " row"]:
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
        owner, disputed = np.full(len(times), -1), np.zeros(len(times), bool)  # the last of `kinds` is normal
        for event, i in sorted((event, i) for i, event in enumerate(events)):
            span = [event.start - slack, event.end + slack]
            touched = np.flatnonzero((begins <= span[1]) & (ends >= span[0]))
            for run in touched[own_names[touched] == event.run] if event.run else touched:
                low, high = firsts[run] + np.searchsorted(times[firsts[run] : stops[run]], span)
                others = set(np.unique(owner[low:high]).tolist()) - {-1}
                rivals = [j for j in others if kinds[j] != kinds[i] and events[j].end > event.start]
                self.overlaps |= {
                    f"{events[j].label!r} and {event.label!r} ({event.place})": None for j in rivals
                }
                shared = np.isin(owner[low:high], rivals) if rivals else np.zeros(high - low, bool)
                disputed[low:high] |= shared
                owner[low:high][~shared | (self.rule != "first")] = i
                if high > low:
                    self.holders[i].add(int(recording[low]))
        return np.where(disputed & (self.rule == "skip"), UNLABELLED, kinds[owner])

    def findings(self) -> list[Finding]:
        """Of the log, and of all that it has labelled."""
        found = [Finding("assumed", f"{note}.") for note in self.notes]
        if self.overlaps:
            outcome = "have no label" if self.rule == "skip" else f"belong to the one that began {self.rule}"
            found.append(
                Finding(
                    "overlap",
                    f"Events of different classes overlap, and such rows {outcome}: "
                    f"{some(self.overlaps, 3)}. --overlaps and --merge-labels change that.",
                )
            )
        pairs = zip(self.events, self.holders, strict=True)
        if unmatched := [
            event.place.removeprefix(f"{self.name}, ") for event, holders in pairs if not holders
        ]:
            advice = f" {UNMATCHED_ADVICE}" * (len(unmatched) == len(self.events))
            found.append(
                Finding(
                    "dropped",
                    f"{counted(len(unmatched), 'event')} matched no row: {some(unmatched)}.{advice}",
                )
            )
        return found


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

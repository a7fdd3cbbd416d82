"""Answers held against labels: each event caught or missed, and the false alarms."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxfault.data.dataset import streaks, stretches
from jaxfault.data.parse.labels import is_normal
from jaxfault.data.parse.rows import Rows
from jaxfault.data.time_units import DAY, HOUR
from jaxfault.monitor.alarms import day_of
from jaxfault.monitor.bundle import Manifest
from jaxfault.monitor.diagnoser import UNJUDGED, UNKNOWN, Answers
from jaxfault.monitor.readings import Readings
from jaxfault.stats.arrays import ratio
from jaxfault.text import class_key, counted, some

SAMPLED_ROWS = 4000  # a timeline shows from this many to twice as many, however long the data is
LISTED_EVENTS = 200
CAUGHT, MISSED, STANDING, UNSEEN = "caught", "missed", "alarm already on", "not judged"


class Moment(NamedTuple):
    row: int  # in the whole of the data
    time: float


@dataclass
class Event:
    """An unbroken stretch of one fault's label in one run."""

    run: str
    label: str
    stamp: Any
    start: Moment
    end: Moment
    standing: bool  # whether the alarm was on before it began
    first_alarm: Moment | None = None
    judged: int = 0
    alarmed: Counter[str] = field(default_factory=Counter)  # rows under an alarm, by their diagnosis

    @property
    def outcome(self) -> str:
        if self.first_alarm:
            return STANDING if self.standing and self.first_alarm == self.start else CAUGHT
        return MISSED if self.judged else UNSEEN


class Backtest:
    """It keeps tallies and not rows, so its memory grows only with the runs, events and false alarms."""

    def __init__(self, manifest: Manifest, readings: Readings) -> None:
        self.manifest, self.readings = manifest, readings
        self.logged: list[Event] = []
        self.false: list[Moment] = []
        self.rows = self.normal_rows = self.normal_alarmed = 0
        self.in_order = True  # whether time has never gone back
        self._time = -np.inf  # of the last row
        self._last: dict[str, tuple[str, bool]] = {}  # each run's last label and alarm, for runs take turns
        self._sampled: list[dict[str, np.ndarray]] = []
        self._stride = 1
        self._spelling = {class_key(name): name for name in manifest.classes}

    def add(self, rows: Rows, answers: Answers) -> None:
        """The next rows of one run."""
        run, time = rows.runs[0], self._time
        label, alarm = self._last.get(run, ("", False))
        # A line that could not be read has no label or time, and does not part an event.
        read = np.arange(1, len(rows.times) + 1) - streaks(rows.problems != "")
        labels, times = (
            np.append(np.array([label], object), rows.labels)[read],
            np.append(time, rows.times)[read],
        )
        on, diagnosis = answers["alarm"], answers["diagnosis"]
        before, judged = np.append(alarm, on[:-1]), ~np.isin(diagnosis, list(UNJUDGED.values()))

        def moment(row: Any) -> Moment:
            return Moment(self.rows + int(row), float(times[row]))

        for start, stop in stretches(labels):
            own = slice(start, stop)
            if self._is_normal(labels[start]):
                self.normal_rows += int(judged[own].sum())
                self.normal_alarmed += int((on & judged)[own].sum())
                self.false += map(moment, start + np.flatnonzero((on & ~before)[own]))
            elif key := class_key(labels[start]):
                if key != class_key(labels[start - 1] if start else label):
                    name = self._spelling.get(key, labels[start])
                    self.logged.append(
                        Event(run, name, rows.stamps[start], moment(start), moment(start), before[start])
                    )
                event = next(event for event in reversed(self.logged) if event.run == run)
                event.end, event.judged = moment(stop - 1), event.judged + int(judged[own].sum())
                event.alarmed.update(diagnosis[own][(on & judged)[own]])
                if event.first_alarm is None and on[own].any():
                    event.first_alarm = moment(start + on[own].argmax())
        self._sample(times, answers, on & ~before)
        self.in_order &= bool((np.append(time, times[:-1]) <= times).all())
        self.rows += len(times)
        self._last[run], self._time = (labels[-1], on[-1]), times[-1]

    def _is_normal(self, label: str) -> bool:
        normal = self.manifest.normal
        is_trained_normal = normal is not None and class_key(label) == class_key(
            self.manifest.classes[normal]
        )
        return is_trained_normal or is_normal(label, self.readings.options.normal_label)

    def _sample(self, times: np.ndarray, answers: Answers, raised: np.ndarray) -> None:
        columns = {name: answers[name] for name in ("diagnosis", "alarm", *self.manifest.statistics)}
        columns |= {"row": self.rows + np.arange(len(times)), "time": times, "raised": raised}
        while self.rows + len(times) > 2 * SAMPLED_ROWS * self._stride:
            self._stride *= 2
            self._sampled = [self._thinned(part) for part in self._joined()]
        if len((part := self._thinned(columns))["row"]):
            self._sampled.append(part)
        if len(self._sampled) > 100:
            self._sampled = self._joined()

    def _thinned(self, part: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        kept = part["raised"] | (part["row"] % self._stride == 0)
        return {name: column[kept] for name, column in part.items()}

    def _joined(self) -> list[dict[str, np.ndarray]]:
        parts = self._sampled
        return [{name: np.concatenate([part[name] for part in parts]) for name in parts[0]}] if parts else []

    @property
    def sample(self) -> pd.DataFrame:
        """Evenly spaced answers, and every one that raised an alarm."""
        return pd.DataFrame(*self._joined())

    @property
    def events(self) -> pd.DataFrame:
        """A row for each event. `alarmed` is the share of its rows, and `diagnosis` their commonest."""
        columns = ["run", "start", "label", "outcome", "delay_rows", "diagnosis", "alarmed"]
        return pd.DataFrame(
            [
                (
                    own.run,
                    own.stamp,
                    own.label,
                    own.outcome,
                    self._rows_between(own.start, own.first_alarm) if own.first_alarm else np.nan,
                    max(own.alarmed, key=own.alarmed.__getitem__, default=""),
                    float(ratio(own.alarmed.total(), own.judged)),
                )
                for own in self.logged
            ],
            columns=columns,
        )

    def _rows_between(self, start: Moment, end: Moment) -> int:
        """By the clock where there is one, so that a gap counts."""
        clock = self.readings.clock.format
        period = 1 if clock.unit == "rows" else self.manifest.intake.period_on(clock)
        return (
            round((end.time - start.time) / period)
            if period and end.time >= start.time
            else end.row - start.row
        )

    @property
    def false_alarm_rate(self) -> float:
        """Alarms raised on normal rows: a day, or in 1,000 rows where training had no clock in real units."""
        return float(ratio(len(self.false) * day_of(self.manifest.intake.row_seconds)[0], self.normal_rows))

    def __str__(self) -> str:
        events, seconds = self.events, self.manifest.intake.row_seconds
        shown = events.assign(
            delay_rows=[_span(rows, seconds) for rows in events["delay_rows"]],
            alarmed=["" if np.isnan(share) else f"{share:.0%}" for share in events["alarmed"]],
        ).rename(columns={"delay_rows": "delay"})
        shown = shown.drop(columns=[] if self.readings.has_runs else "run").head(LISTED_EVENTS).map(str)
        cells = [list(shown.columns), *shown.to_numpy().tolist()]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells] if len(events) else []
        lines += [f"... and {len(events) - len(shown):,} more"] * (len(events) > len(shown))

        outcomes = some(f"{count:,} {outcome}" for outcome, count in Counter(events["outcome"]).most_common())
        summary = f"{counted(len(events), 'event')}{': ' * bool(outcomes)}{outcomes}."
        if len(caught := events[events["outcome"] == CAUGHT]):
            summary += f" Median delay {_span(caught['delay_rows'].median(), seconds)}."
            trained = caught["label"].isin(self.manifest.classes)
            right = caught["diagnosis"] == caught["label"].where(trained, UNKNOWN)
            for words, own in (("Trained faults named rightly", trained), ("Others unknown", ~trained)):
                if own.any() and len(self.manifest.classes) > 1:
                    summary += f" {words}: {right[own].sum():,} of {own.sum():,}."
        lines += [""] * bool(lines) + [summary]
        if self.normal_rows:
            budget = f" (budget {self.manifest.budget.rate:.3g})" if self.manifest.budget else ""
            lines.append(
                f"{counted(len(self.false), 'false alarm')} in {_span(self.normal_rows, seconds)} "
                f"of normal operation: {self.false_alarm_rate:.3g} {day_of(seconds)[1]}{budget}. "
                f"The alarm was on for {self.normal_alarmed / self.normal_rows:.1%} of it."
            )
        return "\n".join(lines)


def _span(rows: float, row_seconds: float | None) -> str:
    if np.isnan(rows) or not row_seconds:
        return "" if np.isnan(rows) else counted(rows, "row")
    seconds = rows * row_seconds
    size, unit = next(
        (pair for pair in ((DAY, "days"), (HOUR, "h"), (60, "min")) if seconds >= 2 * pair[0]), (1, "s")
    )
    return f"{round(seconds / size, 1):,g} {unit}"

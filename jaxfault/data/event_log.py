"""Reading an event log, in the time of the data that it labels."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Int

from jaxfault.data.clock import DAY, Clock, Place, Seconds, with_days
from jaxfault.data.labels import coded, label_cells
from jaxfault.data.names import ROLE_NAMES, bare, counted, some
from jaxfault.data.numbers import readings_of
from jaxfault.data.options import ReadOptions
from jaxfault.data.roles import DAY_IN_DIGITS, TIME_OF_DAY
from jaxfault.data.sheet import Sheet
from jaxfault.data.table import alike
from jaxfault.errors import InputError

EVENT_COLUMNS = {
    "start": ("start", "starttime", "startdate", "from", "begin"),
    "end": ("end", "endtime", "enddate", "to", "stop"),
    "label": (*ROLE_NAMES["label"], "event"),
    "run": ROLE_NAMES["run"],
    "start date": ("startdate", "date", "day"),
    "end date": ("enddate",),
}


class Event(NamedTuple):
    start: float
    end: float
    label: str
    run: str  # "" for whichever run is going on at the time
    place: str


def read_events(sheet: Sheet, data: Clock, options: ReadOptions) -> tuple[list[Event], list[str]]:
    """The events, in the time of the data that a clock has read, and what was assumed of them."""
    cells, lines = _read(sheet)

    def place(i: int) -> str:
        return f"{sheet.name}, {sheet.line_word} {lines[i % len(lines)]}"

    overnight = _are_hours(cells["end"]) and "end date" not in cells
    if data.dated:
        _add_dates(cells)
    clock = replace(data, dated=False, zoned=False, of_day=False, strict=True, note=None)
    start, end = _spans(cells, clock, data, sheet, place, options)
    if overnight and (data.dated or data.of_day):
        end = np.where(end < start, end + DAY, end)
    labels = label_cells(cells["label"], options.normal_label).cells()
    runs = coded(cells["run"]).cells() if "run" in cells else np.full(len(lines), "", object)

    events, endless, whole_days = [], [], []
    for i, ending in enumerate(coded(cells["end"]).cells()):
        if not labels[i] and np.isnan(start[i]):
            continue
        if not ending:
            end[i] = np.inf
            endless.append(place(i))
        elif np.isnan(end[i]):
            raise InputError(
                f"{place(i)}: the end {ending!r} is not a time. "
                "Give one, or leave it blank if the event lasts to the end of the data."
            )
        elif (
            clock.dated and ":" not in ending and (not readings_of(ending) or DAY_IN_DIGITS.fullmatch(ending))
        ):
            end[i] += DAY - 1e-3
            whole_days.append(place(i))
        if not labels[i] or not start[i] <= end[i]:
            raise InputError(
                f"{place(i)}: an event needs a label and a start, and cannot end before it starts."
            )
        events.append(Event(start[i], end[i], labels[i], runs[i], place(i)))

    notes = [
        f"Took {counted(len(places), 'event')} {how}: {some(places, 3)}"
        for places, how in (
            (endless, "without an end as lasting to the end of the data"),
            (whole_days, "whose end has no time of day as covering all that day"),
        )
        if places
    ]
    return events, notes + ([clock.note] if clock.note else [])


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


def _are_hours(cells: pa.ChunkedArray) -> bool:
    times = [text for text in coded(cells).texts if re.search(r"\d", text)]
    return bool(times) and all(map(TIME_OF_DAY.fullmatch, times))


def _add_dates(cells: dict[str, pa.ChunkedArray]) -> None:
    """Join times of day to the dates that stand in other columns."""
    for edge in ("start", "end"):
        days = cells.get(f"{edge} date", cells.get("start date"))
        if days is not None and _are_hours(cells[edge]):
            times = cells[edge].cast(pa.string())
            alone = [days.cast(pa.string())] if f"{edge} date" in cells else []
            cells[edge] = pc.coalesce(with_days(days, times), times, *alone)


def _spans(
    cells: dict[str, pa.ChunkedArray],
    clock: Clock,
    data: Clock,
    sheet: Sheet,
    place: Place,
    options: ReadOptions,
) -> tuple[Seconds, Seconds]:
    both = alike([cells["start"], cells["end"]])
    times = clock.read(both, "date" if data.dated else "time", place, None, options.decimal)
    if clock.dated != data.dated:
        kinds = [
            "dates" if own.dated else "times of day" if own.of_day else "plain numbers"
            for own in (clock, data)
        ]
        raise InputError(
            f"{sheet.name} has {kinds[0]}, but the data's times are {kinds[1]}. Make them alike."
        )
    if clock.zoned != data.zoned:
        raise InputError(
            f"{sheet.name}: only the {'events' if clock.zoned else 'readings'} have a time zone. "
            "Name the zone of the others with --timezone, such as --timezone UTC."
        )
    start, end = np.split(times.copy(), 2)
    return start, end

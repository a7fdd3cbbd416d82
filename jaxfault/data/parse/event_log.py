"""Reading an event log, in the time of the data that it labels."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxfault.data.files.sheet import Sheet, alike
from jaxfault.data.options import ReadOptions
from jaxfault.data.parse.clock import Clock
from jaxfault.data.parse.columns import DAY_IN_DIGITS, TIME_OF_DAY
from jaxfault.data.parse.labels import coded, is_normal, label_of
from jaxfault.data.parse.numbers import readings_of
from jaxfault.data.parse.schema import refuse_open_order, zone_of
from jaxfault.data.parse.stamps import Seconds, is_stamp
from jaxfault.data.parse.times import infer_time_format, with_days
from jaxfault.data.time_units import DAY
from jaxfault.errors import InputError, unknown_name
from jaxfault.text import ROLE_NAMES, UNIT, bare, class_key, counted, folded, listed, some

STAMP = "(?:time|date|timestamp|datetime|at)?"
# Patterns of `bare` names for each role, best first.
EVENT_COLUMNS = {
    "end": ("end", "endtime", f"(event|alarm)?{STAMP}(end|ende|to|stop|until|finish(ed)?|cleared){STAMP}"),
    "start": (
        "start",
        "starttime",
        f"(event|alarm)?{STAMP}(start|from|beginn?|raised){STAMP}",
        *ROLE_NAMES["time"],
    ),
    "label": (
        *ROLE_NAMES["label"],
        "event",
        "(fault|event|failure)(type|name|code|mode)",
        "message|msgtext",
        "alarm(text|name)?|description|text|reason",
    ),
    "run": ROLE_NAMES["run"],
    "state": ("(alarm|event)?state(after)?", "active|transition|status"),
    "duration": ("duration",),
    "start date": ("startdate", "date", "day"),
    "end date": ("enddate",),
}
ON = re.compile(r"1|on|true|active|raised|came|come|in|alarm|alm|start|set|\+|(ge)?kommen")
OFF = re.compile(r"0|off|false|inactive|clear(ed)?|went|gone|out|rtn|normal|ok|end|stop|reset|-|gegangen")


class Event(NamedTuple):
    start: float
    end: float
    label: str
    run: str  # "" for whichever run is going on at the time
    place: str


def read_events(sheet: Sheet, clock: Clock, options: ReadOptions) -> tuple[list[Event], list[str]]:
    """The events, on the data's clock, and what was assumed of them."""
    roles, cells, lines = _cells(sheet, options)
    texts = {role: coded(column).cells() for role, column in cells.items()}
    overnight = "end" in cells and _are_hours(cells["end"]) and "end date" not in cells
    times = _times(sheet, roles["start"], _with_dates(cells) if clock.format.dated else cells, clock, options)
    start, labels = times[0], [label_of(text, options) for text in texts["label"]]
    runs = texts.get("run", np.full(len(lines), "", object))
    notes: dict[str, list[str]] = {}

    def note(how: str, row: int) -> None:
        notes.setdefault(how, []).append(sheet.place(lines[row]))

    used, end = (
        [i for i, label in enumerate(labels) if label or not np.isnan(start[i])],
        np.full(len(lines), np.inf),
    )
    if "end" in cells:
        end = times[1] + DAY * (overnight and (clock.format.dated or clock.format.of_day)) * (
            times[1] < start
        )
        for i in used:
            if not (ending := texts["end"][i]):
                end[i] = np.inf
            elif np.isnan(end[i]):
                raise InputError(
                    f"{sheet.place(lines[i])}: the end {ending!r} is not a time. Give one, leave it blank if "
                    "the event lasts to the end of the data, or leave such rows out with --event-where."
                )
            elif (
                clock.format.dated
                and ":" not in ending
                and (not readings_of(ending) or DAY_IN_DIGITS.fullmatch(ending))
            ):
                end[i] += DAY - 1e-3
                note("whose end has no time of day as covering all that day", i)
    elif options.event_duration is not None:
        end = start + clock.format.span(options.event_duration, "--event-duration")
    elif "duration" in cells:
        end[used] = [
            start[i]
            + _duration(texts["duration"][i], sheet.heading(roles["duration"]), clock, sheet.place(lines[i]))
            for i in used
        ]
    elif "state" in cells or any(is_normal(label, options.normal_label) for label in labels):
        # An entry lasts until its "off" row or, in a log of the plant's states, until the next entry.
        ongoing, kept = dict[tuple[str, str], int](), []
        for i in sorted(used, key=start.__getitem__):
            state, key = (folded(texts["state"][i]), class_key(labels[i])) if "state" in cells else (None, "")
            if (runs[i], key) in ongoing and (state is None or OFF.fullmatch(state)):
                end[ongoing.pop((runs[i], key))] = start[i]
            if state is None or (ON.fullmatch(state) and (runs[i], key) not in ongoing):
                ongoing[runs[i], key] = i
                kept.append(i)
        used = kept
    else:
        raise InputError(
            f"{sheet.name} does not say when its events end. Name that column with --event-column end=NAME, "
            "or one of on and off rows with --event-column state=NAME, or give all one length, as "
            "--event-duration 2h."
        )
    for i in used:
        if not labels[i] or not start[i] <= end[i]:
            raise InputError(
                f"{sheet.place(lines[i])}: an event needs a label and a start, and cannot end before it "
                "starts."
            )
        if np.isinf(end[i]):
            note("without an end as lasting to the end of the data", i)
    events = [Event(start[i], end[i], labels[i], runs[i], sheet.place(lines[i])) for i in used]
    taken = [
        f"Took {sheet.columns[i]!r} as each event's {role}"
        for role, i in roles.items()
        if " " not in role and bare(sheet.columns[i]) != role
    ]
    return events, taken + [
        f"Took {counted(len(own), 'event')} {how}: {some(own, 3)}" for how, own in notes.items()
    ]


def _cells(sheet: Sheet, options: ReadOptions) -> tuple[dict[str, int], dict[str, pa.Array], np.ndarray]:
    """Each role's column, its cells in the rows that --event-where keeps, and their lines."""
    if not (batches := list(sheet.batches())):
        raise InputError(f"{sheet.name} has no rows. An event log needs a row for each event.")
    columns = [alike(cells) for cells in zip(*(batch.columns for batch in batches), strict=True)]
    texts, keep = [coded(cells) for cells in columns], np.ones(len(columns[0]), bool)

    def position(name: str) -> int:
        if folded(name) not in (names := list(map(folded, sheet.columns))):
            raise unknown_name(f"column of {sheet.name}:", name, sheet.columns)
        return names.index(folded(name))

    for name, _, wanted in (condition.partition("=") for condition in options.event_where):
        column = texts[position(name)]
        keep &= np.array([folded(text) in listed([wanted]) for text in column.texts])[column.rows]
        if not keep.any():
            raise InputError(
                f"{sheet.name} has no row with {name}={wanted}. That column holds "
                f"{some(filter(None, column.texts))}."
            )
    roles = {
        folded(role): position(name) for role, _, name in (own.partition("=") for own in options.event_column)
    }
    for role in roles.keys() - EVENT_COLUMNS.keys():
        raise unknown_name("role of an event log's column", role, EVENT_COLUMNS)
    for role, patterns in EVENT_COLUMNS.items():
        found = [
            i
            for pattern in patterns
            for i, name in enumerate(sheet.columns)
            if re.fullmatch(pattern, bare(name))
        ]
        if role == "start":
            found += [i for i, column in enumerate(texts) if any(map(is_stamp, column.texts[:3]))]
        elif role == "state":
            found = [
                i
                for i in found
                if all(any(form.fullmatch(folded(x)) for x in texts[i].texts) for form in (ON, OFF))
            ]
        if free := [i for i in found if role.endswith("date") or i not in roles.values()]:
            roles.setdefault(role, free[0])
    for role in sorted({"start", "label"} - roles.keys()):
        raise InputError(
            f"{sheet.name} has the columns {some(sheet.columns, 20)}. An event log needs start, end and "
            f"label. Say which is the {role}, as --event-column {role}=NAME."
        )
    lines = np.concatenate([batch.lines for batch in batches])
    return roles, {role: columns[i].filter(keep) for role, i in roles.items()}, lines[keep]


def _duration(text: str, heading: str, clock: Clock, place: str) -> float:
    try:
        if ":" in text and clock.format.unit == "s":
            return pd.to_timedelta(text + ":00" * (text.count(":") == 1)).total_seconds()
        return (
            0.0 if text == "0" else clock.format.span(text.replace(",", ".") + "".join(UNIT.findall(heading)))
        )
    except ValueError:
        raise InputError(
            f"{place}: the duration {text!r} cannot be read. Write it as 1:30:00 or 90 min."
        ) from None


def _are_hours(cells: pa.Array) -> bool:
    times = [text for text in coded(cells).texts if re.search(r"\d", text)]
    return bool(times) and all(map(TIME_OF_DAY.fullmatch, times))


def _with_dates(cells: dict[str, pa.Array]) -> dict[str, pa.Array]:
    """Join times of day to the dates that stand in other columns."""
    cells = dict(cells)
    for edge in {"start", "end"} & cells.keys():
        days = cells.get(f"{edge} date", cells.get("start date"))
        if days is not None and _are_hours(cells[edge]):
            times = cells[edge].cast(pa.string())
            alone = [days.cast(pa.string())] if f"{edge} date" in cells else []
            cells[edge] = pc.coalesce(with_days(days, times), times, *alone)
    return cells


def _times(
    sheet: Sheet, column: int, cells: dict[str, pa.Array], clock: Clock, options: ReadOptions
) -> list[Seconds]:
    """The starts and any ends. A log takes the data's order of day and month if it spells dates alike."""
    edges = [cells[edge] for edge in ("start", "end") if edge in cells]
    both, data = alike(edges), clock.format
    time = infer_time_format(
        both, "date" if data.dated else "time", options.decimal, replace(options, date_format=None)
    )
    if data.kind == "pattern" and not np.isnan(data.read(edges[0])[0]).all():
        time = data
    elif (
        re.sub(r"\d\d?", "0", time.example) == re.sub(r"\d\d?", "0", data.example)
        and data.orders[0] in time.orders
    ):
        time = replace(time, orders=data.orders[:1])
    elif len({replace(time, orders=(order,)).read(both)[0].tobytes() for order in time.orders[:2]}) > 1:
        advice = "The data spells its dates in another way, so write these as 2024-01-31."
        refuse_open_order(
            time, sheet.name, advice if data.example[2:3] in tuple("/-. ") else "Say which with --date-order."
        )
    wall = time.read(both)[0]
    if (stated := zone_of(sheet, column)) and clock.zoned and time.dated and not time.zoned:
        wall, time = Clock(time, stated).place(wall, time, sheet.name), replace(time, zoned=True)
    return np.split(clock.place(wall, time, sheet.name).copy(), len(edges))

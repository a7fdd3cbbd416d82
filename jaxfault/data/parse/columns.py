"""What each column of one sheet is for: the run, the time, the label, a sensor or its quality."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from jaxfault.data.files.sheet import Batch, Sheet
from jaxfault.data.options import ReadOptions
from jaxfault.data.parse import quality
from jaxfault.data.parse.labels import coded
from jaxfault.data.parse.numbers import STATES, common_unit, decimal_marks, has_reading
from jaxfault.data.parse.stamps import is_stamp
from jaxfault.errors import InputError
from jaxfault.text import ROLE_NAMES, bare, check_size, folded, listed, sensor_key, some

MAX_SENSORS = 10_000
UNNAMED = re.compile(r"(unnamed: \d+(\.\d+)?|__index_level_\d__)?")
TIME_OF_DAY = re.compile(r"(?i)\d+:[\d:.,]+( ?[AP]\.? ?M\.?)?")
DAY_IN_DIGITS = re.compile(r"(19|20)\d\d[01]\d[0-3]\d")
TIME_LIKE = re.compile(r"\d[:h]\d\d|(19|20)\d\d\D+\d+\D+\d|\d\W+\w+\W+(19|20)\d\d")  # in no form that we know
TIMES_WITH_UNIT = [f"time{unit}" for unit in ("ms", "s", "sec", "min", "h", "hours")]
MILLISECONDS = ("millitm", "milliseconds", "millisecond", "millis", "msec", "msecs", "ms")
GENERIC = ("", "value", "reading", "values", "wert", "valeur", "valor")  # names that leave the tag unsaid


class Channel(NamedTuple):
    """A column of readings."""

    name: str
    column: int
    quality: Mapping[int, str]  # its quality columns, each with its kind
    time: int | None = None  # its own time column, where each sensor has one


@dataclass(frozen=True)
class Columns:
    roles: Mapping[str, int]  # the position of the run, time, date, milliseconds, label and tag
    channels: tuple[Channel, ...]  # in a long table, the one column of values
    marks: tuple[str | None, ...]  # each column's decimal mark
    units: tuple[str, ...]  # what follows the number in each column's cells
    numeric: frozenset[int]  # the columns whose sample holds a reading
    other_clocks: Mapping[int, int]  # columns that must say the same as the time or the date, with that one


def infer_columns(sheet: Sheet, sample: Batch, options: ReadOptions, sensors: Collection[str]) -> Columns:
    """By option, else by name, else by the cells. The columns of `sensors` take no other role."""
    kept = listed(options.keep) | set(map(folded, sensors))
    ignored = listed(options.ignore) - set(map(folded, sensors))
    names = {
        i: name for i, name in enumerate(sheet.columns) if not {folded(name), sensor_key(name)} & ignored
    }
    taken = set(map(folded, sensors)) - set(ROLE_NAMES["value"])
    free = {i: name for i, name in names.items() if folded(name) not in taken}
    examples = {i: _first_text(sample.columns[i]) for i in names}
    roles = _roles(sheet, sample, free, examples, options)
    rest = {i: name for i, name in names.items() if i not in roles.values()}
    codes = [i for i in rest if folded(rest[i]) not in kept and options.rules > 1]
    flags = {i: kind for i in codes if (kind := _kind_of_quality(rest, i, sample.columns[i]))}
    clocks = {}
    if "value" in roles:
        if options.rules == 1:
            flags = {i: (bare(name), None) for i, name in rest.items() if bare(name) in ("quality", "status")}
        value = roles.pop("value")
        channels = [Channel(names[value], value, {i: kind for i, (kind, _) in flags.items()})]
        if others := [name for i, name in rest.items() if i not in flags and name]:
            sheet.notes.append(f"Left out the other columns of a long table: {some(others)}")
    else:
        clocks = _other_clocks(names, examples, roles, rest)
        # A separator at the end of each line makes a column without name or readings.
        rest = {i: name for i, name in rest.items() if name or i in clocks or has_reading(sample.columns[i])}
        readings = [
            i for i in _without_index(sheet, sample, rest, kept) if i not in flags and i not in clocks
        ]
        channels = _channels(sheet, sample, readings, flags, roles.get("time"), clocks)
        if not any(channel.time is not None for channel in channels):
            counts = Counter(folded(name) for i, name in names.items() if i not in flags and name)
            if twice := [name for name, count in counts.items() if count > 1]:
                raise InputError(
                    f"{sheet.name} has more than one column named {twice[0]!r}. Rename or --ignore them."
                )
        else:
            clocks = {}
    check_size(
        sheet.name, len(channels), MAX_SENSORS, "sensors", "Is it one row a sample, one column a sensor?"
    )
    sheet.notes += [
        f"Took {names[i]!r} as the {role}" for role, i in sorted(roles.items()) if folded(names[i]) != role
    ]
    marks = tuple(options.decimal or mark for mark in decimal_marks(sample.columns))
    units = tuple(map(common_unit, sample.columns))
    numeric = frozenset(
        own.column for own in channels if units[own.column] or has_reading(sample.columns[own.column])
    )
    return Columns(roles, tuple(channels), marks, units, numeric, clocks)


def missing_column(sheet: Sheet, role: str, wanted: str) -> InputError:
    return InputError(
        f"{sheet.name} has no column {wanted!r}. Set --{role}-column to one of: {some(sheet.columns, 60)}."
    )


def _roles(
    sheet: Sheet, sample: Batch, names: dict[int, str], examples: dict[int, str], options: ReadOptions
) -> dict[str, int]:
    keys, roles = {i: bare(name) for i, name in names.items()}, dict[str, int]()

    def named(*wanted: str) -> list[int]:
        return [i for key in wanted for i in names if keys[i] == key]

    def take(role: str, candidates: list[int]) -> None:
        if free := [i for i in candidates if i not in roles.values()]:
            roles.setdefault(role, free[0])

    given = {role: wanted for role in ROLE_NAMES if (wanted := getattr(options, f"{role}_column"))}
    for role, wanted in given.items():
        take(role, [i for i in names if folded(names[i]) == folded(wanted)] or named(bare(wanted)))
        if role not in roles and role != "label":  # a folder's normal files may lack the label
            raise missing_column(sheet, role, wanted)
    take("run", named(*ROLE_NAMES["run"]))
    take("label", [] if "label" in given else named(*ROLE_NAMES["label"]))

    # Two sensors may well be called "signal" and "value", but a tag's name is no measurement.
    tags = [i for i in named(*ROLE_NAMES["tag"]) if not re.fullmatch(r"-?\d*[.,]\d+", examples[i])]
    values = named(*ROLE_NAMES["value"])
    if ("tag" in roles or tags) and ("value" in roles or values):
        take("tag", tags)
        take("value", values)
    if ("tag" in roles) != ("value" in roles):
        raise InputError(f"{sheet.name}: a long table needs both --tag-column and --value-column.")

    dates = [i for i in names if pa.types.is_temporal(sample.columns[i].type) or is_stamp(examples[i])]
    hours = [i for i in dates if TIME_OF_DAY.fullmatch(examples[i])]
    days = [i for i in dates if ":" not in examples[i].removesuffix(" 00:00:00")]
    days += [i for i in names if re.search("dat|day", keys[i]) and DAY_IN_DIGITS.fullmatch(examples[i])]
    whole = [i for i in dates if i not in hours and ":" in examples[i]]
    unread = [
        i for i in names if TIME_LIKE.search(examples[i]) and not re.fullmatch(r"[-\d.,e+ ]+", examples[i])
    ]
    take(
        "time",
        [*named(*ROLE_NAMES["time"]), *whole, *named(*TIMES_WITH_UNIT), *dates, *unread, *named("sample")],
    )
    if roles.get("time") in hours:
        take("date", days)
    elif roles.get("time") in days and hours and ":" not in examples[roles["time"]]:
        roles["date"], roles["time"] = roles["time"], hours[0]
    if roles.get("time") in dates:
        take("milliseconds", [i for i in named(*MILLISECONDS) if re.fullmatch(r"\d{1,3}(\.0)?", examples[i])])
    if "tag" in roles and "time" not in roles:
        raise missing_column(sheet, "time", "time")
    for role, i in roles.items():
        if pa.types.is_nested(sample.columns[i].type):
            raise InputError(
                f"{sheet.name}: the {role} column {sheet.columns[i]!r} holds lists or records. "
                "Give each row one plain value, or --ignore the column."
            )
    return roles


def _kind_of_quality(names: dict[int, str], column: int, cells: pa.Array) -> tuple[str, int | None] | None:
    """For a quality column: its kind, such as "status", and the sensor's column if its name says that."""
    if not re.search(r"(?i)qual|status|valid|confid|integr|good|(\b|_)qc?\W*$", names[column]):
        return None
    name = bare(re.sub(r"[()\[\]]|\.\d+$", "", names[column]))
    sensors = {re.sub("(value|val|pv)$", "", bare(own)): i for i, own in names.items() if i != column}
    rests = {
        i: name.removeprefix(own) if name.startswith(own) else name.removesuffix(own)
        for own, i in sensors.items()
    }
    found = [
        (rest, i)
        for i, rest in rests.items()
        if rest != name and (rest == "q" or quality.NAME.fullmatch(rest))
    ]
    kind = (name, None) if quality.NAME.fullmatch(name) else found[0] if found else None
    if not kind or pa.types.is_nested(cells.type):
        return None
    # A product's quality is a measurement, and a pump's status is a switch.
    texts = [folded(text) for text in coded(cells).texts if text]
    is_switch = "status" in kind[0] and bool(texts) and all(text in STATES for text in texts)
    return None if is_switch or any(re.fullmatch(r"-?\d*[.,]\d+", text) for text in texts) else kind


def _other_clocks(
    names: dict[int, str], examples: dict[int, str], roles: dict[str, int], rest: Collection[int]
) -> dict[int, int]:
    """Columns that are named or written as the time or the date column is, each with that column."""

    def form(column: int) -> object:
        text = examples[column]
        return (
            (":" in text, bool(TIME_OF_DAY.fullmatch(text)))
            if is_stamp(text)
            else folded(names[column]) or column
        )

    clocks = {form(roles[role]): roles[role] for role in ("time", "date") if role in roles}
    return {i: clocks[form(i)] for i in rest if form(i) in clocks}


def _without_index(sheet: Sheet, sample: Batch, names: dict[int, str], kept: set[str]) -> list[int]:
    used = [i for i, cells in enumerate(sample.columns) if cells.null_count < len(cells) or sheet.columns[i]]
    saved = [
        i
        for i, name in zip(names, map(folded, names.values()), strict=True)
        if name not in kept
        and (name in ("index", "level_0") or (UNNAMED.fullmatch(name) and (name or [i] == used[:1])))
    ]
    sheet.notes += ["Left out a saved index column"] * bool(saved)
    return [i for i in names if i not in saved]


def _channels(
    sheet: Sheet,
    sample: Batch,
    readings: list[int],
    flags: dict[int, tuple[str, int | None]],
    time: int | None,
    clocks: Collection[int],
) -> list[Channel]:
    def last_before(column: int, candidates: Collection[int]) -> int | None:
        return max((i for i in candidates if i < column), default=None)

    # One nameless quality column serves the whole row, and each of several serves the sensor before it.
    is_one = len(flags) == len({kind for kind, _ in flags.values()})
    owners = {
        i: own if own is not None or is_one else last_before(i, readings) for i, (_, own) in flags.items()
    }
    named = [
        i
        for i in readings
        if i - 1 in (time, *clocks) or (clocks and sheet.columns[i] and has_reading(sample.columns[i]))
    ]
    times = [last_before(i, [time, *clocks]) for i in named] if time is not None and clocks else []
    paired = len(times) > 1 and None not in times and len(set(times)) == len(times)
    channels = []
    for i, own_time in zip(named, times, strict=True) if paired else ((i, None) for i in readings):
        names = [sheet.columns[i]]
        if own_time is not None:
            above = sheet.header.above or [""] * len(sheet.columns)
            names = [
                name
                for name in (*names, sheet.columns[own_time], above[i], above[own_time])
                if bare(name) not in (*GENERIC, *ROLE_NAMES["time"])
            ]
        serving = {flag: flags[flag][0] for flag, owner in owners.items() if owner in (i, None)}
        channels.append(Channel(next(filter(None, names), f"column {i + 1}"), i, serving, own_time))
    return channels


def _first_text(cells: pa.Array) -> str:
    present = cells.drop_null()
    return str(present[0].as_py()).strip() if len(present) else ""

"""The schema of a source: every guess about how to read its sheets, made once before any row is parsed."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, pairwise
from pathlib import PurePath

import numpy as np
import pyarrow as pa

from jaxfault.data.files.sheet import Batch, Sheet, alike
from jaxfault.data.options import ReadOptions
from jaxfault.data.parse.columns import GENERIC, Channel, Columns, infer_columns, missing_column
from jaxfault.data.parse.labels import coded, is_normal
from jaxfault.data.parse.quality import Quality
from jaxfault.data.parse.stamps import stated_zone
from jaxfault.data.parse.times import TimeFormat, infer_time_format, with_days
from jaxfault.data.time_units import DAY
from jaxfault.errors import InputError
from jaxfault.text import UNIT, bare, folded, sensor_key, some

LIVE_SAMPLE_ROWS = 50  # that a stream's first answer waits for, if it has only shown the quality 0
SPLIT_FOLDERS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLIT_FOLDERS |= {"val": "validation", "valid": "validation", "validation": "validation"}


@dataclass(frozen=True)
class Part:
    """One sheet of a source."""

    sheet: Sheet
    columns: Columns
    run: str  # the name of its run, or what stands before the names in its run column
    first: int  # the number of its run's first part
    split: str | None
    folder: str  # the subfolder that may name its class
    zone: str | None  # that its header states

    def time_cells(self, batch: Batch, column: int | None = None) -> pa.Array:
        roles = self.columns.roles
        cells = batch.columns[roles["time"] if column is None else column]
        return with_days(batch.columns[roles["date"]], cells) if "date" in roles else cells


@dataclass(frozen=True)
class Schema:
    parts: tuple[Part, ...]
    time: TimeFormat
    zone: str | None  # that the headers state, where it matters
    qualities: Mapping[str, Quality]
    is_long: bool  # each parsed row is one reading: the table is long, or its sensors have their own times
    labelled: bool
    notes: tuple[str, ...]

    def has(self, role: str) -> bool:
        return any(role in part.columns.roles for part in self.parts)


def infer_schema(
    sheets: Mapping[PurePath, Sheet], options: ReadOptions, sensors: Sequence[str] = ()
) -> Schema:
    """`sensors` are those of a trained model, if the rows are for one."""
    parts, samples, qualities = list[Part](), list[pa.Array](), dict[str, Quality]()
    stems = Counter(path.with_suffix("") for path in sheets)
    for path, sheet in sheets.items():
        sample = sheet.head(1) if sheet.live else sheet.head()
        columns = _without_needless_milliseconds(
            infer_columns(sheet, sample, options, sensors), sample, sheet.live
        )
        folders = [folded(folder) for folder in path.parts[:-1]]
        part = Part(
            sheet,
            columns,
            (path if stems[path.with_suffix("")] > 1 else path.with_suffix("")).as_posix(),
            len(parts),
            next((SPLIT_FOLDERS[folder] for folder in folders if folder in SPLIT_FOLDERS), None),
            next((folder for folder in path.parts[-2::-1] if folded(folder) not in SPLIT_FOLDERS), ""),
            zone_of(sheet, columns.roles["time"]) if "time" in columns.roles else None,
        )
        parts.append(part)
        samples += [part.time_cells(sample)] if "time" in columns.roles else []
        _learn_qualities(part, sample, qualities, options)
    for role in ("time", "date", "tag"):
        if len(having := {role in part.columns.roles: part.sheet.name for part in parts}) > 1:
            raise InputError(
                f"{having[True]} has a {role} column but {having[False]} has none. Make them alike."
            )
    _settle_qualities(parts, qualities, options)
    time, notes = (
        _time_format(parts, samples, options, bool(sensors)) if samples else (TimeFormat("rows"), [])
    )
    if joined := samples and _joined_by_time(parts, [time.read(cells)[0] for cells in samples], sensors):
        parts = joined
        notes.append("Each file holds other sensors over the same times, so they were joined by time")
    paired = any(channel.time is not None for part in parts for channel in part.columns.channels)
    is_long = bool(joined) or paired or "tag" in parts[0].columns.roles
    # A wall clock's zone matters only beside another clock.
    zones = [part.zone for part in parts if part.zone] if time.dated and not time.zoned else []
    zone = (
        zones[0]
        if len(set(zones)) > 1 or (zones and (options.events is not None or options.timezone))
        else None
    )
    notes += [f"Took the times as {zone}, as their header says"] * bool(zone)
    return Schema(tuple(parts), time, zone, qualities, is_long, _is_labelled(parts, options), tuple(notes))


def zone_of(sheet: Sheet, time: int) -> str | None:
    """The zone that a time column's heading states, or a line above the table."""
    lines = [sheet.heading(time), *re.findall(r"(?im)^.*(?:time ?zone|zeitzone).*$", sheet.header.title)]
    return next(filter(None, map(stated_zone, lines)), None)


def refuse_open_order(time: TimeFormat, place: str, advice: str) -> None:
    if {"dmy", "mdy"} <= set(time.orders):
        raise InputError(
            f"{place}: {time.example.removesuffix(' AM')!r} may have the day or the month first. {advice}"
        )


def _without_needless_milliseconds(columns: Columns, sample: Batch, live: bool) -> Columns:
    """Where no time repeats, they only say when in its second the logger came to each tag."""
    if "milliseconds" not in columns.roles or (live and len(sample.lines) < LIVE_SAMPLE_ROWS):
        return columns
    keys = [
        coded(sample.columns[i]).rows
        for role, i in columns.roles.items()
        if role in ("run", "date", "time", "tag")
    ]
    timed = np.array(keys)[:, coded(sample.columns[columns.roles["time"]]).cells() != ""]
    if np.unique(timed, axis=1).size < timed.size:
        return columns
    return replace(columns, roles={role: i for role, i in columns.roles.items() if role != "milliseconds"})


def _quality_columns(part: Part) -> dict[int, str]:
    return {i: kind for channel in part.columns.channels for i, kind in channel.quality.items()}


def _learn_qualities(part: Part, batch: Batch, qualities: dict[str, Quality], options: ReadOptions) -> None:
    for i, kind in _quality_columns(part).items():
        quality = qualities.setdefault(kind, Quality(kind, options))
        quality.learn(coded(batch.columns[i]).texts)
        if quality.is_settled:
            quality.refuse_unknown(part.sheet.name, part.sheet.columns[i])


def _settle_qualities(parts: Sequence[Part], qualities: dict[str, Quality], options: ReadOptions) -> None:
    """Read on until the codes show their system."""

    def is_open(live: bool) -> bool:
        return any(not own.is_settled and ("0" in own.verdicts or not live) for own in qualities.values())

    for part in parts:
        heads: Iterator[Batch] = map(part.sheet.head, range(2, LIVE_SAMPLE_ROWS))
        batches = heads if part.sheet.live else part.sheet.batches(tolerant=True)
        while is_open(part.sheet.live) and (batch := next(batches, None)):
            _learn_qualities(part, batch, qualities, options)
        for i, kind in _quality_columns(part).items():
            qualities[kind].refuse_unknown(part.sheet.name, part.sheet.columns[i])


def _time_format(
    parts: Sequence[Part], samples: list[pa.Array], options: ReadOptions, for_model: bool
) -> tuple[TimeFormat, list[str]]:
    headings = {part.sheet.heading(part.columns.roles["time"]): part for part in parts}
    units = {match[1]: heading for heading in headings if (match := UNIT.search(folded(heading)))}
    marks = {part.columns.marks[part.columns.roles["time"]] for part in parts}
    heading, mark = next(iter(units.values()), next(iter(headings))), marks.pop() if len(marks) == 1 else None
    time = infer_time_format(alike(samples), heading, mark, options)
    if len(units) > 1 and not time.dated:
        named = some(f"{unit} in {headings[heading].sheet.name}" for unit, heading in units.items())
        raise InputError(f"The time columns have different units: {named}. Make them alike.")
    later = (
        (part, batch) for part in parts if not part.sheet.live for batch in part.sheet.batches(tolerant=True)
    )
    for step, (part, batch) in enumerate(later if len(time.orders) > 1 else (), 1):
        samples.append(part.time_cells(batch).take(np.linspace(0, len(batch.lines) - 1, 500).astype(int)))
        if (
            step & (step - 1) == 0
            and len(infer_time_format(alike(samples), heading, mark, options).orders) == 1
        ):
            break
    time = infer_time_format(alike(samples), heading, mark, options) if len(time.orders) > 1 else time

    example, notes = time.example.removesuffix(" AM"), []
    if {"dmy", "mdy"} <= set(time.orders):
        first, second = (replace(time, orders=(order,)).read(alike(samples))[0] for order in ("dmy", "mdy"))
        known = np.unique(first[~np.isnan(first)])
        needs_date = options.events is not None or options.from_time or options.to_time
        one_day = np.ptp(known // DAY) == 0 and (for_model or len(known) > 3) and not needs_date
        if not one_day and not np.array_equal(first, second, equal_nan=True):
            refuse_open_order(
                time, parts[0].sheet.name, "Say which with --date-order dmy or --date-order mdy."
            )
        notes.append(f"Read {example} with the day first; --date-order mdy would change only the date")
    elif time.kind == "spreadsheet":
        notes.append("Read the times as a spreadsheet's days since 1899")
    elif example and not options.date_order and not example[:4].isdigit():
        leading = {"dmy": "day", "mdy": "month", "ymd": "year"}[time.orders[0]]
        notes += [f"Read dates such as {example} with the {leading} first"] * example[0].isdigit()
    return time, notes


def _joined_by_time(
    parts: Sequence[Part], times: Sequence[np.ndarray], sensors: Collection[str]
) -> list[Part]:
    """If files hold different sensors of one run: their parts, with a run for each subfolder."""
    if len(parts) == 1 or any({"tag", "run"} & set(part.columns.roles) for part in parts):
        return []
    folders = [PurePath(part.run).parent for part in parts]
    if all(bare(channel.name) in GENERIC for part in parts for channel in _readings(part)):
        # Files of one nameless sensor are tags if they cover the same times, and otherwise runs.
        spans = sorted(
            (str(folder), np.nanmin(own), np.nanmax(own)) for folder, own in zip(folders, times, strict=True)
        )
        overlap = [b[1] < a[2] for a, b in pairwise(spans) if a[0] == b[0]]
        named = {sensor_key(PurePath(part.run).name) for part in parts} & set(map(sensor_key, sensors))
        is_dated = min(start for _, start, _ in spans) > 1e8
        if not named and not (is_dated and 2 * sum(overlap) > len(overlap) and not sensors):
            return []
        parts = [_with_name(part, PurePath(part.run).name) for part in parts]
    kinds = {frozenset(sensor_key(channel.name) for channel in _readings(part)) for part in parts}
    if len(kinds) == 1 or any(first & second for first, second in combinations(kinds, 2)):
        return []
    runs = [folder.as_posix() if folder.name else "data" for folder in folders]
    return [replace(part, run=run, first=runs.index(run)) for part, run in zip(parts, runs, strict=True)]


def _readings(part: Part) -> list[Channel]:
    return [channel for channel in part.columns.channels if channel.column in part.columns.numeric]


def _with_name(part: Part, name: str) -> Part:
    channels = tuple(channel._replace(name=name) for channel in _readings(part))
    return replace(part, columns=replace(part.columns, channels=channels))


def _is_labelled(parts: Sequence[Part], options: ReadOptions) -> bool:
    """By a label column, by subfolders, or by both. An event log takes their place."""
    by_column = any("label" in part.columns.roles for part in parts)
    if options.label_column and not by_column:
        raise missing_column(parts[0].sheet, "label", options.label_column)
    if options.events is not None or not (
        by_column or options.folder_labels or any(part.folder for part in parts)
    ):
        return False
    for part in parts:
        by_folder = options.folder_labels or not by_column or is_normal(part.folder, options.normal_label)
        if "label" not in part.columns.roles and not (part.folder and by_folder):
            if any("label" in other.columns.roles and other.run == part.run for other in parts):
                continue
            raise InputError(
                f"{part.sheet.name} has no label, but other files have. Give it a label column, or put it "
                "in a subfolder named after its class and use --folder-labels."
            )
    return True

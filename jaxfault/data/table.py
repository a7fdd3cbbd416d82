"""One or many sheets as one table of runs, times, labels and readings, still in the files' order."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from jaxtyping import Float, Int

from jaxfault.data.clock import Clock, with_days
from jaxfault.data.columns import MAX_READINGS, Columns
from jaxfault.data.labels import Coded, Labels, classify, coded, is_normal, joined, label_cells
from jaxfault.data.names import UNIT, check_listed, check_size, counted, folded, listed, natural_order, some
from jaxfault.data.options import ReadOptions
from jaxfault.data.roles import MAX_SENSORS, missing_column
from jaxfault.data.runs import Finding, Split
from jaxfault.data.status import drop_bad_quality, settle_switches
from jaxfault.errors import InputError

SPLIT_FOLDERS: dict[str, Split] = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLIT_FOLDERS |= {"val": "validation", "valid": "validation", "validation": "validation"}


class Recording(NamedTuple):
    """A run as its source has it, before gaps cut it."""

    name: str
    split: Split | None = None
    group: str | None = None


@dataclass(eq=False)
class Table:
    name: str
    sensors: list[str]
    values: Float[np.ndarray, "row sensor"]  # NaN where missing; one column if `tags` is set
    recordings: list[Recording]
    recording: Int[np.ndarray, " row"]
    times: Float[np.ndarray, " row"]
    labels: Labels
    clock: Clock
    place: Callable[[int], str]  # the file and line of a row
    tags: Int[np.ndarray, " row"] | None = None  # in a long table, the sensor of each row; -1 to ignore it
    one_history: bool = False  # the recordings are files, which may follow on from each other
    findings: list[Finding] = field(default_factory=list)


def make_table(name: str, files: dict[PurePath, Columns], options: ReadOptions) -> Table:
    """Join sheets, each under its path within the folder."""
    parts = list(files.values())
    starts = np.cumsum([0] + [len(part.lines) for part in parts])
    if not starts[-1]:
        raise InputError(f"{parts[0].sheet.name} has only blank rows.")
    lines, places = [part.lines for part in parts], [(p.sheet.name, p.sheet.line_word) for p in parts]

    def place(row: int) -> str:
        i = int(np.searchsorted(starts, row, side="right")) - 1
        return f"{places[i][0]}, {places[i][1]} {lines[i][row - starts[i]]}"

    for role in ("time", "date", "tag"):
        if len(having := {role in part.keys: part.sheet.name for part in parts}) > 1:
            raise InputError(
                f"{having[True]} has a {role} column but {having[False]} has none. Make them alike."
            )
    recordings, recording = _recordings(files)
    sensors, values, tags = _long(parts, options) if "tag" in parts[0].keys else _wide(parts)
    findings = _notes(parts) + drop_bad_quality(parts, values) + settle_switches(parts, sensors, values, tags)
    check_listed(options.ignore, [*sensors, *(column for part in parts for column in part.sheet.columns)])
    if texts := sum(
        (texts for part in parts for texts in part.texts if _has_numbers(part, texts)), Counter()
    ):
        examples = some((f"{text!r} ({count:,})" for text, count in texts.most_common()), 4)
        findings.append(
            Finding("text", f"Took {counted(texts.total(), 'cell')} of text as missing: {examples}.")
        )

    clock = Clock(options.date_order, options.timezone, strict=options.events is not None)
    series = recording if tags is None else recording.astype(np.int64) * (len(sensors) + 1) + tags
    times = _times(parts, clock, place, series)
    if clock.note:
        findings.append(Finding("assumed", f"{clock.note}."))
    nameless = np.flatnonzero((recording < 0) & ~np.isnan(times))
    if len(stray := nameless[~np.isnan(values[nameless]).all(axis=1)]):
        raise InputError(f"{place(stray[0])}: the run is blank. Name the run on every row.")
    times = np.where(recording < 0, np.nan, times)
    labels = _labels(name, files, options, findings, np.isnan(times))
    named_runs = options.folder_labels or any("run" in part.keys for part in parts)
    one_history = not named_runs and (options.events is not None or "label" in parts[0].keys)
    return Table(
        name, sensors, values, recordings, recording, times, labels, clock, place, tags, one_history, findings
    )


def _has_numbers(part: Columns, texts: Counter[str]) -> bool:
    return texts.total() < len(part.lines)


def _notes(parts: Sequence[Columns]) -> list[Finding]:
    """Each note once, with the files that it concerns."""
    files = defaultdict(list)
    for part in parts:
        unusual = [
            f"Took {part.sheet.columns[i]!r} as the {role}"
            for role, i in sorted(part.roles.items())
            if folded(part.sheet.columns[i]) != role
        ]
        for note in part.sheet.notes + unusual:
            files[note].append(PurePath(part.sheet.name).name)
    return [
        Finding("assumed", f"{note}." if len(names) == len(parts) else f"{note} in {some(names, 3)}.")
        for note, names in files.items()
    ]


def _recordings(files: dict[PurePath, Columns]) -> tuple[list[Recording], Int[np.ndarray, " row"]]:
    recordings: list[Recording] = []
    rows = []
    stems = Counter(path.with_suffix("") for path in files)
    for path, part in files.items():
        file = (path if stems[path.with_suffix("")] > 1 else path.with_suffix("")).as_posix()
        split = next(
            (SPLIT_FOLDERS[key] for key in map(folded, path.parts[:-1]) if key in SPLIT_FOLDERS), None
        )
        runs = coded(part.keys["run"]) if "run" in part.keys else _repeated(file, part)
        names = sorted(set(runs.texts) - {""}, key=lambda run: (natural_order(run), run))
        position = {run: i for i, run in enumerate(names, len(recordings))}
        rows.append(np.array([position.get(run, -1) for run in runs.texts], np.int32)[runs.rows])
        prefix = f"{file}/" if "run" in part.keys and len(files) > 1 else ""
        recordings += [Recording(prefix + run, split) for run in names]
    return recordings, np.concatenate(rows)


def _repeated(text: str, part: Columns) -> Coded:
    return Coded([text], np.zeros(len(part.lines), np.int32))


def _wide(parts: Sequence[Columns]) -> tuple[list[str], Float[np.ndarray, "row sensor"], None]:
    """Match the files' sensors by name."""
    if len(parts) == 1:
        return parts[0].sensors, parts[0].values, None
    owners: dict[str, tuple[str, Columns]] = {}
    for part in parts:
        for sensor, empty in zip(part.sensors, np.isnan(part.values).all(axis=0), strict=True):
            if not empty:
                owners.setdefault(folded(sensor), (sensor, part))
    rows = sum(len(part.lines) for part in parts)
    check_size("The folder", rows * len(owners), MAX_READINGS, "readings", "Use fewer files.")
    values, start = np.empty((rows, len(owners))), 0
    for part in parts:
        position = {folded(sensor): i for i, sensor in enumerate(part.sensors)}
        for key, (sensor, owner) in owners.items():
            if key not in position:
                raise InputError(
                    f"{part.sheet.name} has no column {sensor!r}, which {owner.sheet.name} has. "
                    f"Add it, or leave it out everywhere with --ignore {sensor!r}."
                )
        values[start : (start := start + len(part.lines))] = part.values[:, [position[key] for key in owners]]
        if unread := [sensor for sensor in part.sensors if folded(sensor) not in owners]:
            part.sheet.notes.append(f"Left out columns without numbers: {some(unread)}")
    return [sensor for sensor, _ in owners.values()], values, None


def _long(
    parts: Sequence[Columns], options: ReadOptions
) -> tuple[list[str], Float[np.ndarray, "row 1"], Int[np.ndarray, " row"]]:
    if "time" not in parts[0].keys:
        raise missing_column(parts[0].sheet, "time", "time")
    tags = joined([coded(part.keys["tag"]) for part in parts])
    spelling = {folded(text): text for text in reversed(tags.texts) if text}
    check_size(parts[0].sheet.name, len(spelling), MAX_SENSORS, "tags", "Is --tag-column the right column?")
    keys = sorted(spelling, key=natural_order)
    position = {key: i for i, key in enumerate(keys) if key not in listed(options.ignore)}
    rows = np.array([position.get(folded(text), -1) for text in tags.texts], np.int32)[tags.rows]
    return [spelling[key] for key in keys], np.concatenate([part.values for part in parts]), rows


def alike(columns: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    """Columns end to end, as text unless they share a type."""
    if len({column.type for column in columns}) > 1:
        columns = [column.cast(pa.string()) for column in columns]
    return pa.chunked_array([chunk for column in columns for chunk in column.chunks], columns[0].type)


def _times(
    parts: Sequence[Columns], clock: Clock, place: Callable[[int], str], series: Int[np.ndarray, " row"]
) -> Float[np.ndarray, " row"]:
    if "time" not in parts[0].keys:
        clock.unit = "rows"
        order = np.argsort(series, kind="stable")
        times = np.empty(len(series))
        times[order] = np.arange(len(series)) - np.searchsorted(series[order], series[order])
        return times
    cells = alike([part.keys["time"] for part in parts])
    if "date" in parts[0].keys:
        cells = with_days(alike([part.keys["date"] for part in parts]), cells)
    units = {match[1]: part for part in parts if (match := UNIT.search(folded(part.time_heading())))}
    if len(units) > 1:
        named = some(f"{unit} in {part.sheet.name}" for unit, part in units.items())
        raise InputError(f"The time columns have different units: {named}. Make them alike.")
    marks = {part.marks[part.roles["time"]] for part in parts}
    heading = next(iter(units.values()), parts[0]).time_heading()
    return clock.read(cells, heading, place, series, marks.pop() if len(marks) == 1 else None)


def _labels(
    name: str,
    files: dict[PurePath, Columns],
    options: ReadOptions,
    findings: list[Finding],
    unused: np.ndarray,
) -> Labels:
    """From the label column, the subfolder, or both. An event log takes their place later."""
    parts = list(files.values())
    labelled = [part for part in parts if "label" in part.keys]
    if options.label_column and not labelled:
        raise missing_column(parts[0].sheet, "label", options.label_column)
    folders = [
        next((folder for folder in reversed(path.parts[:-1]) if folded(folder) not in SPLIT_FOLDERS), "")
        for path in files
    ]
    if options.events is not None or not (labelled or any(folders) or options.folder_labels):
        if options.events is None:
            findings.append(Finding("no-labels", "There is no label column, so every row counts as normal."))
        elif labelled:
            findings.append(Finding("assumed", "Took the labels from the event log, not the label column."))
        return Labels(np.zeros(len(unused), np.int32), ("normal",), 0)

    columns = []
    for folder, part in zip(folders, parts, strict=True):
        by_folder = options.folder_labels or not labelled or is_normal(folder, options.normal_label)
        if "label" in part.keys:
            column = label_cells(part.keys["label"], options.normal_label)
            if options.folder_labels and folder:
                texts = [folder if t and not is_normal(t, options.normal_label) else t for t in column.texts]
                column = Coded(texts, column.rows)
        elif folder and by_folder:
            column = _repeated(folder, part)
        else:
            raise InputError(
                f"{part.sheet.name} has no label, but other files have. Give it a label column, or put it "
                "in a subfolder named after its class and use --folder-labels."
            )
        columns.append(column)
    column = joined(columns)
    # What stands in a row without a time, such as a totals row, must not become a class.
    used = np.bincount(column.rows[~unused], minlength=len(column.texts)) > 0
    stand_in = column.texts[int(np.argmax(used))]
    column = Coded(
        [text if use else stand_in for text, use in zip(column.texts, used, strict=True)], column.rows
    )
    labels = classify(column, options.normal_label, name)
    if labels.normal is None:
        findings.append(
            Finding("no-normal", "No label is 0 or 'normal'. If one means normal, give --normal-label.")
        )
    return labels

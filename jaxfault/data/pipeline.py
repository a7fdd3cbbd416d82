"""The stages in order: open, infer the schema, parse, order, put on a grid, screen, fill and cut into runs.

`Reader` gives parsed chunks. Training collects them here, and a diagnoser passes them on in turn.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePath

import numpy as np

from jaxfault.data.align.cutting import cut_into_runs
from jaxfault.data.align.fill import MAX_READINGS
from jaxfault.data.align.table import Recording, Table
from jaxfault.data.dataset import Dataset, Finding
from jaxfault.data.files.sheet import Sheet
from jaxfault.data.options import ReadOptions
from jaxfault.data.parse.clock import Clock, first_noon_without_pm
from jaxfault.data.parse.events import UNMATCHED_ADVICE, EventLog
from jaxfault.data.parse.labels import UNLABELLED, Coded, classify
from jaxfault.data.parse.parser import Parser
from jaxfault.data.parse.rows import Rows
from jaxfault.data.parse.schema import infer_schema
from jaxfault.errors import InputError
from jaxfault.text import check_listed, check_size, counted, natural_order, sensor_key, some


class Reader:
    """A source, ready to be parsed. `sensors` and `tolerant` are those of `Parser`."""

    def __init__(
        self,
        name: str,
        sheets: Mapping[PurePath, Sheet],
        options: ReadOptions,
        sensors: Sequence[str] = (),
        *,
        tolerant: bool = False,
    ) -> None:
        self.name, self.options, self.schema = name, options, infer_schema(sheets, options, sensors)
        self._runs: list[tuple[int, str]] = []
        self.is_folder = len(sheets) > 1 or Path(name).is_dir()
        self.parser = Parser(self.schema, options, sensors, tolerant)
        self.clock = Clock(self.schema.time, self.schema.zone or options.timezone)

    def run_name(self, run: int) -> str:
        if run >= len(self._runs):
            self._runs = list(self.parser.runs) or [(0, "")]
        (part, name), parts = self._runs[run], self.schema.parts
        return f"{parts[part].run}/{name}" if name and len(parts) > 1 else name or parts[part].run

    def chunks(self) -> Iterator[Rows]:
        """In the source's own order, a bounded number of rows at a time."""
        self.clock.restart()
        return (timed for rows in self.parser.chunks() if len((timed := self.timed(rows)).times))

    def whole(self) -> Rows:
        """The readings go straight into one array, so that they are held once and their text never."""
        width = 1 if self.schema.is_long else len(self.parser.sensors)
        expected = sum(part.sheet.rough_rows for part in self.schema.parts)
        self._check_size(expected * width * 2 // 3)
        values, others, size = np.empty((expected * 9 // 8, width)), [], 0  # unused pages cost nothing
        for rows in self.parser.chunks():
            start, size = size, size + len(rows.times)
            self._check_size(size * width)
            if size > len(values):
                values.resize((max(size, len(values) * 9 // 8), width), refcheck=False)
            values[start:size] = rows.values
            others.append(rows._replace(values=values[:0].copy()))
        if not size:
            raise InputError(
                f"{self.name} has no row with a time and a sensor. Check --time-column, --date-format and "
                "--ignore."
            )
        values.resize((size, width), refcheck=False)
        blank = (
            {}
            if self.parser.tolerant
            else dict.fromkeys(("stamps", "problems"), np.broadcast_to(np.array("", object), size))
        )
        fields = {
            name: np.concatenate([getattr(own, name) for own in others])
            for name in Rows._fields
            if name not in blank
        }
        self.clock.restart(rule=False)
        rows = Rows(**fields | blank | {"values": values})
        if (self.clock.format.dated or self.clock.format.of_day) and (
            row := first_noon_without_pm(rows.times)
        ):
            raise InputError(
                f"{self.parser.place(rows.places[row])}: the time passes between 12 and 1 o'clock, as on a "
                "12-hour clock, but has no AM or PM. Export it with those, or on a 24-hour clock."
            )
        if not len((rows := self.timed(rows)).times):
            raise InputError(f"{self.name} has no row between --from and --to.")
        return rows

    def timed(self, rows: Rows) -> Rows:
        """With the clock's times in place of the wall clock's, and only the rows from --from to --to."""
        options, self.clock.format = self.options, self.parser.time
        times, problems = self.clock.push(rows.times, rows.runs, rows.tags), rows.problems
        for row in np.flatnonzero(np.isnan(times) & ~np.isnan(rows.times)):
            place, zone = self.parser.place(rows.places[row]), self.clock.zone or self.clock.rule
            problem = f"{place}: the clocks of {zone} skip this time in spring"
            if not self.parser.tolerant:
                raise InputError(f"{problem}. Check --timezone.")
            problems[row] = problem
        rows = rows._replace(times=np.where(problems == "", times, np.nan) if self.parser.tolerant else times)
        if options.from_time is not None:
            rows = rows.take(rows.times >= self.clock.moment(options.from_time, "--from", options))
        if options.to_time is not None:
            rows = rows.take(rows.times <= self.clock.moment(options.to_time, "--to", options, end=True))
        return rows

    def findings(self) -> list[Finding]:
        """What was assumed, and what was taken as missing, in all that has been read."""
        parser, files, texts, flagged = self.parser, defaultdict(list), Counter[str](), Counter[str]()
        for part in parser.parts:
            notes = [
                f"Read the numbers before {own.unit!r} in {own.name}" for own in part.readers if own.unit
            ]
            notes += [
                "Read commas as decimal marks"
                for own in part.readers
                if own.mark == "," != self.options.decimal
            ]
            for note in dict.fromkeys(part.sheet.notes + notes):
                files[note].append(PurePath(part.sheet.name).name)
            for channel, reader in zip(part.channels, part.readers, strict=True):
                texts.update(reader.texts if channel.column in part.part.columns.numeric else {})
        notes = [note + f" in {some(own, 3)}" * (len(own) < len(parser.parts)) for note, own in files.items()]
        found = [Finding("assumed", f"{note}.") for note in [*notes, *self.schema.notes, *self.clock.notes]]
        if lines := parser.no_rows:
            what = f"{counted(len(lines), 'line')} without a time or readings"
            found.append(Finding("dropped", f"Left out {what}, first at {parser.place(lines[0])}."))
        for quality in self.schema.qualities.values():
            flagged.update(quality.flagged)
        for kind, what, counts in (("text", "of text", texts), ("quality", "of bad quality", flagged)):
            examples = some((f"{text!r} ({count:,})" for text, count in counts.most_common()), 4)
            message = f"Took {counted(counts.total(), 'cell')} {what} as missing: {examples}."
            found += [Finding(kind, message)] * bool(counts)
        return found

    def _check_size(self, readings: int) -> None:
        check_size(self.name, readings, MAX_READINGS, "readings or more", "Export a part of it.")


def read_table(reader: Reader) -> Table:
    """Runs, tags and classes are numbered in natural order, whatever the order of the rows."""
    rows, schema, parser, options = reader.whole(), reader.schema, reader.parser, reader.options
    findings, keys = reader.findings(), list(parser.sensors)
    check_listed(
        options.ignore,
        [*parser.spellings.values(), *(name for part in schema.parts for name in part.sheet.columns)],
    )
    if schema.has("tag"):
        order = sorted(range(len(keys)), key=lambda i: natural_order(keys[i]))
        keys, rows = (
            [keys[i] for i in order],
            rows._replace(tags=np.argsort(order).astype(np.int32)[rows.tags]),
        )
    elif not schema.is_long:
        _check_same_sensors(reader)
    runs = list(parser.runs)
    order = sorted(range(len(runs)), key=lambda i: (runs[i][0], natural_order(runs[i][1]), runs[i][1]))
    recordings = [Recording(reader.run_name(i), schema.parts[runs[i][0]].split) for i in order]
    rows = rows._replace(runs=np.argsort(order).astype(np.int32)[rows.runs])

    if schema.labelled:
        labels = classify(Coded([*parser.labels], rows.labels), options.normal_label, reader.name)
        if labels.normal is None:
            findings.append(
                Finding("no-normal", "No label is 0 or 'normal'. If one means normal, give --normal-label.")
            )
    else:
        labels = classify(Coded(["normal"], np.zeros_like(rows.labels)), None, reader.name)
        if options.events is None:
            findings.append(Finding("no-labels", "There is no label column, so every row counts as normal."))
        elif schema.has("label"):
            findings.append(Finding("assumed", "Took the labels from the event log, not the label column."))
    one_history = not (options.folder_labels or schema.has("run")) and (
        options.events is not None or "label" in schema.parts[0].columns.roles
    )
    sensors = [parser.spellings.get(key, key) for key in keys]
    return Table(
        reader.name,
        sensors,
        rows._replace(labels=labels.rows),
        recordings,
        labels.classes,
        labels.normal,
        reader.clock,
        parser.place,
        schema.is_long,
        one_history,
        findings,
    )


def to_dataset(table: Table, options: ReadOptions) -> Dataset:
    table.rules = options.rules
    table.order()
    table.put_on_grid(options.period)
    usable = table.fill(options)
    logged = _label_by_events(table, options) if options.events is not None else []
    if unlabelled := int((usable & (table.rows.labels == UNLABELLED)).sum()):
        table.note("dropped", f"Left out {counted(unlabelled, 'row')} without a label.")
        usable &= table.rows.labels != UNLABELLED
    if not usable.any():
        raise InputError(
            f"{table.name}: no row has a label and a reading of every sensor. "
            "Use --ignore for sensors that are often missing, or raise --fill-limit."
        )
    runs, histories = cut_into_runs(table, usable, logged)
    return Dataset(
        table.name,
        tuple(runs),
        tuple(table.sensors),
        table.classes,
        table.normal,
        table.clock.format.unit,
        findings=tuple(table.findings),
        period=table.period,
        dated=table.clock.format.dated,
        fill_limits=tuple(table.limits.tolist()),
        histories=tuple(histories),
        spacing=table.spacing,
    )


def _check_same_sensors(reader: Reader) -> None:
    parts = reader.schema.parts
    owners = {
        sensor_key(own.name): (own.name, part)
        for part in reversed(parts)
        for own in part.columns.channels
        if own.column in part.columns.numeric
    }
    for part in parts:
        for key in owners.keys() & reader.parser.sensors.keys() - {
            sensor_key(own.name) for own in part.columns.channels
        }:
            name, owner = owners[key]
            raise InputError(
                f"{part.sheet.name} has no column {name!r}, which {owner.sheet.name} has. "
                f"Add it, or leave it out everywhere with --ignore {key!r}."
            )


def _label_by_events(table: Table, options: ReadOptions) -> list[list[int]]:
    """Returns the recordings that hold each fault."""
    log = EventLog(options, table.clock)
    labels = log.label([own.name for own in table.recordings], table.rows.runs, table.rows.times)
    table.rows, table.classes, table.normal = (
        table.rows._replace(labels=labels),
        log.kinds.classes,
        log.kinds.normal,
    )
    if not any(log.holders):
        raise InputError(f"{log.name}: no event falls within the data. {UNMATCHED_ADVICE}")
    table.findings += log.findings()
    return [
        sorted(own) for own, kind in zip(log.holders, log.kinds.rows, strict=False) if kind != table.normal
    ]

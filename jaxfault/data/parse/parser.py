"""The first stage: batches of cells to rows of numbers, by a schema."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool, Float, Int

from jaxfault.data.dataset import streaks, stretches
from jaxfault.data.files.sheet import Batch, NoRow
from jaxfault.data.options import ReadOptions
from jaxfault.data.parse.clock import moved
from jaxfault.data.parse.columns import MAX_SENSORS
from jaxfault.data.parse.labels import UNLABELLED, coded, is_normal, label_of
from jaxfault.data.parse.numbers import HUGE, OUTAGE, NumberColumn, is_numeric, is_text
from jaxfault.data.parse.rows import Rows, joined_rows, texts
from jaxfault.data.parse.schema import Part, Schema
from jaxfault.data.parse.times import LiveFormat
from jaxfault.errors import InputError
from jaxfault.text import check_size, folded, listed, sensor_key

FEW_ROWS = 64  # up to here, a call for each column costs more than its cells do
LINES = 1 << 40  # a row's place is its part's number times this, plus its line
MARKER_TAG = re.compile(r"\$[A-Z_]+\$")  # such as WinCC's $RT_OFF$, which is no sensor
TIME_ADVICE = "Write it as 2024-01-31 23:59:00, or give --date-format, --timezone or --time-column."


class Parser:
    """Numbers the runs, labels and sensors as it meets them. Times are still those of the wall clock.

    It refuses a damaged row, or if `tolerant` gives it a problem. Given `sensors`, it reads only those.
    """

    def __init__(self, schema: Schema, options: ReadOptions, sensors: Sequence[str], tolerant: bool) -> None:
        self.schema, self.options, self.tolerant, self.time = schema, options, tolerant, schema.time
        self.wanted = {sensor_key(name): i for i, name in enumerate(sensors)}
        self.sensors = defaultdict(count().__next__, self.wanted)
        self.labels = defaultdict[str, int](count().__next__)
        self.runs = defaultdict[tuple[int, str], int](count().__next__)  # by their first part, and any name
        self.spellings: dict[str, str] = {}  # of each sensor that was met
        self.no_rows: list[int] = []  # the places of lines that were left out, such as footers
        self.rows_of, self.run = Counter[int](), 0
        self.parts = [PartParser(self, number, part) for number, part in enumerate(schema.parts)]

    def chunks(self) -> Iterator[Rows]:
        self.rows_of.clear()
        batches = ((own, batch) for own in self.parts for batch in own.sheet.batches(tolerant=self.tolerant))
        return (rows for own, batch in batches if len((rows := own.parse(batch)).times))

    def place(self, place: int) -> str:
        return self.parts[place // LINES].sheet.place(place % LINES)

    def sensor(self, name: str) -> int:
        """Its number, or -1 if it is not to be read."""
        if not (key := sensor_key(name)) or MARKER_TAG.fullmatch(name):
            return -1
        if self.wanted and key not in self.wanted:
            return -1
        if folded(self.spellings.setdefault(key, name)) != folded(name):  # each file has its own number
            self.spellings[key] = name[len(name) - len(key) :]
        source = self.schema.parts[0].sheet.name
        check_size(source, len(self.spellings), MAX_SENSORS, "tags", "Is --tag-column the right column?")
        return self.sensors[key] if self.wanted or key not in listed(self.options.ignore) else -1


class PartParser:
    """The parser of one sheet."""

    def __init__(self, source: Parser, number: int, part: Part) -> None:
        self.source, self.options, self.number, self.part = source, source.options, number, part
        self.sheet, self.roles, columns = part.sheet, part.columns.roles, part.columns
        sensors = [0 if "tag" in self.roles else source.sensor(own.name) for own in columns.channels]
        self.channels = [own for own, sensor in zip(columns.channels, sensors, strict=True) if sensor >= 0]
        self.sensors = [sensor for sensor in sensors if sensor >= 0]
        marks = [mark or self.options.usual_decimal for mark in columns.marks]
        self.readers = [
            NumberColumn(name, marks[i], columns.units[i], of_sensor=True) for name, i, *_ in self.channels
        ]
        if self.sheet.live and (time := self.roles.get("time")) is not None:
            self.live = LiveFormat(source.time, self.sheet.heading(time), marks[time], self.options)

    def parse(self, batch: Batch) -> Rows:
        """A stream cannot be mended and sent again, so what would refuse a file costs only its row."""
        try:
            return self._parse(batch)
        except InputError as error:
            if not self.sheet.live:
                raise
            if len(batch.lines) > 1:
                return joined_rows(self.parse(batch.part(i, i + 1)) for i in range(len(batch.lines)))
            rows = self._parse(Batch(batch.lines, [pa.nulls(1, pa.string())] * len(batch.columns), {0: ""}))
            return rows._replace(problems=np.full(len(rows.times), str(error), object))

    def _parse(self, batch: Batch) -> Rows:
        size, values, problems = len(batch.lines), self._values(batch), texts(len(batch.lines))
        for row, why in batch.problems.items():
            problems[row] = type(why)(f"{self.sheet.place(batch.lines[row])}: {why}")
        damaged = problems != ""
        used = ~_is_blank(batch, ~(np.abs(values[:1]) < HUGE).any(axis=0) & ~damaged)
        self._check_clocks(batch, used)
        self._flag(batch, values)
        places, tags = self.number * LINES + batch.lines, np.zeros(size, np.int32)
        rows = Rows(
            self._runs(batch), np.zeros(size), values.T, tags, self._labels(batch), places, problems, problems
        )
        if "tag" in self.roles:
            names, which = coded(batch.columns[self.roles["tag"]])
            tags[:] = np.array(list(map(self.source.sensor, names)))[which]
            return self._timed(batch, rows, used & ((tags >= 0) | damaged))
        if self.source.schema.is_long:  # each sensor's readings become rows of their own
            each = [rows._replace(values=np.empty((size, 1))).take(slice(0))]
            for channel, sensor, own in zip(self.channels, self.sensors, values, strict=True):
                one = rows._replace(values=own[:, None], tags=tags + sensor, problems=problems.copy())
                each.append(
                    self._timed(batch, one, used & ~np.isnan(own) | damaged & (len(each) == 1), channel.time)
                )
            return (rows := joined_rows(each)).take(np.argsort(rows.places, kind="stable"))
        if self.sensors != list(range(len(self.source.sensors))):
            rows = rows._replace(values=np.full((size, len(self.source.sensors)), np.nan))
            rows.values[:, self.sensors] = values.T
        return self._timed(batch, rows, used)

    def _values(self, batch: Batch) -> Float[np.ndarray, "channel row"]:
        columns = [batch.columns[channel.column] for channel in self.channels]
        if columns and len(batch.lines) <= FEW_ROWS and all(reader.mark != "," for reader in self.readers):
            with suppress(pa.ArrowException):
                return self.readers[0].to_floats(pa.concat_arrays(columns)).reshape(len(columns), -1).copy()
        values, first = np.empty((len(columns), len(batch.lines))), not self.sheet.numeric
        for own, channel, reader, cells in zip(values, self.channels, self.readers, columns, strict=True):
            own[:] = reader.convert(cells, lambda row: self.sheet.place(batch.lines[row]))
            if first and reader.mark != "," and is_numeric(cells):
                self.sheet.numeric.add(channel.column)
        return values

    def _flag(self, batch: Batch, values: Float[np.ndarray, "channel row"]) -> None:
        flags: dict[int, np.ndarray] = {}
        for channel, own in zip(self.channels, values, strict=True):
            for i, kind in channel.quality.items():
                if i not in flags:
                    flags[i] = (quality := self.source.schema.qualities[kind]).flags(batch.columns[i])
                    if not self.sheet.live:
                        quality.refuse_unknown(self.sheet.name, self.sheet.columns[i])
                own[flags[i]] = OUTAGE

    def _runs(self, batch: Batch) -> Int[np.ndarray, " row"]:
        """-1 where a row names none."""
        if "run" not in self.roles:
            return np.full(len(batch.lines), self.source.runs[self.part.first, ""], np.int32)
        names, rows = coded(batch.columns[self.roles["run"]])
        return np.array([self.source.runs[self.number, name] if name else -1 for name in names], np.int32)[
            rows
        ]

    def _labels(self, batch: Batch) -> Int[np.ndarray, " row"]:
        folder, rows = label_of(self.part.folder, self.options), np.zeros(len(batch.lines), int)
        if not self.source.schema.labelled or not (folder or "label" in self.roles):
            return np.full(len(rows), UNLABELLED, np.int32)
        names, rows = coded(batch.columns[self.roles["label"]]) if "label" in self.roles else ([folder], rows)
        names = [label_of(name, self.options) for name in names] if "label" in self.roles else names
        if self.options.folder_labels and folder:
            names = [
                folder if own and not is_normal(own, self.options.normal_label) else own for own in names
            ]
        return np.array([self.source.labels[name] for name in names], np.int32)[rows]

    def _timed(self, batch: Batch, rows: Rows, used: np.ndarray, column: int | None = None) -> Rows:
        """The rows that are `used`. One without a run or a time is refused, given a problem or left out."""
        source, wrong, cells = self.source, np.zeros(len(used), bool), None
        if "time" in self.roles:
            times, wrong = self._times(batch, cells := self.part.time_cells(batch, column))
            rows = rows._replace(times=times)
        timed, problems = ~np.isnan(rows.times), rows.problems
        for row in np.flatnonzero(used & (~timed | (rows.runs < 0))).tolist():
            place = self.sheet.place(batch.lines[row])
            if problems[row] or not (wrong[row] or timed[row]) or not (np.abs(rows.values[row]) < HUGE).any():
                problems[row] = problems[row] or NoRow(f"{place}: no row of readings, or no time or run")
                continue
            why = (
                "the run is blank"
                if cells is None or timed[row]
                else f"'{cells[row]}' cannot be read as a time"
            )
            problems[row] = f"{place}: {why}"
            if not source.tolerant:
                raise InputError(f"{place}: {why}. {'Name it on every row.' if timed[row] else TIME_ADVICE}")
        if not source.tolerant:
            source.no_rows += rows.places[lost := used & (problems != "")].tolist()
            used = used & ~lost
        # A row that names no run does not interrupt the run before it.
        named = np.arange(1, len(used) + 1) - streaks(rows.runs < 0)
        runs = np.append(np.int32(source.run), rows.runs)[named]
        rows, source.run = rows._replace(runs=runs).take(used), runs[-1]
        for start, stop in stretches(rows.runs) if cells is None else ():
            rows.times[start:stop] = source.rows_of[rows.runs[start]] + np.arange(stop - start)
            source.rows_of[rows.runs[start]] += stop - start
        if not source.tolerant:
            return rows
        if cells is None or (source.time.kind == "numbers" and not pa.types.is_duration(cells.type)):
            return rows._replace(stamps=rows.times.astype(int if cells is None else float).astype(object))
        shown = (pc.utf8_trim(cells, ' \t"') if is_text(cells) else cells).filter(used)
        return rows._replace(stamps=np.array(shown.to_pylist(), object))

    def _times(self, batch: Batch, cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        times, wrong = (self.live if self.sheet.live else self.source.time).read(cells)
        self.source.time = self.live.format if self.sheet.live else self.source.time
        if "milliseconds" in self.roles:
            milliseconds = NumberColumn("", ".").convert(batch.columns[self.roles["milliseconds"]], str)
            times = times + np.nan_to_num(milliseconds) / 1000
        own, common = self.part.zone, self.source.schema.zone  # a logger may have been set to summer time
        return moved(times, own, common) if own and common and own != common else times, wrong

    def _check_clocks(self, batch: Batch, used: np.ndarray) -> None:
        """With a second time column, one row's readings need not be of one time."""
        for pair in self.part.columns.other_clocks.items():
            other, own = (pc.utf8_trim_whitespace(batch.columns[i].cast(pa.string())) for i in pair)
            differ = pc.and_(pc.not_equal(other, own), pc.match_substring_regex(other, r"\d"))
            for row in np.flatnonzero(used & differ.fill_null(False).to_numpy(zero_copy_only=False))[:1]:
                other_name, name = (self.sheet.columns[i] for i in pair)
                raise InputError(
                    f"{self.sheet.place(batch.lines[row])}: {name!r} says {own[row]} but {other_name!r} says "
                    f"{other[row]}. Put a time column before every sensor, or --ignore the one that is not "
                    "the time of a reading."
                )


def _is_blank(batch: Batch, candidates: np.ndarray) -> Bool[np.ndarray, " row"]:
    """Empty rows and comments, among some candidates."""
    rows, blank = np.flatnonzero(candidates), np.zeros(len(candidates), bool)
    if len(rows) and is_text(first := batch.columns[0]):
        blank[rows] = pc.match_substring_regex(first.take(rows), "^#[ a-z]").fill_null(False).to_numpy(False)
    for cells in batch.columns:
        if not len(rows):
            break
        empty = (cells := cells.take(rows)).is_null(nan_is_null=True)
        empty = pc.or_(empty, pc.utf8_is_space(cells).fill_null(True)) if is_text(cells) else empty
        rows = rows[empty.to_numpy(zero_copy_only=False)]
    blank[rows] = True
    return blank

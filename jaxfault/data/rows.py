"""A sheet read a batch at a time, for a model that already knows its sensors."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from jaxtyping import Float, Int, Shaped

from jaxfault.data.clock import Clock, with_days
from jaxfault.data.columns import check_clocks, first_batch, not_data
from jaxfault.data.intake import Intake
from jaxfault.data.labels import coded, label_cells
from jaxfault.data.names import folded, listed
from jaxfault.data.numbers import HUGE, NumberColumn, decimal_marks, is_numeric, is_text
from jaxfault.data.options import ReadOptions
from jaxfault.data.roles import find_roles, missing_column, other_clocks
from jaxfault.data.running_clock import RunningClock
from jaxfault.data.runs import streaks, stretches
from jaxfault.data.sheet import Batch, Sheet
from jaxfault.data.status import bad_qualities, worded_as_numbers
from jaxfault.data.text import NO_ROW
from jaxfault.errors import InputError

Texts = Shaped[np.ndarray, " row"]  # Python objects
FEW_ROWS = 64  # up to here, a call for each column costs more than its cells do


class Rows(NamedTuple):
    runs: Texts  # "" where the table names none
    stamps: Texts  # the times as they were written
    times: Float[np.ndarray, " row"]
    values: Float[np.ndarray, "row sensor"]  # NaN where missing and huge where broken; one column if long
    tags: Int[np.ndarray, " row"]  # in a long table, the sensor of each row
    labels: Texts  # "" where there is none
    problems: Texts  # why a row cannot be used at all, or ""

    def take(self, rows: slice | np.ndarray) -> "Rows":
        return Rows(*(field[rows] for field in self))


def joined_rows(pieces: Iterable[Rows]) -> Rows:
    return Rows(*map(np.concatenate, zip(*pieces, strict=True)))


def texts(length: int, text: str = "") -> Texts:
    return np.full(length, text, object)


class RowReader:
    def __init__(self, sheet: Sheet, intake: Intake, options: ReadOptions, clock: Clock) -> None:
        self.sheet, self.options = sheet, options
        self.first = first = first_batch(sheet)
        self.roles = roles = find_roles(
            sheet, first, replace(options, ignore=(*options.ignore, *intake.names))
        )
        self.is_long = "tag" in roles
        if self.is_long and "time" not in roles:
            raise missing_column(sheet, "time", "time")
        if options.label_column and "label" not in roles:
            raise missing_column(sheet, "label", options.label_column)
        free = ["" if i in roles.values() else name for i, name in enumerate(sheet.columns)]
        self.places = [roles["value"]] if self.is_long else intake.places_in(free, sheet.name)
        unused = {"", *listed(options.ignore), *map(folded, intake.names)}
        spare = [i for i, name in enumerate(free) if folded(name) not in unused]
        self.other_clocks = other_clocks(first, roles, spare)

        # What this file's own cells show of the decimal mark counts for more than how training's was read.
        marks = [
            options.decimal or own or intake.reading.get("decimal") for own in decimal_marks(first.columns)
        ]
        self.numbers = [
            NumberColumn(sheet.columns[i], marks[i], states=True, broken=HUGE) for i in self.places
        ]
        sheet.numeric.update(i for i in self.places if marks[i] != "," and is_numeric(first.columns[i]))
        self.switches = np.array([sensor.is_switch for sensor in intake.sensors])
        self.sensor_of = {folded(name): i for i, name in enumerate(intake.names)}
        self.tags_seen: set[str] = set()
        self.qualities: set[str] = set()
        self.run, self.rows_of = "", Counter[str]()
        self.clock = None
        if "time" in roles:
            self.clock = RunningClock(clock, sheet.heading(roles["time"]), marks[roles["time"]])
        else:
            clock.unit = "rows"

    def pieces(self, *, with_values: bool = True, live: bool = False) -> Iterator[Rows]:
        for batch in chain([self.first], self.sheet.batches):
            rows = self.read_live(batch) if live else self.read(batch, with_values)
            if len(rows.times):
                yield rows

    def read_live(self, batch: Batch) -> Rows:
        """A stream cannot be mended and sent again, so what would refuse a file costs only its row."""
        try:
            return self.read(batch)
        except InputError as error:
            if len(batch.lines) > 1:
                return joined_rows(self.read_live(batch.row(row)) for row in range(len(batch.lines)))
            reason = str(error).removeprefix(f"{self.sheet.place(batch.lines, 0)}: ")
            return self.read(Batch(batch.lines, [pa.nulls(1, pa.string())] * len(batch.columns), {0: reason}))

    def read(self, batch: Batch, with_values: bool = True) -> Rows:
        size, place = len(batch.lines), partial(self.sheet.place, batch.lines)
        values = self._values(batch, self.places if with_values else self.places[:1])
        problems = texts(size)
        for row, reason in batch.broken.items():
            problems[row] = f"{place(row)}: {reason}"
        keep = ~not_data(self.sheet, batch, ~(np.abs(values[:, 0]) < HUGE) & (problems == ""))
        check_clocks(self.sheet, batch, keep, self.other_clocks)
        cells = {role: pa.chunked_array([batch.columns[i]]) for role, i in self.roles.items()}
        if not keep.all():
            cells = {role: column.filter(keep) for role, column in cells.items()}
            values, problems, size = values[keep], problems[keep], int(keep.sum())
            place = partial(self.sheet.place, batch.lines[keep])
        tags, labels = np.zeros(size, int), texts(size)
        if not size:
            return Rows(labels, labels, np.empty(0), values, tags, labels, problems)

        runs = self._runs(cells["run"], problems) if "run" in cells else texts(size)
        if self.clock:
            clock_cells = with_days(cells["date"], cells["time"]) if "date" in cells else cells["time"]
            times, stamps, reasons = self.clock.read(clock_cells, place, runs, cells.get("tag"))
            for row in np.flatnonzero(np.isnan(times) & (problems == "")).tolist():
                problems[row] = reasons.get(row) or f"{place(row)}: {NO_ROW}, for it has no time"
        else:
            stamps = self._numbered(runs)
            times = stamps.astype(float)
        self.run = runs[-1]
        if "label" in cells and with_values:
            labels = label_cells(cells["label"], self.options.normal_label).cells()
        if self.is_long:
            tags = self._tags(cells, values)
        if with_values and np.isinf(values).any():
            values = worded_as_numbers(values, self.switches[tags, None] if self.is_long else self.switches)
        rows = Rows(runs, stamps.astype(object), times, values, tags, labels, problems)
        return rows.take((tags >= 0) | (problems != "")) if self.is_long else rows

    def _values(self, batch: Batch, places: Sequence[int]) -> Float[np.ndarray, "row sensor"]:
        columns = [batch.columns[i] for i in places]
        if len(batch.lines) <= FEW_ROWS and is_text(columns[0]) and all(n.mark != "," for n in self.numbers):
            with suppress(pa.ArrowInvalid):
                return self.numbers[0].tamed(pa.concat_arrays(columns)).reshape(len(columns), -1).T.copy()
        place = partial(self.sheet.place, batch.lines)
        return np.stack(
            [own.convert(cells, place) for own, cells in zip(self.numbers, columns, strict=False)], 1
        )

    def _runs(self, cells: pa.ChunkedArray, problems: Texts) -> Texts:
        """A row that names no run is lost, and does not interrupt the run before it."""
        runs = coded(cells).cells()
        blank = runs == ""
        problems[blank & (problems == "")] = f"{NO_ROW}, for its run is blank"
        return np.append(np.array([self.run], object), runs)[np.arange(1, len(runs) + 1) - streaks(blank)]

    def _numbered(self, runs: Texts) -> Int[np.ndarray, " row"]:
        """Each row's number in its run, even if runs take turns."""
        numbers = np.arange(len(runs))
        for start, stop in stretches(runs):
            numbers[start:stop] += self.rows_of[runs[start]] - start
            self.rows_of[runs[start]] += stop - start
        return numbers

    def _tags(self, cells: dict[str, pa.ChunkedArray], values: Float[np.ndarray, "row 1"]) -> np.ndarray:
        if "quality" in cells:
            quality = coded(cells["quality"])
            self.qualities.update(quality.texts)
            bad, _ = bad_qualities(self.qualities)
            values[np.array([text in bad for text in quality.texts])[quality.rows]] = np.nan
        names, rows = coded(cells["tag"])
        self.tags_seen.update(key for key in map(folded, names) if key in self.sensor_of)
        return np.array([self.sensor_of.get(folded(name), -1) for name in names])[rows]

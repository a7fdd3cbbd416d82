"""New readings from any source: the pipeline's chunks, in order of time and on a model's grid."""

import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from jaxfault.data.align.extents import Extent, as_histories, following_each_other
from jaxfault.data.align.fill import OUTAGE_ROWS
from jaxfault.data.align.grid import Resampler
from jaxfault.data.align.order import merged, repeats
from jaxfault.data.align.table import MOST_DISPUTED, merged_whole
from jaxfault.data.dataset import Dataset, stretches
from jaxfault.data.files.delimited import as_batch, open_pipe
from jaxfault.data.files.layout import Header
from jaxfault.data.files.sheet import NoRow, Sheet
from jaxfault.data.files.workbooks import cell_text
from jaxfault.data.options import ReadOptions
from jaxfault.data.parse.clock import Clock
from jaxfault.data.parse.events import EventLog
from jaxfault.data.parse.rows import Rows, joined_rows
from jaxfault.data.parse.times import TimeFormat
from jaxfault.data.pipeline import Reader, read_table, to_dataset
from jaxfault.data.sources import SIMULATED, load, open_source
from jaxfault.errors import InputError
from jaxfault.monitor.intake import Intake
from jaxfault.text import ROLE_NAMES, bare, tidy

PIECE_CELLS = 1 << 19  # readings that are worked on together
MOST_RUNS = 1000  # that are followed at once; then the one that has been silent longest is forgotten


@dataclass
class Readings:
    name: str
    pieces: Iterator[Rows]  # each of one run. Their `runs` and `labels` are names.
    clock: Clock
    options: ReadOptions
    has_runs: bool
    labelled: bool
    notes: Callable[[], list[str]]  # complete when the pieces are used up
    rows: int | None = None  # roughly, if known
    live: bool = False  # the rows are in the order in which they came
    filled: bool = False  # by `load`, so that every absent row is a gap


def open_readings(source: Any, intake: Intake, given: Mapping[str, Any]) -> Readings:
    """`source` is what `load` takes, or a binary stream. `given` has the reading options."""
    if isinstance(source, io.BufferedIOBase):
        expected = {
            *map(bare, intake.names),
            *ROLE_NAMES["tag"],
            bare(given.get("tag_column") or intake.reading.get("tag_column", "tag")),
        }
        sheet = open_pipe(
            "Standard input",
            source,
            intake.options(given),
            lambda own: bool(expected & set(map(bare, own.names))),
        )
        found: Dataset | Reader = _reader(sheet.name, {PurePath("data"): sheet}, intake, given)
    else:
        found = _opened(source, intake, given, tolerant=True)
    return _from_dataset(found, intake, given) if isinstance(found, Dataset) else _from_reader(found, intake)


def load_like(source: Any, intake: Intake, given: Mapping[str, Any]) -> Dataset:
    """`load`, with training's options for what is not given. A column that the model lacks costs no row."""
    found = _opened(source, intake, given, tolerant=False)
    return found if isinstance(found, Dataset) else to_dataset(read_table(found), found.options)


class RecordReader:
    """Rows that a program hands over one at a time. The first names the columns."""

    def __init__(self, first: Mapping[Any, Any], intake: Intake, given: Mapping[str, Any]) -> None:
        self.keys, self.count = list(first), 0
        batch = self._batch(first)
        sheet = Sheet(
            "The rows pushed", Header([tidy(str(key)) for key in self.keys]), lambda: iter([batch]), live=True
        )
        self.reader = _reader(sheet.name, {PurePath("data"): sheet}, intake, given)
        self.readings = _from_reader(self.reader, intake, on_grid=False)
        if self.reader.schema.is_long:
            raise InputError("This is a row of a long table. Push a reading of every sensor at a time.")

    def read(self, row: Mapping[Any, Any]) -> Rows:
        batch, self.count = self._batch(row), self.count + 1
        rows = (parser := self.reader.parser.parts[0]).parse(batch)
        if not len(rows.times):  # unlike a blank line, a blank row is owed an answer
            rows = parser.parse(batch._replace(problems={0: "no row of readings"}))
        return _named(self.reader.timed(rows), self.reader, {})

    def _batch(self, row: Mapping[Any, Any]) -> Any:
        cells = [
            "" if (cell := row.get(key)) is None or cell is pd.NA or cell is pd.NaT else cell_text(cell)
            for key in self.keys
        ]
        return as_batch([(self.count, cells)], len(cells), len(cells))


def _opened(source: Any, intake: Intake, given: Mapping[str, Any], tolerant: bool) -> Dataset | Reader:
    if isinstance(source, Dataset) or (isinstance(source, str) and source in SIMULATED):
        return load(source, **given)
    options = intake.options(given)
    # Options that a plant's own exports needed mean nothing to a public layout.
    found = open_source(
        source,
        replace(options, normal_label=given.get("normal_label"), period=given.get("period"), merge_labels=()),
    )
    if isinstance(found, Dataset):
        return load(found)
    name, sheets, own = found
    more = {"ignore": own.ignore, "folder_labels": own.folder_labels} if own.ignore != options.ignore else {}
    return _reader(name, sheets, intake, {**given, **more}, tolerant)


def _reader(
    name: str, sheets: dict[PurePath, Sheet], intake: Intake, given: Mapping[str, Any], tolerant: bool = True
) -> Reader:
    options = intake.options(given, {bare(column) for sheet in sheets.values() for column in sheet.columns})
    reader = Reader(name, sheets, options, intake.names, tolerant=tolerant)
    schema = reader.schema
    for parts in (
        () if schema.has("tag") else [schema.parts] if schema.is_long else ([part] for part in schema.parts)
    ):
        intake.places_in(
            [channel.name for part in parts for channel in part.columns.channels], parts[0].sheet.name
        )
    return reader


def _from_dataset(dataset: Dataset, intake: Intake, given: Mapping[str, Any]) -> Readings:
    """The public layouts are read whole, exactly as for training."""
    places = intake.places_in(dataset.sensors, dataset.name)
    classes = np.array(
        [name if i != dataset.normal else "normal" for i, name in enumerate(dataset.classes)], object
    )
    clock = Clock(TimeFormat(dataset.time_unit, dataset.dated))
    gaps_show = (
        intake.period_on(clock.format) is not None
    )  # or else only its name parts a run from the one before
    pieces = (
        Rows.of(
            np.full(len(run.times), (gaps_show and run.recording) or run.name, object),
            run.times,
            run.values[:, places],
            classes[run.labels],
        )._replace(stamps=clock.shown(run.times))
        for run in dataset.runs
    )
    notes = [message for kind, message in dataset.findings if kind != "no-labels"]
    options, labelled = replace(intake.options(given), normal_label=None), len(notes) == len(dataset.findings)
    rows = int(dataset.class_rows().sum())
    return Readings(
        dataset.name,
        _in_pieces(pieces, len(places)),
        clock,
        options,
        True,
        labelled,
        lambda: notes,
        rows,
        filled=True,
    )


def _from_reader(reader: Reader, intake: Intake, on_grid: bool = True) -> Readings:
    schema, options, live = reader.schema, reader.options, reader.schema.parts[0].sheet.live
    count, joined, chunks = (None, {}, reader.chunks()) if live else _in_order_of_time(reader, intake)
    period = intake.period_on(schema.time)
    uneven = schema.is_long or (
        schema.has("time") and (options.period is not None or intake.spacing == "resampled")
    )
    if uneven and on_grid:
        if not period:
            raise InputError(
                f"{reader.name}: its times, in {schema.time.unit}, cannot be put on the model's grid, "
                f"in {intake.time_unit}. Export them as the training data was."
            )
        if options.period not in (None, intake.reading.get("period")) and not np.isclose(
            schema.time.span(options.period), period
        ):
            raise InputError(
                f"--period is {options.period}, but the model's is {period:g} {schema.time.unit}. Give that."
            )
        chunks, count = (
            _on_grid(
                _in_pieces(chunks, len(intake.sensors)), reader, intake, period, MOST_RUNS if live else 1
            ),
            None,
        )
    logs: list[EventLog] = []

    def named(rows: Rows) -> Rows:
        result, run = _named(rows, reader, joined), joined.get(rows.runs[0]) or reader.run_name(rows.runs[0])
        if options.events is not None and len(timed := np.flatnonzero(~np.isnan(rows.times))):
            logs[:] = logs or [EventLog(options, reader.clock)]
            # A stream may go back in time, and each stretch must be in order.
            stretch = np.cumsum(np.diff(rows.times[timed], prepend=-np.inf) < 0)
            labels = logs[0].label([run] * (stretch[-1] + 1), stretch, rows.times[timed])
            result.labels[timed] = np.array([*logs[0].kinds.classes, ""], object)[labels]
        return result

    def notes() -> list[str]:
        unchecked = ["Training's clock was of another kind, so gaps and the period were not checked."]
        return [message for log in logs for _, message in log.findings()] + unchecked * (
            schema.has("time") and not period
        )

    has_runs, labelled = schema.has("run") or reader.is_folder, schema.labelled or options.events is not None
    pieces = map(named, _in_pieces(chunks, len(intake.sensors)))
    return Readings(reader.name, pieces, reader.clock, options, has_runs, labelled, notes, count, live)


def _in_order_of_time(reader: Reader, intake: Intake) -> tuple[int, dict[int, str], Iterator[Rows]]:
    """The number of rows, the names of files that were joined, and the rows.

    The source is first looked through, so that refusals precede any answer.
    It is held whole only if it is out of order.
    """
    count, repeated, spans = (
        0,
        0,
        list[list[Any]](),
    )  # the run, first time and last time of each rising stretch
    for rows in reader.chunks():
        count, rows = count + len(rows.times), rows.take(~np.isnan(rows.times))
        repeated += int(repeats(rows).sum())
        breaks = np.cumsum((np.diff(rows.runs, prepend=-1) != 0) | (np.diff(rows.times, prepend=-np.inf) < 0))
        for start, stop in stretches(breaks):
            if spans and spans[-1][0] == rows.runs[start] and spans[-1][2] <= rows.times[start]:
                spans[-1][2] = rows.times[stop - 1]
            else:
                spans.append([rows.runs[start], rows.times[start], rows.times[stop - 1]])
    if reader.schema.has("tag"):
        intake.places_in(list(reader.parser.spellings.values()), reader.name)
    if not spans:
        raise InputError(
            f"{reader.name}: no row has a time. Check --time-column, --date-format, --from and --to."
        )

    table, names = (
        pd.DataFrame(spans, columns=["run", "first", "last"]),
        list(map(reader.run_name, range(len(reader.parser.runs)))),
    )
    ends, period = (
        table.groupby("run").agg({"first": "min", "last": "max"}),
        intake.period_on(reader.schema.time),
    )
    extents = sorted(Extent.of(run, first, last, period or 0) for run, first, last in ends.itertuples())
    are_files = reader.schema.time.dated and not reader.schema.has("run")
    into, joined = as_histories(following_each_other(extents) if are_files else (), names)
    runs, going_on = into[table["run"]], table["first"].to_numpy()[1:] >= table["last"].to_numpy()[:-1]
    is_ordered = len(stretches(runs)) == len(set(runs)) and (going_on | (np.diff(runs) != 0)).all()
    if is_ordered and repeated <= max(1, MOST_DISPUTED * count):
        return count, joined, _merged_in_turn(rows._replace(runs=into[rows.runs]) for rows in reader.chunks())
    rows = _without_footer(reader.whole())
    return count, joined, iter([merged_whole(rows._replace(runs=into[rows.runs]), reader.parser.place)[0]])


def _merged_in_turn(chunks: Iterable[Rows]) -> Iterator[Rows]:
    """The rows of each chunk's last time wait for the next chunk, which may repeat that time."""
    waiting: list[Rows] = []
    for rows in chunks:
        rows = joined_rows([*waiting, rows])
        timed = np.flatnonzero(~np.isnan(rows.times))
        stop = timed[stretches(rows.times[timed])[-1][0]] if len(timed) else 0
        waiting = [rows.take(np.arange(stop, len(rows.times)))]
        yield merged(rows.take(slice(stop)))[0]
    yield from (merged(_without_footer(rows))[0] for rows in waiting)


def _without_footer(rows: Rows) -> Rows:
    stop = len(rows.times)
    while stop and isinstance(rows.problems[stop - 1], NoRow):
        stop -= 1
    return rows.take(slice(stop))


def _on_grid(
    pieces: Iterable[Rows], reader: Reader, intake: Intake, period: float, at_once: int
) -> Iterator[Rows]:
    """`at_once` runs may take turns. One more ends the run that has been silent longest."""
    # A sensor that is slow, or logged only when it changes, keeps no step waiting.
    awaited = np.array([sensor.fill_limit <= OUTAGE_ROWS for sensor in intake.sensors])
    runs: dict[int, Resampler] = {}

    def pushed(stage: Resampler, rows: Rows, final: bool = False) -> Rows:
        steps = stage.push(rows, final=final)
        return steps._replace(stamps=reader.clock.shown(steps.times))

    for rows in pieces:
        stage = runs.pop(rows.runs[0], None) or Resampler(period, awaited, reader.schema.is_long)
        if len(runs) == at_once:
            yield pushed(runs.pop(next(iter(runs))), rows.take(slice(0)), final=True)
        runs[rows.runs[0]] = stage
        for start, stop in stretches(np.isnan(rows.times)):
            part = rows.take(slice(start, stop))
            if np.isnan(part.times[0]):
                yield part._replace(values=np.full((stop - start, len(awaited)), np.nan))
            else:
                yield pushed(stage, part.take(part.problems == ""))
    yield from (pushed(stage, rows.take(slice(0)), final=True) for stage in runs.values())


def _in_pieces(chunks: Iterable[Rows], sensors: int) -> Iterator[Rows]:
    size = max(PIECE_CELLS // sensors, 1)
    for rows in chunks:
        for start, stop in stretches(rows.runs):
            yield from (
                rows.take(slice(first, min(first + size, stop))) for first in range(start, stop, size)
            )


def _named(rows: Rows, reader: Reader, joined: Mapping[int, str]) -> Rows:
    labels = np.array([*reader.parser.labels, ""], object)[rows.labels]
    has_runs = reader.schema.has("run") or reader.is_folder
    run = (joined.get(rows.runs[0]) or reader.run_name(rows.runs[0])) * has_runs
    return rows._replace(runs=np.full(len(labels), run, object), labels=labels)

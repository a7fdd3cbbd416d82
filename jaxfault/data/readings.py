"""New readings from any source, as pieces in order of time."""

import io
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxfault.data.clock import Clock
from jaxfault.data.columns import MAX_READINGS
from jaxfault.data.events import UNMATCHED_ADVICE, EventLog
from jaxfault.data.fill import HOLD_LONGER
from jaxfault.data.formats import open_sheet
from jaxfault.data.header import Header
from jaxfault.data.intake import Intake
from jaxfault.data.live import open_live
from jaxfault.data.names import ROLE_NAMES, bare, check_size, counted, folded, some
from jaxfault.data.options import ReadOptions
from jaxfault.data.plant import list_files
from jaxfault.data.recognise import is_plain_table, peek_columns
from jaxfault.data.regrid import on_grid, shown
from jaxfault.data.rows import RowReader, Rows, joined_rows, texts
from jaxfault.data.runs import Dataset, stretches
from jaxfault.data.sheet import Sheet
from jaxfault.data.sources import DOWNLOADED, SIMULATED, load
from jaxfault.data.text import NO_ROW
from jaxfault.errors import InputError

PIECE_CELLS = 1 << 19  # readings that are worked on together
MOST_RUNS = 1000  # that are followed at once; then the one that has been silent longest is forgotten


@dataclass
class Readings:
    name: str
    pieces: Iterator[Rows]
    clock: Clock  # it learns the times' unit from the first piece
    has_runs: bool
    labelled: bool
    normal_label: str | None
    rows: int | None = None  # roughly, if known
    notes: list[str] = field(default_factory=list)  # complete when the pieces are used up
    filled: bool = False  # by `load`, so that every absent row is a gap


def open_readings(source: Any, intake: Intake, given: Mapping[str, Any]) -> Readings:
    """`source` is what `load` takes, or a binary stream. `given` has the reading options."""
    options = intake.options(given)
    if isinstance(source, io.BufferedIOBase):
        expected = {
            *map(bare, intake.names),
            *ROLE_NAMES["tag"],
            bare(given.get("tag_column") or intake.reading.get("tag_column", "tag")),
        }

        def is_expected(header: Header) -> bool:
            return bool(expected.intersection(map(bare, header.names or ["column 1"])))

        sheet = open_live(source, "Standard input", options.encoding, is_expected)
        return _from_sheet(sheet, None, intake, given)
    table = _as_path(source) or source
    if isinstance(table, pd.DataFrame) or (isinstance(table, Path) and is_plain_table(table, options)):
        reopen = partial(open_sheet, table, options, tolerant=True)
        return _from_sheet(reopen(), reopen, intake, given)
    return _from_dataset(load_like(source, intake, {**given, "mark_broken": True}), intake)


def load_like(source: Any, intake: Intake, given: Mapping[str, Any]) -> Dataset:
    """`load`, with training's options for what is not given, where the source is a plant's own tables."""
    if isinstance(source, pd.DataFrame):
        columns = {bare(str(name)) for name in source.columns}
    elif (path := _as_path(source)) and path.exists():
        columns = peek_columns(list_files(path, intake.options(given)), intake.options(given))
    else:
        return load(source, **given)
    # A workbook's columns are not known before it is read.
    columns = columns or {bare(intake.reading.get(name, "")) for name in ("run_column", "time_column")}
    options = intake.options(given, columns)
    dataset, needed = load(source, **vars(options)), set(map(folded, intake.names))
    # A column that the model does not read must not cost the rows in which it is missing.
    spare = [name for name in dataset.sensors if folded(name) not in needed]
    if spare and any(finding.message.endswith(HOLD_LONGER) for finding in dataset.findings):
        intake.places_in(dataset.sensors, dataset.name)
        return load(source, **vars(replace(options, ignore=(*options.ignore, *spare))))
    return dataset


def _as_path(source: Any) -> Path | None:
    is_path = isinstance(source, str | os.PathLike) and source not in (*SIMULATED, *DOWNLOADED)
    return Path(source).expanduser() if is_path else None


def _from_dataset(dataset: Dataset, intake: Intake) -> Readings:
    """Folders and the public layouts are read whole, exactly as for training."""
    places = intake.places_in(dataset.sensors, dataset.name)
    classes = np.array(
        [name if i != dataset.normal else "normal" for i, name in enumerate(dataset.classes)], object
    )
    clock = Clock(unit=dataset.time_unit, dated=dataset.dated)
    gaps_show = intake.period_on(clock) is not None  # or else only its name parts a run from the one before
    pieces = (
        Rows(
            texts(len(run.times), (gaps_show and run.recording) or run.name),
            shown(run.times, clock),
            run.times,
            run.values[:, places],
            np.zeros(len(run.times), int),
            classes[run.labels],
            texts(len(run.times)),
        )
        for run in dataset.runs
    )
    labelled = not any(finding.kind == "no-labels" for finding in dataset.findings)
    notes = [finding.message for finding in dataset.findings if finding.kind != "no-labels"]
    rows = int(dataset.class_rows().sum())
    return Readings(dataset.name, _cut_small(pieces), clock, True, labelled, None, rows, notes, filled=True)


def _from_sheet(
    sheet: Sheet, reopen: Callable[[], Sheet] | None, intake: Intake, given: Mapping[str, Any]
) -> Readings:
    """A table that can be opened again is first looked through, so that most refusals precede any answer."""
    options = intake.options(given, set(map(bare, sheet.columns)))
    clock = Clock(options.date_order, options.timezone, strict=options.events is not None, partial=True)
    reader = RowReader(sheet, intake, options, clock)
    rows, pieces = None, reader.pieces(live=True)
    if reopen:
        rows, in_order = _look_through(reader)
        if reader.is_long:
            intake.places_in(sorted(reader.tags_seen), sheet.name)
        pieces = _without_footer(RowReader(reopen(), intake, options, clock).pieces())
        pieces = pieces if in_order else _sorted(pieces, sheet.name, reader.is_long)

    def period() -> float:
        if own := intake.period_on(clock):
            if given.get("period") and not np.isclose(clock.span(given["period"]), own):
                raise InputError(
                    f"--period is {given['period']}, but the model's is {clock.show(own)}. Give that."
                )
            return own
        raise InputError(
            f"{sheet.name}: its times, in {clock.unit}, cannot be put on the model's grid, "
            f"in {intake.time_unit}. Export them as the training data was."
        )

    if reader.is_long or (reader.clock and (options.period is not None or intake.spacing == "resampled")):
        at_once = 1 if reopen else MOST_RUNS  # a file's runs stand one after another by now
        pieces, rows = on_grid(pieces, len(intake.sensors), reader.is_long, period, clock, at_once), None
    labelled = "label" in reader.roles or options.events is not None
    readings = Readings(
        sheet.name, pieces, clock, "run" in reader.roles, labelled, options.normal_label, rows
    )
    if reopen and reader.clock and intake.period_on(clock) is None:
        readings.notes.append(
            "Training's clock was of another kind, so gaps and the period were not checked."
        )
    if options.events is not None:
        pieces = _labelled_by_events(pieces, readings, options)
    readings.pieces = _cut_small(pieces)
    return readings


def _look_through(reader: RowReader) -> tuple[int, bool]:
    """The number of rows, and whether each run stands together and in order of time."""
    count, in_order, run, time = 0, True, None, -np.inf
    ended: set[str | None] = set()
    for rows in reader.pieces(with_values=False):
        count += len(rows.times)
        rows = rows.take(rows.problems == "")
        for start, stop in stretches(rows.runs):
            if rows.runs[start] != run:
                ended.add(run)
                run, time = rows.runs[start], -np.inf
            in_order &= run not in ended and bool((np.diff(rows.times[start:stop], prepend=time) >= 0).all())
            time = rows.times[stop - 1]
    if run is None:
        raise InputError(
            f"{reader.sheet.name}: no row has a time. Check --time-column, or --ignore that column."
        )
    return count, in_order


def _without_footer(pieces: Iterator[Rows]) -> Iterator[Rows]:
    for rows, following in pairwise(chain(pieces, [None])):
        assert rows is not None
        stop = len(rows.times)
        while following is None and stop and NO_ROW in rows.problems[stop - 1]:
            stop -= 1
        if stop:
            yield rows.take(slice(stop))


def _sorted(pieces: Iterable[Rows], name: str, is_long: bool) -> Iterator[Rows]:
    """The one way that holds a whole table. Runs keep the order in which they first occur."""
    held, cells = [], 0
    for rows in pieces:
        held.append(rows)
        check_size(
            name, cells := cells + rows.values.size, MAX_READINGS, "readings out of order", "Sort it by time."
        )
    rows = joined_rows(held)
    held.clear()
    rows = rows.take(np.lexsort((rows.times, pd.factorize(rows.runs)[0])))
    repeats = np.flatnonzero((np.diff(rows.times) == 0) & (rows.runs[1:] == rows.runs[:-1]))
    disputed = repeats[(np.abs(rows.values[repeats] - rows.values[repeats + 1]) > 0).any(axis=1)]
    if not is_long and len(disputed) > max(len(rows.times) // 10, 2):
        raise InputError(
            f"{name} has {counted(len(disputed), 'row')} with the time of another but other readings, "
            f"first at {rows.stamps[disputed[0]]}. If these are different runs, name each in a column, "
            "and give it as --run-column."
        )
    yield rows


def _labelled_by_events(pieces: Iterable[Rows], readings: Readings, options: ReadOptions) -> Iterator[Rows]:
    log = None
    for rows in pieces:
        if len(timed := np.flatnonzero(rows.problems == "")):
            log = log or EventLog(options, readings.clock)
            # A stream may go back in time, and each stretch must be in order.
            runs, times = rows.runs[timed], rows.times[timed]
            new = np.append(True, (runs[1:] != runs[:-1]) | (np.diff(times) < 0))
            names = [run or Path(readings.name).stem for run in runs[new]]
            labels = log.label(names, np.cumsum(new) - 1, times)
            rows = rows._replace(labels=texts(len(rows.times)))
            rows.labels[timed] = np.array(labels.classes, object)[labels.rows]
        yield rows
    if log:
        readings.notes += [finding.message for finding in log.findings]
        if unmatched := log.unmatched():
            advice = f" {UNMATCHED_ADVICE}" * (len(unmatched) == len(log.events))
            readings.notes.append(
                f"{counted(len(unmatched), 'event')} matched no row: {some(unmatched)}.{advice}"
            )


def _cut_small(pieces: Iterable[Rows]) -> Iterator[Rows]:
    for rows in pieces:
        size = max(PIECE_CELLS // rows.values.shape[1], 1)
        yield from (rows.take(slice(start, start + size)) for start in range(0, len(rows.times), size))

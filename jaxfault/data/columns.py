"""A sheet read to its end: its readings as one array, and its other columns as they are."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Float, Int

from jaxfault.data.names import check_size, counted
from jaxfault.data.numbers import HUGE, NumberColumn, decimal_marks, is_numeric, is_text
from jaxfault.data.options import ReadOptions
from jaxfault.data.roles import find_roles, other_clocks, sensor_columns
from jaxfault.data.runs import blocks
from jaxfault.data.sheet import Batch, Sheet
from jaxfault.errors import InputError

MAX_READINGS = 1_000_000_000


@dataclass(eq=False)
class Columns:
    sheet: Sheet
    roles: dict[str, int]  # the position of the run, time, label, ... column
    keys: dict[str, pa.ChunkedArray]  # their cells
    sensors: list[str]
    values: Float[np.ndarray, "row sensor"]
    texts: list[Counter[str]]  # what stood in place of each sensor's readings
    lines: Int[np.ndarray, " row"]
    marks: list[str | None]  # each column's decimal mark
    worded: list[str]  # sensors in which words such as "on" and "off" stand as infinities

    def time_heading(self) -> str:
        return self.sheet.heading(self.roles["time"])


def first_batch(sheet: Sheet) -> Batch:
    first = next(sheet.batches, None)
    if first is None:
        raise InputError(f"{sheet.name} has no rows. A table needs a row for each sample.")
    return first


def read_columns(
    sheet: Sheet, options: ReadOptions, dtype: type = np.float64, *, with_roles: bool = True
) -> Columns:
    """Convert the readings batch by batch, so that a file's text is never in memory at once."""
    first = first_batch(sheet)
    roles = find_roles(sheet, first, options) if with_roles else {}
    positions = sensor_columns(sheet, first, roles, options)
    marks = [options.decimal or mark for mark in decimal_marks(first.columns)]
    broken = HUGE if options.mark_broken else np.nan
    readers = [
        NumberColumn(sheet.columns[i] or f"column {i + 1}", marks[i], states=with_roles, broken=broken)
        for i in positions
    ]
    clocks = other_clocks(first, roles, positions)
    sheet.numeric.update(i for i in positions if marks[i] != "," and is_numeric(first.columns[i]))
    keys: dict[str, list[pa.Array]] = {role: [] for role in roles if role != "value"}
    _check_readings(sheet, sheet.rough_rows * len(readers) * 2 // 3)
    values: np.ndarray = np.empty(
        (sheet.rough_rows * 9 // 8, len(readers)), dtype
    )  # unused pages cost nothing
    lines, rows, empty = [], 0, 0
    for batch in chain([first], sheet.batches):
        block: np.ndarray = np.empty((len(readers), len(batch.lines)), dtype)
        for out, reader, i in zip(block, readers, positions, strict=True):
            out[:] = reader.convert(batch.columns[i], partial(sheet.place, batch.lines))
        keep = ~not_data(sheet, batch, (np.isnan(block[:1]) | (block[:1] == broken)).all(axis=0))
        check_clocks(sheet, batch, keep, clocks)
        stop = rows + int(keep.sum())
        _check_readings(sheet, stop * len(readers))
        if stop > len(values):  # in place, so that the readings are held once and not twice
            values.resize((max(stop, len(values) * 9 // 8), len(readers)), refcheck=False)
        values[rows:stop] = (block if keep.all() else block[:, keep]).T
        lines.append(batch.lines[keep])
        for role, chunks in keys.items():
            chunks.append(batch.columns[roles[role]].filter(keep))
        rows, empty = stop, empty + int((~keep).sum())
    values.resize((rows, len(readers)), refcheck=False)

    if empty:
        sheet.notes.append(f"Passed over {counted(empty, 'blank, comment or header row')}")
    if any(reader.mark == "," for reader in readers) and not options.decimal:
        sheet.notes.append("Read commas as decimal marks")
    for reader in readers:
        if 2 * reader.texts.total() > rows and (text := reader.text_with_unit()):
            raise InputError(
                f"{sheet.name}: column {reader.name!r} holds text such as {text!r}. "
                "Move the unit to the header, or --ignore the column."
            )
    # A separator at the end of each line makes a column without name or readings.
    real = [j for j, i in enumerate(positions) if sheet.columns[i] or not np.isnan(values[:, j]).all()]
    return Columns(
        sheet,
        roles,
        {role: pa.chunked_array(chunks) for role, chunks in keys.items()},
        [readers[j].name for j in real],
        only_columns(values, real),
        [readers[j].texts for j in real],
        np.concatenate(lines),
        marks,
        [reader.name for reader in readers if reader.worded],
    )


def _check_readings(sheet: Sheet, readings: int) -> None:
    check_size(sheet.name, readings, MAX_READINGS, "readings or more", "Export a part of it.")


def check_clocks(sheet: Sheet, batch: Batch, keep: np.ndarray, clocks: dict[int, int]) -> None:
    """Where each sensor has a time column of its own, one row's readings need not be of one time."""
    for pair in clocks.items():
        other, own = (batch.columns[i] for i in pair)
        if other.equals(own):
            continue
        other, own = (pc.utf8_trim_whitespace(cells.cast(pa.string())) for cells in (other, own))
        differ = pc.and_(pc.not_equal(other, own), pc.match_substring_regex(other, r"\d")).fill_null(False)
        if len(rows := np.flatnonzero(keep & differ.to_numpy(zero_copy_only=False))):
            other_name, name = (sheet.columns[i] for i in pair)
            raise InputError(
                f"{sheet.place(batch.lines, rows[0])}: {name!r} says {own[rows[0]]} but {other_name!r} "
                f"says {other[rows[0]]}. If each sensor has its own times, export a long table of time, tag "
                f"and value. If {other_name!r} is not the time of a reading, --ignore it."
            )


def only_columns(values: Float[np.ndarray, "row sensor"], kept: list[int]) -> Float[np.ndarray, "row kept"]:
    """Drop columns by closing up the rest in place: a copy would double the memory of a large table."""
    if len(kept) < values.shape[1]:
        for block in blocks(values):
            block[:, : len(kept)] = block[:, kept]
    return values[:, : len(kept)]


def not_data(sheet: Sheet, batch: Batch, candidates: np.ndarray) -> np.ndarray:
    """Blank rows, and the header again where exports were joined."""
    rows = np.flatnonzero(candidates)
    for name, cells in zip(sheet.columns, batch.columns, strict=True):
        if not len(rows):
            break
        cells = cells.take(rows)
        blank = cells.is_null(nan_is_null=True)
        if is_text(cells):
            blank = pc.or_(blank, pc.is_in(pc.utf8_trim_whitespace(cells), pa.array(["", name], cells.type)))
        rows = rows[blank.to_numpy(zero_copy_only=False)]
    result = np.zeros(len(candidates), bool)
    result[rows] = True
    return result

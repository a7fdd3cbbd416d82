"""What each column of a sheet is for, and the sheet's cells sorted by that."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Float, Int

from jaxfault.data.header import DATE
from jaxfault.data.names import ROLE_NAMES, UNIT, bare, check_size, counted, folded, listed, some
from jaxfault.data.numbers import NumberColumn, decimal_marks, is_numeric, is_text
from jaxfault.data.options import ReadOptions
from jaxfault.data.runs import blocks
from jaxfault.data.sheet import Batch, Sheet
from jaxfault.errors import InputError

MAX_SENSORS = 10_000
MAX_READINGS = 1_000_000_000
UNNAMED = re.compile(r"(unnamed: \d+(\.\d+)?|__index_level_\d__)?")


@dataclass(eq=False)
class Columns:
    """One sheet, read to its end."""

    sheet: Sheet
    roles: dict[str, int]  # the position of the run, time, label, ... column
    keys: dict[str, pa.ChunkedArray]  # their cells
    sensors: list[str]
    values: Float[np.ndarray, "row sensor"]
    texts: list[Counter[str]]  # what stood in place of each sensor's readings
    lines: Int[np.ndarray, " row"]
    marks: list[str | None]  # each column's decimal mark

    def place(self, row: int) -> str:
        return _place(self.sheet, self.lines, row)

    def time_heading(self) -> str:
        """The time column's name, with the unit that stands under it."""
        at = self.roles["time"]
        name, unit = self.sheet.columns[at], self.sheet.units[at].strip("()[]") if self.sheet.units else ""
        return f"{name} ({unit})" if unit and not UNIT.search(name) else name


def _place(sheet: Sheet, lines: Int[np.ndarray, " row"], row: int) -> str:
    return f"{sheet.name}, {sheet.line_word} {lines[row]}"


def find_roles(sheet: Sheet, first: Batch, options: ReadOptions) -> dict[str, int]:
    """The columns that are not sensors: by option, else by name, else, for the time, by their cells."""
    ignored = listed(options.ignore)
    free = {i: name for i, name in enumerate(sheet.columns) if folded(name) not in ignored}
    roles: dict[str, int] = {}

    def take(role: str, candidates: list[int]) -> None:
        if candidates:
            roles[role] = candidates[0]
            del free[candidates[0]]

    def named(*names: str) -> list[int]:
        return [i for wanted in names for i, name in free.items() if bare(name) == wanted]

    given = {role: wanted for role in ROLE_NAMES if (wanted := getattr(options, f"{role}_column"))}
    for role, wanted in given.items():
        take(role, [i for i, name in free.items() if folded(name) == folded(wanted)] or named(bare(wanted)))
        if role not in roles and role != "label":  # a folder's normal files may lack the label
            raise missing_column(sheet, role, wanted)
    for role in ROLE_NAMES.keys() - given.keys() - {"time"}:
        take(role, named(*ROLE_NAMES[role]))
    if not ("tag" in roles and "value" in roles):
        for role in {"tag", "value"} & roles.keys():
            if role in given:
                raise InputError(f"{sheet.name}: a long table needs both --tag-column and --value-column.")
            free[roles[role]] = sheet.columns[roles[role]]
            del roles[role]
    else:
        take("quality", named("quality", "status"))

    dates = [i for i in sorted(free) if _holds_dates(first.columns[i])]
    if "time" not in roles:
        with_unit = [f"time{unit}" for unit in ("ms", "s", "sec", "min", "h", "hours")]
        take("time", named(*ROLE_NAMES["time"][:-1], *with_unit) or dates or named(ROLE_NAMES["time"][-1]))
    if "time" in roles and re.fullmatch(r"[\d:.,]+( ?[AP]M)?", _first_text(first.columns[roles["time"]])):
        take("date", [i for i in dates if i in free and ":" in _first_text(first.columns[roles["time"]])])
    elif "time" in roles and ":" not in _first_text(first.columns[roles["time"]]):
        hours = [i for i in dates if i in free and re.match(r"\d+:", _first_text(first.columns[i]))]
        if hours:
            roles["date"] = roles["time"]
            take("time", hours)
    return roles


def missing_column(sheet: Sheet, role: str, wanted: str) -> InputError:
    return InputError(
        f"{sheet.name} has no column {wanted!r}. Set --{role}-column to one of: {some(sheet.columns, 60)}."
    )


def _first_text(cells: pa.Array) -> str:
    present = cells.drop_null()
    return str(present[0].as_py()).strip() if len(present) else ""


def _holds_dates(cells: pa.Array) -> bool:
    text = _first_text(cells)
    grouped = re.fullmatch(r"\d{1,3}([. ]\d{3})+(,\d+)?", text)
    return pa.types.is_temporal(cells.type) or (bool(DATE.match(text)) and not grouped)


def _sensor_columns(sheet: Sheet, first: Batch, roles: dict[str, int], options: ReadOptions) -> list[int]:
    ignored = listed(options.ignore)
    rest = [
        i for i, name in enumerate(sheet.columns) if i not in roles.values() and folded(name) not in ignored
    ]
    if "value" in roles:
        if rest:
            sheet.notes.append(
                f"Left out the other columns of a long table: {some(sheet.columns[i] for i in rest)}"
            )
        return [roles["value"]]
    used = [i for i, cells in enumerate(first.columns) if cells.null_count < len(cells) or sheet.columns[i]]
    sensors = []
    for i in rest:
        name = folded(sheet.columns[i])
        saved_index = name in ("index", "level_0") or (UNNAMED.fullmatch(name) and (name or [i] == used[:1]))
        if saved_index and name not in listed(options.keep):
            sheet.notes.append("Left out a saved index column")
        else:
            sensors.append(i)
    check_size(
        sheet.name, len(sensors), MAX_SENSORS, "sensors", "Is it one row a sample, one column a sensor?"
    )
    twice = [name for name, count in Counter(map(folded, sheet.columns)).items() if name and count > 1]
    if twice := [name for name in twice if name not in ignored]:
        raise InputError(
            f"{sheet.name} has more than one column named {twice[0]!r}. Rename or --ignore them."
        )
    return sensors


def read_columns(
    sheet: Sheet, options: ReadOptions, dtype: type = np.float64, *, with_roles: bool = True
) -> Columns:
    """Convert the readings batch by batch, so that a file's text is never in memory at once."""
    first = next(sheet.batches, None)
    if first is None:
        raise InputError(f"{sheet.name} has no rows. A table needs a row for each sample.")
    roles = find_roles(sheet, first, options) if with_roles else {}
    positions = _sensor_columns(sheet, first, roles, options)
    marks = [options.decimal or mark for mark in decimal_marks(first.columns)]
    readers = [NumberColumn(sheet.columns[i] or f"column {i + 1}", marks[i]) for i in positions]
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
            out[:] = reader.convert(batch.columns[i], partial(_place, sheet, batch.lines))
        keep = ~_not_data(sheet, batch, np.isnan(block).all(axis=0))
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
    )


def _check_readings(sheet: Sheet, readings: int) -> None:
    check_size(sheet.name, readings, MAX_READINGS, "readings or more", "Export a part of it.")


def only_columns(values: Float[np.ndarray, "row sensor"], kept: list[int]) -> Float[np.ndarray, "row kept"]:
    """Drop columns by closing up the rest in place: a copy would double the memory of a large table."""
    if len(kept) < values.shape[1]:
        for block in blocks(values):
            block[:, : len(kept)] = block[:, kept]
    return values[:, : len(kept)]


def _not_data(sheet: Sheet, batch: Batch, no_readings: np.ndarray) -> np.ndarray:
    """Blank rows, and the header again where exports were joined."""
    rows = np.flatnonzero(no_readings)
    for name, cells in zip(sheet.columns, batch.columns, strict=True):
        if not len(rows):
            break
        cells = cells.take(rows)
        blank = cells.is_null(nan_is_null=True)
        if is_text(cells):
            blank = pc.or_(blank, pc.is_in(pc.utf8_trim_whitespace(cells), pa.array(["", name], cells.type)))
        rows = rows[blank.to_numpy(zero_copy_only=False)]
    result = np.zeros(len(no_readings), bool)
    result[rows] = True
    return result

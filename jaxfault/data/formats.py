"""Text files, workbooks, Parquet files and DataFrames, each opened as a `Sheet`."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from jaxfault.data.header import find_header
from jaxfault.data.names import folded, some, tidy
from jaxfault.data.options import ReadOptions
from jaxfault.data.sheet import Batch, Sheet
from jaxfault.data.text import open_text
from jaxfault.errors import InputError, unknown_name

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
SUFFIXES = (".csv", ".tsv", ".txt", ".dat", *WORKBOOKS, *PARQUET)
BATCH_ROWS = 1 << 16


def open_sheet(source: Path | pd.DataFrame, options: ReadOptions, *, tolerant: bool = False) -> Sheet:
    """A `tolerant` sheet marks a line of text that is no row, where another would refuse the file."""
    if isinstance(source, pd.DataFrame):
        return _frame(source)
    if not source.is_file():
        raise InputError(f"{source}: there is no such file. Check the path.")
    suffix = source.suffix.lower()
    if suffix in WORKBOOKS:
        return _workbook(source, options.sheet)
    return _parquet(source) if suffix in PARQUET else open_text(source, options.encoding, tolerant)


def _workbook(path: Path, wanted: str | None) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            titles = [title for title in book.sheet_names if not wanted or folded(title) == folded(wanted)]
            if not titles:
                raise unknown_name(f"sheet of {path}", str(wanted), book.sheet_names)
            grids = {
                title: book.get_sheet_by_name(title, load_merged_cells=False).to_python(skip_empty_area=False)
                for title in titles
            }
    except CalamineError as error:
        raise InputError(f"{path} is damaged or is not a workbook: {error}. Save it again.") from None
    sizes = {title: sum(cell != "" for row in grid for cell in row) for title, grid in grids.items()}
    tables = [title for title in titles if 4 * sizes[title] >= max(sizes.values())]
    if len(tables) > 1:
        raise InputError(f"{path} has data on several sheets: {some(tables)}. Choose one with --sheet.")

    rows = [[cell_text(cell) for cell in row] for row in _with_midnights(grids[tables[0]])]
    header = find_header(str(path), rows)
    columns = [pa.array([cell or None for cell in cells], pa.string()) for cells in zip_longest(*rows)]
    batch = Batch(
        np.arange(header.first_row, len(rows)) + 1, [cells[header.first_row :] for cells in columns]
    )
    sheet = Sheet.under(header, str(path), len(columns), iter([batch]), "row")
    if others := [title for title in titles if sizes[title] and title != tables[0]]:
        sheet.notes.append(f"Read the sheet {tables[0]!r} and not {some(others)}")
    return sheet


def _with_midnights(grid: list[list[Any]]) -> Iterator[list[Any]]:
    """A workbook gives midnight as a bare date. A time of day in its row or column shows that it is none."""
    timed = [datetime in map(type, cells) for cells in zip_longest(*grid)]
    for row in grid:
        beside = datetime in map(type, row)
        yield [
            datetime.combine(cell, time()) if type(cell) is date and (beside or above) else cell
            for cell, above in zip(row, timed, strict=False)
        ]


def cell_text(cell: object) -> str:
    """A typed cell as text that no locale can misread."""
    if isinstance(cell, float):
        text = str(cell).removesuffix(".0")
        return text + "0" * (text[-4:-3] == ".")
    if isinstance(cell, timedelta):  # without days, which no clock reads
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}".removesuffix(".000000")
    return str(cell)


def _parquet(path: Path) -> Sheet:
    from pyarrow.parquet import ParquetFile

    def parts() -> Iterator[Any]:
        try:
            with ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:  # never a whole row group
                yield file.schema_arrow.names, file.metadata.num_rows
                yield from file.iter_batches(BATCH_ROWS)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{path} is cut off or is not Parquet: {error} Copy it again.") from None

    def batches(row: int = 1) -> Iterator[Batch]:
        for batch in stream:
            yield Batch(np.arange(row, row := row + len(batch)), [_plain(cells) for cells in batch.columns])

    stream = parts()
    names, rows = next(stream)
    return Sheet(str(path), [tidy(name) for name in names], batches(), rough_rows=rows)


def _frame(frame: pd.DataFrame) -> Sheet:
    if any(frame.index.names) or isinstance(
        frame.index, pd.DatetimeIndex | pd.TimedeltaIndex | pd.PeriodIndex
    ):
        levels = [name or "time" for name in frame.index.names]
        fresh = [i for i, name in enumerate(levels) if name not in frame.columns]
        frame = frame.rename_axis(levels).reset_index(level=fresh) if fresh else frame

    def cells_of(column: pd.Series) -> pa.Array:
        if isinstance(column.dtype, pd.PeriodDtype):
            column = column.dt.to_timestamp()
        if column.dtype != object:
            with suppress(pa.ArrowException):
                return _plain(pa.array(column, from_pandas=True))
        return _plain(pa.array(column.astype(object).map(cell_text, na_action="ignore").astype("str")))

    def batches() -> Iterator[Batch]:
        for start in range(0, len(frame), BATCH_ROWS):
            part = frame.iloc[start : start + BATCH_ROWS]
            yield Batch(np.arange(len(part)) + start, [cells_of(column) for _, column in part.items()])

    return Sheet(
        "The DataFrame", [tidy(str(name)) for name in frame.columns], batches(), rough_rows=len(frame)
    )


def _plain(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
    if pa.types.is_binary(cells.type):  # some writers store text so
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.string())
    return cells

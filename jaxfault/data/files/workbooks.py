"""A workbook's sheet of readings, as text that no locale can misread."""

import re
import zipfile
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from itertools import zip_longest
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from jaxfault.data.files.layout import TOP, find_header
from jaxfault.data.files.sheet import Batch, Sheet
from jaxfault.data.options import ReadOptions
from jaxfault.errors import InputError, unknown_name
from jaxfault.text import folded, some

MOST_EMPTY_CELLS = 5_000_000  # a sheet is unpacked into a full rectangle, at 40 bytes a cell


def open_workbook(name: str, stream: BinaryIO, options: ReadOptions) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook

    _refuse_stray_cells(name, stream)
    try:
        with CalamineWorkbook.from_filelike(stream) as book:
            titles = [t for t in book.sheet_names if not options.sheet or folded(t) == folded(options.sheet)]
            if not titles:
                raise unknown_name(f"sheet of {name}", str(options.sheet), book.sheet_names)
            grids = {title: _grid(book, title) for title in titles}
    except CalamineError as error:
        raise InputError(f"{name} is damaged or is not a workbook: {error}. Save it again.") from None
    sizes = {title: sum(cell != "" for row in grid for cell in row) for title, grid in grids.items()}
    tables = [title for title in titles if 4 * sizes[title] >= max(sizes.values())]
    if len(tables) > 1:
        raise InputError(f"{name} has data on several sheets: {some(tables)}. Choose one with --sheet.")

    rows = [[cell_text(cell) for cell in row] for row in _with_midnights(grids[tables[0]])]
    columns = [pa.array([cell or None for cell in cells], pa.string()) for cells in zip_longest(*rows)]
    given = None if options.header_row is None else options.header_row - 1
    header = find_header(name, rows[: TOP + (options.header_row or 0)], len(columns), given)
    batch = Batch(np.arange(len(rows)) + 1, columns).part(header.first_row, len(rows))
    sheet = Sheet(name, header, lambda: iter([batch]), rough_rows=len(batch.lines))
    if others := [title for title in titles if sizes[title] and title != tables[0]]:
        sheet.notes.append(f"Read the sheet {tables[0]!r} and not {some(others)}")
    return sheet


def cell_text(cell: object) -> str:
    if isinstance(cell, float):
        text = str(cell).removesuffix(".0")
        return text + "0" * (text[-4:-3] == ".")
    if isinstance(cell, timedelta):  # without days, which no clock reads
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}".removesuffix(".000000")
    return str(cell)


def _grid(book: Any, title: str) -> list[list[Any]]:
    """A cell that is merged down a column stands for each of its rows."""
    from python_calamine import MergedCellsNotSupported

    try:
        sheet = book.get_sheet_by_name(title, load_merged_cells=True)
    except MergedCellsNotSupported:
        sheet = book.get_sheet_by_name(title, load_merged_cells=False)
    grid = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in grid[top + 1 : bottom + 1]:
            row[left : left + 1] = grid[top][left : left + 1]
    return grid


def _with_midnights(grid: list[list[Any]]) -> Iterator[list[Any]]:
    """A workbook gives midnight as a bare date. A time of day in its row or column shows that it is none."""
    timed = [datetime in map(type, cells) for cells in zip_longest(*grid)]
    for row in grid:
        beside = datetime in map(type, row)
        yield [
            datetime.combine(cell, time()) if type(cell) is date and (beside or above) else cell
            for cell, above in zip(row, timed, strict=False)
        ]


def _refuse_stray_cells(name: str, stream: BinaryIO) -> None:
    """One cell far from the table would take gigabytes. Only a sheet small enough to be so is searched."""
    for part in zipfile.ZipFile(stream).infolist() if zipfile.is_zipfile(stream) else ():
        if re.fullmatch(r"xl/worksheets/[^/]*\.xml", part.filename) and part.file_size < 1 << 26:
            cells = re.findall(rb'<c r="([A-Z]+)(\d+)"[^>/]*>', zipfile.ZipFile(stream).read(part))
            column = max((letters for letters, _ in cells), key=lambda x: (len(x), x), default=b"A")
            width = sum(26**i * (letter - 64) for i, letter in enumerate(column[::-1]))
            height = max((int(row) for _, row in cells), default=0)
            if width * height - 20 * len(cells) > MOST_EMPTY_CELLS:
                raise InputError(
                    f"{name} has a stray cell: a nearly empty sheet reaches to {column.decode()}{height}. "
                    "Delete the rows and columns outside the table, or save the table as CSV."
                )
    stream.seek(0)

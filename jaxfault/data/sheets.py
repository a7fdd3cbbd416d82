"""Text files, workbooks, Parquet files and DataFrames, all as named columns that come in batches."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from charset_normalizer import from_bytes
from jaxtyping import Int
from pyarrow import csv as arrow_csv

from jaxfault.data.header import TOP, Header, find_header, find_separator, is_value
from jaxfault.data.names import counted, folded, some, tidy
from jaxfault.data.options import ReadOptions
from jaxfault.errors import InputError, unknown_name

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
SUFFIXES = (".csv", ".tsv", ".txt", ".dat", *WORKBOOKS, *PARQUET)
BATCH_ROWS = 1 << 16


class Batch(NamedTuple):
    lines: Int[np.ndarray, " row"]  # where each row stands in its file
    columns: list[pa.Array]


@dataclass
class Sheet:
    """A table whose cells are not yet understood."""

    name: str
    columns: list[str]  # "" where a column has no name
    batches: Iterator[Batch]
    line_word: str = "row"
    units: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what was assumed or passed over


def open_sheet(source: Path | pd.DataFrame, options: ReadOptions) -> Sheet:
    if isinstance(source, pd.DataFrame):
        return _frame(source)
    if not source.is_file():
        raise InputError(f"{source}: there is no such file. Check the path.")
    suffix = source.suffix.lower()
    if suffix in WORKBOOKS:
        return _workbook(source, options.sheet)
    return _parquet(source) if suffix in PARQUET else _text(source, options.encoding or _encoding(source))


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        blocks = iter(lambda: file.read(1 << 16), b"")
        # ASCII says nothing about the encoding, and a gigabyte of it would take three to examine.
        sample = b"".join(block for i, block in enumerate(blocks) if i == 0 or not block.isascii())
    match = from_bytes(sample, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=0.5).best()
    if match is None:
        raise InputError(
            f"{path} is not UTF-8, UTF-16 or cp1252 text. Name its encoding with --encoding, "
            "or save it as CSV, Excel or Parquet."
        )
    return match.encoding


def _text(path: Path, encoding: str) -> Sheet:
    try:
        with path.open(encoding=encoding, newline="") as file:
            lines = [line.lstrip("\ufeff") for line in islice(file, TOP)]
        separator = find_separator(lines)
        if separator == " ":
            lines = [line.strip() for line in lines]
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        numbered = [(row, reader.line_num) for row in reader]
    except (UnicodeError, csv.Error) as error:
        raise InputError(f"{path} is not a table of {encoding} text: {error}. Check --encoding.") from None
    rows = [row for row, _ in numbered]
    header = _header(str(path), rows)
    skip = numbered[header.first_row - 1][1] if header.first_row else 0
    widths = [len(row) for row in rows[header.first_row :] if any(row)]
    width = max(widths, key=widths.count)
    names = header.names
    if names and any(any(row[len(names) :]) for row in rows[header.first_row :] if len(row) == width):
        if width != len(names) + 1 or rows[header.first_row][0] != "1":
            raise InputError(
                f"{path}, line {skip + 1}: the rows have {width} fields but the header has {len(names)}. "
                "Name every column, and with decimal commas separate the fields by semicolons."
            )
        names = ["", *names]  # R writes no field above its row numbers
    batches = _text_batches(path, encoding, separator, skip, width)
    return _sheet(str(path), header._replace(names=names), width, batches, "line")


def _text_batches(path: Path, encoding: str, separator: str, skip: int, width: int) -> Iterator[Batch]:
    """Every cell as text: Arrow splits lines several times faster than pandas, and guesses no types."""
    misfits: list[Any] = []
    passed: list[int] = []

    def on_misfit(row: Any) -> str:
        """A blank line, a comment or a footer is passed over; a row with readings in it is an error."""
        if row.text.startswith("#") or not any(map(is_value, row.text.split(separator))):
            passed.append(row.number)
            return "skip"
        misfits.append(row)
        return "error"

    names = [str(i) for i in range(width)]
    source: Any = str(path)
    line = skip + 1
    try:
        if separator == " ":
            text = "\n".join(tidy(row) for row in path.read_text(encoding).splitlines())
            source, encoding = io.BytesIO(text.encode()), "utf8"
        block = max(1 << 22, width << 12)
        with arrow_csv.open_csv(
            source,
            arrow_csv.ReadOptions(
                use_threads=False, block_size=block, skip_rows=skip, column_names=names, encoding=encoding
            ),
            arrow_csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_misfit,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
            ),
        ) as reader:
            for batch in filter(len, reader):
                lines = np.arange(line, line + len(batch) + len(passed))
                lines = lines[~np.isin(lines, passed)][: len(batch)]
                line = lines[-1] + 1
                passed[:] = [number for number in passed if number >= line]
                # An unclosed quote in the last column swallows the rows below it without any misfit.
                swallowed = pc.match_substring_regex(
                    batch[-1], rf"\n([^\n]*[{separator}]){{{min(width - 1, 3)}}}"
                )
                if (row := pc.index(swallowed, True).as_py()) >= 0:
                    raise InputError(
                        f"{path}, line {lines[row]}: a quote is never closed. Remove or close it."
                    )
                yield Batch(lines, batch.columns)
    except (pa.ArrowInvalid, UnicodeError) as error:
        if not misfits:
            raise InputError(f"{path} cannot be read after line {line}: {error}. Export it again.") from None
        misfit = misfits[0]
        raise InputError(
            f"{path}, line {misfit.number}: {counted(misfit.actual_columns, 'field')} where the other rows "
            f"have {width}, in {misfit.text[:60]!r}. Mend the line, or copy a cut-off file again."
        ) from None


def _header(name: str, rows: Sequence[Sequence[str]]) -> Header:
    header = find_header(rows[:TOP])
    if header.first_row == len(rows[:TOP]):
        raise InputError(
            f"{name} has no row with numbers{f' among its first {TOP}' if len(rows) >= TOP else ''}. "
            "A table needs a row of column names, then a row for each sample."
        )
    return header


def _sheet(name: str, header: Header, width: int, batches: Iterator[Batch], line_word: str) -> Sheet:
    notes = [f"Passed over {counted(header.skipped, 'title or units row')}"] if header.skipped else []
    names = header.names
    if not names:
        names = [f"column {i + 1}" for i in range(width)]
        notes.append("Found no header, and numbered the columns")
    padding = [""] * width
    return Sheet(name, (names + padding)[:width], batches, line_word, (header.units + padding)[:width], notes)


def _workbook(path: Path, wanted: str | None) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            titles = [title for title in book.sheet_names if not wanted or folded(title) == folded(wanted)]
            if not titles:
                raise unknown_name(f"sheet of {path}", str(wanted), book.sheet_names)
            grids = {
                title: book.get_sheet_by_name(title).to_python(skip_empty_area=False) for title in titles
            }
    except CalamineError as error:
        raise InputError(f"{path} is damaged or is not a workbook: {error}. Save it again.") from None
    sizes = {title: sum(cell != "" for row in grid for cell in row) for title, grid in grids.items()}
    tables = [title for title in titles if 4 * sizes[title] >= max(sizes.values())]
    if len(tables) > 1:
        raise InputError(f"{path} has data on several sheets: {some(tables)}. Choose one with --sheet.")

    rows = [[_cell_text(cell) for cell in row] for row in grids[tables[0]]]
    header = _header(str(path), rows)
    columns = [pa.array([cell or None for cell in cells], pa.string()) for cells in zip_longest(*rows)]
    batch = Batch(
        np.arange(header.first_row, len(rows)) + 1, [cells[header.first_row :] for cells in columns]
    )
    sheet = _sheet(str(path), header, len(columns), iter([batch]), "row")
    if others := [title for title in titles if sizes[title] and title != tables[0]]:
        sheet.notes.append(f"Read the sheet {tables[0]!r} and not {some(others)}")
    return sheet


def _cell_text(cell: object) -> str:
    """A typed cell as text that no locale can misread."""
    if isinstance(cell, float):
        return re.sub(r"(\.\d{3})$", r"\g<1>0", str(cell).removesuffix(".0"))
    return str(cell)


def _parquet(path: Path) -> Sheet:
    from pyarrow.parquet import ParquetFile

    def parts() -> Iterator[Any]:
        try:
            with ParquetFile(path) as file:
                yield file.schema_arrow.names
                yield from file.iter_batches(BATCH_ROWS)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{path} is cut off or is not Parquet: {error} Copy it again.") from None

    def batches(row: int = 1) -> Iterator[Batch]:
        for batch in stream:
            yield Batch(np.arange(row, row := row + len(batch)), [_plain(cells) for cells in batch.columns])

    stream = parts()
    return Sheet(str(path), [tidy(name) for name in next(stream)], batches())


def _frame(frame: pd.DataFrame) -> Sheet:
    if any(frame.index.names) or isinstance(frame.index, pd.DatetimeIndex | pd.TimedeltaIndex):
        levels = [name or "time" for name in frame.index.names]
        fresh = [i for i, name in enumerate(levels) if name not in frame.columns]
        frame = frame.rename_axis(levels).reset_index(level=fresh) if fresh else frame

    def cells_of(column: pd.Series) -> pa.Array:
        if column.dtype == object:
            column = column.map(_cell_text, na_action="ignore").astype("str")
        return _plain(pa.array(column, from_pandas=True))

    def batches() -> Iterator[Batch]:
        for start in range(0, len(frame), BATCH_ROWS):
            part = frame.iloc[start : start + BATCH_ROWS]
            yield Batch(np.arange(len(part)) + start, [cells_of(column) for _, column in part.items()])

    return Sheet("The DataFrame", [tidy(str(name)) for name in frame.columns], batches())


def _plain(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells

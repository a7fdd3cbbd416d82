"""Delimited text, read in batches of cells."""

import codecs
import csv
import io
import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from charset_normalizer import from_bytes
from pyarrow import csv as arrow_csv

from jaxfault.data.header import TOP, find_header, find_separator, is_value
from jaxfault.data.names import counted, tidy
from jaxfault.data.sheet import Batch, Sheet
from jaxfault.errors import InputError

BATCH_SIZE = 1 << 22  # bytes
BATCH_ROWS = 500  # and about this many rows at least, or a wide table would spend its time on calls
WORKERS = min(os.cpu_count() or 1, 4)  # more would only wait for the thread that reads
CELL_LINES = 100  # a quoted cell may span this many lines


def open_text(path: Path, encoding: str | None) -> Sheet:
    encoding = encoding or _encoding(path, path.stat().st_size, path.stat().st_ctime_ns)
    try:
        with path.open(encoding=encoding) as file:
            lines = [line.lstrip("\ufeff") for line in islice(file, TOP)]
            ready = codecs.lookup(encoding).name == "utf-8" and file.newlines in ("\n", "\r\n")
        separator = find_separator(lines)
        numbered = list(_rows("".join(lines), separator))
    except (UnicodeError, csv.Error) as error:
        raise InputError(f"{path} is not a table of {encoding} text: {error}. Check --encoding.") from None
    rows = [row for _, row in numbered]
    header = find_header(str(path), rows)
    skip, data = numbered[header.first_row][0], [row for row in rows[header.first_row :] if any(row)]
    widths = [len(row) for row in data]
    width, names = max(widths, key=widths.count), header.names
    if names and any(any(row[len(names) :]) for row in data if len(row) == width):
        if width != len(names) + 1 or any(row[0] != str(i) for i, row in enumerate(data, 1)):
            raise InputError(
                f"{path}, line {skip + 1}: the rows have {width} fields but the header has {len(names)}. "
                "Name every column, and with decimal commas separate the fields by semicolons."
            )
        header = header._replace(names=["", *names])  # R writes no field above its row numbers
    reader = _Reader(path, encoding, ready, separator, width)
    sheet = Sheet.under(header, str(path), width, reader.batches(skip), "line")
    sheet.numeric = reader.numeric
    sheet.rough_rows = path.stat().st_size * len(lines[skip:]) // len("".join(lines[skip:]).encode(encoding))
    return sheet


@lru_cache(maxsize=1)  # a file is opened once to recognise it, and again to read it
def _encoding(path: Path, *_version: int) -> str:
    with path.open("rb") as file:
        blocks = iter(lambda: file.read(1 << 16), b"")
        # ASCII says nothing about the encoding, and a gigabyte of it would take three to examine.
        sample = b"".join(block for i, block in enumerate(blocks) if i == 0 or not block.isascii())
    match = from_bytes(sample, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if match is None:
        raise InputError(
            f"{path} is not UTF-8, UTF-16 or cp1252 text. Name its encoding with --encoding, "
            "or save it as CSV, Excel or Parquet."
        )
    return match.encoding


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row with the number of lines above it."""
    lines = map(tidy, text.split("\n")) if separator == " " else io.StringIO(text, newline=None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    above = 0
    for row in reader:
        yield above, row
        above = reader.line_num


@dataclass
class _Reader:
    """Arrow splits regular lines quickly, and Python's `csv` the batches that hold anything else.

    Arrow's own streaming is no use here: its threads abort the process if they outlive a Python callback.
    """

    path: Path
    encoding: str
    ready: bool  # whether the bytes need neither decoding nor other line ends
    separator: str
    width: int
    numeric: set[int] = field(default_factory=set)

    def batches(self, skip: int) -> Iterator[Batch]:
        line = skip + 1
        try:
            with ThreadPoolExecutor(WORKERS) as pool:
                jobs = (
                    (piece, pool.submit(self.regular, piece, set(self.numeric)))
                    for piece in self.pieces(skip)
                )
                ahead = deque(islice(jobs, WORKERS))
                while ahead:
                    piece, job = ahead.popleft()
                    ahead.extend(islice(jobs, 1))
                    if columns := job.result():
                        yield Batch(np.arange(line, line := line + len(columns[0])), columns)
                    else:
                        yield self.irregular(piece.decode(), line)
                        line += piece.count(b"\n")
        except (UnicodeError, csv.Error) as error:
            raise InputError(
                f"{self.path} cannot be read after line {line}: {error}. "
                "Look for a quote that is never closed, or check --encoding."
            ) from None

    def pieces(self, skip: int) -> Iterator[bytes]:
        """The file as UTF-8, in pieces that end with a line, and not inside a quoted cell."""

        def utf8(text: str | bytes) -> bytes:
            return text.encode() if isinstance(text, str) else text

        with self.path.open("rb") if self.ready else self.path.open(encoding=self.encoding) as file:
            for _ in range(skip):
                file.readline()
            size = max(BATCH_SIZE, 8 * self.width * BATCH_ROWS)
            while piece := utf8(file.read(size)) + utf8(file.readline()):
                for _ in range(CELL_LINES if b'"' in piece and piece.count(b'"') % 2 else 0):
                    piece += (more := utf8(file.readline()))
                    if more.count(b'"') % 2:
                        break
                yield piece.removeprefix(codecs.BOM_UTF8)

    def regular(self, piece: bytes, numeric: set[int]) -> list[pa.Array] | None:
        """The columns, if every line is one row of the right width."""
        if self.separator == " ":
            return None
        data = pa.array([piece], pa.large_binary()).buffers()[2]  # a copy that Arrow's threads may keep
        names = [str(i) for i in range(self.width)]
        types = {name: pa.float64() if i in numeric else pa.string() for i, name in enumerate(names)}
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(data),
                arrow_csv.ReadOptions(use_threads=False, block_size=data.size + 1, column_names=names),
                arrow_csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False),
                arrow_csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True),
            )
        except pa.ArrowInvalid:
            return self.regular(piece, set()) if numeric else None
        if b'"' in piece and len(table) != piece.count(b"\n") + (not piece.endswith(b"\n")):
            return None
        return [cells.chunk(0) for cells in table.combine_chunks().columns]

    def irregular(self, text: str, line: int) -> Batch:
        lines, rows = [], []
        for above, row in _rows(text, self.separator):
            place = f"{self.path}, line {line + above}"
            if any("\n" in cell and cell.count(self.separator) >= self.width - 1 for cell in row):
                raise InputError(f"{place}: a quote is never closed. Remove or close it.")
            if len(row) < self.width or any(map(str.strip, row[self.width :])):
                if any(map(is_value, row)) and not row[0].startswith("#"):
                    raise InputError(
                        f"{place}: {counted(len(row), 'field')} where the other rows have {self.width}, in "
                        f"{self.separator.join(row)[:60]!r}. Mend the line, or copy a cut-off file again."
                    )
                row = [""] * self.width  # a comment or a footer
            lines.append(line + above)
            rows.append(row)
        columns = [pa.array([row[i] or None for row in rows], pa.string()) for i in range(self.width)]
        return Batch(np.array(lines), columns)

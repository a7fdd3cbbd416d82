"""Delimited text, read in batches of cells."""

import codecs
import csv
import io
import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from charset_normalizer import from_bytes
from pyarrow import csv as arrow_csv

from jaxfault.data.header import TOP, Header, find_header, find_separator, is_value
from jaxfault.data.names import counted, tidy
from jaxfault.data.sheet import Batch, Sheet
from jaxfault.errors import InputError

BATCH_SIZE = 1 << 22  # bytes
BATCH_ROWS = 500  # and about this many rows at least, or a wide table would spend its time on calls
WORKERS = min(os.cpu_count() or 1, 4)  # more would only wait for the thread that reads
CELL_LINES = 100  # a quoted cell may span this many lines
TELLING_BLOCKS = 256  # of 64 kB, from which the encoding is judged
NOT_ASCII = bytes(range(128, 256))  # a sample that ends in these may end in half a character
NO_ROW = "no row of readings"  # such as a footer


class Layout(NamedTuple):
    separator: str
    header: Header
    skip: int  # lines above the first row of data
    width: int


def open_text(path: Path, encoding: str | None, tolerant: bool = False) -> Sheet:
    encoding = encoding or _encoding(path, path.stat().st_size, path.stat().st_ctime_ns)
    try:
        with path.open(encoding=encoding) as file:
            lines = [line.lstrip("\ufeff") for line in islice(file, TOP)]
            ready = codecs.lookup(encoding).name == "utf-8" and file.newlines in ("\n", "\r\n")
        separator, header, skip, width = find_layout(str(path), lines)
    except (UnicodeError, csv.Error) as error:
        raise InputError(f"{path} is not a table of {encoding} text: {error}. Check --encoding.") from None
    reader = _Reader(path, encoding, ready, separator, width, tolerant)
    sheet = Sheet.under(header, str(path), width, reader.batches(skip), "line")
    sheet.numeric = reader.numeric
    sheet.rough_rows = path.stat().st_size * len(lines[skip:]) // len("".join(lines[skip:]).encode(encoding))
    return sheet


def find_layout(name: str, lines: Sequence[str]) -> Layout:
    """From the first lines of a text, each with its line end."""
    separator = find_separator(lines)
    numbered = list(split_rows("".join(lines), separator))
    rows = [row for _, row in numbered]
    header = find_header(name, rows)
    skip, data = numbered[header.first_row][0], [row for row in rows[header.first_row :] if any(row)]
    widths = [len(row) for row in data]
    width, names = max(widths, key=widths.count), header.names
    if names and any(any(row[len(names) :]) for row in data if len(row) == width):
        if width != len(names) + 1 or any(row[0] != str(i) for i, row in enumerate(data, 1)):
            raise InputError(
                f"{name}, line {skip + 1}: the rows have {width} fields but the header has {len(names)}. "
                "Name every column, and with decimal commas separate the fields by semicolons."
            )
        header = header._replace(names=["", *names])  # R writes no field above its row numbers
    return Layout(separator, header, skip, width)


@lru_cache(maxsize=1)  # a file is opened once to recognise it, and again to read it
def _encoding(path: Path, *_version: int) -> str:
    with path.open("rb") as file:
        blocks = iter(lambda: file.read(1 << 16), b"")
        # ASCII says nothing about the encoding, and a gigabyte of it would take three to examine.
        telling = (block for i, block in enumerate(blocks) if i == 0 or not block.isascii())
        sample = b"".join(islice(telling, TELLING_BLOCKS))
    return encoding_of(str(path), sample if len(sample) < TELLING_BLOCKS << 16 else sample.rstrip(NOT_ASCII))


def encoding_of(name: str, sample: bytes) -> str:
    match = from_bytes(sample, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if match is None:
        raise InputError(
            f"{name} is not UTF-8, UTF-16 or cp1252 text. Name its encoding with --encoding, "
            "or save it as CSV, Excel or Parquet."
        )
    return match.encoding


def as_batch(rows: Iterable[tuple[int, list[str]]], separator: str, width: int) -> Batch:
    """Numbered rows as columns. A row of another width is left blank and, unless a comment, is `broken`."""
    lines: list[int] = []
    table, broken = [], {}
    for line, row in rows:
        if len(row) < width or any(map(str.strip, row[width:])):
            if any(map(str.strip, row)) and not row[0].startswith("#"):
                found = f"{counted(len(row), 'field')} where the other rows have {width}"
                broken[len(lines)] = (
                    f"{found}, in {separator.join(row)[:60]!r}" if any(map(is_value, row)) else NO_ROW
                )
            row = [""] * width
        lines.append(line)
        table.append(row)
    cells, size = pa.array([row[i] or None for i in range(width) for row in table], pa.string()), len(lines)
    return Batch(np.array(lines), [cells.slice(i * size, size) for i in range(width)], broken)


def split_rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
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
    tolerant: bool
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
        rows = [(line + above, row) for above, row in split_rows(text, self.separator)]
        for number, row in rows:
            if any("\n" in cell and cell.count(self.separator) >= self.width - 1 for cell in row):
                raise InputError(f"{self.path}, line {number}: a quote is never closed. Remove or close it.")
        batch = as_batch(rows, self.separator, self.width)
        for at, reason in batch.broken.items():
            if not self.tolerant and reason != NO_ROW:
                place = f"{self.path}, line {batch.lines[at]}"
                raise InputError(f"{place}: {reason}. Mend the line, or copy a cut-off file again.")
        return batch

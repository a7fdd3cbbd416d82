"""Delimited text, from a file or a pipe, in batches of cells."""

import codecs
import csv
import os
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from jaxfault.data.files.layout import TOP, Header, NoTable, find_header, find_separator, is_value
from jaxfault.data.files.sheet import Batch, NoRow, Sheet
from jaxfault.data.options import ReadOptions
from jaxfault.errors import InputError
from jaxfault.text import counted

FIRST_BYTES, BATCH_BYTES = 1 << 18, 1 << 22
BATCH_ROWS = 500  # about this many at least, or a wide table would spend its time on calls
WORKERS = min(os.cpu_count() or 1, 4)  # more would only wait for the thread that reads
LONGEST_LINE = 1 << 22  # bytes; the rest of a longer one is dropped, which breaks that line alone
CELL_LINES = 100  # a quoted cell may span this many lines
PATIENCE = 6  # rows of numbers in a stream under a header that is not the one expected
RULER = re.compile(r" *-{2,}( +-+)+ *")
# In aligned text, a date and the time of day after it are one cell, and so are their names.
ALIGNED_CELL = re.compile(
    r'(?i)"([^"]*)"|((?:\d+[-/.]\w+[-/.]\d+ +)?\d+:\d\d\S*(?: [AP]M\b)?|date +time\b|\S+)'
)

Row = tuple[int, list[str] | None]  # the number of lines above it, and its cells unless a quote stays open


def open_file(name: str, open_stream: Callable[[], Any], size: int, options: ReadOptions) -> Sheet:
    def pieces(batch_bytes: int = FIRST_BYTES) -> Iterator[bytes]:
        with open_stream() as stream:
            sizes = chain([FIRST_BYTES], iter(lambda: batch_bytes, None))
            yield from _whole_lines(lambda: stream.read(next(sizes)), options.encoding)

    wanted = TOP + (options.header_row or 0)
    lines = list(islice((line for piece in pieces() for line in _lines(piece)), wanted))
    header, splitter = _find_table(name, lines, options)
    batch_bytes = max(BATCH_BYTES, 8 * splitter.width * BATCH_ROWS)
    sheet = Sheet(name, header, lambda: splitter.batches(pieces(batch_bytes), WORKERS), "line")
    sheet.numeric, rows = splitter.numeric, lines[splitter.skip :]
    sheet.rough_rows = size * len(rows) // (sum(map(len, rows)) + len(rows))
    return sheet


def open_pipe(name: str, stream: Any, options: ReadOptions, is_expected: Callable[[Header], bool]) -> Sheet:
    """Returns with the first row of data. So early a title can pass for a table, hence `is_expected`."""
    pieces, taken = _whole_lines(lambda: stream.read1(FIRST_BYTES), options.encoding), b""
    found, error = None, InputError(f"{name} is empty. Send a line of column names, then the rows.")
    for piece in pieces:
        lines = _lines(taken := taken + piece)[: TOP + (options.header_row or 0)]
        try:
            found = _find_table(name, lines, options)
        except NoTable as failure:
            found, error = None, failure
        if len(lines) >= TOP + (options.header_row or 0) or (
            found and (is_expected(found[0]) or len(lines) - found[1].skip >= PATIENCE)
        ):
            break
    if not found:
        raise error
    header, splitter = found
    # The first row may be the one that is cut off.
    splitter.least = max((i for i, column in enumerate(header.names, 1) if column), default=0)
    splitter.least -= header.names[splitter.least - 1].lower() == "comment"
    batches = splitter.batches(chain([taken], pieces), 0)
    return Sheet(name, header, lambda: batches, "line", live=True)


def as_batch(rows: Sequence[Row], width: int, least: int) -> Batch:
    """Rows as columns. One with too few or too many fields is left blank and, unless a comment, is marked."""
    table, problems = [], dict[int, str]()
    for at, (_, row) in enumerate(rows):
        if row is None:
            row, problems[at] = [], "a quote is never closed"
        elif len(row) < least or any(map(str.strip, row[width:])):
            # A summary such as "Rows,120" is much shorter than a row, and starts with a word.
            is_summary = 2 * len(row) <= least and not is_value(row[0])
            if any(map(is_value, row)) and not is_summary and not row[0].startswith("#"):
                found = f"{counted(len(row), 'field')} where the other rows have {least}"
                problems[at] = f"{found}, in {','.join(row)[:60]!r}"
            elif any(map(str.strip, row)) and not row[0].startswith("#"):
                problems[at] = NoRow("no row of readings")
            row = []
        table.append(row + [""] * (width - len(row)))
    cells, size = pa.array([row[i] or None for i in range(width) for row in table], pa.string()), len(rows)
    lines = np.array([line for line, _ in rows], int)
    return Batch(lines, [cells.slice(i * size, size) for i in range(width)], problems)


@dataclass
class _Splitter:
    """Arrow splits regular lines quickly, and Python the pieces that hold anything else.

    Arrow's own streaming is no use here: its threads abort the process if they outlive a Python callback.
    """

    separator: str
    starts: Sequence[int] = ()  # of aligned columns, where a line of dashes shows them
    skip: int = 0  # lines above the first row of data
    width: int = 0
    least: int = 0  # fields in a row, which may leave off the last columns
    numeric: set[int] = field(default_factory=set)

    def batches(self, pieces: Iterator[bytes], workers: int) -> Iterator[Batch]:
        line, open_lines = self.skip + 1, list[str]()
        for piece, columns in self._split_ahead(_without_lines(pieces, self.skip), workers):
            if columns and not open_lines:
                yield Batch(np.arange(line, line := line + len(columns[0])), columns)
                continue
            lines = open_lines + _lines(piece)
            rows, used = self.rows(lines, line, final=not piece)
            line, open_lines = line + used, lines[used:]
            if rows:
                yield as_batch(rows, self.width, self.least)

    def rows(self, lines: Sequence[str], first: int = 0, final: bool = True) -> tuple[list[Row], int]:
        """The rows, and how many lines they take. A quoted cell goes on until a line is a row of its own."""
        rows, start = list[Row](), 0
        while start < len(lines):
            stop, cells = start + 1, self._cells(lines[start])
            while (
                cells is None and stop < min(len(lines), start + CELL_LINES) and not self._is_row(lines[stop])
            ):
                cells = self._cells("\n".join(lines[start : (stop := stop + 1)]))
            if cells is None and stop == len(lines) and not final:
                break
            rows.append((first + start, cells))
            start = start + 1 if cells is None else stop
        return rows, start

    def _cells(self, line: str) -> list[str] | None:
        if self.starts:
            return [line[a:b].strip() for a, b in zip(self.starts, [*self.starts[1:], None], strict=True)]
        if self.separator == " ":
            return [quoted or plain for quoted, plain in ALIGNED_CELL.findall(line)] or [""]
        if '"' not in line:
            return line.split(self.separator)
        try:
            cells = next(csv.reader([f"{line}\n"], delimiter=self.separator, skipinitialspace=True))
        except csv.Error:
            return None
        return None if cells[-1].endswith("\n") and not line.rstrip().endswith('\n"') else cells

    def _is_row(self, line: str) -> bool:
        cells = line.split(self.separator)
        return not line.count('"') % 2 and sum(is_value(cell) for cell in cells) > 1

    def _split_ahead(self, pieces: Iterator[bytes], workers: int) -> Iterator[tuple[bytes, list | None]]:
        """Each piece with its columns if it is regular, and at the end an empty piece."""
        # The first piece is often all that is asked for, and a stream must not be read ahead.
        for piece in islice(pieces, 1 if workers else None):
            yield piece, self._regular(piece, self.numeric)
        with ThreadPoolExecutor(workers or 1) as pool:
            jobs = ((piece, pool.submit(self._regular, piece, set(self.numeric))) for piece in pieces)
            ahead = deque(islice(jobs, workers))
            while ahead:
                piece, job = ahead.popleft()
                ahead.extend(islice(jobs, 1))
                yield piece, job.result()
        yield b"", None

    def _regular(self, piece: bytes, numeric: set[int]) -> list[pa.Array] | None:
        """The columns, if every line is one row of the right width. Python is quicker for a few lines."""
        if (
            self.separator == " "
            or len(piece) < 100 * self.least
            or (b'"' in piece and piece.count(b'"') % 2)
        ):
            return None
        data = pa.array([piece], pa.large_binary()).buffers()[2]  # a copy that Arrow's threads may keep
        names = [str(i) for i in range(self.least)]
        types = {name: pa.float64() if i in numeric else pa.string() for i, name in enumerate(names)}
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(data),
                arrow_csv.ReadOptions(use_threads=False, block_size=data.size + 1, column_names=names),
                arrow_csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False),
                arrow_csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True),
            )
        except pa.ArrowInvalid:
            return self._regular(piece, set()) if numeric else None
        if b'"' in piece and len(table) != piece.count(b"\n"):
            return None
        absent = [pa.nulls(len(table), pa.string())] * (self.width - self.least)
        return [cells.chunk(0) for cells in table.combine_chunks().columns][: self.width] + absent


def _find_table(name: str, lines: list[str], options: ReadOptions) -> tuple[Header, _Splitter]:
    if ruler := next(filter(RULER.fullmatch, lines), None):
        splitter = _Splitter(" ", [0, *[dashes.start() for dashes in re.finditer("-+", ruler)][1:]])
    else:
        splitter = _Splitter(
            find_separator(
                [line[:100_000].replace('"', "") if line.count('"') % 2 else line[:100_000] for line in lines]
            )
        )
    numbered = [
        (line, cells or lines[line].replace('"', "").split(splitter.separator))
        for line, cells in splitter.rows(lines)[0]
    ]
    rows = [cells for _, cells in numbered]
    given = options.header_row and sum(line < options.header_row for line, _ in numbered)
    widest = max(map(len, rows), default=0)
    header = find_header(name, rows, widest, None if given is None else given - 1)
    data = [row for row in rows[header.first_row :] if any(map(is_value, row))]
    widths = [len(row) for row in data]
    least, names = max(widths, key=widths.count), header.names
    named = least if header.numbered else max(i for i, own in enumerate(["x", *names]) if own)
    if names[0] == "#" and splitter.separator == " " and named > least:  # as NumPy writes a header
        names, named = [*names[1:], ""], named - 1
    if (
        not header.numbered
        and all(len(row) < least for row in rows[: header.first_row])
        and any(any(row[named:]) for row in data if len(row) == least)
    ):
        if least != named + 1 or any(row[0] != str(i) for i, row in enumerate(data, 1)):
            raise NoTable(
                f"{name}, line {numbered[header.first_row][0] + 1}: the rows have {least} fields but the "
                f"header has {named}. Name every column, and with decimal commas separate the fields by "
                "semicolons. If another line is the header, give its number as --header-row."
            )
        names = ["", *names]  # R writes no field above its row numbers
    splitter.skip, splitter.least, splitter.width = numbered[header.first_row][0], least, max(least, named)
    return header._replace(names=names[: splitter.width]), splitter


def _whole_lines(read: Callable[[], bytes], encoding: str | None) -> Iterator[bytes]:
    """Text as UTF-8, in pieces that end with a line, as soon as there are any."""
    data, rest, had_return = read(), b"", False
    encoding = encoding or ("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else None)
    decoder = encoding and codecs.getincrementaldecoder(encoding)("replace")
    while data or rest:
        piece = (decoder.decode(data).encode() if decoder else data) if data else b"\n"
        piece, had_return = (
            piece.removeprefix(b"\n" * had_return),
            piece.endswith(b"\r") if piece else had_return,
        )
        if b"\r" in piece:
            piece = piece.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        end = piece.rfind(b"\n") + 1
        if end:
            yield _as_utf8(b"".join([rest, memoryview(piece)[:end]]).removeprefix(codecs.BOM_UTF8))
        rest = piece[end:] if end else (rest + piece)[:LONGEST_LINE]
        data = data and read()


def _as_utf8(piece: bytes) -> bytes:
    if piece.isascii():
        return piece
    from bs4 import UnicodeDammit  # slow to import

    return str(UnicodeDammit(piece, known_definite_encodings=["utf-8", "cp1252"]).unicode_markup).encode()


def _lines(piece: bytes) -> list[str]:
    return piece.decode().split("\n")[:-1]


def _without_lines(pieces: Iterator[bytes], count: int) -> Iterator[bytes]:
    for piece in pieces:
        *skipped, piece = piece.split(b"\n", count) if count else [piece]
        count -= len(skipped)
        if piece:
            yield piece

"""A stream of text, such as standard input, as a sheet whose batches are the lines that have arrived."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterator
from itertools import chain

from jaxfault.data.header import TOP, Header, is_value
from jaxfault.data.sheet import Batch, Sheet
from jaxfault.data.text import NOT_ASCII, Layout, as_batch, encoding_of, find_layout, split_rows
from jaxfault.errors import InputError

READ_BYTES = 1 << 18
LONGEST_LINE = 1 << 22  # characters; the rest of a longer one is dropped, which breaks that line alone
PATIENCE = 6  # rows of numbers under a header that is not the one expected


def open_live(
    stream: io.BufferedIOBase, name: str, encoding: str | None, is_expected: Callable[[Header], bool]
) -> Sheet:
    """Returns with the first row of data. So early a title can pass for a table, hence `is_expected`."""
    arrivals = _arrivals(stream, name, encoding)
    lines: list[str] = []
    found: Layout | InputError = InputError(f"{name} is empty. Send a line of column names, then the rows.")
    for more in arrivals:
        lines += more
        try:
            found = find_layout(name, list(map(_closed, lines[:TOP])))
        except (InputError, csv.Error) as error:
            found = InputError(str(error))
        if len(lines) >= TOP or (
            isinstance(found, Layout) and (is_expected(found.header) or len(lines) - found.skip >= PATIENCE)
        ):
            break
    if isinstance(found, InputError):
        raise found
    separator, header, skip, width = found
    # The first row may be the one that is cut off.
    width = max((i for i, column in enumerate(header.names, 1) if column), default=width)

    def split(line: str) -> list[str]:
        try:
            return next(split_rows(line.rstrip("\n"), separator), (0, []))[1]
        except csv.Error:
            return [line]

    def batches(number: int = skip + 1) -> Iterator[Batch]:
        for arrived in chain([lines[skip:]], arrivals):
            yield as_batch(enumerate(map(split, arrived), number), separator, width)
            number += len(arrived)

    return Sheet.under(header, name, width, batches(), "line")


def _closed(line: str) -> str:
    """A quote that a row of readings never closes must not swallow the rows after it."""
    is_open = line.count('"') % 2 and any(map(is_value, re.split(r'[",;|\t\n]', line)))
    return line.replace('"', "") if is_open else line


def _arrivals(stream: io.BufferedIOBase, name: str, encoding: str | None) -> Iterator[list[str]]:
    """Whole lines, as soon as there are any."""
    piece, rest = stream.read1(READ_BYTES), ""
    decoder = codecs.getincrementaldecoder(encoding or encoding_of(name, piece.rstrip(NOT_ASCII)))("replace")
    text = io.IncrementalNewlineDecoder(decoder, translate=True)
    while True:
        *lines, rest = (rest[:LONGEST_LINE] + text.decode(piece, final=not piece)).split("\n")
        lines += [rest] * bool(rest and not piece)
        if lines:
            yield [line.lstrip("\ufeff") + "\n" for line in lines]
        if not piece:
            return
        piece = stream.read1(READ_BYTES)

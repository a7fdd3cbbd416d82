"""Finding the table in a sheet: its separator, its header and its first row of data."""

import csv
import re
from collections.abc import Sequence
from typing import NamedTuple

from jaxfault.data.names import ROLE_NAMES, bare, tidy
from jaxfault.data.numbers import readings_of
from jaxfault.errors import InputError

# Months by name and years by their width, so that a tag such as 21-TIC-101 is no date.
MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    "|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?|mrz|mai|okt|dez)"
)
DAY_OR_YEAR = r"(?:\d{4}|\d\d?)"
DATE = re.compile(
    rf"(?i){DAY_OR_YEAR}([-/. ])(\d\d?|{MONTH})\1{DAY_OR_YEAR}(?!\d)|{MONTH} \d\d?,? \d{{4}}|\d+:\d\d\b"
)
UNIT_CELL = re.compile(
    r"(?i)[(\[].*[)\]]|[-%]|(deg ?|°)[cfk]?|m?bar[ag]?|[hkm]?pa|psi[ag]?|rpm|hz|ppm|kg"
    r"|[cm]?m|[km]?[avw]|\w{1,3}/\w{1,3}"
)
KNOWN_NAMES = {name for names in ROLE_NAMES.values() for name in names} | {"sample"}
TOP = 200  # rows in which the header is looked for


class Header(NamedTuple):
    names: list[str]  # empty where the table has no header
    units: list[str]
    first_row: int  # the position of the first row of data
    skipped: int  # rows of titles and units


def is_value(cell: str) -> bool:
    """Whether a cell holds a number or a date, as no column name does."""
    return bool(readings_of(cell) or DATE.match(cell.strip()))


def find_separator(lines: Sequence[str]) -> str:
    """The separator that makes the most values of the last lines. A space stands for aligned columns."""
    lines = [line for line in lines if re.search(r"\w", line)][-20:]

    def values(separator: str) -> tuple[int, int]:
        rows = [row for row in csv.reader(lines, delimiter=separator, skipinitialspace=True) if len(row) > 1]
        if 2 * len(rows) <= len(lines):
            return 0, 0
        # A date matches by its start, so one with the rest of the line stuck to it counts once at most.
        return sum(is_value(cell) for row in rows for cell in row), sum(map(len, rows))

    best = max("\t;|,", key=values)
    aligned = all(len(cells := line.split()) > 1 and any(map(readings_of, cells)) for line in lines[-3:])
    return best if values(best)[1] else " " if aligned else ","


def find_header(name: str, rows: Sequence[Sequence[str]]) -> Header:
    """The header is the fullest row of names above the data; titles stand above it and units below."""
    rows = rows[:TOP]
    filled = [[cell for cell in row if cell.strip()] for row in rows]
    width = max(map(len, filled[len(filled) // 2 :]), default=0)
    scores: dict[int, int] = {}
    for i, cells in enumerate(filled):
        values = [cell for cell in cells if is_value(cell)]
        known = any(bare(cell) in KNOWN_NAMES for cell in cells)
        # Sensors may be named by number, beside a known name or counting from 0 as pandas writes them.
        counting = len(cells) > 1 and cells == [str(n) for n in range(len(cells))]
        numbered = (known or counting) and all(cell.strip().isdigit() for cell in values)
        if not values or (numbered and len(cells) >= width - 1 and not any(scores.values())):
            scores[i] = len(set(cells)) + known if 2 * len(cells) >= width and cells else 0
        elif len(cells) >= width:
            break

    at = max(scores, key=scores.__getitem__) if any(scores.values()) else -1
    if scores.get(at - 1) and _are_units(rows[at], rows[at - 1]):
        at -= 1
    first = next((i for i in range(at + 1, len(rows)) if any(map(is_value, filled[i]))), len(rows))
    if first == len(rows):
        raise InputError(
            f"{name} has no row with numbers{f' among its first {TOP}' * (first == TOP)}. "
            "A table needs a row of column names, then a row for each sample."
        )
    names = [tidy(cell) for cell in rows[at]] if at >= 0 else []
    units = [tidy(cell) for cell in rows[at + 1]] if 0 <= at < first - 1 else []
    for i, (own, below) in enumerate(zip(names, units, strict=False)):
        if not own and bare(below) in KNOWN_NAMES:  # "Timestamp" may stand in the units row
            names[i], units[i] = below, ""
    return Header(names, units, first, sum(map(bool, filled[:first])) - bool(names))


def _are_units(row: Sequence[str], above: Sequence[str]) -> bool:
    """Whether most cells are units, each under a name of its own."""
    pairs = [(tidy(cell), tidy(name)) for cell, name in zip(row, above, strict=False)]
    pairs = [(cell, name) for cell, name in pairs if cell and bare(cell) not in KNOWN_NAMES]
    named = len({name for _, name in pairs if name}) == len(pairs)
    return named and 2 * sum(bool(UNIT_CELL.fullmatch(cell)) for cell, _ in pairs) > len(pairs)

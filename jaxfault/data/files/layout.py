"""Finding the table in a sheet: its separator, its header and its first row of data."""

import csv
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from jaxfault.data.parse.numbers import readings_of
from jaxfault.data.parse.stamps import is_stamp
from jaxfault.errors import InputError
from jaxfault.text import ROLE_NAMES, bare, tidy

UNIT_CELL = re.compile(
    r"(?i)[(\[].*[)\]]|[-%]|(deg ?|°)[cfk]?|m?bar[ag]?|[hkm]?pa|psi[ag]?|rpm|hz|ppm|kg"
    r"|[cm]?m|[km]?[avw]|\w{1,3}/\w{1,3}"
)
KNOWN_NAMES = {name for names in ROLE_NAMES.values() for name in names} | {"sample"}
TOP = 300  # rows in which the header is looked for


class NoTable(InputError):
    """A file is something else than a table of numbers."""


class Header(NamedTuple):
    names: list[str]  # "" where a column has no name
    units: Sequence[str] = ()
    above: Sequence[str] = ()  # the row over the names, which may name their tags
    title: str = ""  # all that stands over the data, which may state a time zone
    first_row: int = 0  # the position of the first row of data
    skipped: int = 0  # rows of titles and units
    numbered: bool = False  # the table has no names of its own


def is_value(cell: str) -> bool:
    """Whether a cell holds a number or a date, as no column name does."""
    return bool(readings_of(cell) or is_stamp(cell))


def find_separator(lines: Sequence[str]) -> str:
    """The separator of the last lines. A space stands for aligned columns."""
    lines = [line for line in lines if re.search(r"\d", line) and line[0] != "#"][-20:] or lines

    def splits(separator: str, least_values: int) -> bool:
        # A short table may have fewer rows than its title has lines.
        some = lines if len(lines) == 20 else lines[len(lines) // 2 :]
        rows = [row for row in csv.reader(some, delimiter=separator, skipinitialspace=True) if len(row) > 1]
        values = [sum(is_value(cell) and not cell.endswith(",") for cell in row) for row in rows]
        return 2 * sum(count >= least_values for count in values) > len(some)

    aligned = all(len(cells := line.split()) > 1 and any(map(readings_of, cells)) for line in lines[-3:])
    # The comma comes last, since it also stands inside numbers.
    found = (separator for separator in "\t;|," if splits(separator, 1))
    if aligned:  # then commas are only decimal marks, unless they part whole numbers too
        found = (s for s in found if s != "," or not all(map(is_value, lines[-1].split())))
    return next(found, " " if aligned else next((s for s in "\t;|" if splits(s, 0)), ","))


def find_header(name: str, rows: Sequence[Sequence[str]], width: int, given: int | None) -> Header:
    """`given` is the position of the header, if the user knows it, or -1 if there is none."""
    # Unlike a title such as "Tags,2", a row of data has a value in the column of dates, or else of numbers.
    last = rows[len(rows) // 2 :][-20:]
    columns = [[row[i] for row in last if row[i:] and row[i].strip()] for i in range(width)]

    def first_mostly(test: Callable[[str], bool]) -> int | None:
        return next((i for i, own in enumerate(columns) if 2 * sum(map(test, own)) > len(own)), None)

    lead = first_mostly(is_value) or 0 if (dated := first_mostly(is_stamp)) is None else dated
    leads = ["".join(row[lead : lead + 1]).strip() for row in rows]
    # The columns may change their order further down, after a second header.
    full = [any(map(is_stamp, row)) and 2 * sum(map(is_value, row)) > width for row in rows]
    titled = [bool(cell) and not is_value(cell) and not own for cell, own in zip(leads, full, strict=True)]
    at = _row_of_names(rows, titled) if given is None else given
    # A first time that is garbled is refused later, and not passed over here.
    is_note = [
        dated is not None and own and not re.search(r"\d:\d", x) for own, x in zip(titled, leads, strict=True)
    ]
    data = (i for i in range(at + 1, len(rows)) if any(map(is_value, rows[i])) and not is_note[i])
    if (first := next(data, None)) is None:
        raise NoTable(
            f"{name} has no row with numbers{f' among its first {TOP}' * (len(rows) >= TOP)}. A table needs "
            "a row of column names, then a row for each sample. --header-row says where the names stand."
        )

    def row(position: int, exists: bool) -> list[str]:
        return [*map(tidy, rows[position] if exists else ()), *[""] * width][:width]

    names, units = row(at, at >= 0), row(at + 1, 0 <= at < first - 1)
    for i, (own, below) in enumerate(zip(names, units, strict=True)):
        if not own and bare(below) in KNOWN_NAMES:  # "Timestamp" may stand in the units row
            names[i], units[i] = below, ""
    title = "\n".join(" ".join(cells) for cells in rows[: max(at, 0)])
    skipped = sum(any(map(str.strip, cells)) for cells in rows[:first]) - (at >= 0)
    names = names if at >= 0 else [f"column {i + 1}" for i in range(width)]
    return Header(names, units, row(at - 1, at > 0), title, first, skipped, at < 0)


def _row_of_names(rows: Sequence[Sequence[str]], titled: Sequence[bool]) -> int:
    """The fullest row of names above the data; titles stand above it and units below. -1 if there is none."""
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
        elif len(cells) >= width and not titled[i]:
            break
    at = max(scores, key=scores.__getitem__) if any(scores.values()) else -1
    return at - 1 if scores.get(at - 1) and _are_units(rows[at], rows[at - 1]) else at


def _are_units(row: Sequence[str], above: Sequence[str]) -> bool:
    """Whether most cells are units, each under a name of its own."""
    pairs = [(tidy(cell), tidy(name)) for cell, name in zip(row, above, strict=False)]
    pairs = [(cell, name) for cell, name in pairs if cell and bare(cell) not in KNOWN_NAMES]
    named = len({name for _, name in pairs if name}) == len(pairs)
    return named and 2 * sum(bool(UNIT_CELL.fullmatch(cell)) for cell, _ in pairs) > len(pairs)

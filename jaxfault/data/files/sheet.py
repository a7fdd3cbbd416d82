"""What every kind of file is first read as: named columns, whose cells come in batches."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Int

from jaxfault.data.files.layout import Header, is_value
from jaxfault.data.parse.numbers import is_text
from jaxfault.errors import InputError
from jaxfault.text import UNIT, counted, folded, some

SAMPLE_ROWS = 1000  # from which a sheet's schema is inferred


class NoRow(str):
    """Why a line, such as a footer, is no row of readings. A damaged row's problem is plain text."""


class Batch(NamedTuple):
    lines: Int[np.ndarray, " row"]  # where each row stands in its file
    columns: list[pa.Array]
    problems: Mapping[int, str] = {}  # rows that were left blank, and why

    def part(self, start: int, stop: int) -> "Batch":
        problems = {row - start: why for row, why in self.problems.items() if start <= row < stop}
        return Batch(self.lines[start:stop], [cells[start:stop] for cells in self.columns], problems)


@dataclass(eq=False)
class Sheet:
    """A table whose cells are not yet understood."""

    name: str
    header: Header
    read: Callable[[], Iterator[Batch]]  # from the first row, or for a stream from where it stands
    line_word: str = "row"
    rough_rows: int = 0  # to size the readings' array before they are read
    live: bool = False
    notes: list[str] = field(default_factory=list)  # what was assumed or passed over
    numeric: set[int] = field(default_factory=set)  # columns whose later batches may come as numbers

    def __post_init__(self) -> None:
        if self.header.skipped:
            self.notes.append(f"Passed over {counted(self.header.skipped, 'title or units row')}")
        if self.header.numbered:
            self.notes.append("Found no header, and numbered the columns")

    @property
    def columns(self) -> list[str]:
        return self.header.names

    def place(self, line: int) -> str:
        return f"{self.name}, {self.line_word} {line}"

    def heading(self, column: int) -> str:
        """A column's name, with the unit that stands under it."""
        name, units = self.columns[column], self.header.units
        unit = units[column].strip("()[]") if units else ""
        return f"{name} ({unit})" if unit and not UNIT.search(name) else name

    def batches(self, *, tolerant: bool = False) -> Iterator[Batch]:
        """The columns follow each new header of joined exports. Damaged rows are refused or marked."""
        names = [folded(name) for name in self.columns]
        order = list(range(len(names)))
        for batch in self.read():
            start = 0
            for stop, following in [*self._headers(batch, names), (len(batch.lines), order)]:
                if stop > start:
                    part = batch if stop - start == len(batch.lines) else batch.part(start, stop)
                    for row, why in () if tolerant else part.problems.items():
                        if not isinstance(why, NoRow):
                            place = self.place(part.lines[row])
                            raise InputError(f"{place}: {why}. Mend the line, or copy a cut-off file again.")
                    yield part._replace(columns=[part.columns[i] for i in order])
                start, order = stop + 1, following if stop < len(batch.lines) else order

    def head(self, rows: int = SAMPLE_ROWS) -> Batch:
        """A sample of the first rows. A stream waits for so many, and gives them again later."""
        read, taken = self.read(), list[Batch]()
        while sum(len(batch.lines) for batch in taken) < rows and (batch := next(read, None)):
            taken.append(batch)
        if self.live:
            self.read = lambda: chain(taken, read)
        sample = Sheet(self.name, self.header, lambda: iter(taken), self.line_word).batches(tolerant=True)
        if not (parts := list(sample)):
            raise InputError(f"{self.name} has no rows. A table needs a row for each sample.")
        columns = [alike(cells) for cells in zip(*(part.columns for part in parts), strict=True)]
        return Batch(np.concatenate([part.lines for part in parts]), columns).part(0, SAMPLE_ROWS)

    def _headers(self, batch: Batch, names: list[str]) -> Iterator[tuple[int, list[int]]]:
        """The rows that are a header again, each with where our columns stand under it."""
        first = next((i for i, name in enumerate(names) if name), 0)
        if self.header.numbered or not is_text(cells := batch.columns[first]):
            return
        known = pa.array([*names, *(name.lower() for name in self.columns)], cells.type)
        found = pc.is_in(pc.utf8_lower(pc.utf8_trim(cells, ' \ufeff"')), known)
        for row in np.flatnonzero(found.to_numpy(zero_copy_only=False)).tolist():
            theirs = [folded(str(cells[row].as_py() or "")).strip('"') for cells in batch.columns]
            if Counter(theirs) == Counter(names):
                order = np.empty(len(names), int)
                order[np.argsort(names, kind="stable")] = np.argsort(theirs, kind="stable")
                yield row, order.tolist()
            elif sum(map(bool, theirs)) >= sum(map(bool, names)) > 1 and not any(map(is_value, theirs)):
                raise InputError(
                    f"{self.place(batch.lines[row])} is a second header, with other columns: {some(theirs)}. "
                    "Give both parts the same columns."
                )


def alike(columns: Sequence[pa.Array]) -> pa.Array:
    """Columns end to end, as text unless they share a type."""
    if len({cells.type for cells in columns}) > 1:
        columns = [cells.cast(pa.string()) for cells in columns]
    return pa.concat_arrays(columns) if len(columns) > 1 else columns[0]

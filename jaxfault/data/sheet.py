"""What every kind of file is first read as: named columns, whose cells come in batches."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from jaxtyping import Int

from jaxfault.data.header import Header
from jaxfault.data.names import UNIT, counted


class Batch(NamedTuple):
    lines: Int[np.ndarray, " row"]  # where each row stands in its file
    columns: list[pa.Array]
    broken: Mapping[int, str] = {}  # in a tolerant sheet, rows that were left blank, and why

    def row(self, row: int) -> "Batch":
        broken = {0: self.broken[row]} if row in self.broken else {}
        return Batch(self.lines[row : row + 1], [cells[row : row + 1] for cells in self.columns], broken)


@dataclass
class Sheet:
    """A table whose cells are not yet understood."""

    name: str
    columns: list[str]  # "" where a column has no name
    batches: Iterator[Batch]
    line_word: str = "row"
    units: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what was assumed or passed over
    rough_rows: int = 0  # to size the readings' array before they are read
    numeric: set[int] = field(default_factory=set)  # columns whose later batches may come as numbers

    def place(self, lines: Int[np.ndarray, " row"], row: int) -> str:
        return f"{self.name}, {self.line_word} {lines[row]}"

    def heading(self, column: int) -> str:
        """A column's name, with the unit that stands under it."""
        name, unit = self.columns[column], self.units[column].strip("()[]") if self.units else ""
        return f"{name} ({unit})" if unit and not UNIT.search(name) else name

    @classmethod
    def under(
        cls, header: Header, name: str, width: int, batches: Iterator[Batch], line_word: str
    ) -> "Sheet":
        notes = [f"Passed over {counted(header.skipped, 'title or units row')}"] if header.skipped else []
        if not header.names:
            notes.append("Found no header, and numbered the columns")
        names = header.names or [f"column {i + 1}" for i in range(width)]
        padding = [""] * width
        return cls(
            name, (names + padding)[:width], batches, line_word, (header.units + padding)[:width], notes
        )

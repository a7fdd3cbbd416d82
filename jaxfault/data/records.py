"""Rows that a program hands over one at a time, read as the lines of a table would be."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from jaxfault.data.clock import Clock
from jaxfault.data.formats import cell_text
from jaxfault.data.intake import Intake
from jaxfault.data.names import bare, tidy
from jaxfault.data.rows import RowReader, Rows
from jaxfault.data.sheet import Sheet
from jaxfault.data.text import NO_ROW, as_batch
from jaxfault.errors import InputError


class RecordReader:
    """The first row names the columns. In a later one, a name that is absent is a missing reading."""

    def __init__(self, intake: Intake, given: Mapping[str, Any]) -> None:
        self.intake, self.given, options = intake, given, intake.options(given)
        self.clock = Clock(options.date_order, options.timezone, partial=True)
        self.reader: RowReader | None = None
        self.keys: list[Any] = []
        self.count = 0

    def read(self, row: Mapping[Any, Any] | pd.Series) -> Rows:
        if not isinstance(row, Mapping | pd.Series):
            raise InputError(
                f"A row cannot be a {type(row).__name__}. Give a dict or Series of readings by name."
            )
        row = row.to_dict() if isinstance(row, pd.Series) else row
        keys = self.keys or list(row)
        cells = [_text(row.get(key)) for key in keys]
        batch = as_batch([(self.count, cells)], ",", len(keys))
        if self.reader is None:
            sheet = Sheet("The rows pushed", [tidy(str(key)) for key in keys], iter([batch]))
            options = self.intake.options(self.given, set(map(bare, sheet.columns)))
            reader = RowReader(sheet, self.intake, options, self.clock)
            if reader.is_long:
                raise InputError("This is a row of a long table. Push a reading of every sensor at a time.")
            self.reader, self.keys = reader, keys
        self.count += 1
        rows = self.reader.read_live(batch)
        # Unlike a blank line, a blank row is owed an answer.
        return rows if len(rows.times) else self.reader.read(batch._replace(broken={0: NO_ROW}))


def _text(cell: Any) -> str:
    return "" if cell is None or cell is pd.NA or cell is pd.NaT else cell_text(cell)

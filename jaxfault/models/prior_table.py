"""Sensor priors that a user supplies as a table, for instance from a P&ID."""

from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from jaxfault.data.options import read_options
from jaxfault.errors import InputError, unknown_name
from jaxfault.text import folded, some

PRIORS = ("centrality", "reliability", "uncertainty")


def read_priors(path: Path, sensors: Sequence[str]) -> dict[str, np.ndarray]:
    """Each prior that the table has, in the order of `sensors`. Rows for other sensors are passed over."""
    from jaxfault.data.files.formats import (
        open_sheet,  # the file readers are slow to import, and seldom needed
    )

    sheet = open_sheet(path, read_options())
    names = [folded(name) for name in sheet.columns]
    for name in set(names) - set(PRIORS):
        if get_close_matches(name, PRIORS, cutoff=0.8):  # other columns, such as remarks, are passed over
            raise unknown_name(f"column in {path}:", name, PRIORS)
    if "sensor" not in names or not set(names) & set(PRIORS) or any(names.count(name) > 1 for name in PRIORS):
        raise InputError(f"{path} needs a column `sensor`, and one column for any of {', '.join(PRIORS)}.")

    wanted, rows = {folded(sensor) for sensor in sensors}, {}
    for batch in sheet.batches():
        for line, *cells in zip(batch.lines, *(column.to_pylist() for column in batch.columns), strict=True):
            row, place = dict(zip(names, cells, strict=True)), f"{path}, {sheet.line_word} {line}"
            sensor = folded(str(row["sensor"]))
            if sensor in rows:
                raise InputError(f"{place}: {row['sensor']} is listed twice. Keep one row.")
            if sensor in wanted:
                rows[sensor] = {name: _share(row[name], f"{place}: {name}") for name in PRIORS if name in row}
    if missing := [sensor for sensor in sensors if folded(sensor) not in rows]:
        raise InputError(f"{path} has no row for {some(missing)}. Give every sensor one.")
    return {
        name: np.array([rows[folded(sensor)][name] for sensor in sensors]) for name in PRIORS if name in names
    }


def _share(cell: object, place: str) -> float:
    try:
        # Between 0 and 1, a comma can only be a decimal mark.
        value = float(str(cell).replace(",", "."))
    except ValueError:
        value = np.nan
    if not 0 <= value <= 1:
        raise InputError(f"{place} is {cell or 'empty'}. Give a number from 0 to 1.")
    return value

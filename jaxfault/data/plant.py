"""A plant's own data: a file, a folder of files, a DataFrame or arrays."""

from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jaxfault.data.columns import read_columns
from jaxfault.data.formats import SUFFIXES, open_sheet
from jaxfault.data.names import counted, natural_order, some
from jaxfault.data.options import ReadOptions
from jaxfault.data.runs import Finding
from jaxfault.data.table import Table, make_table
from jaxfault.errors import InputError

PAPERWORK = ("readme", "license", "licence", "sha256sums")


def list_files(path: Path, options: ReadOptions) -> list[Path]:
    """A file itself, or a folder's files without its paperwork, hidden files and event log."""
    if not path.is_dir():
        return [path]
    log = Path(options.events).expanduser().resolve() if isinstance(options.events, str | Path) else None
    sweeps = [marker.parent for marker in path.rglob("sweep.json")]  # results kept beside their data
    files = [
        file
        for file in path.rglob("*")
        if file.is_file()
        and not any(part.startswith((".", "~$", "__MACOSX")) for part in file.relative_to(path).parts)
        and file.stem.lower() not in PAPERWORK
        and file.resolve() != log
        and not any(map(file.is_relative_to, sweeps))
    ]
    return sorted(files, key=lambda file: (natural_order(file.as_posix()), file))


def read_files(path: Path, files: Sequence[Path], options: ReadOptions) -> Table:
    folder = path if path.is_dir() else path.parent
    tables = [file for file in files if file.suffix.lower() in SUFFIXES or file == path]
    if not tables:
        raise InputError(f"{path} holds no table. A table's name ends in {', '.join(SUFFIXES)}.")
    parts = {
        PurePath(file.relative_to(folder)): read_columns(open_sheet(file, options), options)
        for file in tables
    }
    table = make_table(str(path), parts, options)
    if others := [file.name for file in files if file.suffix.lower() not in SUFFIXES and file != path]:
        message = f"Passed over {counted(len(others), 'file')} of other kinds: {some(others, 3)}."
        table.findings.append(Finding("assumed", message))
    return table


def read_frame(frame: pd.DataFrame, options: ReadOptions) -> Table:
    return make_table(
        "DataFrame", {PurePath("data"): read_columns(open_sheet(frame, options), options)}, options
    )


def frame_of_arrays(
    values: Any, labels: Any, sensors: Sequence[str] | None, **keys: ArrayLike | None
) -> pd.DataFrame:
    """The table that arrays stand for. See `from_arrays`."""
    if isinstance(values, pd.DataFrame):
        values, sensors = values.to_numpy(), list(values.columns) if sensors is None else sensors
    if len(values) and np.ndim(values[0]) == 2:  # an array for each run
        lengths = [len(run) for run in values]
        if len({np.shape(run)[1:] for run in values}) > 1:
            raise InputError("The runs have different numbers of sensors. Each must be shaped (row, sensor).")

        def by_row(name: str, column: Any) -> np.ndarray:
            if len(column) != len(values) or any(
                np.shape(c) not in ((), (n,)) for c, n in zip(column, lengths, strict=True)
            ):
                raise InputError(
                    f"The {name}s do not fit the {len(values)} runs. Give one for each run, or for each row."
                )
            return np.concatenate(
                [np.broadcast_to(cells, n) for cells, n in zip(column, lengths, strict=True)]
            )

        given = {"label": labels, **keys, "run": range(len(values)) if keys["run"] is None else keys["run"]}
        columns = {name: by_row(name, column) for name, column in given.items() if column is not None}
        values = np.concatenate(values)
    else:
        given = {"label": labels, **keys}
        columns = {name: column for name, column in given.items() if column is not None}

    values = np.asarray(values)
    if values.ndim != 2 or (sensors is not None and len(sensors) != values.shape[1]):
        raise InputError(
            f"The values are shaped {values.shape}. They must be (row, sensor), with a name for each sensor."
        )
    names = [f"sensor {i + 1}" for i in range(values.shape[1])] if sensors is None else list(sensors)
    frame = pd.DataFrame(values, columns=names, copy=False)
    for name, column in columns.items():
        if np.shape(column) != (len(values),):
            raise InputError(
                f"The {name}s are shaped {np.shape(column)}, but there are {len(values):,} rows."
            )
        frame[name] = pd.Series(column).array
    return frame

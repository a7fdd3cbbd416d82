"""Simulated runs as one table, with a row a sample: `run`, `time`, `label` and the sensors."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from jaxfault.errors import InputError
from jaxfault.files import Destination
from jaxfault.tep.simulation import SimulatedRun

if TYPE_CHECKING:
    import pandas as pd

ROWS_PER_WRITE = 100_000  # a Parquet writer holds a record of every write until it closes


class Written(NamedTuple):
    runs: int
    rows: int
    tripped: int


def to_table(runs: Iterable[SimulatedRun]) -> "pd.DataFrame":
    return pa.concat_tables(map(_rows, _at_least_one(runs))).to_pandas()


def write_table(runs: Iterable[SimulatedRun], path: str | Path) -> Written:
    """Stream the runs into a new `.csv` or `.parquet` file, which appears only when it is complete."""
    path = Path(path)
    writers = {".csv": _write_csv, ".parquet": _write_parquet}
    if path.suffix.lower() not in writers:
        raise InputError(f"{path}: cannot tell which format to write. End the name in .csv or .parquet.")
    destination = Destination(path)
    if not path.parent.is_dir():
        raise InputError(f"{path}: there is no folder {path.parent}. Create it, or choose another place.")
    written = Written(0, 0, 0)

    def pieces() -> Iterator[pa.Table]:
        nonlocal written
        waiting = []
        for run in _at_least_one(runs):
            waiting.append(_rows(run))
            before = written.rows
            written = Written(written.runs + 1, written.rows + len(run.values), written.tripped + run.tripped)
            if written.rows // ROWS_PER_WRITE > before // ROWS_PER_WRITE:
                yield pa.concat_tables(waiting)
                waiting = []
        if waiting:
            yield pa.concat_tables(waiting)

    with destination.drafted() as draft:
        first = next(tables := pieces())
        writers[path.suffix.lower()](draft, first.schema, chain([first], tables))
    return written


def _at_least_one(runs: Iterable[SimulatedRun]) -> Iterator[SimulatedRun]:
    runs = iter(runs)
    if (first := next(runs, None)) is None:
        raise InputError(
            "There are no runs. What `simulate` returns can be read only once; keep it in a list."
        )
    return chain([first], runs)


def _rows(run: SimulatedRun) -> pa.Table:
    index = {"run": pa.repeat(run.name, len(run.values)), "time": run.times, "label": run.labels}
    return pa.table(index | dict(zip(run.sensors, run.values.T, strict=True)))


def _write_csv(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    unquoted = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    with path.open("wb") as file:
        file.write(f"{','.join(schema.names)}\n".encode())
        for table in tables:
            pyarrow.csv.write_csv(table, file, unquoted)


def _write_parquet(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    with pyarrow.parquet.ParquetWriter(path, schema, use_dictionary=["run", "label"]) as writer:
        for table in tables:
            writer.write_table(table)

"""Simulated runs as a plant would have them: one dated history without labels, and a log of events."""

from collections.abc import Iterable
from datetime import datetime
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow.csv import CSVWriter
from pyarrow.parquet import ParquetWriter

from jaxfault.errors import InputError
from jaxfault.files import Destination
from jaxfault.tep.simulation import SimulatedRun
from jaxfault.tep.table import Written

WRITERS = {".csv": CSVWriter, ".parquet": ParquetWriter}
PAUSE = np.timedelta64(1, "h")  # the plant starts afresh with each run, so no window may span two


def write_history(
    runs: Iterable[SimulatedRun], path: str | Path, events: str | Path, start: datetime = datetime(2025, 1, 1)
) -> Written:
    """Write the runs end to end into a new `.csv` or `.parquet` file, and their faults into `events`."""
    path, events, runs = Path(path), Path(events), iter(runs)
    if (
        path.suffix.lower() not in WRITERS
        or events.suffix.lower() != ".csv"
        or path.resolve() == events.resolve()
    ):
        raise InputError(
            f"Cannot write {path} and {events}. Name a .csv or .parquet file, and another .csv file."
        )
    history_file, log_file = Destination(path), Destination(events)
    if (first := next(runs, None)) is None:
        raise InputError("There are no runs to write.")
    schema = pa.schema({"timestamp": pa.timestamp("s")} | dict.fromkeys(first.sensors, pa.float32()))
    clock, log, written = np.datetime64(start, "s"), ["start,end,label"], Written(0, 0, 0)
    with history_file.drafted() as draft, log_file.drafted() as log_draft:
        with WRITERS[path.suffix.lower()](draft, schema) as writer:
            for run in chain([first], runs):
                times = clock + np.rint(3600 * run.times).astype("timedelta64[s]")
                writer.write_table(pa.table([times, *run.values.T], schema=schema))
                if len(faulty := times[run.labels != 0]):
                    log.append(f"{faulty[0].item()},{faulty[-1].item()},{run.fault}")
                clock = times[-1] + PAUSE
                written = Written(written.runs + 1, written.rows + len(times), written.tripped + run.tripped)
        log_draft.write_text("\n".join(log) + "\n", encoding="utf-8")
        history_file.check()  # so that no log appears without its history
    return written

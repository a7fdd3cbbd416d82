"""`jaxfault simulate`."""

from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any

import click

from jaxfault.errors import InputError
from jaxfault.tep.variables import COLUMNS, FAULTS, SIMULATED_FAULTS

FAULT_LIST = "\b\nFaults:\n" + "\n".join(f"{fault:4}  {FAULTS[fault]}" for fault in SIMULATED_FAULTS)


@click.command(epilog=FAULT_LIST)
@click.option(
    "--control",
    type=click.Choice(list(COLUMNS), case_sensitive=False),
    default="ricker",
    help="The control scheme.",
)
@click.option("--faults", metavar="LIST", default="0-20", help="Numbers and ranges, such as 0,4,10-12.")
@click.option("--runs", default=1, help="Independent runs of each fault.")
@click.option("--hours", default=48.0, help="The length of a run, at 20 samples an hour.")
@click.option("--onset", default=8.0, help="The hour at which the fault starts.")
@click.option("--seed", default=0, help="The same seed gives the same runs.")
@click.option("--production", type=float, help="The product's flow in m³/h, from 16 to 25.  [default: 22.89]")
@click.option("--product-g", type=float, help="Its mol % of G, from 40 to 65.  [default: 53.8]")
@click.option("--pressure", type=float, help="The reactor's in kPa, from 2600 to 2850.  [default: 2800]")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="FILE",
    required=True,
    help="A new .csv or .parquet file.",
)
@click.option(
    "--events",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Write one dated history without labels, as a historian would, and its faults in this new .csv.",
)
@click.option("--start", type=click.DateTime(), metavar="DATE", default="2025-01-01", help="Of that history.")
def simulate(
    control: str, faults: str, out: Path, events: Path | None, start: datetime, **settings: Any
) -> None:
    """Simulate the Tennessee Eastman plant into a labelled table."""
    from jaxfault import runtime, tep, write_history
    from jaxfault.text import counted

    runtime.configure()
    chosen = chain.from_iterable(map(_numbers, faults.split(",")))
    made = tep.simulate(control, faults=chosen, progress=True, **settings)
    written = write_history(made, out, events, start) if events else tep.write_table(made, out)
    trips = f" A shutdown ended {written.tripped:,} early." if written.tripped else ""
    click.echo(f"Wrote {out}: {counted(written.runs, 'run')}, {counted(written.rows, 'row')}.{trips}")


def _numbers(text: str) -> range:
    from jaxfault.text import number_range

    if numbers := number_range(text):
        return numbers
    raise InputError(f"--faults has {text!r}. Give numbers and rising ranges, such as 0,4,10-12.")

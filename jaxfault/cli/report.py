"""`jaxfault report`."""

from typing import Any

import click


@click.command()
@click.argument("folder", metavar="DIR")
@click.option(
    "--reference",
    metavar="NAME",
    help="The model to test the others against.  [default: the study's, else the first]",
)
@click.option(
    "--margin", type=float, help="The largest macro-F1 gap that counts as equivalent.  [default: 0.005]"
)
def report(folder: str, **options: Any) -> None:
    """Write DIR/report.html, with its figures and tables as files in DIR/report."""
    from jaxfault import write_report

    click.echo(write_report(folder, **options))

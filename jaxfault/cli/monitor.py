"""`jaxfault monitor`."""

from typing import Any

import click

from jaxfault.cli.data_options import bundle_options, data_options


@click.command()
@click.argument("data", metavar="NAME|PATH")
@bundle_options
@click.option("--lags", default=0, help="Earlier rows to join to each row, for dynamic PCA.")
@click.option("--components", type=int, help="Principal components.  [default: for 90% of the variance]")
@click.option(
    "--textbook",
    type=float,
    metavar="LEVEL",
    help="Textbook limits at this level, such as 0.99, not a budget.",
)
@data_options
def monitor(data: str, **options: Any) -> None:
    """Fit a PCA detector on normal data alone, as a bundle for `diagnose`."""
    from jaxfault import fit_monitor

    click.echo(fit_monitor(data, **options))

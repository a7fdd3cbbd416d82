"""`jaxfault check`."""

import json
from typing import Any

import click

from jaxfault.cli.data_options import data_options


@click.command()
@click.argument("source", metavar="NAME|PATH")
@click.option("--window", type=click.IntRange(min=1), default=20, help="Rows in a window.")
@click.option("--split", default="runs", help="runs, or the leaky time-blocks or shuffled-windows.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the table.")
@data_options
def check(source: str, window: int, split: str, as_json: bool, **options: Any) -> None:
    """Show what was read, how it would be split, and what looks wrong."""
    from jaxfault import data

    summary = data.check(data.load(source, **options), window, split=split)
    click.echo(json.dumps(summary.as_json(), indent=2) if as_json else summary)

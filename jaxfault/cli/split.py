"""`jaxfault split`."""

from typing import Any

import click


@click.command()
@click.argument("folder", metavar="DIR")
@click.option("--out", metavar="FILE", required=True, help="The .npz file to write.")
@click.option("--like", metavar="NAME", help="The model whose windows to take.  [default: the first]")
@click.option("--data", metavar="NAME|PATH", help="Where the sweep's data is now, if it has moved.")
def split(folder: str, out: str, **options: Any) -> None:
    """Write a sweep's exact split as arrays, for another framework."""
    from jaxfault import split_of

    click.echo(split_of(folder, **options).save(out))

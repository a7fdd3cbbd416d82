"""`jaxfault add`."""

from typing import Any

import click


@click.command()
@click.argument("folder", metavar="DIR")
@click.argument("file", metavar="PREDICTIONS.npz")
@click.option("--model", metavar="NAME", required=True, help="The name to list them under.")
@click.option("--seed", "first_seed", type=int, default=0, help="The number of the file's first seed.")
@click.option("--like", metavar="NAME", help="As it was given to `jaxfault split`.  [default: the first]")
@click.option("--params", type=click.IntRange(min=0), help="The model's size, for the tables.")
def add(folder: str, file: str, model: str, **options: Any) -> None:
    """Add another framework's predictions, the arrays `validation` and `test`, to a sweep."""
    from jaxfault import add_predictions, summary
    from jaxfault.experiment.exchange import read_predictions

    click.echo(summary(add_predictions(folder, model, *read_predictions(file), **options)))

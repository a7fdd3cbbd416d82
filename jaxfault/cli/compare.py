"""`jaxfault compare`."""

from typing import Any

import click


@click.command()
@click.argument("sources", metavar="DIR...|SCORES.csv", nargs=-1, required=True)
@click.option(
    "--reference",
    metavar="NAME",
    help="The model to test the others against.  [default: the study's, else the first]",
)
@click.option("--metric", metavar="NAME", default="macro_f1", help="A column of metrics.csv.")
@click.option(
    "--margin",
    type=float,
    help=(
        "The largest difference that counts as equivalent.  [default: 0.005 for a share, else 5% of the mean]"
    ),
)
@click.option("--better", type=click.Choice(["higher", "lower"]), help="For a metric of your own.")
@click.option("--model", "models", metavar="A,B", multiple=True, help="Compare these models only.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "markdown", "latex", "csv", "json"], case_sensitive=False),
    default="table",
)
def compare(sources: tuple[str, ...], form: str, **options: Any) -> None:
    """Test whether models differ, or are equivalent, over paired seeds and over test runs."""
    import jaxfault

    comparison = jaxfault.compare(sources, **options)
    click.echo(comparison.render(form))
    if form in ("csv", "json"):
        for note in comparison.notes:
            click.echo(note, err=True)

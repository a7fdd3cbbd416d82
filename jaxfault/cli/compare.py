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
@click.option(
    "--diagram", metavar="FILE", help="With several data sets, draw the critical-difference diagram."
)
def compare(sources: tuple[str, ...], form: str, diagram: str | None, **options: Any) -> None:
    """Test whether models differ, or are equivalent, over seeds, test runs, folds or several data sets."""
    import jaxfault
    from jaxfault.report.datasets import DatasetComparison

    comparison = jaxfault.compare(sources, **options)
    if diagram:
        if not isinstance(comparison, DatasetComparison):
            raise jaxfault.InputError("--diagram takes scores of several data sets, and these are of one.")
        comparison.draw(diagram)
    click.echo(comparison.render(form))
    if form in ("csv", "json"):
        for note in comparison.notes:
            click.echo(note, err=True)

"""`jaxfault evaluate`."""

from typing import Any

import click

from jaxfault.cli.data_options import data_options


@click.command()
@click.argument("folder", metavar="DIR")
@click.option("--data", metavar="NAME|PATH", help="Other data to score on.  [default: DIR's test data]")
@click.option("--out", metavar="DIR2", help="The folder to write.  [default: beside DIR]")
@click.option(
    "--model", "models", metavar="A,B", multiple=True, help="These only; your own as FILE.py:CLASS."
)
@click.option(
    "--damage",
    metavar="KIND[=A,B]",
    multiple=True,
    help="noise, missing, frozen or drift, at these levels or the usual ones.  [default: all, "
    "without --data]",
)
@click.option("--trained-on", metavar="NAME|PATH", help="DIR's own data, if it has moved.")
@click.option("--report/--no-report", default=True, help="Write DIR2/report.html at the end.")
@data_options
def evaluate(folder: str, models: tuple[str, ...], damage: tuple[str, ...], **options: Any) -> None:
    """Score trained models on other data, or with damaged sensors."""
    import jaxfault

    jaxfault.configure()
    levels: dict[str, Any] = {}
    for kinds, _, given in (entry.partition("=") for entry in damage):
        levels |= dict.fromkeys(kinds.split(","), given.split(",") if given else None)
    result = jaxfault.evaluate(folder, models=",".join(models) or None, damage=levels or None, **options)
    click.echo(jaxfault.summary(result))

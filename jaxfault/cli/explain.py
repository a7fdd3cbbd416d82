"""`jaxfault explain`."""

from typing import Any

import click

from jaxfault.explain.settings import ANALYSES, Settings


def _edge(text: str) -> Any:
    parts = text.split(",")
    return tuple(map(int, parts)) if all(part.strip().isdecimal() for part in parts) else text


@click.command()
@click.argument("folder", metavar="DIR")
@click.option("--model", "models", metavar="A,B", multiple=True, help="Names, all, or your my_file.py:MyNet.")
@click.option("--only", metavar="A,B", multiple=True, help=f"Some of: {', '.join(ANALYSES)}.")
@click.option("--seeds", default=Settings.seeds, help="Use at most this many seeds.")
@click.option(
    "--seed", type=int, help="Whose curves, single windows and t-SNE to draw.  [default: the first]"
)
@click.option(
    "--class-windows", default=Settings.class_windows, help="For each seed, shared among the classes."
)
@click.option(
    "--channel-windows", default=Settings.channel_windows, help="For each seed; the paper has 2000."
)
@click.option("--channels", default=Settings.channels, help="How many KAN channels to trace to the sensors.")
@click.option("--steps", default=Settings.steps, help="Of Integrated Gradients, for each window.")
@click.option("--edge", "edges", metavar="LAYER,INPUT,OUTPUT", multiple=True, help="Draw this KAN edge too.")
@click.option("--data", metavar="NAME|PATH", help="Where the sweep's data is, if it has moved.")
@click.option("--device", type=click.Choice(["cpu", "gpu", "tpu"]), help="Insist on this kind of device.")
def explain(
    folder: str, models: tuple[str, ...], edges: tuple[str, ...], device: str | None, **options: Any
) -> None:
    """Show which sensors, curves and rows a trained model relies on, and whether its seeds agree."""
    from jaxfault import SweepFolder, configure, write_explanations
    from jaxfault.report.explanations.summary import describe
    from jaxfault.report.summary import stamp

    configure(device)
    results = SweepFolder(folder)
    for explanation in write_explanations(
        results, ",".join(models) or None, edges=list(map(_edge, edges)), **options
    ):
        click.echo(f"{describe(explanation, stamp(results))}\n")
    click.echo(f"Figures and their numbers are in {results.explanation_folder()}, and in the report.")

"""`jaxfault sweep`."""

from typing import Any

import click

from jaxfault.cli.data_options import data_options
from jaxfault.errors import InputError


def _pairs(assignments: tuple[str, ...]) -> dict[str, str]:
    for assignment in assignments:
        if "=" not in assignment:
            raise InputError(f"--set takes KEY=VALUE, such as grid=7, not {assignment!r}.")
    parts = (assignment.partition("=") for assignment in assignments)
    return {key.strip().lower().replace("-", "_"): value.strip() for key, _, value in parts}


@click.command()
@click.option(
    "--model", "models", metavar="A,B", multiple=True, default=["ctkan"], help="See `jaxfault models`."
)
@click.option("--seeds", type=int, default=10, help="How many seeds of each model to train.")
@click.option("--data", metavar="NAME|PATH", default="sim-ricker", help="A built-in set, a file or a folder.")
@click.option("--epochs", type=int, help="Train this long, not as the paper does.")
@click.option("--window", type=int, help="Rows in a window, if not the paper's.")
@click.option("--quick", is_flag=True, help="A few hundred steps, scored on every tenth window.")
@click.option("--set", "settings", metavar="KEY=VALUE", multiple=True, help="Change a recipe or a network.")
@click.option("--out", metavar="DIR", help="The folder to write, resume or extend.  [default: runs/DATA]")
@click.option("--split", default="runs", help="runs, or the leaky time-blocks or shuffled-windows.")
@click.option("--device", type=click.Choice(["cpu", "gpu", "tpu"]), help="Insist on this kind of device.")
@click.option(
    "--mapping",
    type=click.Choice(["auto", "vmap", "loop"]),
    default="auto",
    help="How a device runs its seeds: auto is vmap, except on a CPU.",
)
@click.option("--distributed", is_flag=True, help="Share the seeds with the other processes of a job.")
@data_options
def sweep(
    models: tuple[str, ...], settings: tuple[str, ...], device: str | None, distributed: bool, **options: Any
) -> None:
    """Train all seeds of one or more models, and print their test scores."""
    import jax

    from jaxfault import configure, run_sweep, summary

    configure(device, distributed=distributed)
    try:
        folder = run_sweep(",".join(models), settings=_pairs(settings), **options)
    except KeyboardInterrupt:
        click.echo("\nStopped. The same command resumes from the last checkpoint.", err=True)
        raise SystemExit(130) from None
    if jax.process_index() == 0:
        click.echo(summary(folder))

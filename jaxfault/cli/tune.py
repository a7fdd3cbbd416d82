"""`jaxfault tune`."""

from typing import Any

import click

from jaxfault.cli.sweep import run, sweep_options


@click.command()
@click.option("--trials", type=int, default=64, help="How many settings to try for each model.")
@click.option(
    "--space",
    metavar="KEY=LOW..HIGH|A,B",
    multiple=True,
    help="A range or list to search, such as learning_rate=1e-4..1e-2.  [default: each model's own space]",
)
@click.option("--parallel", type=int, default=8, help="How many trials train side by side.")
@sweep_options
def tune(**options: Any) -> None:
    """Search hyperparameters on validation data, then train the winner's seeds and test them once.

    It takes the options of `sweep`, and writes a sweep folder with DIR/trials.csv and DIR/best.toml.
    """
    run(**options)

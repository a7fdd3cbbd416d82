"""`jaxfault export`."""

from typing import Any

import click

from jaxfault.cli.data_options import bundle_options, span_options


@click.command()
@click.argument("folder", metavar="DIR")
@click.option("--model", metavar="NAME", help="One of the folder's models; your own as my_file.py:MyNet.")
@bundle_options
@click.option("--single", is_flag=True, help="The seed that is best on validation, not the ensemble of all.")
@click.option("--normal", metavar="PATH", help="More normal data, unseen in training, for the alarm limits.")
@span_options
@click.option("--max-error", default=0.05, help="The error rate to accept among answers not sent to review.")
@click.option("--data", metavar="NAME|PATH", help="The sweep's data, if it has moved.")
def export(folder: str, **options: Any) -> None:
    """Write a trained model, with its alarm limits, as a bundle for `diagnose`."""
    from jaxfault import configure, export_bundle

    configure()
    click.echo(export_bundle(folder, **options))

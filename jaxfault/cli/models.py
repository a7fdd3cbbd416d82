"""`jaxfault models`."""

import json

import click


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print records for a program to read.")
def models(as_json: bool) -> None:
    """List the built-in models, with their parameters at 50 sensors and 21 classes."""
    from jaxfault import list_models

    records = list_models()
    if as_json:
        click.echo(json.dumps(records, indent=1))
        return
    width = max(len(record["name"]) for record in records)
    for record in records:
        params = f"{record['params']:,}" if record["params"] else "-"
        click.echo(f"{record['name']:{width}}  {params:>7}  {record['description']}")

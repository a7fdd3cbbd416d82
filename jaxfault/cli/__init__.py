"""The `jaxfault` command. Commands import their libraries when they run, so that `--help` is quick."""

import gc
from importlib import import_module
from typing import Any

import click

from jaxfault.errors import InputError

COMMANDS = (
    "sweep",
    "models",
    "simulate",
    "check",
    "compare",
    "report",
    "explain",
    "split",
    "add",
    "export",
    "monitor",
    "diagnose",
)


class Commands(click.Group):
    """Finds each command in the module of its name, and turns bad input into exit status 2."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(f"jaxfault.cli.{cmd_name}"), cmd_name) if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (InputError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="jaxfault")
def main() -> None:
    """Industrial fault diagnosis in JAX and Flax."""
    # Importing and tracing make millions of objects that stay. Searching them for cycles took a second.
    gc.set_threshold(100_000)

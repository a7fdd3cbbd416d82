"""The `jaxfault` command. Commands import their libraries when they run, so that `--help` is quick."""

import gc
import io
import sys
from importlib import import_module
from typing import Any

import click

from jaxfault import __version__
from jaxfault.errors import InputError

COMMANDS = (
    "sweep",
    "tune",
    "evaluate",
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

    def main(self, *arguments: Any, **options: Any) -> Any:
        # Windows gives redirected output a legacy code page, which lacks signs such as Δ.
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors=stream.errors)
        return super().main(*arguments, **options)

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
@click.version_option(__version__)
def main() -> None:
    """Industrial fault diagnosis in JAX and Flax."""
    # Importing and tracing make millions of objects that stay. Searching them for cycles took a second.
    gc.set_threshold(100_000)

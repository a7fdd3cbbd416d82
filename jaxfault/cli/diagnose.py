"""`jaxfault diagnose`."""

import sys
from pathlib import Path
from typing import Any

import click

from jaxfault.cli.data_options import new_data_options

FILE = click.Path(path_type=Path)


@click.command()
@click.argument("bundle")
@click.argument("data", metavar="FILE|-")
@click.option("--out", type=FILE, metavar="FILE", help="Write the answers here, not to standard output.")
@click.option(
    "--timeline",
    type=FILE,
    metavar="FILE",
    help="Draw the backtest as .svg, .pdf or .png.  [default: OUT's name, ending in .timeline.svg]",
)
@click.option("--replace", is_flag=True, help="Replace earlier answers, and their timeline.")
@click.option("--model", metavar="FILE.py:NAME", help="The code of your own network.")
@new_data_options
def diagnose(
    bundle: str, data: str, out: Path | None, timeline: Path | None, replace: bool, **options: Any
) -> None:
    """Answer each row of a file, or of standard input as it arrives.

    With labels or --events it also prints a backtest. Reading options default to those of training.
    """
    import jaxfault
    from jaxfault.files import Destination
    from jaxfault.monitor.bundle import NetworkSettings, load_bundle

    if timeline:
        from jaxfault.report.timeline import check_kind

        check_kind(timeline)
    beside = out.with_suffix(".timeline.svg") if out and (out.is_file() or not out.exists()) else None
    drawn = timeline or beside
    picture = drawn and Destination(drawn, replace=replace, is_earlier_result=lambda _: True)
    loaded = load_bundle(bundle)
    if isinstance(loaded.manifest.model, NetworkSettings):
        jaxfault.configure()
    source = sys.stdin.buffer if data == "-" else data
    try:
        backtest = jaxfault.diagnose(loaded, source, out, replace=replace, **options)
    except BrokenPipeError:  # such as `| head`, which is no mistake
        raise SystemExit(0) from None
    if backtest:
        click.echo(backtest, err=not out)
        if picture:
            with picture.drafted() as draft:
                jaxfault.draw_timeline(backtest, draft)
        click.echo(f"Drew {drawn}." if picture else "To draw it, give --timeline FILE.", err=True)
    elif timeline:
        click.echo("Drew no timeline, for want of labels or --events.", err=True)

"""`jaxfault sweep`, and what `jaxfault tune` shares with it."""

from typing import Any

import click
from click.core import ParameterSource

from jaxfault.cli.data_options import adding, data_options
from jaxfault.errors import InputError


def pairs(option: str, example: str, assignments: tuple[str, ...]) -> dict[str, str]:
    from jaxfault.experiment.choices import setting_key

    for assignment in assignments:
        if "=" not in assignment:
            raise InputError(f"{option} takes KEY=VALUE, such as {example}, not {assignment!r}.")
    parts = (assignment.partition("=") for assignment in assignments)
    return {setting_key(key): value.strip() for key, _, value in parts}


def _study(file: str | None, options: dict[str, Any]) -> Any:
    """The file's study, or the default one, under the options that were really typed."""
    from jaxfault import Study, read_study

    source = click.get_current_context().get_parameter_source
    given = {name: value for name, value in options.items() if source(name) is not ParameterSource.DEFAULT}
    given["models"] = ",".join(given["models"]) if "models" in given else None
    given["settings"] = pairs("--set", "grid=7", options["settings"])
    given["grid"] = {
        key: values.split(",") for key, values in pairs("--vary", "grid=3,7", options["grid"]).items()
    }
    given["space"] = pairs("--space", "learning_rate=1e-4..1e-2", options.get("space", ()))
    return (read_study(file) if file else Study()).changed(**given)


sweep_options = adding(
    click.argument("file", metavar="[STUDY.toml]", required=False),
    click.option(
        "--model",
        "models",
        metavar="A,B",
        multiple=True,
        default=["ctkan"],
        help="See `jaxfault models`, or give FILE.py:CLASS.",
    ),
    click.option("--seeds", type=int, default=10, help="How many seeds of each model to train."),
    click.option(
        "--data", metavar="NAME|PATH", default="sim-ricker", help="A built-in set, a file or a folder."
    ),
    click.option("--epochs", type=int, help="Train this long, not as the paper does."),
    click.option("--window", type=int, help="Rows in a window.  [default: the paper's, or as auto chooses]"),
    click.option(
        "--hop",
        type=int,
        metavar="N",
        help="Rows from one window to the next.  [default: 1, or as auto chooses]",
    ),
    click.option("--quick", is_flag=True, help="A few hundred steps, scored on every tenth window."),
    click.option(
        "--set", "settings", metavar="KEY=VALUE", multiple=True, help="Change a recipe or a network."
    ),
    click.option(
        "--vary",
        "grid",
        metavar="KEY=A,B",
        multiple=True,
        help="Try each of these values, and choose by validation.",
    ),
    click.option(
        "--reference", metavar="NAME", help="The model to test the others against.  [default: the first]"
    ),
    click.option("--out", metavar="DIR", help="The folder to write, resume or extend.  [default: runs/DATA]"),
    click.option(
        "--dry-run", is_flag=True, help="List the configurations and their expected time, and stop."
    ),
    click.option("--report/--no-report", default=True, help="Write DIR/report.html at the end."),
    click.option(
        "--folds", type=int, metavar="K", help="Cross-validate with K folds, in place of one split."
    ),
    click.option("--split", default="runs", help="runs, or the leaky time-blocks or shuffled-windows."),
    click.option("--device", type=click.Choice(["cpu", "gpu", "tpu"]), help="Insist on this kind of device."),
    click.option(
        "--mapping",
        type=click.Choice(["auto", "vmap", "loop"]),
        default="auto",
        help="How a device runs its seeds: auto is vmap, except on a CPU.",
    ),
    click.option("--distributed", is_flag=True, help="Share the seeds with the other processes of a job."),
    data_options,
)


@click.command()
@sweep_options
def sweep(**options: Any) -> None:
    """Train all seeds of one or more models, and print their test scores.

    STUDY is a TOML file, or a built-in one such as ctkan-main. Options change what it says.
    """
    run(**options)


def run(
    file: str | None,
    device: str | None,
    distributed: bool,
    dry_run: bool,
    mapping: Any,
    report: bool,
    **options: Any,
) -> None:
    import jax

    import jaxfault
    from jaxfault.report.summary import schedule

    jaxfault.configure(device, distributed=distributed)
    study = _study(file, options)
    if "trials" in options and study.trials is None:
        study = study.changed(trials=options["trials"])
    if dry_run:
        click.echo(schedule(jaxfault.dry_run(study, mapping=mapping)))
        return
    try:
        folder = jaxfault.run_study(study, mapping=mapping, report=report)
    except KeyboardInterrupt:
        click.echo("\nStopped. The same command resumes from the last checkpoint.", err=True)
        raise SystemExit(130) from None
    except jaxfault.PartlyFailed as failure:
        if len(failure.folder.metrics):
            click.echo(jaxfault.summary(failure.folder))
        raise
    if jax.process_index() == 0:
        click.echo(jaxfault.summary(folder))

"""Time `jaxfault tune` against Optuna over PyTorch, as whole commands, and time five folds against one split.

Both sides use the same data, split, space, sampler, pruner and recipe, and then train the winner's seeds.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import pandas as pd

from benchmarks.peers.fast_blas import tuned_environment

STEPS = {"departure": 4000, "cnn1d": 800}  # the first is its whole recipe; eight checks in both
SEEDS = 2


def timed(*arguments: object, environment: dict[str, str]) -> tuple[float, str]:
    began, command = time.perf_counter(), [sys.executable, "-m", *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise click.ClickException(done.stderr)
    return time.perf_counter() - began, done.stdout


def options(model: str, data: str, steps: int) -> list[object]:
    settings = (f"--set={name}" for name in (f"steps={steps}", "checks=8", "stride=4"))
    return ["--model", model, "--data", data, "--seeds", SEEDS, *settings, "--no-report"]


def search(model: str, data: str, trials: int, steps: int, compiled: bool, scratch: Path) -> None:
    cold = {
        "JAX_COMPILATION_CACHE_DIR": str(scratch / "jax"),
        "TORCHINDUCTOR_CACHE_DIR": str(scratch / "torch"),
    }
    out = scratch / model
    ours, _ = timed(
        "jaxfault", "tune", *options(model, data, steps), "--trials", trials, "--out", out, environment=cold
    )
    table = pd.read_csv(out / "trials.csv")
    found = {
        "steps": table.steps.sum(),
        "validation": table.validation_macro_f1[table.best].item(),
        "test": pd.read_csv(out / "metrics.csv").macro_f1.mean(),
    }
    line = "{:10} {:9} {:6.0f} s  {:4.2f}x  {steps:8,} steps  validation {validation:.4f}  test {test:.4f}"
    print(line.format(model, "jaxfault", ours, 1, **found), flush=True)
    rival = "benchmarks.tuning.in_torch", out, trials, int(compiled)
    theirs, printed = timed(*rival, environment=cold | tuned_environment())
    print(line.format(model, "PyTorch", theirs, theirs / ours, **json.loads(printed)), flush=True)


def folds(model: str, data: str, steps: int, scratch: Path) -> None:
    seconds = []
    for count in (1, 5):
        cache, more = scratch / f"jax-{model}-{count}", ["--folds", count] * (count > 1)
        command = (
            "jaxfault",
            "sweep",
            *options(model, data, steps),
            *more,
            "--out",
            scratch / f"{model}-{count}",
        )
        seconds.append(timed(*command, environment={"JAX_COMPILATION_CACHE_DIR": str(cache)})[0])
    print(
        f"{model:10} one split {seconds[0]:.0f} s, "
        f"five folds {seconds[1]:.0f} s: {seconds[1] / seconds[0]:.2f}x"
    )


@click.command(help=__doc__)
@click.option("--model", "models", type=click.Choice(list(STEPS)), multiple=True, default=list(STEPS))
@click.option(
    "--part", "parts", type=click.Choice(["search", "folds"]), multiple=True, default=["search", "folds"]
)
@click.option("--data", default="sim-braatz")
@click.option("--trials", default=64)
@click.option("--steps", type=int, help="Of a whole trial.")
@click.option("--compile", "compiled", is_flag=True, help="Give PyTorch torch.compile too.")
def main(
    models: tuple[str, ...], parts: tuple[str, ...], data: str, trials: int, steps: int | None, compiled: bool
) -> None:
    timed("jaxfault", "check", data, environment={})  # so that neither side pays for simulating it
    with TemporaryDirectory() as scratch:
        for model in models:
            if "search" in parts:
                search(model, data, trials, steps or STEPS[model], compiled, Path(scratch))
            if "folds" in parts:
                folds(model, data, steps or STEPS[model], Path(scratch))


if __name__ == "__main__":
    main()

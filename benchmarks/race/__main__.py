"""Time jaxfault and its rivals on the same work. It needs no files, and uses a GPU if there is one."""

import os
from dataclasses import replace
from itertools import chain

import click

from benchmarks.race.setups import MODELS, SETUPS, SUITES, applies
from benchmarks.race.work import HAS_GPU, cores, measure

PRECISIONS = ("float32", "tensorfloat32", "bfloat16")
Names = tuple[str, ...]


@click.command(help=__doc__)
@click.option("--suite", "suites", type=click.Choice(list(SUITES)), multiple=True, default=["train"])
@click.option("--model", "models", type=click.Choice([work.model for work in MODELS]), multiple=True)
@click.option("--against", "rivals", type=click.Choice(list(SETUPS)), multiple=True, help="By default, all.")
@click.option("--precision", "precisions", type=click.Choice(PRECISIONS), multiple=True, default=["float32"])
@click.option("--seconds", default=6.0, help="How long to time each contender.")
@click.option("--together", default=1, help="Set up this many at a time, which lengthens their set-up times.")
def main(
    suites: Names, models: Names, rivals: Names, precisions: Names, seconds: float, together: int
) -> None:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # contenders share the GPU's memory
    entries = [
        (name, replace(work, precision=precision))
        for precision in precisions
        for work in chain(*(SUITES[suite] for suite in suites))
        for name in dict.fromkeys(("jaxfault", *(rivals or SETUPS)))
        if (work.model in models or not models) and applies(name, work)
    ]
    print(
        f"{cores()} cores{', and a GPU' * HAS_GPU}. A batch is one seed's; the time is the median of three."
    )
    for first in range(0, len(entries), together):
        heat = entries[first : first + together]
        timings = measure([(SETUPS[name], work) for name, work in heat], seconds)
        for (name, work), timing in zip(heat, timings, strict=True):
            if isinstance(timing, BaseException):
                raise timing
            milliseconds, setup, peak = timing
            if name == "jaxfault":
                print(f"\n{work}\n{'':22}{'ms a batch':>11}{'x jaxfault':>12}{'set-up s':>10}{'peak GB':>9}")
                ours = milliseconds
            print(
                f"{name:22}{milliseconds:11.3f}{milliseconds / ours:12.2f}{setup:10.1f}{peak:9.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main()

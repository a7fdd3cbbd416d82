"""Train `departure` on `sim-braatz`, and test it on newly simulated runs or on the classic files."""

from dataclasses import replace

import click

import jaxfault
from jaxfault import tep
from jaxfault.data import Run

FRESH_SEED, FRESH_RUNS = 20_270_104, 6


def fresh_runs() -> list[Run]:
    runs = tep.simulate("braatz", runs=FRESH_RUNS, seed=FRESH_SEED, progress=True)
    return [Run(f"fresh-{run.name}", run.values, run.labels, run.times, split="test") for run in runs]


@click.command(help=__doc__)
@click.argument("test", metavar="fresh|braatz|BRAATZ_FOLDER")
@click.option("--out", required=True, metavar="DIR")
def main(test: str, out: str) -> None:
    jaxfault.configure()
    simulated = jaxfault.load("sim-braatz")
    if test == "fresh":
        others, frozen = fresh_runs(), simulated.frozen
    else:
        classic = jaxfault.load(test)
        assert (classic.sensors, classic.classes) == (simulated.sensors, simulated.classes)
        others, frozen = [run for run in classic.runs if run.split == "test"], classic.frozen
    runs = (*(run for run in simulated.runs if run.split != "test"), *others)
    dataset = replace(simulated, name=f"sim-braatz, tested on {test}", runs=runs, frozen=frozen)
    print(jaxfault.summary(jaxfault.run_sweep("departure", dataset, out=out, report=False)))


if __name__ == "__main__":
    main()

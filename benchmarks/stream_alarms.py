"""Whether alarms keep their budget, and whether a fault that training never saw is called unknown.

python -m benchmarks.stream_alarms budget ricker BUNDLE...    on fresh simulated normal runs
python -m benchmarks.stream_alarms unknown braatz FOLDER      leaves out every fourth fault, in four turns
"""

import io
from pathlib import Path

import click
import pandas as pd

import jaxfault
from jaxfault import tep

TURNS, FRESH = 4, 2028  # no built-in data set has that seed


@click.group()
def main() -> None:
    jaxfault.configure()


@main.command()
@click.argument("control")
@click.argument("bundles", nargs=-1)
@click.option("--runs", default=30, help="Of 48 h each.")
def budget(control: str, bundles: tuple[str, ...], runs: int) -> None:
    fresh = tep.to_table(tep.simulate(control, faults=[0], runs=runs, seed=FRESH))
    for bundle in bundles:
        backtest = jaxfault.diagnose(bundle, fresh, io.StringIO(), progress=False)
        print(f"{bundle}: {str(backtest).splitlines()[-1]}")


@main.command()
@click.argument("control")
@click.argument("folder", type=Path)
@click.option("--model", default="departure")
@click.option("--seeds", default=3)
def unknown(control: str, folder: Path, model: str, seeds: int) -> None:
    dataset, found = jaxfault.load(f"sim-{control}"), []
    fresh = tep.to_table(tep.simulate(control, faults=range(21), runs=2, seed=FRESH))
    for turn in range(TURNS):
        kept = [name for name in dataset.classes if name == "0" or int(name) % TURNS != turn]
        trained = jaxfault.run_sweep(
            model, dataset, seeds=seeds, quick=True, faults=kept, out=folder / str(turn), report=False
        )
        bundle = jaxfault.export_bundle(trained, folder / f"bundle-{turn}", data=dataset, replace=True)
        answers = jaxfault.Diagnoser(bundle).diagnose(fresh).assign(label=fresh["label"].astype(str))
        sure = (answers["confidence"] >= bundle.manifest.model.review_below) & (answers["likeliest"] != "0")
        answers = answers.assign(trained=answers["label"].isin(kept), without_the_check=sure)
        found.append(answers[~answers["diagnosis"].isin(["warming up", "bad data"])])
    rows = pd.concat(found, ignore_index=True)
    rows = rows.assign(
        unknown=rows["diagnosis"] == "unknown",
        sure_of_a_fault=~rows["review"] & (rows["diagnosis"] != "0"),
        fault=rows["label"].astype(int),
    )
    shares = ["unknown", "sure_of_a_fault", "without_the_check", "alarm"]
    left_out = rows[~rows["trained"]].groupby("fault")[shares].mean()
    print(
        left_out.round(2).to_string(), "\nMean over the faults left out:", left_out.mean().round(3).to_dict()
    )
    for name, own in rows[rows["trained"]].groupby(rows["fault"] > 0):
        print(f"Unknown among {'trained faults' if name else 'normal rows'}: {own['unknown'].mean():.3f}")


if __name__ == "__main__":
    main()

"""Score auto, our other models, aeon's classifiers and LightGBM on each data set in FOLDER.

All share each set's split and test windows. The same command resumes it.
"""

import time
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd

import jaxfault
from benchmarks.accuracy.peers import PEERS, Peer, probabilities
from jaxfault.experiment.sizing import sized
from jaxfault.models import MODELS

METHODS = ("auto", "departure", *PEERS)
TEST_WINDOWS, AT_ONCE = 2000, 1000
QUIET: dict[str, Any] = {"progress": False, "report": False}


def add_peer(folder: jaxfault.SweepFolder, name: str, peer: Peer, seed: int) -> None:
    split = jaxfault.split_of(folder)

    def inputs(side: str, places: np.ndarray) -> list[np.ndarray]:
        parts = np.array_split(places, -(-len(places) // AT_ONCE))
        return [peer.inputs(split.windows(side, part)) for part in parts]

    labels, began = split.labels["train"], time.perf_counter()
    some = np.unique(np.linspace(0, len(labels) - 1, peer.most_windows).astype(int))
    estimator = peer.estimator(seed).fit(np.concatenate(inputs("train", some)), labels[some])
    validation, test = (
        np.concatenate(
            [
                probabilities(estimator, own, len(split.classes))
                for own in inputs(side, np.arange(len(split.labels[side])))
            ]
        )
        for side in ("validation", "test")
    )
    seconds = time.perf_counter() - began
    jaxfault.add_predictions(folder, name, validation, test, first_seed=seed, report=False)
    with (folder.path.parent / "seconds.csv").open("a") as file:
        print(folder.path.name, name, seed, seconds, sep=",", file=file)


def run_set(
    data: str, out: Path, window: int | None, methods: tuple[str, ...], seeds: int, peer_seeds: int
) -> None:
    dataset = jaxfault.load(data)
    auto = sized(
        MODELS["auto"].with_settings(window=window or jaxfault.check(dataset).auto_window), {}, None
    ).recipe
    stride = -(-len(jaxfault.make_windows(dataset, auto.window).test) // (auto.hop * TEST_WINDOWS))
    settings = {"window": auto.window, "hop": auto.hop, "stride": stride}
    networks = [name for name in methods if name not in PEERS]
    folder = jaxfault.run_sweep(networks or "auto", data, seeds=seeds, settings=settings, out=out, **QUIET)
    for name, seed in ((name, seed) for name in methods if name in PEERS for seed in range(peer_seeds)):
        if not folder.has(name, seed):
            add_peer(folder, name, PEERS[name], seed)
    print(
        out.name, folder.metrics.groupby("model", sort=False).macro_f1.mean().round(3).to_dict(), flush=True
    )


def scores_of(folders: list[Path]) -> pd.DataFrame:
    """`seconds` are those of training and prediction, for one seed."""
    tables = []
    for folder in map(jaxfault.SweepFolder, folders):
        table, data = folder.metrics, folder.manifest["data"]
        window, seconds = data["windows"]["length"], table.train_seconds + table.predict_seconds
        tables.append(
            table[["model", "seed", "macro_f1"]].assign(
                dataset=folder.path.name, window=window, seconds=seconds
            )
        )
    scores = pd.concat(tables).set_index(["dataset", "model", "seed"])
    if (timings := folders[0].parent / "seconds.csv").exists():
        scores.update(pd.read_csv(timings, names=[*scores.index.names, "seconds"], index_col=[0, 1, 2]))
    return scores.reset_index()


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--also", metavar="NAME|PATH", multiple=True, help="A further data set.")
@click.option(
    "--window", "windows", type=(str, int), multiple=True, help="A set's window, if not auto's choice."
)
@click.option(
    "--method",
    "methods",
    type=click.Choice([*{*METHODS, *MODELS}]),
    multiple=True,
    default=METHODS,
    metavar="NAME",
)
@click.option("--seeds", default=3, help="Of each network.")
@click.option("--peer-seeds", default=1)
@click.option("--out", type=click.Path(path_type=Path), default="runs/accuracy")
def main(folder: Path, also: tuple[str, ...], windows: Any, out: Path, **options: Any) -> None:
    jaxfault.configure()
    done = []
    for data in [*map(str, sorted(folder.iterdir())), *also]:
        name = Path(data).stem
        try:
            run_set(data, out / name, dict(windows).get(name), **options)
            done.append(out / name)
        except jaxfault.InputError as error:
            print(f"{name} is left out. {error}")
    scores_of(done).to_csv(out / "scores.csv", index=False, float_format="%.6g")
    if len(options["methods"]) > 1:
        print(comparison := jaxfault.compare(out / "scores.csv"))
        if len(done) > 1:
            comparison.draw(out / "ranks.png")


if __name__ == "__main__":
    main()

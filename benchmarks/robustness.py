"""Does SAU-PGA turn away from broken sensors, and does that help it?

    jaxfault sweep --model sau-pga-no-sa,sau-pga-no-sa-retrained --data sim-braatz --quick --out DIR
    python -m benchmarks.robustness DIR

Each test run has its own five sensors broken, the same for every model and seed.
"""

from typing import Any

import click
import jax
import numpy as np
import pandas as pd
from scipy.stats import ttest_rel

import jaxfault
from jaxfault.data import Windows
from jaxfault.experiment.reopen import stacked_variables
from jaxfault.models.priors import is_trusted
from jaxfault.report.summary import mean_and_sd
from jaxfault.stats import class_scores, confusion_matrix
from jaxfault.training.batches import gather
from jaxfault.training.placement import Placement

MODELS = ("sau-pga", "sau-pga-no-sa", "sau-pga-no-sa-retrained")
BROKEN, WINDOWS, BATCH = 5, 2048, 128


def damaged_series(windows: Windows) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The series under each kind of damage, and which readings are damaged. Noise is in training SDs."""
    random, series = np.random.default_rng(0), windows.series
    ranks = random.random((windows.run.max() + 1, series.shape[1])).argsort(1)
    broken = (ranks < BROKEN)[windows.run]
    noise = broken * random.standard_normal(series.shape, np.float32)
    frozen = np.where(broken, series[np.searchsorted(windows.run, windows.run)], series)
    return {
        "none": series,
        "frozen": frozen,
        "noise 1": series + noise,
        "noise 10": series + 10 * noise,
    }, broken


def measure(folder: jaxfault.SweepFolder, name: str, windows: Windows) -> list[dict[str, Any]]:
    network, seeds = jaxfault.get_model(name).build(len(windows.dataset.classes)), folder.good_seeds(name)
    ends = windows.test[np.linspace(0, len(windows.test) - 1, WINDOWS).astype(int)]

    def answers(variables: Any, series: jax.Array) -> Any:
        def one_batch(ends: jax.Array) -> Any:
            batch = gather(series, ends, windows.length)
            outputs, sown = network.apply(variables, batch, False, mutable="intermediates")
            (attention,) = sown["intermediates"]["sensor_attention"]["attention"]
            return outputs.logits.argmax(1), attention.T, ~is_trusted(batch.T, variables["fitted"]).T

        return jax.tree.map(
            lambda x: x.reshape(-1, *x.shape[2:]), jax.lax.map(one_batch, ends.reshape(-1, BATCH))
        )

    placement = Placement(len(seeds))
    variables = placement.scatter(stacked_variables([folder.weights(name, seed) for seed in seeds]))
    run, (damaged, broken), rows = placement.over_seeds(answers), damaged_series(windows), []
    for damage, series in damaged.items():
        for seed, predicted, attention, doubted in zip(
            seeds, *placement.collect(run(variables, series)), strict=True
        ):
            scores = {
                "macro_f1": class_scores(confusion_matrix(windows.labels[ends], predicted)).macro_f1,
                "attention": (attention * broken[ends]).sum(1).mean(),  # on the broken sensors, together
                "doubted": doubted[broken[ends]].mean(),
            }
            rows.append({"damage": damage, "model": name, "seed": seed} | scores)
    return rows


@click.command(help=__doc__)
@click.argument("directory")
def main(directory: str) -> None:
    jaxfault.configure()
    folder = jaxfault.SweepFolder(directory)
    windows = jaxfault.make_windows(jaxfault.load("sim-braatz"), jaxfault.get_model("sau-pga").recipe.window)
    if windows.fingerprint != folder.manifest["data"]["fingerprint"]:
        raise click.UsageError(f"{directory} was not trained on sim-braatz as it is simulated here.")
    table = pd.DataFrame([row for name in MODELS for row in measure(folder, name, windows)])
    print(table.drop(columns="seed").groupby(["damage", "model"], sort=False).agg(mean_and_sd).to_string())
    print("\nmacro-F1 of sau-pga minus its rival's, with the paired 95% interval")
    for damage, rows in table.groupby("damage", sort=False):
        scores = rows.pivot(index="seed", columns="model", values="macro_f1").dropna()
        for rival in MODELS[1:]:
            low, high = ttest_rel(scores["sau-pga"], scores[rival]).confidence_interval()
            print(f"{damage:9} {rival:24} {(low + high) / 2:+.4f} ({low:+.4f} to {high:+.4f})")


if __name__ == "__main__":
    main()

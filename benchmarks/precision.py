"""Whether training with an accelerator's fast products scores as float32 does, by emulation on a CPU.

It trains ten seeds of each model in each precision. The same command resumes it.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click
import pandas as pd

import jaxfault
from benchmarks.emulation import MANTISSA_BITS, round_fast_products
from jaxfault.layers import conv
from jaxfault.training import step

MARGIN = 0.003
STUDIES = {
    "departure": {"data": "sim-braatz"},
    "ctkan": {"data": "sim-ricker", "settings": {"steps": 2500, "checks": 3, "stride": 2}},
    "sau-pga": {"data": "sim-braatz", "settings": {"steps": 2500, "checks": 5, "stride": 2}},
}


def train(model: str, precision: str, out: Path) -> pd.DataFrame:
    jaxfault.configure("cpu")
    round_fast_products(precision)
    step.training_precision = lambda _: "tensorfloat32"
    conv.on_cpu = lambda: False  # an accelerator convolves without Winograd's algorithm
    folder = jaxfault.run_sweep(model, out=out / model / precision, report=False, **STUDIES[model])
    return folder.metrics[["seed", "status", "steps", "macro_f1"]].assign(model=model, precision=precision)


def equivalence(scores: pd.DataFrame) -> pd.DataFrame:
    """Each fast precision against float32, paired by seed."""
    rows = []
    for model, own in scores.groupby("model", sort=False):
        by_seed = own.pivot(index="seed", columns="precision", values="macro_f1")
        for precision in ("tensorfloat32", "bfloat16"):
            test = jaxfault.stats.paired_test(by_seed[precision], by_seed.float32, margin=MARGIN)
            rows.append(
                {"model": model, "precision": precision, "float32": by_seed.float32.mean()} | test._asdict()
            )
    return pd.DataFrame(rows).drop(columns=["pairs", "p_t", "p_wilcoxon"])


@click.command(help=__doc__)
@click.option("--model", "models", type=click.Choice(list(STUDIES)), multiple=True, default=list(STUDIES))
@click.option("--out", type=click.Path(path_type=Path), default="runs/precision")
def main(models: tuple[str, ...], out: Path) -> None:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        jobs = [pool.submit(train, model, precision, out) for model in models for precision in MANTISSA_BITS]
        scores = pd.concat(job.result() for job in jobs)
    scores.to_csv(out / "scores.csv", index=False, float_format="%.7g")
    print(equivalence(scores).to_string(index=False, float_format="{:.4f}".format))


if __name__ == "__main__":
    main()

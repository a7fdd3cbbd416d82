"""The table that a sweep prints."""

from pathlib import Path

import pandas as pd

from jaxfault.progress import in_words
from jaxfault.report.numbers import count
from jaxfault.report.table import Table
from jaxfault.results.folder import SweepFolder

COLUMNS = {"accuracy": "accuracy", "macro_f1": "macro-F1", "precision": "precision", "recall": "recall"}


def mean_and_sd(values: pd.Series) -> str:
    if not values.count():
        return "-"
    return f"{values.mean():.4f}" + (f" ± {values.std(ddof=1):.4f}" if values.count() > 1 else "")


def caveats(folder: SweepFolder) -> list[str]:
    """What a reader must know before believing the folder's scores."""
    manifest, metrics = folder.manifest, folder.metrics
    lines = []
    if manifest["protocol"]["quick"]:
        lines.append(
            "Quick run: a few steps, scored on every tenth window. These are not the full recipe's results."
        )
    lines += [
        f"Leak: {found['message']}" for found in manifest["data"]["findings"] if found["kind"] == "leak"
    ]
    if len(metrics):
        for (model, status), rows in metrics[metrics.status != "ok"].groupby(["model", "status"], sort=False):
            lines.append(
                f"{model}: {status} and left out of the means: seed {', '.join(map(str, rows.seed))}."
            )
    return lines + list(manifest.get("failures", {}).values())


def stamp(folder: SweepFolder) -> str:
    """The few words that a figure must carry wherever it is pasted."""
    protocol = folder.manifest["protocol"]
    marks = {"Quick run": protocol["quick"], f"LEAKY split: {protocol['split']}": protocol["split"] != "runs"}
    return "; ".join(mark for mark, applies in marks.items() if applies)


def summary(folder: SweepFolder | str | Path) -> str:
    """Mean ± SD over seeds on the test split, for each model, and then the ensembles."""
    folder, rows = SweepFolder(folder), []
    for model, seeds in folder.metrics.groupby("model", sort=False):
        good = seeds[seeds.status == "ok"]
        size = str(len(good)) + (f" of {len(seeds)}" if len(good) < len(seeds) else "")
        rows.append(
            [str(model), size, count(seeds.params.iloc[0]), *(mean_and_sd(good[name]) for name in COLUMNS)]
        )
    for row in folder.ensembles.to_dict("records"):
        scores = (f"{row[name]:.4f}" for name in COLUMNS)
        rows.append([f"{row['model']} ensemble", str(row["members"]), count(row["params"]), *scores])
    title = f"{folder.manifest['data']['name']}: test scores, mean ± SD over seeds"
    header = ["model", "seeds", "params", *COLUMNS.values()]
    return Table("summary", title, header, rows, folder.metrics, caveats(folder)).text()


def schedule(plan: pd.DataFrame) -> str:
    """The result of a dry run."""
    rows = [
        [
            row.model,
            count(row.params),
            count(row.steps),
            str(row.seeds),
            "fails" if row.problem else in_words(row.seconds),
        ]
        for row in plan.itertuples()
    ]
    title = f"Dry run: about {in_words(plan.seconds.sum())} in all, or less if seeds stop early or resume"
    header = ["configuration", "params", "steps", "seeds to train", "time"]
    return Table("schedule", title, header, rows, plan, list(filter(None, plan.problem))).text()

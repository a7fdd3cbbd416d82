"""The table that a sweep prints."""

from pathlib import Path

import pandas as pd

from jaxfault.comparison.scores import Scores
from jaxfault.comparison.selection import with_choices
from jaxfault.progress import in_words
from jaxfault.report.numbers import count
from jaxfault.report.table import Table
from jaxfault.results.folder import SweepFolder
from jaxfault.results.guessing import guessing_note

COLUMNS = {
    "accuracy": "accuracy",
    "macro_f1": "macro-F1",
    "precision": "precision",
    "recall": "recall",
    "validation_macro_f1": "validation F1",
    "unseen_auroc": "unseen AUROC",
    "unseen_called_unknown": "called unknown",
}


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
    return lines + guessing_note(folder) + list(manifest.get("failures", {}).values())


def stamp(folder: SweepFolder) -> str:
    """The few words that a figure must carry wherever it is pasted."""
    protocol = folder.manifest["protocol"]
    marks = {"Quick run": protocol["quick"], f"LEAKY split: {protocol['split']}": protocol["split"] != "runs"}
    return "; ".join(mark for mark, applies in marks.items() if applies)


def summary(folder: SweepFolder | str | Path) -> str:
    """A folder's test scores as a table: mean ± SD over seeds or folds, and then the ensembles.

    Args:
        folder: What a sweep, a search or an evaluation wrote.

    Returns:
        The text that the command prints.
    """
    folder = SweepFolder(folder)
    metrics, rows, notes = folder.metrics, [], caveats(folder)
    scores = with_choices(Scores(metrics)) if len(metrics) else Scores(metrics)
    columns = {key: name for key, name in COLUMNS.items() if key in metrics}
    for model, seeds in scores.table.groupby("model", sort=False):
        good = seeds[seeds.status == "ok"]
        size = str(len(good)) + (f" of {len(seeds)}" if len(good) < len(seeds) else "")
        if scores.folds and len(good) == len(seeds):
            size = str(good.seed.nunique())
        values = good.groupby("fold")[list(columns)].mean() if scores.folds else good
        rows.append(
            [str(model), size, count(seeds.params.iloc[0]), *(mean_and_sd(values[key]) for key in columns)]
        )
    for model, own in folder.ensembles.groupby("model", sort=False):
        sizes = str(own.members.iloc[0]), count(own.params.iloc[0])
        rows.append(
            [f"{model} ensemble", *sizes, *(mean_and_sd(own[key]) if key in own else "-" for key in columns)]
        )
    notes += [
        f"By validation, the best of {base}'s grid is {model}." for base, model in scores.chosen.items()
    ]
    notes += [
        f"{model}{'' if fold is None else f', fold {fold},'} is tuned to "
        + ", ".join(f"{name}={f'{x:.3g}' if isinstance(x, float) else x}" for name, x in own["tuned"].items())
        for fold, part in folder.parts().items()
        for model, own in part.manifest["models"].items()
        if "tuned" in own
    ]
    over = f"{scores.folds} folds" if scores.folds else "seeds"
    title = f"{folder.manifest['data']['name']}: test scores, mean ± SD over {over}"
    tables = [Table("summary", title, ["model", "seeds", "params", *columns.values()], rows, metrics, notes)]
    if len(damaged := folder.robustness):
        tables.append(damage_table(damaged))
    return "\n\n".join(table.text() for table in tables)


def damage_table(scores: pd.DataFrame) -> Table:
    """Of a folder's `robustness`."""
    means = scores.pivot_table("macro_f1", ["damage", "level"], "model", sort=False)
    means = means.sort_index().reset_index()
    rows = [
        [kind, f"{level:g}", *(f"{100 * x:.2f}" for x in own)]
        for kind, level, *own in means.itertuples(False)
    ]
    header = ["Damage", "Level", *means.columns[2:]]
    return Table("robustness", "Mean macro-F1 (%) with damaged sensors", header, rows, means)


def schedule(plan: pd.DataFrame) -> str:
    """The result of a dry run."""
    rows = [
        [
            row.model,
            count(row.params),
            count(row.steps),
            str(row.seeds) + f" and {row.trials} trials" * bool(row.trials),
            "fails" if row.problem else in_words(row.seconds),
        ]
        for row in plan.itertuples()
    ]
    title = (
        f"Dry run: about {in_words(plan.seconds.sum())} in all, "
        f"or less if seeds stop early or resume{' or trials are pruned' * bool(plan.trials.any())}"
    )
    header = ["configuration", "params", "steps", "seeds to train", "time"]
    return Table("schedule", title, header, rows, plan, list(filter(None, plan.problem))).text()

"""Tables of the classes that are hard, and of the windows that are."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from jaxfault.errors import InputError
from jaxfault.report.numbers import Unit, count
from jaxfault.report.subject import Subject
from jaxfault.report.table import Best, Table
from jaxfault.stats import hard_subset

HARD_CLASSES, CONFUSIONS, COLUMNS = 5, 8, 7
PERCENT = Unit("", decimals=1)


def _headings(models: list[str]) -> list[str]:
    """Long names break at their hyphens, so that the columns stay narrow."""
    return [textwrap.fill(model, 12, break_long_words=False) for model in models]


def hard_classes(subject: Subject) -> Table:
    """In the form of CTKAN's Table 7."""
    models, classes = subject.models[:COLUMNS], subject.hardest_first[:HARD_CLASSES]
    scores = subject.classes.groupby(["label", "model"]).f1
    means = subject.by_class("f1").loc[classes, models]
    rows = [
        [
            label,
            *(
                (Best if len(models) > 1 and row[model] == row.max() else str)(
                    PERCENT.mean_and_sd(scores.get_group((label, model)))
                )
                for model in models
            ),
        ]
        for label, row in means.iterrows()
    ]
    numbers = scores.agg(["mean", "std"]).loc[classes].reset_index()
    title = f"F1 (%) of the hardest classes: mean ± SD over {'folds and ' * bool(subject.scores.folds)}seeds"
    return Table("hard-classes", title, ["Class", *_headings(models)], rows, numbers)


def leading_confusions(subject: Subject) -> Table:
    models, shares = subject.models[:COLUMNS], {}
    for model in models:
        matrix = subject.confusion(model)
        wrong = matrix / matrix.sum(1, keepdims=True).clip(1e-9) * (1 - np.eye(len(matrix)))
        shares[model] = pd.DataFrame(wrong, subject.titles, subject.titles).stack()
    table = pd.DataFrame(shares).rename_axis(["true", "predicted"])
    mean = table.mean(axis=1)
    table = table.loc[mean[mean > 0].nlargest(CONFUSIONS).index]
    rows = [[*pair, *map(PERCENT.number, row)] for pair, row in table.iterrows()]
    title = "Leading confusions: % of the true class's windows, as a mean over seeds"
    return Table(
        "leading-confusions",
        title,
        ["True class", "Taken for", *_headings(models)],
        rows,
        table.reset_index(),
    )


def alarm_counts(subject: Subject) -> Table:
    """The binary confusion matrix of each model."""
    header = ["Model", "Normal,\nquiet", "Normal,\nalarm", "Faulty,\nquiet", "Faulty,\nalarm"]
    rows = [[model, *subject.confusion(model, "detection").ravel()] for model in subject.ranked]
    numbers = pd.DataFrame(
        rows, columns=["model", "normal_quiet", "normal_alarm", "faulty_quiet", "faulty_alarm"]
    )
    cells = [[model, *(count(round(n)) for n in counts)] for model, *counts in rows]
    return Table("alarm-counts", "Test windows by truth and alarm: mean over seeds", header, cells, numbers)


def hard_windows(subject: Subject) -> list[Table]:
    """SAU-PGA's hard subset, for each model that is another's weights with a part turned off."""
    records: list[list[Any]] = []
    for ablated in subject.ranked:
        whole = subject.settings[ablated].get("weights_from")
        if whole not in subject.ranked:
            continue
        folder, name, seed = subject.origins(ablated)[0]
        truth, temperature = folder.truth(whole), folder.result(whole, seed)["metrics"]["temperature"]
        ours, theirs = [
            softmax(folder.predictions(model, seed)["logits"][truth.scored] / temperature, axis=1)
            for model in (whole, name)
        ]
        try:
            found = hard_subset(
                truth.test_labels[truth.scored], ours, theirs, truth.stretches[truth.at][truth.scored]
            )
        except InputError:  # no window is hard
            continue
        scores = found.accuracy.estimate, found.reference_accuracy.estimate, *found.difference
        records.append([whole, ablated, seed, int(found.mask.sum()), *scores])
    columns = [
        "model",
        "ablated",
        "seed",
        "windows",
        "accuracy",
        "ablated_accuracy",
        "difference",
        "low",
        "high",
    ]
    rows = [
        [
            whole,
            ablated,
            str(seed),
            count(size),
            *map(PERCENT.number, (ours, theirs, gap)),
            PERCENT.interval(low, high),
        ]
        for whole, ablated, seed, size, ours, theirs, gap, low, high in records
    ]
    header = [
        "Model",
        "Ablated",
        "Seed",
        "Windows",
        "Accuracy\n(%)",
        "Ablated\n(%)",
        "Δ (pp)",
        "95% CI over\ntest runs",
    ]
    title = "The hard subset: windows where the ablated model is wrong, or less than 80% sure"
    note = "The ablated model's own errors choose these windows, which flatters the whole model."
    return [Table("hard-subset", title, header, rows, pd.DataFrame(records, columns=columns), [note])] * bool(
        rows
    )

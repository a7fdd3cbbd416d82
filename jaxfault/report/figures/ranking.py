"""Scores and differences, with their spread over seeds and over test runs."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxfault.report.exhibit import COLOURS, Exhibit, fitted
from jaxfault.report.subject import Subject

MOST_ROWS = 40
OVER_RUNS: dict[str, Any] = {
    "color": COLOURS[4],
    "linewidth": 6,
    "alpha": 0.55,
    "label": "95% CI over test runs",
}


def _rows(figure: Figure, names: pd.Series, label: str) -> Axes:
    axes = figure.subplots()
    axes.set_yticks(range(len(names)), fitted(names))
    axes.set(ylim=(len(names) - 0.4, -0.6), xlabel=label)
    axes.grid(axis="x")
    axes.tick_params(axis="y", length=0)
    return axes


def _height(rows: int) -> float:
    return 1.15 + 0.24 * rows


def ranking(subject: Subject) -> Exhibit:
    means = subject.comparison.means.dropna(subset="mean").head(MOST_ROWS)
    seeds = (
        subject.contest.values[means.model]
        .melt(value_name="macro_f1", ignore_index=False)
        .dropna()
        .reset_index()
    )
    place, over = pd.Series(means.index, means.model), subject.scores.over

    def draw(figure: Figure) -> None:
        axes = _rows(figure, means.model, "Test macro-F1 (%)")
        if means.runs_low.count():
            axes.hlines(means.index, 100 * means.runs_low, 100 * means.runs_high, **OVER_RUNS)
        axes.plot(
            100 * seeds.macro_f1,
            seeds.model.map(place),
            "|",
            color=COLOURS[0],
            markersize=9,
            label=f"One {over[:-1]}",
        )
        axes.plot(100 * means["mean"], means.index, "D", color="black", label="Mean")
        figure.legend(loc="outside lower center", ncols=3)

    caption = (
        "Seeds all meet the same test runs, so their spread understates how a score would vary on new data."
    )
    if subject.scores.folds:
        caption = "Each fold tests other runs. Its score is the mean of its seeds."
    return Exhibit(
        "ranking",
        f"Every {over[:-1]}'s score",
        caption,
        seeds.merge(means, on="model"),
        draw,
        _height(len(means)),
    )


def differences(subject: Subject, tests: pd.DataFrame, name: str, title: str, label: str) -> Exhibit:
    """A forest plot of the result of `Contest.test`, whose first column names the rows."""
    tests, margin = tests.head(MOST_ROWS), subject.contest.margin

    def draw(figure: Figure) -> None:
        axes = _rows(figure, tests.iloc[:, 0], label)
        axes.axvspan(
            -100 * margin,
            100 * margin,
            color="#e4e4e4",
            zorder=0,
            label=f"Equivalent, {subject.unit.margin(margin)}",
        )
        axes.axvline(0, color="#555555", linewidth=0.8)
        if tests.runs_low.count():
            axes.hlines(tests.index, 100 * tests.runs_low, 100 * tests.runs_high, **OVER_RUNS)
        axes.hlines(
            tests.index,
            100 * tests.ci_low,
            100 * tests.ci_high,
            color=COLOURS[0],
            label=f"95% CI over {subject.scores.over}",
        )
        axes.plot(100 * tests.difference, tests.index, "D", color="black", label="Mean")
        figure.legend(loc="outside lower center", ncols=4)

    caption = (
        f"Paired by {subject.scores.over[:-1]}. An interval that crosses zero shows no difference, "
        "and one inside the grey band "
        "none that matters. Unlike the verdicts, the intervals are not corrected for their number."
    )
    return Exhibit(name, title, caption, tests, draw, _height(len(tests)))

"""Scores by class, and confusions between classes."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, PowerNorm
from matplotlib.figure import Figure

from jaxfault.report.exhibit import WIDTH, Exhibit, fitted
from jaxfault.report.subject import Subject

ROW_HEIGHT = 0.17


def _heatmap(
    figure: Figure, table: pd.DataFrame, cells: np.ndarray, norm: Normalize, label: str, size: float
) -> Axes:
    """One hue from light to dark, which needs no colour vision, with `cells` written on it."""
    axes, values = figure.subplots(), table.to_numpy(float)
    edges = [np.arange(length + 1) - 0.5 for length in values.shape[::-1]]
    mesh = axes.pcolormesh(*edges, values, cmap="Blues", norm=norm, edgecolor="white", linewidth=0.3)
    for row, column in zip(*np.nonzero(cells != ""), strict=True):
        colour = "white" if norm(np.nan_to_num(values[row, column])) > 0.6 else "black"
        axes.text(
            column,
            row,
            cells[row, column],
            ha="center",
            va="center_baseline",
            size=size,
            color=colour,
            in_layout=False,
        )
    names = fitted(table.columns, 32)
    slant: dict[str, Any] = (
        {}
        if sum(map(len, names)) < 45 or max(map(len, names)) < 3
        else {
            "rotation": 45 if len(names) < 25 else 90,
            "ha": "right",
            "va": "center",
            "rotation_mode": "anchor",
        }
    )
    axes.set_xticks(range(len(names)), names, **slant)
    axes.set_yticks(range(len(table)), fitted(table.index, 46))
    axes.invert_yaxis()
    axes.tick_params(length=0, labelsize=7, pad=5)
    axes.spines[:].set_visible(False)
    figure.colorbar(mesh, label=label, aspect=30, shrink=min(1, 14 / max(len(table), 1))).outline.set_visible(
        False
    )
    return axes


def _height(table: pd.DataFrame) -> float:
    longest = max(map(len, fitted(table.columns, 32)))
    return max(1.0, ROW_HEIGHT * len(table)) + 0.85 + 0.045 * longest


def by_class(
    subject: Subject, column: str, title: str, label: str, caption: str, times: float = 100
) -> Exhibit:
    means = subject.by_class(column)
    drawn = means.index.isin(subject.drawn_classes)
    # The hardest classes may all lack this score, as those that are never detected lack a delay.
    shown = times * (means[drawn] if drawn.any() else means[: len(subject.drawn_classes)])
    top = np.nan_to_num(shown.max(axis=None)) or 1
    cells = shown.map(lambda x: "–" if np.isnan(x) else f"{x:.{int(top < 20)}f}").to_numpy()

    def draw(figure: Figure) -> None:
        _heatmap(figure, shown, cells, Normalize(0, top), label, 6.5).set(xlabel="Model", ylabel="Class")

    width = min(WIDTH, 2.2 + 0.055 * max(map(len, fitted(means.index, 46))) + 0.55 * len(means.columns))
    numbers = means.melt(ignore_index=False, value_name=column).reset_index()
    return Exhibit(
        f"{column.replace('_', '-')}-by-class", title, caption, numbers, draw, _height(shown), width
    )


def confusion(subject: Subject, model: str) -> Exhibit:
    counts = pd.DataFrame(subject.confusion(model), subject.titles, subject.titles).rename_axis(
        index="true", columns="predicted"
    )
    shares = counts.div(counts.sum(axis=1), axis=0)
    shown = 100 * shares.loc[subject.drawn_classes, subject.drawn_classes]
    # A long title repeats the row's; its number is enough along the foot.
    shown = shown.rename(columns=dict(zip(subject.titles, subject.data["classes"], strict=True)))
    least = 0.5 if len(shown) <= 25 else 5
    cells = shown.map(lambda x: f"{x:.0f}" if x > least else "").to_numpy()

    def draw(figure: Figure) -> None:
        size = float(np.clip(120 / len(shown), 3.5, 8))
        axes = _heatmap(figure, shown, cells, PowerNorm(0.5, 0, 100), "Share of the true class (%)", size)
        axes.set(xlabel="Predicted class", ylabel="True class", title=fitted([model])[0])

    numbers = (
        pd.DataFrame({"windows": counts.stack(), "share": shares.stack()}).reset_index().assign(model=model)
    )
    return Exhibit(
        f"confusion-{subject.ranked.index(model) + 1}",
        f"Confusion matrix of {model}",
        f"Each row is a true class and sums to 100%, as a mean over seeds. Cells under {least:g}% have "
        "no number.",
        numbers,
        draw,
        _height(shown) + 0.5,
        min(WIDTH, 3.0 + 0.055 * max(map(len, fitted(shown.index, 46))) + 0.3 * len(shown)),
    )

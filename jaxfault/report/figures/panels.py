"""A small panel for each model, which stays legible where twelve curves in one would not."""

from collections.abc import Iterator, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jaxfault.report.exhibit import WIDTH, fitted

MOST_COLUMNS = 4


def _grid(count: int) -> tuple[int, int]:
    rows = -(-count // MOST_COLUMNS)
    return rows, -(-count // rows)


def panel_size(count: int) -> dict[str, float]:
    """The `height` and `width` of an exhibit with this many panels."""
    rows, columns = _grid(count)
    return {"height": 0.9 + rows * (2.0 if columns < 3 else 1.55), "width": min(WIDTH, 1.2 + 2.6 * columns)}


def panels(
    figure: Figure, models: Sequence[str], x: str, y: str, share_x: bool = True
) -> Iterator[tuple[str, Axes]]:
    """Each model with its axes. Labelled lines make one legend, after the last."""
    rows, columns = _grid(len(models))
    every = figure.subplots(rows, columns, sharex=share_x, sharey=True, squeeze=False).ravel()
    for place, (model, title, axes) in enumerate(
        zip(models, fitted(models, 112 // max(columns, 2)), every, strict=False)
    ):
        axes.set_title(title, size=7.5)
        axes.grid()
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
        if place + columns >= len(models):
            axes.set_xlabel(x)
            axes.tick_params(labelbottom=True)
        yield model, axes
    for axes in every[len(models) :]:
        axes.remove()
    figure.supylabel(y, size=8)
    entries: dict[str, Any] = {}
    for axes in every[: len(models)]:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    if entries:
        figure.legend(entries.values(), entries, loc="outside lower center", ncols=3)

"""t-SNE maps and silhouette scores."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from scipy.spatial import KDTree

from jaxfault.report.exhibit import Exhibit, fitted
from jaxfault.report.explanations.drawing import (
    SMALL,
    Names,
    View,
    lines,
    mark_style,
    panels,
    rows_height,
    seed_dots,
)

MAP_WORDS = (
    "Each point is a window, placed by t-SNE from the features that the model's head reads, reduced by PCA. "
    "Classes that mix here tend to be confused. The sizes of clusters and the distances between them mean "
    "nothing."
)
SILHOUETTE_WORDS = (
    "The silhouette runs from -1 to 1: near 1, a class lies tight and apart; at 0 or below, its windows are "
    "as near to another class. It is taken on up to 50 principal components, not on the t-SNE map, with "
    "classes weighed equally. It favours round clusters, so a higher score need not be a better classifier."
)


def embedding(view: View) -> Exhibit:
    title = f"Silhouette {mean_silhouette(view.explanation.tables['features_silhouette'])}"

    def draw(figure: Figure) -> None:
        draw_maps(figure, {title: view.table}, view.names)

    height = maps_height({title: view.table}, view.names)
    return view.exhibit("t-SNE of the features", f"{MAP_WORDS} The map is of {view.shown}.", draw, height)


def silhouettes(view: View) -> Exhibit:
    wide = view.matrix("label", "seed", "silhouette")

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        seed_dots(axes, wide, view.names.classes(wide.index), "Class")
        axes.set_xlabel("Silhouette")

    caption = f"A dot for each of {view.seeds}. {SILHOUETTE_WORDS}"
    return view.exhibit("how far apart the classes lie", caption, draw, rows_height(len(wide)) + 0.6)


def mean_silhouette(table: pd.DataFrame) -> str:
    seeds = table.groupby("seed").silhouette.mean()
    return f"{seeds.mean():.3f}" + f" ± {seeds.std():.3f}" * (len(seeds) > 1)


def _across(maps: int) -> int:
    return 2 if maps == 4 else min(maps, 3)


def _legend_columns(names: Names) -> int:
    return 135 // (max(map(len, names.classes(names.dataset.classes))) + 7)


def maps_height(maps: dict[str, pd.DataFrame], names: Names) -> float:
    across, classes = _across(len(maps)), pd.concat(maps.values()).label.nunique()
    return (
        lines(len(maps), across) * min(7.5 / across, 4.4)
        + 0.15 * lines(classes, _legend_columns(names))
        + 0.4
    )


def draw_maps(figure: Figure, maps: dict[str, pd.DataFrame], names: Names) -> None:
    """A panel for each table of points, in which a class always has the same mark."""
    across, marks = _across(len(maps)), {}
    for axes, (title, points) in zip(panels(figure, len(maps), across), maps.items(), strict=True):
        for label, own in points.groupby("label", sort=False):
            style = mark_style(names.dataset.classes.index(str(label)), markeredgewidth=0, alpha=0.8)
            (marks[str(label)],) = axes.plot(
                own.x, own.y, markersize=4.2 - 0.6 * across, rasterized=True, **style
            )
        _name_clusters(axes, points, 0.03 * (1 + across / 2))
        axes.set(title=title, xlabel="t-SNE 1", ylabel="t-SNE 2", xticks=[], yticks=[])
    legend: dict[str, Any] = {
        "loc": "outside lower center",
        "ncols": _legend_columns(names),
        "fontsize": SMALL,
        "markerscale": 1 + across / 3,
    }
    figure.legend(marks.values(), names.classes(marks), columnspacing=0.6, handletextpad=0.1, **legend)


def _name_clusters(axes: Axes, points: pd.DataFrame, room: float) -> None:
    """Write each class's name where its points gather, if they do and no other name is there."""
    places, taken = points[["x", "y"]], np.empty((0, 2))
    size = np.ptp(places.to_numpy(), axis=0)
    for label, own in places.groupby(points.label, sort=False):
        reach = KDTree(own).query(own, [len(own) // 3 + 1])[0]
        place, (text,) = own.to_numpy()[reach.argmin()], fitted([str(label)], 14)
        is_crowded = (abs(taken - place) < size * room * [max(len(text) / 3, 1), 1]).all(1).any()
        if reach.min() < 0.12 * size.max() and not is_crowded:
            taken = np.vstack([taken, place])
            outline = [withStroke(linewidth=2, foreground="white")]
            axes.annotate(
                text, place, (0, 4), textcoords="offset points", ha="center", size=SMALL, path_effects=outline
            )

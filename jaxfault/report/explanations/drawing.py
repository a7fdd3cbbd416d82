"""What the figures of an explanation share: names, sizes, heat maps and intervals."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jaxfault.data import Dataset
from jaxfault.data.public.tennessee import class_titles
from jaxfault.explain.explanation import Explanation
from jaxfault.explain.ranking import top_size
from jaxfault.explain.tables import ALL
from jaxfault.report.exhibit import Exhibit, fitted, line_style
from jaxfault.text import counted

ROW = 0.135  # inches for a line of small type
SMALL = 6.5
GREY, PALE = "#8a8a8a", "#b9d7ea"
MOST_CLASSES, MOST_SENSORS, USUAL_SENSORS = 60, 60, 36  # in a figure; its CSV has them all
TOP_SENSORS = 15
TIME = "Row of the window (0 is the latest)"


@dataclass(frozen=True)
class Names:
    """Classes and sensors as people should read them."""

    dataset: Dataset

    def classes(self, labels: Iterable[str], width: int = 46) -> list[str]:
        labels = ["All classes" if label == ALL else label for label in labels]
        return fitted(class_titles(labels, self.dataset.sensors), width)

    def sensors(self, names: Iterable[str], width: int = 54) -> list[str]:
        return fitted((self.dataset.sensor_title(self.dataset.sensors.index(name)) for name in names), width)

    def drawn(self, table: pd.DataFrame) -> pd.DataFrame:
        """The rows of as many classes as a figure can hold."""
        return (
            table[table.label.isin([ALL, *self.dataset.classes[:MOST_CLASSES]])]
            if "label" in table
            else table
        )

    def left_out(self, table: pd.DataFrame) -> str:
        return f" The first {MOST_CLASSES} classes are drawn." * (len(self.drawn(table)) < len(table))


class View:
    """One table of an explanation, on its way to being a figure."""

    def __init__(self, explanation: Explanation, name: str) -> None:
        self.explanation, self.name, self.names = explanation, name, Names(explanation.dataset)
        self.table = self.names.drawn(explanation.tables[name])
        self.seeds, self.shown = counted(len(explanation.seeds), "seed"), f"seed {explanation.seeds[0]}"
        self.has_intervals, self.top = len(explanation.seeds) > 1, top_size(len(explanation.dataset.sensors))

    def matrix(self, rows: str, columns: str, values: str) -> pd.DataFrame:
        return matrix(self.table, rows, columns, values)

    def exhibit(self, title: str, caption: str, draw: Callable[[Figure], None], height: float) -> Exhibit:
        whole = self.explanation.tables[self.name]
        title = f"{self.explanation.model}: {title}"
        return Exhibit(self.name, title, caption + self.names.left_out(whole), whole, draw, height)


def matrix(table: pd.DataFrame, rows: str, columns: str, values: str) -> pd.DataFrame:
    """A long table as a wide one, in the order in which it stands."""
    wide = table.pivot(index=rows, columns=columns, values=values)
    return wide.reindex(index=table[rows].unique(), columns=table[columns].unique())


def leading_sensors(wide: pd.DataFrame) -> pd.DataFrame:
    """As many columns as a figure can name, in the plant's order: each row's first, and then the highest."""
    priority = pd.DataFrame({"leads": wide.columns.isin(wide.idxmax(axis=1)), "highest": wide.max()})
    count = int(np.clip(priority.leads.sum(), USUAL_SENSORS, MOST_SENSORS))
    return wide.loc[:, wide.columns.isin(priority.nlargest(count, ["leads", "highest"]).index)]


def of_sensors(shown: int, view: View) -> str:
    """The start of an axis's name, which says if sensors are left out."""
    every = len(view.explanation.dataset.sensors)
    return "Sensor" if shown == every else f"Sensor (the leading {shown} of {every})"


def sensor_map(
    view: View, wide: pd.DataFrame, name: str, **style: Any
) -> tuple[Callable[[Figure], Axes], float]:
    """How to draw a heat map with sensors along the bottom, and the inches that their names need."""
    wide = leading_sensors(wide[list(view.explanation.dataset.sensors)])
    titles = view.names.sensors(wide.columns)

    def draw(figure: Figure) -> Axes:
        axes = heat_map(figure, wide.to_numpy(), name, **style)
        axes.set_xticks(range(len(titles)), titles, rotation=90, size=min(SMALL, 280 / len(titles)))
        axes.set_xlabel(of_sensors(len(titles), view))
        return axes

    return draw, 0.7 + 0.05 * max(map(len, titles))


def heat_map(figure: Figure, values: np.ndarray, name: str, **style: Any) -> Axes:
    axes = figure.subplots()
    image = axes.imshow(values, aspect="auto", interpolation="nearest", **style)
    figure.colorbar(image, label=name, ticks=MaxNLocator(5), fraction=0.03, pad=0.02, aspect=30)
    return axes


def name_rows(axes: Axes, titles: Sequence[str], name: str = "", size: float = SMALL) -> None:
    """From the top down."""
    axes.set_yticks(range(len(titles)), titles, size=size)
    axes.set(ylim=(len(titles) - 0.5, -0.5), ylabel=name)


def rows_height(rows: int) -> float:
    """Inches for these rows, and never so few that an axis's name has no room."""
    return max(rows * ROW, 1.5)


def time_extent(rows: Sequence[int]) -> tuple[float, float]:
    """Where an image must begin and end, if each of its cells ends on one of these rows."""
    return rows[0] - (rows[1] - rows[0] if len(rows) > 1 else 1) + 0.5, 0.5


def whole_ticks(axis: Any, most: int = 6) -> None:
    axis.set_major_locator(MaxNLocator(most, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


def interval_lines(
    axes: Axes, places: Any, table: pd.DataFrame, name: str, colour: str = "black", label: str = ""
) -> None:
    """A horizontal line for each row's `NAME_low` to `NAME_high`."""
    axes.hlines(places, table[f"{name}_low"], table[f"{name}_high"], colour, label=label, linewidth=1)


def mark_style(place: int, **changes: Any) -> dict[str, Any]:
    return line_style(place) | {"linestyle": ""} | changes


def seed_dots(axes: Axes, wide: pd.DataFrame, titles: Sequence[str], name: str = "") -> None:
    """For each row, a bar for the mean of its seeds and a dot for each."""
    places = np.arange(len(wide))
    axes.barh(places, wide.mean(axis=1), color=PALE, height=0.7)
    axes.plot(wide.to_numpy().ravel(), places.repeat(wide.shape[1]), ".", markersize=3, clip_on=False)
    axes.grid(axis="x")
    name_rows(axes, titles, name)


def panels(figure: Figure, count: int, across: int, **sharing: Any) -> list[Axes]:
    """A grid without its unused cells."""
    across = min(across, count)
    grid = list(figure.subplots(lines(count, across), across, squeeze=False, **sharing).flat)
    for spare in grid[count:]:
        spare.remove()
    for above in grid[max(count - across, 0) : count]:
        above.tick_params(labelbottom=True)
    return grid[:count]


def lines(count: int, across: int) -> int:
    return -(-count // across)

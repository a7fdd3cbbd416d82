"""Attention between the rows of a window, and over sensors and time."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxfault.report.exhibit import COLOURS, Exhibit
from jaxfault.report.explanations.drawing import (
    GREY,
    PALE,
    SMALL,
    TIME,
    TOP_SENSORS,
    View,
    heat_map,
    interval_lines,
    lines,
    matrix,
    name_rows,
    of_sensors,
    panels,
    rows_height,
    sensor_map,
    time_extent,
    whole_ticks,
)

MAPS_ACROSS = 7
NO_PROOF = "A high weight does not prove that the answer depends on it."


def _even(view: View, axis: str) -> str:
    count = len(view.explanation.dataset.sensors) if axis == "sensor" else view.explanation.window
    return f"Even attention would be {1 / count:.3g}."


def _map_scale(view: View) -> dict[str, float]:
    """The values present, but never so narrow a range that rounding would look like a pattern."""
    even, weights = 1 / view.explanation.window, view.table.attention
    return {"vmin": min(weights.min(), 0.95 * even), "vmax": max(weights.max(), 1.05 * even)}


def _square(axes: Axes, rows: pd.DataFrame, **style: Any) -> Any:
    wide = matrix(rows, "query", "key", "attention")
    first, last = time_extent(list(wide.columns))
    for axis in (axes.xaxis, axes.yaxis):
        whole_ticks(axis, 3)
    return axes.imshow(wide, extent=(first, last, last, first), interpolation="nearest", **style)


def overall_map(view: View) -> Exhibit:
    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        image = _square(axes, view.table, **_map_scale(view))
        figure.colorbar(image, cax=axes.inset_axes((1.04, 0, 0.04, 1)), label="Attention")
        axes.set(xlabel="Row attended to (0 is the latest)", ylabel="Attending row")

    caption = (
        f"The last self-attention layer, averaged over its heads, the classes and {view.seeds}. "
        f"{_even(view, 'row')} The colours do not start at zero, so check the scale before reading a "
        "pattern. Earlier layers have already mixed neighbouring rows."
    )
    return view.exhibit("self-attention", caption, draw, 3.0)


def class_maps(view: View) -> Exhibit:
    classes = dict(list(view.table.groupby("label", sort=False)))
    scale = _map_scale(view)

    def draw(figure: Figure) -> None:
        grid = panels(figure, len(classes), MAPS_ACROSS, sharex=True, sharey=True)
        for axes, title, rows in zip(
            grid, view.names.classes(map(str, classes)), classes.values(), strict=True
        ):
            image = _square(axes, rows, aspect="auto", **scale)
            axes.set_title(
                textwrap.fill(title, 126 // min(len(classes), MAPS_ACROSS), max_lines=3, placeholder="…"),
                size=5.5,
            )
            axes.tick_params(labelsize=SMALL)
        figure.colorbar(image, ax=grid, label="Attention", fraction=0.02, pad=0.02, aspect=30)
        figure.supxlabel("Row attended to (0 is the latest)", size=8)
        figure.supylabel("Attending row", size=8)

    caption = f"The same map for each class's windows, on one scale. {_even(view, 'row')} {NO_PROOF}"
    height = max(1.15 * lines(len(classes), MAPS_ACROSS) + 0.6, 2.4)
    return view.exhibit("self-attention by class", caption, draw, height)


def _over_time(wide: pd.DataFrame, figure: Figure, **scale: float) -> Axes:
    extent = (*time_extent(list(wide.columns)), len(wide) - 0.5, -0.5)
    axes = heat_map(figure, wide.to_numpy(), "Attention", extent=extent, **scale)
    whole_ticks(axes.xaxis)
    axes.set_xlabel(TIME)
    return axes


def time_by_class(view: View) -> Exhibit:
    wide = view.matrix("label", "row", "attention")

    def draw(figure: Figure) -> None:
        name_rows(_over_time(wide, figure), view.names.classes(wide.index), "Class")

    caption = (
        "The attention that each row of a window receives, averaged over a class's windows and "
        f"{view.seeds}. {_even(view, 'row')} Windows begin at any time in a fault, so this shows a habit of "
        "the model, not when the fault acts."
    )
    return view.exhibit("attention over time, by class", caption, draw, rows_height(len(wide)) + 0.7)


def _name_samples(axes: Axes, view: View) -> None:
    """Windows stand class after class, so each block gets its class's name."""
    windows = view.table.groupby("label", sort=False).window
    first, last = windows.min(), windows.max()
    axes.set_yticks((first + last) / 2, view.names.classes(first.index), size=SMALL)
    for edge in first.iloc[1:]:
        axes.axhline(edge - 0.5, color="white", linewidth=0.5)
    axes.set_ylabel("Windows, by class")


def _samples(view: View) -> str:
    return (
        f"A line for each single window, for {view.shown}; the CSV gives its run and time. "
        "The highest 0.5% of the weights share the brightest colour."
    )


def _sample_scale(view: View) -> dict[str, float]:
    return {"vmin": 0, "vmax": view.table.attention.quantile(0.995)}


def _samples_height(view: View) -> float:
    return max(rows_height(view.table.label.nunique()) * 1.2, 2.5)


def time_by_sample(view: View) -> Exhibit:
    wide = view.matrix("window", "row", "attention")

    def draw(figure: Figure) -> None:
        _name_samples(_over_time(wide, figure, **_sample_scale(view)), view)

    caption = f"{_samples(view)} {_even(view, 'row')}"
    return view.exhibit("attention over time, by window", caption, draw, _samples_height(view) + 0.7)


def sensors_by_class(view: View) -> Exhibit:
    wide = view.matrix("label", "sensor", "attention")
    draw_map, below = sensor_map(view, wide, "Attention", vmin=0)

    def draw(figure: Figure) -> None:
        name_rows(draw_map(figure), view.names.classes(wide.index), "Class")

    caption = (
        f"The weight on each sensor, averaged over a class's windows and {view.seeds}. "
        f"{_even(view, 'sensor')} A stripe down all classes is the priors' doing. {NO_PROOF}"
    )
    return view.exhibit("sensor attention by class", caption, draw, rows_height(len(wide)) + below)


def sensors_by_sample(view: View) -> Exhibit:
    draw_map, below = sensor_map(
        view, view.matrix("window", "sensor", "attention"), "Attention", **_sample_scale(view)
    )
    caption = f"{_samples(view)} {_even(view, 'sensor')}"
    height = _samples_height(view) + below
    return view.exhibit(
        "sensor attention by window", caption, lambda f: _name_samples(draw_map(f), view), height
    )


def top_sensors(view: View) -> Exhibit:
    table = view.table.nsmallest(TOP_SENSORS, "rank")
    places = np.arange(len(table))

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        axes.barh(places, table.attention, color=PALE)
        for shift, name, label, colour in (
            (-0.17, "attention", "seeds", COLOURS[0]),
            (0.17, "runs", "runs", COLOURS[1]),
        ):
            if table[f"{name}_low"].notna().any():
                interval_lines(axes, places + shift, table, name, colour, f"95% over {label}")
        axes.axvline(1 / len(view.table), color="black", linestyle=":", linewidth=1, label="Even attention")
        name_rows(axes, view.names.sensors(table.sensor), of_sensors(len(table), view))
        axes.set_xlabel("Mean attention")
        figure.legend(loc="outside lower center", ncols=3)

    caption = (
        f"The sensors with the most attention over all classes and {view.seeds}. The upper interval says how "
        "far other seeds might differ, and the lower one other runs of the plant; each needs two or more."
    )
    return view.exhibit(
        "the sensors with the most attention", caption, draw, rows_height(len(table)) * 1.2 + 1
    )


def priors(view: View) -> Exhibit:
    each = dict(list(view.table.groupby("prior", sort=False)))

    def draw(figure: Figure) -> None:
        for axes, (name, rows) in zip(panels(figure, len(each), 3, sharey=True), each.items(), strict=True):
            first = rows.iloc[0]
            interval = f" ({first.spearman_low:.2f} to {first.spearman_high:.2f})" * view.has_intervals
            axes.plot(rows.value, rows.attention, "o", markersize=3, alpha=0.7)
            axes.axhline(1 / len(rows), color=GREY, linestyle=":", linewidth=1)
            axes.set(xlabel=f"Prior: {name}", title=f"ρ = {first.spearman:.2f}{interval}")
        figure.axes[0].set_ylabel("Mean attention")

    caption = (
        "A dot for each sensor. ρ is Spearman's correlation of a seed's attention with the prior, as the "
        f"mean of {view.seeds}"
        + " with its 95% interval"
        * view.has_intervals
        + ". The priors are added to the attention's scores, so a correlation is built in: "
        "it is no evidence that the model has learned which sensors to trust."
    )
    return view.exhibit("sensor attention against the priors", caption, draw, 2.4)

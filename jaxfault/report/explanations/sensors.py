"""Integrated Gradients: from classes, and from KAN channels, to sensors."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import FuncNorm
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from jaxfault.report.exhibit import COLOURS, Exhibit
from jaxfault.report.explanations.drawing import (
    PALE,
    SMALL,
    TOP_SENSORS,
    View,
    interval_lines,
    matrix,
    name_rows,
    of_sensors,
    panels,
    rows_height,
    sensor_map,
)

LARGE_GAP = 0.1


def completeness(gaps: pd.Series, steps: int, output: str = "class") -> str:
    words = (
        f"With {steps} steps, a window's attributions sum to the change in its output "
        f"within {gaps.mean():.1%} on average, and {gaps.max():.1%} for the worst {output}."
    )
    return words + " More --steps narrow that gap, unless the network has jumps." * bool(
        gaps.max() > LARGE_GAP
    )


def by_class(view: View) -> Exhibit:
    wide = view.matrix("label", "sensor", "attribution")
    reach = wide.abs().max(axis=None) or 1.0
    # A square-root scale, or one gross fault would wash out all the others.
    roots = FuncNorm((lambda x: np.sign(x) * np.sqrt(abs(x)), lambda x: x * abs(x)), -reach, reach)
    draw_map, below = sensor_map(view, wide, "Attribution (log-odds)", cmap="RdBu_r", norm=roots)

    def draw(figure: Figure) -> None:
        name_rows(draw_map(figure), view.names.classes(wide.index), "Class")

    caption = (
        f"{view.explanation.method}: how much each sensor adds to the log-odds of a class, "
        "as a normal window "
        f"turns into a window of that class; the mean of {view.seeds}. Red speaks for the class and blue "
        "against it. A pale row has little evidence. Normal operation is set against the faults. "
        f"{completeness(view.table.gap, view.explanation.settings.steps)} It shows what the model reads, "
        "which may be a symptom and not the cause."
    )
    return view.exhibit("which sensors drive each class", caption, draw, rows_height(len(wide)) + below)


def leaders(view: View) -> Exhibit:
    by_rank, classes = dict(list(view.table.groupby("rank"))), view.table.label.unique()
    places = np.arange(len(classes))

    def draw(figure: Figure) -> None:
        grid = panels(figure, len(by_rank), len(by_rank), sharex=True, sharey=True)
        name_rows(grid[0], [textwrap.fill(title, 26) for title in view.names.classes(classes)], "Class")
        for axes, (rank, rows) in zip(grid, by_rank.items(), strict=True):
            _bars(axes, places + 0.2, rows, "attribution", 0.3)
            for place, title in enumerate(view.names.sensors(rows.sensor, 43)):
                spot = axes.get_yaxis_transform()
                axes.text(0.02, place - 0.12, title, size=5.5, transform=spot, in_layout=False)
            axes.set(
                title=f"Rank {rank}",
                xlabel="Attribution (log-odds)",
                xlim=min(view.table.attribution.min(), 0),
            )
        _bar_legend(figure, view)

    caption = (
        f"A bar is the mean of {view.seeds}"
        + " with its 95% interval" * view.has_intervals
        + ". Where all of a class's bars are short, the model has found little, and their order is noise."
    )
    return view.exhibit(
        "the leading sensors of each class", caption, draw, rows_height(2 * len(classes)) + 0.9
    )


def by_channel(view: View) -> Exhibit:
    table = view.table[view.table.seed == view.explanation.seeds[0]]
    wide = 100 * matrix(table, "channel", "sensor", "share")
    draw_map, below = sensor_map(view, wide, "Share of attribution (%)", vmin=0)

    def draw(figure: Figure) -> None:
        name_rows(draw_map(figure), [str(channel) for channel in wide.index], "Channel, most nonlinear first")

    settings = view.explanation.settings
    caption = (
        "Integrated Gradients from the first KAN layer's most nonlinear inputs to the sensors, for "
        f"{view.shown}: from the training mean to each of {settings.channel_windows:,} test windows, summed "
        f"over time, as a mean magnitude. {completeness(table.gap, settings.steps, 'channel')} "
        "A channel's number means nothing in another seed."
    )
    return view.exhibit(
        "the sensors behind the KAN's curves", caption, draw, rows_height(len(wide)) + 0.3 + below
    )


def behind_channels(view: View) -> Exhibit:
    table = view.table.nsmallest(TOP_SENSORS, "rank")
    table = table.assign(**{name: 100 * table[name] for name in ("share", "share_low", "share_high")})

    def draw(figure: Figure) -> None:
        share, count = figure.subplots(1, 2, sharey=True, width_ratios=[2, 1])
        name_rows(share, view.names.sensors(table.sensor), of_sensors(len(table), view))
        _bars(share, np.arange(len(table)), table, "share")
        share.set_xlabel("Share of attribution (%)")
        count.barh(range(len(table)), table.channels_in_top_5, color=COLOURS[2])
        count.set_xlabel("Channels that have it\nin their top 5")
        _bar_legend(figure, view)

    caption = (
        "Each sensor's share of the attribution, averaged over a seed's most nonlinear channels and then "
        f"over {view.seeds}"
        + ", with its 95% interval" * view.has_intervals
        + ". All classes are pooled, so a sensor that many faults move comes first."
    )
    return view.exhibit(
        "the sensors behind the curves, across seeds", caption, draw, rows_height(len(table)) + 1
    )


def _bars(axes: Axes, places: np.ndarray, table: pd.DataFrame, name: str, height: float = 0.8) -> None:
    colours = [COLOURS[0] if share > 0.5 else PALE for share in table.seeds_top]
    axes.barh(places, table[name], height, color=colours)
    interval_lines(axes, places, table, name)
    axes.grid(axis="x")


def _bar_legend(figure: Figure, view: View) -> None:
    if view.has_intervals:
        place = "first" if view.top == 1 else f"in their top {view.top}"
        marks = [
            Patch(color=COLOURS[0], label=f"Most seeds put it {place}"),
            Patch(color=PALE, label="They do not"),
        ]
        figure.legend(handles=marks, loc="outside lower center", ncols=2, fontsize=SMALL)

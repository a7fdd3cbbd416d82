"""A KAN's curves, and how well its grid fits its inputs."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from jaxfault.explain.kan import DRAWN_CHANNELS
from jaxfault.report.exhibit import COLOURS, DASHES, Exhibit
from jaxfault.report.explanations.drawing import GREY, SMALL, View, lines, matrix, panels, seed_dots

HISTOGRAM = "#f3d9a4"
STRONG_EDGES = 3


def response(view: View) -> Exhibit:
    norms, channels = view.matrix("channel", "x", "norm"), view.table.groupby("channel").first()
    chosen = channels.nlargest(DRAWN_CHANNELS, "nonlinearity")

    def draw(figure: Figure) -> None:
        curves, sizes = figure.subplots(1, 2)
        _bundle(curves, norms, color=GREY, linewidth=0.4, alpha=0.5)
        _bundle(curves, norms.loc[chosen.index], color=COLOURS[0], linewidth=0.9)
        curves.set(xlabel="Channel's value", ylabel="Norm of its edges over the outputs")
        sizes.plot(channels.response, channels.nonlinearity, ".", color=GREY, label="Other channels")
        sizes.plot(chosen.response, chosen.nonlinearity, "o", label=f"The {len(chosen)} most nonlinear")
        sizes.set(
            xlabel="Response on real inputs (RMS)", ylabel="Part that no line fits (RMS)", xlim=0, ylim=0
        )
        figure.legend(loc="outside lower center", ncols=2)

    caption = (
        f"The {len(norms)} input channels of the first KAN layer, for {view.shown}. Left: the size of a "
        "channel's effect at each of its values. Right: how much that effect varies over real windows, and "
        "how much of it is curved. A channel near the origin is unused, and one near the floor acts as a "
        "plain weight."
    )
    return view.exhibit("the response of each KAN channel", caption, draw, 2.8)


def curves(view: View) -> Exhibit:
    channels = {f"Channel {channel}": rows for channel, rows in view.table.groupby("channel", sort=False)}
    caption = (
        f"Every edge from the most nonlinear inputs of the first KAN layer, for {view.shown}, over the "
        "distribution of their real values. Each output of the layer is a bias plus the sum of one such "
        "edge from every channel. Read a curve only where it has inputs: elsewhere nothing has trained it."
    )
    height = edges_height(len(channels), 5)
    return view.exhibit(
        "the most nonlinear KAN channels", caption, lambda f: draw_edges(f, channels, 5), height
    )


def edges(view: View) -> Exhibit:
    chosen = {
        f"Layer {rows.layer.iloc[0]}: {rows.channel.iloc[0]} to {rows.output.iloc[0]}": rows
        for _, rows in view.table.groupby(["layer", "channel", "output"], sort=False)
    }
    caption = f"The edges asked for, from an input to an output, for {view.shown}, over their real inputs."
    height = edges_height(len(chosen), 4)
    return view.exhibit("single KAN edges", caption, lambda figure: draw_edges(figure, chosen, 4), height)


def edges_height(count: int, across: int) -> float:
    return 1.6 * lines(count, across) + 0.7


def draw_edges(figure: Figure, channels: dict[str, pd.DataFrame], across: int) -> None:
    """A panel for each channel's edges."""
    several = any(rows.output.nunique() > 1 for rows in channels.values())
    for axes, (title, rows) in zip(
        panels(figure, len(channels), across, sharey=several), channels.items(), strict=True
    ):
        values, inputs = matrix(rows, "output", "x", "value"), rows.groupby("x").share_of_inputs.first()
        # Its height is a share of the panel's, since only its shape matters.
        shape: dict[str, Any] = {
            "step": "mid",
            "color": HISTOGRAM,
            "linewidth": 0,
            "transform": axes.get_xaxis_transform(),
        }
        axes.fill_between(inputs.index, 0.4 * inputs / inputs.max(), **shape)
        _bundle(axes, values, color=GREY, linewidth=0.3, alpha=0.6)
        for place, output in enumerate(_spread(values, inputs).nlargest(STRONG_EDGES).index):
            axes.plot(
                values.columns,
                values.loc[output],
                color=COLOURS[place],
                linestyle=DASHES[place],
                linewidth=1.2,
            )
        for end in (-rows.span.iloc[0], rows.span.iloc[0]):
            axes.axvline(end, color="black", linewidth=0.6, linestyle=":")
        axes.set_title(title)
    figure.supylabel("Edge's value", size=8)
    for axes in figure.axes[-across:]:
        axes.set_xlabel("Channel's value")
    marks = [
        Patch(color=HISTOGRAM, label="Real inputs"),
        Line2D([], [], color="black", linewidth=0.6, linestyle=":", label="Ends of the grid"),
        Line2D(
            [],
            [],
            color=GREY,
            linewidth=0.5,
            label="An edge; those that vary most are in colour",
        ),
    ]
    figure.legend(handles=marks[: 2 + several], loc="outside lower center", ncols=3, fontsize=SMALL)


def _spread(values: pd.DataFrame, inputs: pd.Series) -> pd.Series:
    """The variance of each edge over its real inputs."""
    return values**2 @ inputs - (values @ inputs) ** 2


def _bundle(axes: Axes, curves: pd.DataFrame, **style: Any) -> None:
    points = np.stack(np.broadcast_arrays(curves.columns.to_numpy(float), curves.to_numpy()), axis=-1)
    axes.add_collection(LineCollection(list(points), rasterized=True, **style))
    axes.autoscale_view()


def grid(view: View) -> Exhibit:
    table = view.table.assign(outside=100 * view.table.outside)
    layers = table.groupby("layer").first()
    titles = [
        f"Layer {n}: {cells} cells on ±{span:g}" for n, cells, span in layers[["grid", "span"]].itertuples()
    ]

    def draw(figure: Figure) -> None:
        measures = {"outside": "Inputs outside the grid (%)", "curvature": "Mean absolute curvature"}
        for axes, (column, name) in zip(figure.subplots(1, 2, sharey=True), measures.items(), strict=True):
            seed_dots(axes, matrix(table, "layer", "seed", column), titles)
            axes.set(xlabel=name, xlim=0)

    caption = (
        f"A dot for each of {view.seeds}, and a bar for their mean. Past the ends of its grid a spline fades "
        "to zero within three cells, which leaves the SiLU term alone. If many inputs lie there, train with "
        "a wider span. Curvature is the size of the edges' second derivative over the grid: the higher, the "
        "harder to read."
    )
    return view.exhibit("the KAN's grid", caption, draw, 0.9 + 0.3 * len(layers))

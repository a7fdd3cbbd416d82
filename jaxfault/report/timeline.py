"""A backtest's timeline: the statistics against their limits, and the alarms against the events."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from jaxfault.data.public.tennessee import class_titles
from jaxfault.data.time_units import DAY, HOUR
from jaxfault.errors import InputError
from jaxfault.monitor.backtest import MISSED, Backtest
from jaxfault.report.exhibit import COLOURS, Exhibit, fitted, save_figure
from jaxfault.text import natural_order

KINDS = (".svg", ".pdf", ".png")
TITLES = {"t2": "T²", "spe": "SPE", "log_odds": "Log odds\nof a fault", "distance": "Distance\nfrom normal"}
BLUE, RED, GREY = COLOURS[0], COLOURS[1], "#d9d9d9"
MOST_LANES, OTHERS = 30, "others"


def check_kind(file: Path) -> None:
    if file.suffix.lower() not in KINDS:
        raise InputError(f"{file}: cannot tell which format to draw. End the name in {', '.join(KINDS)}.")


def draw_timeline(backtest: Backtest, file: str | Path) -> None:
    """Write it as SVG, PDF or PNG, by the file's name."""
    check_kind(file := Path(file).expanduser())
    sample, panels = backtest.sample, len(backtest.manifest.statistics)
    # An alarm that is only waiting to clear says nothing new.
    normal = None if backtest.manifest.normal is None else backtest.manifest.classes[backtest.manifest.normal]
    sample["alarm"] &= sample["diagnosis"] != normal
    counts = pd.Series(
        [event.label for event in backtest.logged] + list(sample["diagnosis"][sample["alarm"]])
    )
    lanes = sorted(counts.value_counts().index[:MOST_LANES], key=natural_order)
    lanes += [OTHERS] * (counts.nunique() > len(lanes))
    lane_height = 0.17 * max(len(lanes), 2)
    draw = partial(_draw, backtest, sample, lanes, [0.9] * panels + [lane_height])
    exhibit = Exhibit("timeline", "Backtest", "", sample, draw, 0.9 + panels + lane_height, 9.0)
    save_figure(exhibit, [file])


def _draw(
    backtest: Backtest, sample: pd.DataFrame, lanes: list[str], heights: list[float], figure: Figure
) -> None:
    manifest = backtest.manifest
    *panels, bottom = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    place = _time_axis(backtest, bottom)
    x = place(sample["row"].to_numpy(), sample["time"].to_numpy())
    spans = [(place(*event.start), place(*event.end)) for event in backtest.logged]
    for axes, name, limit in zip(panels, manifest.statistics, manifest.alarm.limits, strict=True):
        axes.broken_barh(
            [(a, b - a) for a, b in spans], (0, 1), transform=axes.get_xaxis_transform(), color=GREY, lw=0.3
        )
        axes.plot(x, sample[name], color=BLUE, lw=0.5)
        axes.axhline(limit, color="black", lw=0.7, ls="--")
        axes.set_ylabel(TITLES[name])
        if name != "log_odds" and (sample[name] > 0).any():
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
            axes.yaxis.set_minor_locator(ticker.NullLocator())

    def lane(name: str) -> int:
        return lanes.index(name if name in lanes else OTHERS)

    for event, (start, end) in zip(backtest.logged, spans, strict=True):
        missed = event.outcome == MISSED
        bottom.barh(
            lane(event.label), end - start, 0.85, start, color=GREY, ec=RED if missed else GREY, lw=0.8
        )
    on = sample["alarm"].to_numpy()
    bottom.plot(
        x[on],
        [lane(name) for name in sample["diagnosis"][on]],
        "|",
        color=BLUE,
        ms=4.5,
        mew=0.7,
        rasterized=True,
    )
    false = sample["row"].isin([moment.row for moment in backtest.false]).to_numpy()
    bottom.plot(x[false], [lane(name) for name in sample["diagnosis"][false]], "x", color=RED, ms=5, mew=1.1)
    bottom.set_yticks(range(len(lanes)), fitted(class_titles(lanes, manifest.intake.names), 44))
    bottom.set(ylim=(max(len(lanes), 1) - 0.4, -0.6), xmargin=0.005)
    bottom.grid(axis="y")
    figure.legend(
        handles=[
            Patch(color=GREY, label="Event"),
            Patch(facecolor=GREY, edgecolor=RED, label="Missed event"),
            Line2D([], [], color=BLUE, lw=4, label="Alarm, by its diagnosis"),
            Line2D([], [], color=RED, marker="x", ls="", label="False alarm"),
            Line2D([], [], color="black", lw=0.7, ls="--", label="Limit"),
        ],
        loc="outside upper right",
        ncols=5,
    )


def _time_axis(backtest: Backtest, axes: Axes) -> Any:
    """Label the axis, and return what places a row on it. Runs with clocks of their own lie end to end."""
    clock, seconds = backtest.readings.clock, backtest.manifest.intake.row_seconds
    if clock.format.dated and backtest.in_order:
        zone = clock.zone or "UTC"
        axes.xaxis.set_major_locator(locator := dates.AutoDateLocator(tz=zone))
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, tz=zone, usetex=False))
        axes.set_xlabel(f"Time ({zone})" if clock.zoned else "Time")
        return lambda row, time: np.where(np.isfinite(time), time, np.nan) / DAY
    size, unit = (seconds / HOUR, "Hours") if seconds else (1, "Rows")
    axes.set_xlabel(f"{unit} from the first row" + ", with the runs end to end" * backtest.readings.has_runs)
    return lambda row, time: row * size

"""The frequency bands behind each class."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure

from jaxfault.report.exhibit import Exhibit
from jaxfault.report.explanations.drawing import View, heat_map, name_rows, rows_height

LEAST_FALL = 0.5  # in log-odds, for a band to be named


def by_band(view: View) -> Exhibit:
    wide, last = view.matrix("label", "band", "fall"), view.table.iloc[-1]
    reach, extent = wide.abs().max(axis=None) or 1.0, (0, last.high, len(wide) - 0.5, -0.5)

    def draw(figure: Figure) -> None:
        axes = heat_map(
            figure, wide.to_numpy(), "Fall in log-odds", cmap="RdBu_r", vmin=-reach, vmax=reach, extent=extent
        )
        name_rows(axes, view.names.classes(wide.index), "Class")
        axes.set_xlabel(f"Frequency ({last.unit})")

    caption = (
        "How far a class's log-odds fall when one band of every sensor is given the strength that it "
        "has in a "
        f"normal window, or in another class's if none is normal; the mean of {view.seeds}. Evidence that "
        "other bands repeat does not show."
    )
    return view.exhibit("which frequencies show each class", caption, draw, rows_height(len(wide)) + 0.7)


def named_bands(table: pd.DataFrame) -> Iterator[str]:
    for row in table.loc[table.groupby("label", sort=False).fall.idxmax()].itertuples():
        if row.fall >= LEAST_FALL:
            band = f"{row.low:.4g} to {row.high:.4g} {row.unit}"
            yield f"Class {row.label} shows most at {band} ({row.fall:.1f} in log-odds)."

"""A figure with its numbers and its words, and the style that all figures share."""

import textwrap
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib import style
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from jaxfault.files import drafted, remove, unless_in_use
from jaxfault.results.files import read_json, write_csv, write_json

WIDTH = 7.2  # inches: a journal's full column
# Okabe and Ito's palette for colour-blind readers, without its faint yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS, DASHES = "osD^v<>Pph*X", ("-", "--", ":", "-.")
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a user's `$x$` stays text; so a log axis needs a plain formatter
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
    "legend.frameon": False,
    "lines.markersize": 4,
    "image.cmap": "cividis",
    "pdf.fonttype": 42,  # journals refuse Type 3
    "svg.fonttype": "none",
    "svg.hashsalt": "jaxfault",
    "savefig.dpi": 200,  # of rasterised parts
}
INDEX = "figures.json"


@dataclass(frozen=True)
class Exhibit:
    name: str  # of its files
    title: str
    caption: str  # how to read it
    table: pd.DataFrame  # the numbers drawn
    draw: Callable[[Figure], None]
    height: float = 3.0
    width: float = WIDTH


def line_style(place: int) -> dict[str, Any]:
    """A colour, marker and dash for the n-th series, so that it does not rest on colour alone."""
    return {
        "color": COLOURS[place % len(COLOURS)],
        "marker": MARKERS[place % len(MARKERS)],
        "linestyle": DASHES[place // len(COLOURS) % len(DASHES)],
    }


def fitted(names: Iterable[str], width: int = 48) -> list[str]:
    """Names on one line of at most `width` characters. They lose their middle, where they differ least."""
    lines = [" ".join(str(name).split()) for name in names]
    return [x if len(x) <= width else f"{x[: width * 2 // 3]}…{x[1 - width // 3 :]}" for x in lines]


def save_exhibits(folder: Path, exhibits: Sequence[Exhibit], stamp: str = "") -> None:
    """Write each as PDF, SVG and CSV, in place of the folder's earlier ones. `stamp` stands on each."""
    folder.mkdir(parents=True, exist_ok=True)
    stale = {entry["name"] for entry in saved_exhibits(folder)} - {exhibit.name for exhibit in exhibits}
    for exhibit in exhibits:
        write_csv(folder / f"{exhibit.name}.csv", exhibit.table)
        with unless_in_use():
            save_figure(exhibit, [folder / f"{exhibit.name}.{kind}" for kind in ("svg", "pdf")], stamp)
    for file in list(folder.iterdir()):
        if file.stem in stale and file.suffix in (".csv", ".svg", ".pdf"):
            remove(file)
    write_json(folder / INDEX, [{"name": e.name, "title": e.title, "caption": e.caption} for e in exhibits])


def saved_exhibits(folder: Path) -> list[dict[str, str]]:
    """The `name`, `title` and `caption` of each figure that `save_exhibits` left in a folder."""
    return read_json(folder / INDEX) if (folder / INDEX).is_file() else []


def save_figure(exhibit: Exhibit, files: Sequence[Path], stamp: str = "") -> None:
    """Draw once, whatever the user's own Matplotlib settings, and save in each file's format."""
    with style.context(["default", STYLE]):
        figure = Figure((exhibit.width, exhibit.height), layout="constrained")
        exhibit.draw(figure)
        if stamp:
            note = textwrap.fill(stamp, int(exhibit.width * 19))
            figure.suptitle(note, x=0.995, ha="right", size=6.5, color="#555555")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from font")  # a browser draws it all the same
            # Laid out once here, since `savefig` would draw the whole figure twice for each file.
            figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
            figure.set_layout_engine(None)
            for file in files:
                with drafted(file) as draft:
                    figure.savefig(draft)

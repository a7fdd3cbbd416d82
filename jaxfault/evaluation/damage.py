"""Breaking sensors in test data. The draws depend on the run alone, so every model meets the same damage."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxfault.data import Windows
from jaxfault.data.dataset import stretches
from jaxfault.errors import InputError, unknown_name
from jaxfault.results.predictions import Truth
from jaxfault.text import check_size, folded

USUAL_LEVELS = {
    "noise": [0.03, 0.1, 0.3, 1.0],
    "missing": [0.05, 0.1, 0.25],
    "frozen": [0.05, 0.1, 0.25],
    "drift": [0.3, 1.0, 3.0],
}
BY_SHARE = ("missing", "frozen")  # their level is a share of the sensors; the others' is in training SDs
DRIFTING, MOST_LEVELS = 0.1, 20  # the share of the sensors that drift


def damage_levels(asked: Mapping[str, Sequence[Any] | None]) -> dict[str, list[float]]:
    levels = {}
    for name, given in asked.items():
        if (kind := folded(name)) not in USUAL_LEVELS:
            raise unknown_name("damage", name, USUAL_LEVELS)
        most = 1 if kind in BY_SHARE else 1000
        try:
            own = sorted(
                {float(x) for x in np.atleast_1d(USUAL_LEVELS[kind] if given is None else given)} - {0}
            )
        except ValueError:
            own = []
        if not own or not all(0 < level <= most for level in own):
            unit = "shares of the sensors" if kind in BY_SHARE else "standard deviations"
            raise InputError(f"The levels of {kind} are {unit}, above 0 and up to {most}, not {given}.")
        check_size(f"--damage {kind}", len(own), MOST_LEVELS, "levels", "Give fewer.")
        levels[kind] = own
    return levels


def damaged(windows: Windows, truth: Truth, kind: str, level: float) -> Float[np.ndarray, "row sensor"]:
    """The series with its test rows damaged. Each run has its own broken sensors."""
    series, used = windows.series.copy(), np.flatnonzero(np.isfinite(windows.scale))
    share = {"noise": 1, "drift": DRIFTING}.get(kind, level)
    count, pieces = max(1, round(share * len(used))), dict[int, int]()
    for start, stop in stretches(truth.stretches):
        rows, run = truth.rows[start:stop], int(truth.runs[start])
        pieces[run] = pieces.get(run, -1) + 1  # a long history has several test blocks
        random = np.random.default_rng([run, pieces[run]])
        signs, broken = random.choice([-1, 1], len(used))[:count], random.permutation(used)[:count]
        cells = np.ix_(rows, broken)
        if kind == "noise":
            series[cells] += level * random.standard_normal((len(rows), count), np.float32)
        elif kind == "drift":
            series[cells] += np.outer(np.linspace(0, level, len(rows)), signs).astype(np.float32)
        else:  # a missing sensor reads its training mean
            series[cells] = 0 if kind == "missing" else series[rows[0], broken]
    return series

"""Reading other data as a sweep's own data was read."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Int

from jaxfault.data import Dataset, Windows
from jaxfault.data.align.grid import is_one_period
from jaxfault.data.parse.times import TimeFormat
from jaxfault.monitor.intake import Intake, make_intake
from jaxfault.monitor.readings import load_like


def intake_of(windows: Windows, reading: Mapping[str, Any]) -> Intake:
    return make_intake(
        windows.dataset, windows.length, windows.mean, windows.scale, _training_rows(windows), reading
    )


def load_matching(source: Any, intake: Intake, given: Mapping[str, Any]) -> tuple[Dataset, list[int]]:
    """Data at the model's sampling period, and where the model's sensors stand in it."""
    dataset = load_like(source, intake, given)
    places = intake.places_in(dataset.sensors, dataset.name)
    clock = TimeFormat(dataset.time_unit, dataset.dated)
    if (period := intake.period_on(clock)) and dataset.period and not is_one_period(dataset.period / period):
        raise intake.other_period(dataset.name, dataset.period / period, clock)
    return dataset, places


def _training_rows(windows: Windows) -> list[tuple[np.ndarray, bool]]:
    """The raw readings of each unbroken stretch of training windows, and whether it is normal."""
    ends, dataset = windows.train, windows.dataset
    starts = np.cumsum([0] + [len(run.labels) for run in dataset.runs])
    return [
        (
            dataset.runs[run].values[own[0] - starts[run] : own[-1] + 1 - starts[run]],
            windows.labels[own[0]] == dataset.normal,
        )
        for own in unbroken(ends, windows)
        for run in [windows.run[own[0]]]
    ]


def unbroken(ends: Int[np.ndarray, " window"], windows: Windows) -> list[np.ndarray]:
    """Windows, in stretches of neighbours with one run and label."""
    breaks = (np.diff(ends) != 1) | (np.diff(windows.run[ends]) != 0) | (np.diff(windows.labels[ends]) != 0)
    return np.split(ends, np.flatnonzero(breaks) + 1) if len(ends) else []

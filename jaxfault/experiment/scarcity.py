"""Training on fewer runs or on a rarer class, while validation and the test stay as they are."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool

from jaxfault.data import Windows
from jaxfault.data.split.windows import scaled_series, scaling
from jaxfault.errors import unknown_name
from jaxfault.results.predictions import event_numbers
from jaxfault.text import class_key


def with_less_training(windows: Windows, settings: Mapping[str, Any]) -> Windows:
    """By the settings `train_runs`, `rare_class` and `rare_share`. Sensors are scaled by what is left."""
    rare = _rare_classes(windows, settings["rare_class"])
    if not settings["train_runs"] and settings["rare_share"] == 1:
        return windows
    kept = np.ones(len(windows.labels), bool)
    if settings["train_runs"]:
        kept = _first_runs(windows, settings["train_runs"])
    for label in rare:
        # Its last windows go. Evenly spaced ones would still cover every row, since windows overlap.
        own = windows.train[kept[windows.train] & (windows.labels[windows.train] == label)]
        kept[own[math.ceil(settings["rare_share"] * len(own)) :]] = False
    train, pre_onset = (ends[kept[ends]] for ends in (windows.train, windows.train_pre_onset))

    runs, seen = windows.dataset.runs, windows.covered(np.concatenate([train, pre_onset]))
    covered = np.split(seen, np.cumsum([len(run.labels) for run in runs])[:-1])
    pieces = (run.values[rows] for run, rows in zip(runs, covered, strict=True) if rows.any())
    mean, scale = scaling(pieces, np.flatnonzero(np.isinf(windows.scale)).tolist())
    series = scaled_series(windows.dataset, mean, scale)
    return replace(windows, series=series, mean=mean, scale=scale, train=train, train_pre_onset=pre_onset)


def _rare_classes(windows: Windows, name: str) -> list[int]:
    dataset = windows.dataset
    if not name:
        return [label for label in range(len(dataset.classes)) if label != dataset.normal]
    if class_key(name) not in (keys := list(map(class_key, dataset.classes))):
        raise unknown_name("rare_class", name, dataset.classes)
    return [keys.index(class_key(name))]


def _first_runs(windows: Windows, count: int) -> Bool[np.ndarray, " row"]:
    """Each fault's first events with their recordings' normal rows, and the first normal recordings."""
    recording = windows.dataset.recording_numbers()
    rows = pd.DataFrame(
        {"label": windows.labels, "event": event_numbers(windows), "recording": recording[windows.run]}
    )
    is_normal, events = rows.label == windows.dataset.normal, rows.iloc[windows.train].drop_duplicates()
    faults = events[events.label != windows.dataset.normal]
    first = faults.groupby("label").head(count)
    healthy = events.recording[~events.recording.isin(faults.recording)].unique()[:count]
    return np.array(
        rows.event.isin(first.event) | is_normal & rows.recording.isin([*first.recording, *healthy])
    )

"""Sensor runs: what every reader returns."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

Split = Literal["train", "validation", "test"]
PreOnset = Literal["train", "history"]
Frozen = Literal["keep", "skip"]
# How rows came to be evenly spaced: as they were, with stamps rounded to whole seconds, or put on a grid.
Spacing = Literal["even", "rounded", "resampled"]
# The version of the rules for reading and splitting. A sweep folder keeps those of its format.
RULES = 2


class Finding(NamedTuple):
    """Something about the data that its user should know."""

    kind: str
    message: str


@dataclass(frozen=True, eq=False)
class Run:
    """An unbroken, evenly sampled stretch of finite readings, oldest first."""

    name: str
    values: Float[np.ndarray, "row sensor"]
    labels: Int[np.ndarray, " row"]  # positions in `Dataset.classes`
    times: Float[np.ndarray, " row"]  # in `Dataset.time_unit`
    group: str | None = None  # runs of one group share noise or an event, so a split keeps them together
    split: Split | None = None  # set where the data has an official split
    recording: str | None = None  # the run that gaps cut this one from; its pieces stand in time order


@dataclass(frozen=True, eq=False)
class Dataset:
    """Runs of one plant, with the names that tables and figures show."""

    name: str
    runs: tuple[Run, ...]
    sensors: tuple[str, ...]
    classes: tuple[str, ...]
    normal: int | None = 0  # the position of normal operation in `classes`, if it occurs
    time_unit: str = "h"
    descriptions: tuple[str, ...] = ()  # one for each sensor where known, such as "Reactor level (%)"
    pre_onset: PreOnset = "train"
    findings: tuple[Finding, ...] = ()  # what reading assumed, dropped or filled
    frozen: Frozen = "keep"  # whether to use the tail of a run in which most sensors stand still
    period: float | None = None  # the time between rows, where the data has a clock
    dated: bool = False  # times are seconds since 1970, in UTC if the data names a zone
    fill_limits: tuple[int, ...] = ()  # for each sensor, the rows for which a reading was held at most
    keep: tuple[str, ...] = ()  # sensors to use even if they look like a label or a counter
    histories: tuple[str, ...] = ()  # recordings joined from files, which are split in blocks of time
    spacing: Spacing = "even"
    untrained: str = "skip"  # whether to `test` a class that has no training window
    rules: int = RULES

    def sensor_title(self, sensor: int) -> str:
        """A sensor as people should read it: its column, then its real name and unit where known."""
        name = self.sensors[sensor]
        description = self.descriptions[sensor] if self.descriptions else name
        return name if description in (name, "") else f"{name} [{description}]"

    def class_rows(self) -> Int[np.ndarray, " class"]:
        """How many rows each class has."""
        counts = np.zeros(len(self.classes), int)
        for run in self.runs:
            counts += np.bincount(run.labels, minlength=len(counts))
        return counts

    def recordings(self) -> list[list[int]]:
        """The positions of the runs, with the pieces of one recording together."""
        pieces: dict[str | int, list[int]] = {}
        for i, run in enumerate(self.runs):
            pieces.setdefault(run.recording or i, []).append(i)
        return list(pieces.values())

    def recording_numbers(self) -> Int[np.ndarray, " run"]:
        numbers = np.empty(len(self.runs), np.int32)
        for number, pieces in enumerate(self.recordings()):
            numbers[pieces] = number
        return numbers


def blocks(values: np.ndarray, cells: int = 1 << 17) -> Iterator[np.ndarray]:
    """Rows in pieces small enough that work on them needs no memory to speak of."""
    size = max(cells // max(values.shape[1], 1), 1)
    return (values[start : start + size] for start in range(0, len(values), size))


def stretches(values: Shaped[np.ndarray, " row"]) -> list[tuple[int, int]]:
    """The start and stop of each stretch of equal values."""
    changes = (np.flatnonzero(values[1:] != values[:-1]) + 1).tolist()
    return list(pairwise([0, *changes, len(values)])) if len(values) else []


def streaks(flags: Bool[np.ndarray, "row ..."], before: np.ndarray | int = 0) -> Int[np.ndarray, "row ..."]:
    """For how many rows on end each flag has been true, given that count for the row before the first."""
    rows = np.arange(1, len(flags) + 1).reshape(-1, *[1] * (flags.ndim - 1))
    return rows - np.maximum.accumulate(np.where(flags, -before, rows))

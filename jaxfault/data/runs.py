"""Sensor runs: what every reader returns."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Float, Int

Split = Literal["train", "validation", "test"]
PreOnset = Literal["train", "history"]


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
    group: str | None = None  # runs of one group share noise, so they stay on one side of a split
    split: Split | None = None  # set where the data has an official split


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

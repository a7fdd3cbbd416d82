"""What a diagnoser asks of a model, be it a network or PCA."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxfault.data.split.windows import FARTHEST

Batch = Float[np.ndarray, "window time sensor"]  # scaled
Piece = tuple[np.ndarray, np.ndarray]  # scaled rows, and those on which the windows of one stretch end
WINDOWS_AT_ONCE, READINGS_AT_ONCE = 1024, 1 << 23


class Verdicts(NamedTuple):
    statistics: Float[np.ndarray, "window statistic"]  # which rise with a fault, and have alarm limits
    likeliest: Int[np.ndarray, " window"]
    novel: Bool[np.ndarray, " window"]  # unlike anything seen of that class
    doubtful: Bool[np.ndarray, " window"]
    beliefs: dict[str, Float[np.ndarray, " window"]]  # confidence, fault_probability, entropy, variance


class Detector(Protocol):
    def judge(self, windows: Batch) -> Verdicts: ...

    def contributions(self, windows: Batch) -> Float[np.ndarray, "window sensor"]:
        """How much each sensor sets a window apart from normal operation."""


def windows_at(series: Float[np.ndarray, "row sensor"], ends: np.ndarray, length: int) -> Iterator[Batch]:
    """The windows that end at some rows, a bounded number at a time."""
    size = int(np.clip(READINGS_AT_ONCE // (length * series.shape[1]), 1, WINDOWS_AT_ONCE))
    for start in range(0, len(ends), size):
        yield series[ends[start : start + size, None] + np.arange(1 - length, 1)[None]].clip(
            -FARTHEST, FARTHEST
        )

"""Windows as indices into one scaled series."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from jaxfault.data.runs import Dataset, Finding


@dataclass(frozen=True, eq=False)
class Windows:
    """A dataset, split and scaled. A window is named by its last row, and takes that row's label."""

    dataset: Dataset
    length: int
    series: Float[np.ndarray, "row sensor"]  # float32: all runs end to end, scaled by training rows
    labels: Int[np.ndarray, " row"]  # int32
    run: Int[np.ndarray, " row"]  # int32 positions in `dataset.runs`
    times: Float[np.ndarray, " row"]
    mean: Float[np.ndarray, " sensor"]  # float64: series = (values - mean) / scale
    scale: Float[np.ndarray, " sensor"]
    train: Int[np.ndarray, " window"]  # int32 last rows, ascending
    validation: Int[np.ndarray, " window"]
    test: Int[np.ndarray, " window"]
    test_pre_onset: Int[np.ndarray, " window"]  # normal windows that serve detection metrics only
    leaky: bool  # overlapping windows were shuffled across the splits
    findings: tuple[Finding, ...]  # the reader's, the audit's and the split's
    fingerprint: str  # of the readings, labels, names and split

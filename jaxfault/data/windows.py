"""Windows as indices into one scaled series."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from jaxfault.data.runs import Dataset, Finding
from jaxfault.data.split import assign_rows, history_rows
from jaxfault.errors import InputError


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


def make_windows(dataset: Dataset, length: int, *, split: str = "runs") -> Windows:
    """Split, scale and index a dataset."""
    import hashlib

    runs = dataset.runs
    if length > max(len(r.values) for r in runs):
        raise InputError(f"A window of {length} rows is longer than every run.")
    side = np.concatenate(assign_rows(dataset, [r.group or r.name for r in runs]))
    values = np.concatenate([r.values for r in runs])
    labels = np.concatenate([r.labels for r in runs]).astype(np.int32)
    run = np.repeat(np.arange(len(runs), dtype=np.int32), [len(r.labels) for r in runs])
    history = np.concatenate([history_rows(dataset, r) for r in runs])
    mean, scale = values[side == 0].mean(0, dtype=float), values[side == 0].std(0, dtype=float)
    scale[scale == 0] = 1
    block = np.cumsum(np.diff(run * 3 + side, prepend=-1) != 0)
    whole = np.zeros(len(run), bool)
    whole[length - 1 :] = block[length - 1 :] == block[: len(run) - length + 1]
    ends = [whole & ~history & (side == s) for s in range(3)] + [whole & history & (side == 2)]
    train, validation, test, early = (np.flatnonzero(e).astype(np.int32) for e in ends)
    return Windows(
        dataset, length, ((values - mean) / scale).astype(np.float32), labels, run,
        np.concatenate([r.times for r in runs]), mean, scale, train, validation, test, early,
        False, dataset.findings, hashlib.sha256(values.tobytes() + side.tobytes()).hexdigest(),
    )

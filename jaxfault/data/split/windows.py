"""Windows as indices into one scaled series."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxfault.data.dataset import Dataset, Finding, blocks
from jaxfault.data.split.assign import TRAIN, Fold
from jaxfault.data.split.plan import Plan, plan_for
from jaxfault.data.split.survey import survey
from jaxfault.errors import InputError

ALIGNMENT = 64  # bytes; JAX's CPU devices then share the series without copying it
FARTHEST = 1e4  # in training SDs; a historian's error code, such as 1e38, would overflow any network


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
    scale: Float[np.ndarray, " sensor"]  # infinite for a sensor that is muted, so that it reads 0
    train: Int[np.ndarray, " window"]  # int32 last rows, ascending
    validation: Int[np.ndarray, " window"]
    test: Int[np.ndarray, " window"]
    test_pre_onset: Int[np.ndarray, " window"]  # normal windows that serve detection metrics only
    validation_pre_onset: Int[np.ndarray, " window"]  # likewise, and alarm limits
    train_pre_onset: Int[np.ndarray, " window"]  # these serve the front end, and no network trains on them
    leaky: bool  # a leaky split was asked for by name
    findings: tuple[Finding, ...]  # the reader's, the audit's and the split's
    fingerprint: str  # of the readings, labels, names and split
    digest: str = ""  # of the same without the split

    def covered(self, ends: Int[np.ndarray, " window"]) -> Bool[np.ndarray, " row"]:
        """The rows that lie in any of these windows."""
        edges = np.zeros(len(self.labels) + 1, np.int8)
        edges[ends - self.length + 1] += 1
        edges[ends + 1] -= 1
        return np.cumsum(edges[:-1], dtype=np.int32) > 0

    def strided(self, ends: Int[np.ndarray, " window"], stride: int) -> Int[np.ndarray, " some"]:
        """Every so many of `ends`, and the middle one of any event that those would skip."""
        if stride == 1 or self.dataset.rules == 1:
            return ends[::stride]
        new = (np.diff(ends, prepend=-2) != 1) | (np.diff(self.labels[ends], prepend=-1) != 0)
        starts = np.flatnonzero(new | (np.diff(self.run[ends], prepend=-1) != 0))
        stops = np.append(starts[1:], len(ends))
        skipped = -(-starts // stride) * stride >= stops
        return ends[np.union1d(np.arange(0, len(ends), stride), ((starts + stops) // 2)[skipped])]


def make_windows(
    dataset: Dataset,
    length: int,
    *,
    split: str = "runs",
    longest: int | None = None,
    fold: Fold | None = None,
) -> Windows:
    """Audit, split and scale a dataset. Calls for other lengths reuse all but the indices.

    `split` is "runs", or one of the leaky "time-blocks" and "shuffled-windows". Windows of several lengths
    share their split if each is told the `longest`. `fold` is a fold's number and the number of folds.
    """
    plan = plan_for(dataset, split, max(length, longest) if longest else length, fold and Fold(*fold))
    found = survey(dataset, plan, length)
    if found.obstacle:
        raise InputError(found.obstacle)
    if plan.scaled is None:
        mean, scale = scaling(_training_blocks(dataset, plan), plan.muted)
        plan.scaled = (scaled_series(dataset, mean, scale), mean, scale)
    series, mean, scale = plan.scaled
    return Windows(
        dataset=dataset,
        length=length,
        series=series,
        labels=plan.labels,
        run=plan.run,
        times=np.concatenate([run.times for run in dataset.runs], dtype=float),
        mean=mean,
        scale=scale,
        **found.windows,
        leaky=split != "runs",
        findings=found.findings,
        fingerprint=plan.fingerprint,
        digest=plan.digest,
    )


def _training_blocks(dataset: Dataset, plan: Plan) -> Iterator[Float[np.ndarray, "row sensor"]]:
    training, start = plan.side == TRAIN, 0
    for run in dataset.runs:
        for block in blocks(run.values):
            rows = training[start : (start := start + len(block))]
            if rows.any():
                yield block if rows.all() else block[rows]


def scaling(
    pieces: Iterable[Float[np.ndarray, "row sensor"]], muted: Sequence[int]
) -> tuple[Float[np.ndarray, " sensor"], Float[np.ndarray, " sensor"]]:
    """The mean and standard deviation of some rows."""
    first = next(pieces := iter(pieces))
    # Differences from a reading keep the signal of a sensor near 1e9, and are exactly 0 for a constant.
    origin = first[0].astype(float)
    total, squares, rows = np.zeros_like(origin), np.zeros_like(origin), 0
    for piece in chain([first], pieces):
        offsets = piece - origin
        total += offsets.sum(axis=0)
        squares += np.einsum("rs,rs->s", offsets, offsets)
        rows += len(piece)
    shift = total / rows
    scale = np.sqrt(np.maximum(squares / rows - shift**2, 0))
    # What is left of a constant after rounding is not worth magnifying.
    scale[scale <= 1e-14 * np.abs(origin)] = 1
    scale[list(muted)] = np.inf
    return origin + shift, scale


def scaled_series(
    dataset: Dataset, mean: Float[np.ndarray, " sensor"], scale: Float[np.ndarray, " sensor"]
) -> Float[np.ndarray, "row sensor"]:
    size = sum(run.values.size for run in dataset.runs) * 4
    memory = np.empty(size + ALIGNMENT, np.uint8)
    series = memory[-memory.ctypes.data % ALIGNMENT :][:size].view(np.float32).reshape(-1, len(mean))
    start = 0
    for run in dataset.runs:
        for block in blocks(run.values):
            np.divide(
                block - mean, scale, out=series[start : (start := start + len(block))], casting="same_kind"
            )
    return series

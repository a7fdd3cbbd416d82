"""Readings that are not what they seem: frozen stretches, and sensors that are labels, counters or clocks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxfault.data.dataset import Dataset, stretches

FROZEN_ROWS = 20  # longer than any analyser of the Tennessee Eastman plant holds its reading
SAMPLE_CELLS = 4_000_000


class Frozen(NamedTuple):
    """Where sensors that otherwise change at every row stand still."""

    plant: list[tuple[int, int]]  # half or more of them at once: first row and stop
    sensors: dict[int, int]  # elsewhere: sensor and rows
    flat: list[int]  # sensors that never move in this run
    lively: Bool[np.ndarray, " sensor"]


class Suspect(NamedTuple):
    sensor: int
    kind: str
    reason: str
    muted: bool  # whether it would give the answer away, so that models must not see it


def find_frozen(values: Float[np.ndarray, "row sensor"]) -> Frozen:
    half = FROZEN_ROWS // 2
    coarse = values[::half]
    candidates = np.flatnonzero((coarse[1:] == coarse[:-1]).any(axis=0))
    if len(values) <= FROZEN_ROWS or not len(candidates):
        return Frozen([], {}, [], np.ones(values.shape[1], bool))
    still = values[1:] == values[:-1]
    counts = still.sum(axis=0)
    lively, flat = counts < 0.2 * len(still), np.flatnonzero(counts == len(still)).tolist()
    if len(flat) == len(counts):
        return Frozen([(0, len(values))], {}, [], lively)
    stuck: dict[int, Bool[np.ndarray, " step"]] = {}
    for sensor in candidates[counts[candidates] >= FROZEN_ROWS]:
        edges = np.flatnonzero(np.diff(still[:, sensor], prepend=False, append=False)).reshape(-1, 2)
        long = edges[edges[:, 1] - edges[:, 0] >= FROZEN_ROWS]
        rows = int((long[:, 1] - long[:, 0]).sum())
        if rows and len(still) - rows >= half and counts[sensor] - rows < 0.2 * (len(still) - rows):
            lively[sensor] = True
            stuck[sensor] = np.zeros(len(still), bool)
            for start, stop in long:
                stuck[sensor][start:stop] = True
    most = 2 * sum(stuck.values(), np.zeros(len(still), int)) > lively.sum()
    plant = [
        (start, stop + 1) for start, stop in stretches(most) if most[start] and stop - start >= FROZEN_ROWS
    ]
    alone = {int(sensor): int((rows & ~most).sum()) for sensor, rows in stuck.items()}
    return Frozen(
        plant, {sensor: rows for sensor, rows in alone.items() if rows >= FROZEN_ROWS}, flat, lively
    )


def find_suspects(dataset: Dataset, spans: Sequence[tuple[int, int, int]]) -> tuple[list[Suspect], list[int]]:
    """The suspect and the constant sensors in the given rows (run, start, stop), or in a sample of them."""
    budget = SAMPLE_CELLS // len(dataset.sensors)
    pieces = [
        (dataset.runs[run], slice(first, min(first + 1000, stop)))
        for run, start, stop in spans
        for first in range(start, stop, 1000)
    ]
    total = sum(rows.stop - rows.start for _, rows in pieces)
    if total > budget:  # at random, because a stride could fall in step with the classes
        chosen = np.random.default_rng(0).choice(
            len(pieces), max(len(pieces) * budget // total, 1), replace=False
        )
        pieces = [pieces[i] for i in np.sort(chosen)]
    if not pieces:
        return [], []
    values = np.concatenate([run.values[rows] for run, rows in pieces], dtype=float).T.copy()
    labels = np.concatenate([run.labels[rows] for run, rows in pieces])
    lengths = [rows.stop - rows.start for _, rows in pieces]
    faults = np.repeat([run.labels.max() for run, _ in pieces], lengths)
    within = np.diff(np.repeat(np.arange(len(pieces)), lengths)) == 0
    turning = within & (np.diff(labels) != 0)

    suspects = []
    for sensor, readings in enumerate(values):
        steps = np.diff(readings)
        moves = steps[within & (steps != 0)]
        few = len(moves) <= 0.05 * len(steps) + turning.sum()
        if few and (_names(readings, labels) or _names(readings, faults)):
            suspects.append(
                Suspect(sensor, "label-sensor", "has one value for each class, so it is really a label", True)
            )
        elif few and len(moves) and _marks(within & (steps != 0), turning):
            suspects.append(
                Suspect(
                    sensor,
                    "label-sensor",
                    "moves only where the label changes, so it is really a label",
                    True,
                )
            )
        elif len(moves) >= 10 and _counts(moves):
            suspects.append(
                Suspect(sensor, "counter", "moves in equal steps, so it is really a counter or a clock", True)
            )
        elif len(moves) >= 50 and ((moves > 0).mean() > 0.99 or (moves < 0).mean() > 0.99):
            suspects.append(
                Suspect(sensor, "counter", "only ever moves one way, as a totaliser or a clock does", False)
            )
    constant = [
        sensor
        for sensor in np.flatnonzero(np.ptp(values, axis=1) == 0).tolist()
        if all((dataset.runs[run].values[a:b, sensor] == values[sensor, 0]).all() for run, a, b in spans)
    ]
    return suspects, constant


def _names(readings: Float[np.ndarray, " row"], labels: Int[np.ndarray, " row"]) -> bool:
    """Whether each class has its one value, and not all the same one."""
    usual = set()
    for label in np.flatnonzero(np.bincount(labels)):
        own = readings[labels == label]
        usual.add(value := np.quantile(own, 0.5, method="lower"))
        if np.mean(own == value) < 0.99:
            return False
    return len(usual) > 1


def _marks(moves: Bool[np.ndarray, " step"], turning: Bool[np.ndarray, " step"]) -> bool:
    near = np.convolve(turning, np.ones(3))[1:-1] > 0
    return bool(moves.sum() >= 4 and near[moves].mean() >= 0.9)


def _counts(moves: Float[np.ndarray, " move"]) -> bool:
    """Nearly all steps are one size. The rest allow for a counter that wraps, or a clock that skips."""
    return bool(np.isclose(moves, np.median(moves), rtol=0.02, atol=0).mean() >= 0.85)

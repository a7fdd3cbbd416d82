"""Choosing the length of a window from the training rows."""

from typing import NamedTuple

import numpy as np

from jaxfault.data.dataset import Dataset, stretches
from jaxfault.data.split.assign import TRAIN
from jaxfault.data.split.plan import plan_for
from jaxfault.data.time_units import in_seconds

SHORTEST, LONGEST_SLOW, LONGEST = 16, 64, 4096
EVENT_SHARE, WAVE_SHARE = 10, 4  # a typical event holds at least so many windows
PERIODS = 128  # of a waveform, in a window
FAST_SECONDS, LEAST_SECONDS = 1e-3, 0.04  # rows this close are of a waveform; about a turn of a shaft
PROBE_ROWS, PROBES = 256, 200
MOST_SLOW_VARIANCE, LEAST_PEAK = 0.05, 4  # of a waveform: between probes, and over its median band


class WindowChoice(NamedTuple):
    rows: int
    reason: str


def choose_window(dataset: Dataset, split: str = "runs") -> WindowChoice:
    """Many periods of a waveform, such as a vibration, and otherwise a small part of a typical event."""
    plan = plan_for(dataset, split, SHORTEST)
    training = (plan.side == TRAIN) & ~plan.history | (split == "shuffled-windows")
    spans = [
        (number, start, stop)
        for number, (run, first) in enumerate(zip(dataset.runs, plan.starts, strict=False))
        for start, stop in stretches(np.where(training[first:][: len(run.labels)], run.labels, -1))
        if training[first + start]
    ]
    faults = [own for own in spans if dataset.runs[own[0]].labels[own[1]] != dataset.normal] or spans
    if not faults:
        return WindowChoice(SHORTEST, "there is no training row")
    event = int(np.median([stop - start for _, start, stop in faults]))
    rows, reason = (
        np.clip(event // EVENT_SHARE, SHORTEST, LONGEST_SLOW),
        f"a typical event has {event:,} rows",
    )
    if event >= PROBE_ROWS:
        seconds = in_seconds(dataset.period, dataset.time_unit)
        wanted = {}
        if seconds and seconds <= FAST_SECONDS:
            wanted[LEAST_SECONDS / seconds] = f"the sensors are sampled at {1e-3 / seconds:.3g} kHz"
        if period := _wave_period(dataset, spans):
            wanted[PERIODS * period] = f"the sensors oscillate, about every {period:.3g} rows"
        if wanted:
            longest, reason = min(2 ** int(np.log2(event // WAVE_SHARE)), LONGEST), wanted[max(wanted)]
            rows = np.clip(2 ** round(np.log2(max(wanted))), rows, longest)
    # Nine in ten of the runs with a fault must hold a window.
    shortest = int(
        np.quantile([len(dataset.runs[number].labels) for number, _, _ in faults], 0.1, method="lower")
    )
    return (
        WindowChoice(shortest, "some runs are no longer")
        if shortest < rows
        else WindowChoice(int(rows), reason)
    )


def _wave_period(dataset: Dataset, spans: list[tuple[int, int, int]]) -> float | None:
    """The rows of one swing, if two thirds of the sensors swing about a fixed level."""
    starts = [
        (number, row)
        for number, start, stop in spans
        for row in range(start, stop - PROBE_ROWS + 1, PROBE_ROWS)
    ]
    probes = np.stack(
        [dataset.runs[i].values[row : row + PROBE_ROWS] for i, row in starts[:: -(-len(starts) // PROBES)]]
    )
    probes = probes.astype(float)
    means, variances = probes.mean(1), probes.var(1)
    tapered = (probes - means[:, None]) * np.hanning(PROBE_ROWS)[:, None]
    power = np.abs(np.fft.rfft(tapered, axis=1)[:, 1:]) ** 2
    power = (power / (power.sum(1, keepdims=True) + 1e-300)).mean(0)
    # White noise swings too, but its spectrum has no peak.
    waves = (means.var(0) < MOST_SLOW_VARIANCE * variances.mean(0)) & (
        power.max(0) > LEAST_PEAK * np.median(power, 0)
    )
    if 3 * waves.sum() < 2 * len(waves):
        return None
    return float(
        PROBE_ROWS / np.median((power[:, waves].cumsum(0) < 0.5 * power[:, waves].sum(0)).sum(0) + 1)
    )

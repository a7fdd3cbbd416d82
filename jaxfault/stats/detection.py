"""Whether faults are noticed, how soon, and at what cost in false alarms."""

from numbers import Integral
from typing import NamedTuple

import numpy as np
from jaxtyping import Int
from numpy.typing import ArrayLike

from jaxfault.errors import InputError
from jaxfault.stats.arrays import as_labels, check_lengths, ratio
from jaxfault.stats.classification import confusion_matrix


class DetectionScores(NamedTuple):
    """An event is an unbroken stretch of one fault in one run. A rate with nothing to count is NaN."""

    detection_rate: float  # faulty windows that raise an alarm
    false_alarm_rate: float  # normal windows that do; for one fault, those of the runs in which it occurs
    correct_diagnosis_rate: float  # detected faulty windows that are given the right class
    delay_samples: float  # the mean over detected events, from the onset to the first alarm
    delay_time: float  # in the unit of the times; seconds for dates
    events: int
    missed_events: int


class Detection(NamedTuple):
    overall: DetectionScores
    by_fault: dict[int, DetectionScores]
    confusion: Int[np.ndarray, "2 2"]  # normal and faulty, against quiet and alarm


def detection_scores(
    labels: ArrayLike,
    predicted: ArrayLike,
    runs: ArrayLike,
    *,
    at: ArrayLike | None = None,
    times: ArrayLike | None = None,
    alarm: ArrayLike | None = None,
    normal: int = 0,
) -> Detection:
    """Score predictions against runs laid end to end, each in time order.

    `labels`, `runs` and `times` describe every row, so that delays count from the true onset. `predicted` is
    for the rows numbered in `at`, by default all. So is `alarm`, by default any prediction but `normal`.
    """
    labels, predicted = as_labels(labels, "labels"), as_labels(predicted, "predictions")
    rows, runs = np.arange(len(labels)), np.asarray(runs)
    at = rows if at is None else np.asarray(at)
    times = np.full(len(rows), np.nan) if times is None else np.asarray(times)
    if times.dtype.kind in "mM":
        times = (times - times[0]) / np.timedelta64(1, "s")
    if not isinstance(normal, Integral) or normal < 0:
        raise InputError(f"`normal` must be the class number of normal operation, not {normal!r}.")
    alarm = predicted != normal if alarm is None else np.asarray(alarm)
    check_lengths(labels=labels, runs=runs, times=times)
    check_lengths(rows=at, predicted=predicted, alarm=alarm)
    if alarm.dtype != bool:
        raise InputError(f"`alarm` must be True or False for each prediction, not {alarm.dtype}.")
    if at.dtype.kind not in "iu" or at[0] < 0 or at[-1] >= len(rows) or (at[1:] <= at[:-1]).any():
        raise InputError(f"`at` must be ascending row numbers from 0 to {len(rows) - 1}.")
    new_run = np.r_[True, runs[1:] != runs[:-1]]
    if len(np.unique(runs[new_run])) < new_run.sum() or ((np.diff(times) < 0) & ~new_run[1:]).any():
        raise InputError("The rows of each run must lie together, oldest first. Sort them by run and time.")

    # A stretch is a maximal span of one label in one run. Everything below is counted by stretch.
    new_stretch = new_run | np.r_[True, labels[1:] != labels[:-1]]
    onset = rows[new_stretch]
    label, run, stretch = labels[onset], np.cumsum(new_run)[onset], np.cumsum(new_stretch)[at] - 1
    windows, alarms, diagnosed = (
        np.bincount(stretch, weights, len(onset))
        for weights in (None, alarm, alarm & (predicted == labels[at]))
    )
    first_alarm = onset.copy()
    first_alarm[alarms > 0] = at[alarm][np.searchsorted(at[alarm], onset[alarms > 0])]

    def scores(faulty: np.ndarray, healthy: np.ndarray) -> DetectionScores:
        caught = faulty & (alarms > 0)
        return DetectionScores(
            detection_rate=float(ratio(alarms[faulty].sum(), windows[faulty].sum())),
            false_alarm_rate=float(ratio(alarms[healthy].sum(), windows[healthy].sum())),
            correct_diagnosis_rate=float(ratio(diagnosed[faulty].sum(), alarms[faulty].sum())),
            delay_samples=float(ratio((first_alarm - onset)[caught].sum(), caught.sum())),
            delay_time=float(ratio((times[first_alarm] - times[onset])[caught].sum(), caught.sum())),
            events=int(faulty.sum()),
            missed_events=int((faulty & ~caught).sum()),
        )

    is_normal = label == normal
    return Detection(
        overall=scores(~is_normal, is_normal),
        by_fault={
            int(fault): scores(label == fault, is_normal & np.isin(run, run[label == fault]))
            for fault in np.unique(label[~is_normal])
        },
        confusion=confusion_matrix(labels[at] != normal, alarm),
    )

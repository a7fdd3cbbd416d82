"""The saved form of predictions, and the truth that they are scored against."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxfault.data import Windows
from jaxfault.stats import pass_uncertainty


class Truth(NamedTuple):
    """What is known of the evaluated windows, so that scores never need the data again."""

    validation_labels: Int[np.ndarray, " window"]
    # Every row that a test window covers, at any stride, so that delays count from the true onset.
    labels: Int[np.ndarray, " row"]
    runs: Int[np.ndarray, " row"]  # positions in the dataset's runs
    stretches: Int[np.ndarray, " row"]  # of unbroken test rows; an event goes on across a gap
    times: Float[np.ndarray, " row"]
    rows: Int[np.ndarray, " row"]  # in the dataset's runs laid end to end
    at: Int[np.ndarray, " window"]  # the row on which each test prediction ends
    scored: Bool[np.ndarray, " window"]  # False before a fault's onset, where only detection is scored

    @property
    def test_labels(self) -> Int[np.ndarray, " window"]:
        return self.labels[self.at]


def event_numbers(windows: Windows) -> Int[np.ndarray, " row"]:
    """A number for each stretch of one label in one recording, whatever gaps cut it into runs."""
    recording = windows.dataset.recording_numbers()
    changes = (np.diff(recording[windows.run]) != 0) | (np.diff(windows.labels) != 0)
    return np.cumsum(np.r_[False, changes], dtype=np.int32)


def _test_rows(windows: Windows, events: np.ndarray) -> Int[np.ndarray, " row"]:
    """The rows of every test window, and those parts of their events that were too short to hold one."""
    covered = windows.covered(np.concatenate([windows.test, windows.test_pre_onset]))
    is_scrap = (np.bincount(windows.run) < windows.length)[windows.run]
    return np.flatnonzero(covered | (is_scrap & np.isin(events, events[covered]))).astype(np.int32)


def make_truth(windows: Windows, stride: int) -> Truth:
    events = event_numbers(windows)
    rows = _test_rows(windows, events)
    runs = windows.run[rows]
    breaks = (np.diff(rows) > 1) | ((np.diff(runs) != 0) & (np.diff(events[rows]) != 0))
    ends = np.sort(np.concatenate([windows.strided(windows.test, stride), windows.test_pre_onset[::stride]]))
    return Truth(
        validation_labels=windows.labels[windows.strided(windows.validation, stride)],
        labels=windows.labels[rows],
        runs=runs,
        stretches=np.cumsum(np.r_[False, breaks], dtype=np.int32),
        times=windows.times[rows],
        rows=rows,
        at=np.searchsorted(rows, ends).astype(np.int32),
        scored=~np.isin(ends, windows.test_pre_onset),
    )


def as_records(**fields: np.ndarray) -> np.ndarray:
    """Arrays with a leading window axis, as one float32 record a window."""
    records = np.empty(len(fields["logits"]), [(name, np.float32, x.shape[1:]) for name, x in fields.items()])
    for name, values in fields.items():
        records[name] = values
    return records


def summarise_passes(
    logits: Float[np.ndarray, "pass window class"],
    detection: Float[np.ndarray, "pass window"] | None,
    temperature: float | None,
) -> dict[str, np.ndarray]:
    """The mean logits of each head and, given several passes and a temperature, how they disagree."""
    fields, heads = {"logits": logits.mean(0)}, {"": logits}
    if detection is not None:
        fields["detection"] = detection.mean(0)
        heads["detection_"] = np.stack([np.zeros_like(detection), detection], axis=-1)
    if len(logits) > 1 and temperature is not None:
        for head, values in heads.items():
            for suffix, divisor in (("", temperature), ("_raw", 1.0)):
                _, entropy, variance = pass_uncertainty(values, divisor)
                fields |= {f"{head}entropy{suffix}": entropy, f"{head}variance{suffix}": variance}
    return fields


def pool_members(members: list[np.ndarray], temperature: float | None) -> np.ndarray:
    """The records of a deep ensemble, whose probabilities are the mean of its members'."""
    logits = np.stack([records["logits"] for records in members])
    has_head = "detection" in (members[0].dtype.names or ())
    detection = np.stack([records["detection"] for records in members]) if has_head else None
    pooled = pass_uncertainty(logits).probabilities
    fields = summarise_passes(logits, detection, temperature) | {"logits": np.log(pooled.clip(1e-37))}
    # Its entropy is that of the pooled logits, like its other scores.
    return as_records(**{name: values for name, values in fields.items() if not name.startswith("entropy")})

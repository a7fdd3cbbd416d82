"""What a model's doubt is worth."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from jaxfault.errors import InputError
from jaxfault.stats.arrays import as_labels, check_lengths, entropy, log_softmax
from jaxfault.stats.calibration import as_logits
from jaxfault.stats.resampling import Interval, bootstrap_runs


class Uncertainty(NamedTuple):
    probabilities: Float[np.ndarray, "window class"]  # the mean over the passes
    entropy: Float[np.ndarray, " window"]  # of that mean, in nats
    variance: Float[np.ndarray, " window"]  # over the passes, summed over the classes


class SelectiveRisk(NamedTuple):
    threshold: Float[np.ndarray, " point"]  # windows at least this confident are answered
    coverage: Float[np.ndarray, " point"]
    risk: Float[np.ndarray, " point"]  # the error rate among them
    area: float  # under the curve; lower is better


class HardSubset(NamedTuple):
    mask: Bool[np.ndarray, " window"]
    accuracy: Interval
    reference_accuracy: Interval
    difference: Interval  # the model minus the reference


def pass_uncertainty(logits: Float[np.ndarray, "pass window class"], temperature: float = 1.0) -> Uncertainty:
    """Entropy and predictive variance over dropout passes, or over the members of an ensemble."""
    if np.ndim(logits) != 3:
        raise InputError(f"Expected logits of shape (passes, windows, classes), not {np.shape(logits)}.")
    p = np.exp(log_softmax(np.ascontiguousarray(np.moveaxis(logits, -1, 0)), temperature))
    mean = p.mean(1)
    return Uncertainty(mean.T, entropy(mean), p.var(1).sum(0))


def selective_risk(correct: ArrayLike, confidence: ArrayLike) -> SelectiveRisk:
    """The error rate as less and less confident windows are answered. Equal confidences enter together."""
    correct, confidence = as_labels(correct, "right-or-wrong marks", 2), np.asarray(confidence, float)
    check_lengths(correct=correct, confidence=confidence)
    if np.isnan(confidence).any():
        raise InputError("The confidences hold NaN. Leave out the run that diverged.")
    negated, level = np.unique(-confidence, return_inverse=True)
    count = np.bincount(level)
    risk = np.bincount(level, 1 - correct).cumsum() / count.cumsum()
    return SelectiveRisk(
        -negated, count.cumsum() / len(correct), risk, float(np.average(risk, weights=count))
    )


def hard_subset(
    labels: ArrayLike,
    probabilities: ArrayLike,
    reference: ArrayLike,
    runs: ArrayLike,
    *,
    threshold: float = 0.8,
) -> HardSubset:
    """Accuracy on the windows where the `reference` probabilities are wrong or less sure than `threshold`.

    The reference's own errors choose the subset, so the difference leans towards the other model.
    """
    ours, theirs = (np.exp(np.asarray(as_logits(None, p))) for p in (probabilities, reference))
    labels, runs = as_labels(labels, "labels", ours.shape[1]), np.asarray(runs)
    check_lengths(labels=labels, probabilities=ours, reference=theirs, runs=runs)
    right, reference_right = ours.argmax(1) == labels, theirs.argmax(1) == labels
    mask = ~reference_right | (theirs.max(1) < threshold - 1e-7)
    if not mask.any():
        raise InputError(f"The hard subset is empty: the reference is always right, at {threshold} or surer.")
    run = np.unique(runs[mask], return_inverse=True)[1]

    def mean_of(values: np.ndarray) -> Interval:
        totals = np.stack([np.bincount(run, values[mask]), np.bincount(run)], axis=1)
        return bootstrap_runs(lambda total: total[0] / total[1], totals)

    return HardSubset(
        mask, mean_of(right), mean_of(reference_right), mean_of(right.astype(int) - reference_right)
    )

"""How far a model's confidence can be believed, and the temperature that repairs it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from jaxfault.errors import InputError
from jaxfault.stats.arrays import as_labels, check_lengths, entropy, log_softmax, ratio

TEMPERATURES = (0.05, 100.0)
BLOCK = 2048  # windows at a time: it fits the cache, and a file of predictions never has to fit in memory


class Calibration(NamedTuple):
    """Bins are of equal width and closed on the right. An empty bin has NaN confidence and accuracy."""

    nll: float
    brier: float  # summed over the classes, so from 0 to 2
    ece: float
    mce: float
    classwise_ece: float  # the mean of `class_ece`
    entropy: float
    confidence: float
    class_ece: Float[np.ndarray, " class"]  # of each class's probability against its frequency
    bin_count: Int[np.ndarray, " bin"]
    bin_confidence: Float[np.ndarray, " bin"]
    bin_accuracy: Float[np.ndarray, " bin"]


def _checked(labels: ArrayLike, scores: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    scores = np.asarray(scores)
    if scores.ndim != 2 or scores.shape[1] < 2:
        raise InputError(
            f"Expected scores of shape (windows, classes), for 2 classes or more, not {scores.shape}."
        )
    labels = as_labels(labels, "labels", scores.shape[1])
    check_lengths(labels=labels, scores=scores)
    return labels, scores


def _blocks(
    labels: np.ndarray, logits: np.ndarray, temperature: float
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Labels with their log-probabilities, as `class window`."""
    for start in range(0, len(labels), BLOCK):
        block = np.ascontiguousarray(logits[start : start + BLOCK].T)
        yield labels[start : start + BLOCK], log_softmax(block, temperature)


def _of_label(values: Float[np.ndarray, "class window"], labels: np.ndarray) -> np.ndarray:
    return values[labels, np.arange(len(labels))]


def mean_nll(labels: ArrayLike, logits: ArrayLike, temperature: float = 1.0) -> float:
    labels, logits = _checked(labels, logits)
    blocks = _blocks(labels, logits, temperature)
    return -sum(float(_of_label(log_p, truth).sum(dtype=float)) for truth, log_p in blocks) / len(labels)


def fit_temperature(labels: ArrayLike, logits: ArrayLike) -> float:
    """The divisor of the logits, within `TEMPERATURES`, with the least NLL. Fit it on validation data.

    It is 1 where every window is right: with no error to learn from, the fit would run off to certainty.
    """
    from scipy.optimize import minimize_scalar  # slow to import

    labels, logits = _checked(labels, logits)
    unscaled = mean_nll(labels, logits)
    if np.isinf(unscaled) or (logits.argmax(1) == labels).all():
        return 1.0
    best = minimize_scalar(
        lambda log_t: mean_nll(labels, logits, np.exp(log_t)),
        bounds=np.log(TEMPERATURES),
        options={"xatol": 1e-3},
    )
    return float(np.exp(best.x)) if best.fun < unscaled else 1.0


def as_logits(logits: ArrayLike | None, probabilities: ArrayLike | None) -> ArrayLike:
    if probabilities is None and logits is not None:
        return logits
    if probabilities is None or logits is not None:
        raise InputError("Give either logits or probabilities.")
    probabilities = np.asarray(probabilities)
    if not ((probabilities >= 0).all() and np.allclose(probabilities.sum(-1), 1, atol=1e-2)):
        raise InputError("Each window's probabilities must be at least 0 and sum to 1, with no NaN.")
    with np.errstate(divide="ignore"):
        return np.log(probabilities, dtype=np.promote_types(probabilities.dtype, np.float32))


def calibration_scores(
    labels: ArrayLike,
    *,
    logits: ArrayLike | None = None,
    probabilities: ArrayLike | None = None,
    temperature: float = 1.0,
    bins: int = 15,
) -> Calibration:
    """Calibration of `logits` or `probabilities`, shaped (windows, classes), at a temperature."""
    if not (0 < temperature < np.inf and bins >= 1):
        raise InputError(f"The temperature and the bins must be positive, not {temperature} and {bins}.")
    labels, scores = _checked(labels, as_logits(logits, probabilities))
    windows, classes = scores.shape
    first_bin = bins * np.arange(classes)[:, None]
    totals, by_bin, class_gap = np.zeros(3), np.zeros((3, bins)), np.zeros(classes * bins)
    for truth, log_p in _blocks(labels, scores, temperature):
        p = np.exp(log_p)
        # The allowance keeps a probability that lies on an edge from being rounded into the next bin.
        place = (p * (bins * (1 - 1e-6))).astype(np.intp)
        top = p.argmax(0)
        for row, weights in enumerate((None, _of_label(p, top), top == truth)):
            by_bin[row] += np.bincount(_of_label(place, top), weights, bins)
        error = p - (np.arange(classes)[:, None] == truth)
        class_gap += np.bincount((place + first_bin).ravel(), error.ravel(), classes * bins)
        totals += -_of_label(log_p, truth).sum(), np.square(error).sum(), entropy(p).sum()
    count, confidence, right = by_bin
    nll, brier, mean_entropy = (totals / windows).tolist()
    class_ece = np.abs(class_gap).reshape(classes, bins).sum(1) / windows
    return Calibration(
        nll=nll,
        brier=brier,
        ece=float(np.abs(confidence - right).sum() / windows),
        mce=float(np.nanmax(ratio(np.abs(confidence - right), count))),
        classwise_ece=float(class_ece.mean()),
        entropy=mean_entropy,
        confidence=float(confidence.sum() / windows),
        class_ece=class_ece,
        bin_count=count.astype(int),
        bin_confidence=ratio(confidence, count),
        bin_accuracy=ratio(right, count),
    )

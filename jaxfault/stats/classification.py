"""Confusion matrices and the scores that follow from them."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from jaxfault.errors import InputError
from jaxfault.stats.arrays import as_labels, check_lengths


class ClassScores(NamedTuple):
    """The means are over the classes that the labels hold. Any other class scores NaN.

    Calling a window by such a class still counts against the window's own class.
    """

    accuracy: float
    macro_f1: float
    weighted_f1: float
    macro_precision: float
    macro_recall: float
    f1: Float[np.ndarray, " class"]
    precision: Float[np.ndarray, " class"]
    recall: Float[np.ndarray, " class"]
    support: Int[np.ndarray, " class"]


def confusion_matrix(
    labels: ArrayLike, predicted: ArrayLike, classes: int | None = None
) -> Int[np.ndarray, "true predicted"]:
    """Counts of windows. Two boolean arrays give the binary matrix."""
    labels, predicted = as_labels(labels, "labels", classes), as_labels(predicted, "predictions", classes)
    check_lengths(labels=labels, predicted=predicted)
    size = classes or int(max(labels.max(), predicted.max(), 1)) + 1
    return np.bincount(labels * size + predicted, minlength=size * size).reshape(size, size)


def class_scores(confusion: ArrayLike) -> ClassScores:
    """Accuracy, F1, precision and recall, from a confusion matrix."""
    confusion = np.asarray(confusion)
    right, support, called = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
    if not support.sum():
        raise InputError("The confusion matrix is empty, so there is nothing to score.")
    overall, by_class = scores_from_counts(right, support, called)
    return ClassScores(*map(float, overall), *by_class, support)  # type: ignore[call-arg,arg-type]


def scores_from_counts(
    right: np.ndarray, support: np.ndarray, called: np.ndarray
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The overall and the by-class fields of `ClassScores`, for counts shaped `... class`."""
    seen = support > 0
    by_class = [right / np.where(whole > 0, whole, 1) for whole in ((support + called) / 2, called, support)]
    f1, precision, recall = (score.sum(-1) / seen.sum(-1) for score in by_class)
    accuracy, weighted_f1 = (part.sum(-1) / support.sum(-1) for part in (right, by_class[0] * support))
    return [accuracy, f1, weighted_f1, precision, recall], [np.where(seen, x, np.nan) for x in by_class]

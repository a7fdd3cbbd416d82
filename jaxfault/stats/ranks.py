"""Whether models differ over several data sets, by their ranks (Demšar, 2006)."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from jaxfault.errors import InputError
from jaxfault.stats.paired import DIGITS


class Friedman(NamedTuple):
    mean_ranks: Float[np.ndarray, " model"]  # 1 is the best
    statistic: float  # chi-squared, corrected for ties
    p: float


def friedman_test(scores: ArrayLike) -> Friedman:
    """Test whether any of several models ranks differently from the others.

    Args:
        scores: A row for each data set and a column for each model. Higher is better.

    Returns:
        Each model's mean rank, and Friedman's statistic with its p-value.

    Example:
        >>> friedman_test([[0.9, 0.8, 0.7], [0.6, 0.5, 0.4]]).mean_ranks
        array([1., 2., 3.])
    """
    from scipy.special import chdtrc

    scores = np.asarray(scores, float)
    if scores.ndim != 2 or min(scores.shape) < 2 or not np.isfinite(scores).all():
        raise InputError(
            f"Expected finite scores of two or more data sets by two or more models, not {scores.shape}."
        )
    gaps = (scores[:, None] - scores[:, :, None]) / np.abs(scores).max(1, initial=1e-300)[:, None, None]
    ranks = (np.sign(gaps.round(DIGITS)).sum(2) + scores.shape[1] + 1) / 2
    offsets, freedom = ranks - ranks.mean(), scores.shape[1] - 1
    statistic = freedom * np.square(offsets.sum(0)).sum() / (np.square(offsets).sum() or 1)
    return Friedman(ranks.mean(0), float(statistic), float(chdtrc(freedom, statistic)))

"""Intervals from resampling whole runs, because overlapping windows are not independent."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float


def bootstrap_runs(
    statistic: Callable[[np.ndarray], ArrayLike],
    totals: Float[np.ndarray, "run ..."],
    *,
    resamples: int = 2000,
    seed: int = 0,
) -> Interval:
    """A 95% percentile interval for a `statistic` of counts, given each run's own counts in `totals`.

    One run says nothing about the spread over runs, so its interval is NaN.
    """
    totals = np.asarray(totals, float)
    runs, estimate = len(totals), float(np.asarray(statistic(totals.sum(0))))
    if runs < 2:
        return Interval(estimate, np.nan, np.nan)
    random = np.random.default_rng(seed)
    draws = (np.bincount(random.integers(runs, size=runs), minlength=runs) for _ in range(resamples))
    low, high = np.percentile(
        np.array([statistic(np.tensordot(draw, totals, 1)) for draw in draws]), [2.5, 97.5]
    )
    return Interval(estimate, float(low), float(high))


def stratified_draws(
    strata: ArrayLike, resamples: int = 2000, seed: int = 0
) -> Float[np.ndarray, "draw run"]:
    """Bootstrap weights for runs, drawn within each stratum so that no draw loses a class.

    Drawing n of a stratum's n runs would halve the variance where n is 2. So n - 1 are drawn and weighed up,
    after Rao and Wu (1988). A run that is alone in its stratum always has weight 1.
    """
    strata, random = np.asarray(strata), np.random.default_rng(seed)
    weights = np.ones((resamples, len(strata)), np.float32)
    for stratum in np.unique(strata):
        if (n := int((strata == stratum).sum())) > 1:
            weights[:, strata == stratum] = random.multinomial(n - 1, [1 / n] * n, resamples) * n / (n - 1)
    return weights

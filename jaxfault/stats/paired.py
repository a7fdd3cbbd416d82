"""Whether two models differ, or are equivalent, from their scores on the same seeds."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from jaxfault.errors import InputError

DIGITS = 10  # to which differences are compared, so that rounding neither breaks a tie nor hides a zero


class PairedTest(NamedTuple):
    """The p-values are two-sided. One pair gives a difference, and NaN for the rest."""

    pairs: int
    difference: float  # the mean of first minus second
    ci_low: float  # Student's 95% interval
    ci_high: float
    p_t: float
    p_wilcoxon: float
    p_equivalence: float  # two one-sided t-tests (TOST); small where the difference lies within the margin


def paired_test(
    first: ArrayLike, second: ArrayLike, *, margin: float = 0.0, test_to_train: float = 0.0
) -> PairedTest:
    """Test scores that pair up by position.

    Args:
        first: One model's scores.
        second: The other's, on the same seeds or folds.
        margin: The largest difference that counts as equivalent.
        test_to_train: For scores from cross-validation, the size of a test set over that of its training
            set, which is 1 / (K - 1) for K folds. Folds share training data, so the t-tests and the interval
            then use the corrected variance of Nadeau and Bengio (2003).

    Returns:
        The mean difference, its 95% interval, and the p-values.

    Example:
        >>> round(paired_test([0.91, 0.93, 0.94], [0.90, 0.91, 0.91]).p_t, 3)
        0.074
    """
    from scipy.special import stdtr, stdtrit  # scipy.stats takes a second to import

    differences = _differences(first, second)
    if not 0 <= margin < np.inf:
        raise InputError(f"The margin of equivalence must be 0 or more, not {margin}.")
    unrounded = np.asarray(first) - np.asarray(second)
    pairs, mean = len(differences), float(unrounded.mean()) * bool(differences.any())
    if pairs < 2:
        return PairedTest(pairs, mean, *[np.nan] * 5)
    error = float(unrounded.std(ddof=1)) * bool(np.ptp(differences))
    error *= (1 / pairs + test_to_train) ** 0.5
    reach = float(stdtrit(pairs - 1, 0.975)) * error

    def chance_below(distance: float) -> float:
        return float(stdtr(pairs - 1, distance / error)) if error else float(distance >= 0)

    return PairedTest(
        pairs=pairs,
        difference=mean,
        ci_low=mean - reach,
        ci_high=mean + reach,
        p_t=min(1.0, 2 * chance_below(-abs(mean))),
        p_wilcoxon=_exact_wilcoxon(signed_ranks(first, second)),
        p_equivalence=chance_below(abs(mean) - margin),
    )


def signed_ranks(first: ArrayLike, second: ArrayLike) -> Float[np.ndarray, " pair"]:
    """The ranks of the differences by size, with their signs. Ties share a rank, and zeros are dropped."""
    differences = _differences(first, second)
    differences = differences[differences != 0]
    _, level, count = np.unique(np.abs(differences), return_inverse=True, return_counts=True)
    return np.sign(differences) * (count.cumsum() - (count - 1) / 2)[level]


def holm(p_values: ArrayLike) -> Float[np.ndarray, " test"]:
    """Holm's step-down correction for making several tests. A NaN stays, and does not count as a test."""
    p = np.asarray(p_values, float)
    order = np.argsort(p)[: np.isfinite(p).sum()]
    corrected = np.full_like(p, np.nan)
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return corrected


def _differences(first: ArrayLike, second: ArrayLike) -> Float[np.ndarray, " pair"]:
    """In units of the largest score's power of ten."""
    first, second = np.asarray(first, float), np.asarray(second, float)
    if first.ndim != 1 or first.shape != second.shape or not first.size:
        raise InputError(
            f"Expected two flat lists of one length, not shapes {first.shape} and {second.shape}."
        )
    if not np.isfinite(largest := np.abs([first, second]).max()):
        raise InputError("The scores hold NaN or infinity. Leave out the seeds that diverged.")
    return np.round((first - second) / 10 ** np.ceil(np.log10(largest or 1)), DIGITS)


def _exact_wilcoxon(ranks: Float[np.ndarray, " pair"]) -> float:
    """Over all ways to sign these ranks. SciPy's exact method does not take ties."""
    doubled = (2 * np.abs(ranks)).astype(int)  # a shared rank may end in a half
    smaller = min(doubled[ranks > 0].sum(), doubled[ranks < 0].sum())
    chance = np.r_[1.0, np.zeros(smaller)]  # of each sum of the positive ranks, up to the one found
    for rank in doubled:
        chance[rank:] += chance[: max(len(chance) - rank, 0)]
        chance /= 2
    return min(1.0, 2 * float(chance.sum()))

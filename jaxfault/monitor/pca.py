"""PCA and dynamic PCA: Hotelling's T² within the principal components, and the SPE outside them."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxfault.monitor.detector import Batch, Verdicts

STATISTICS = ("t2", "spe")
EXPLAINED = 0.9  # of the variance, by default
FAINT = 1e-9  # a variance or SPE below this, in scaled units, is rounding


class Pca(NamedTuple):
    """Its variables are all the readings of a window: a row, and for dynamic PCA the rows before it."""

    centre: Float[np.ndarray, " variable"]
    loadings: Float[np.ndarray, "variable component"]
    variances: Float[np.ndarray, " variable"]  # along every component, the largest first
    ceilings: Float[np.ndarray, " 2"]  # over these, even a single row is not normal

    def judge(self, windows: Batch) -> Verdicts:
        statistics = np.stack([np.square(part).sum(1) for part in self._parts(windows)], 1).clip(FAINT)
        no, far = np.zeros(len(windows), bool), np.logical_or.reduce(statistics > self.ceilings[None], 1)
        return Verdicts(statistics, no.astype(int), far, no, {})

    def contributions(self, windows: Batch) -> Float[np.ndarray, "window sensor"]:
        """Each sensor's terms of T² and of the SPE, as shares of that statistic's normal mean."""
        (scores, residuals), kept = self._parts(windows), self.loadings.shape[1]
        terms = np.square(scores @ self.loadings.T) / kept + np.square(residuals) / max(
            self.variances[kept:].sum(), FAINT
        )
        return terms.reshape(windows.shape).sum(1)

    def textbook_limits(self, rows: int, level: float) -> tuple[float, float]:
        """For independent normal rows: T² by the F distribution, and the SPE by Jackson and Mudholkar."""
        from scipy import stats  # slow to import

        kept = self.loadings.shape[1]
        t2 = kept * (rows**2 - 1) / (rows * (rows - kept)) * stats.f.ppf(level, kept, rows - kept)
        first, second, third = (np.sum(self.variances[kept:] ** power) for power in (1, 2, 3))
        if first == 0:
            return float(t2), FAINT
        h = 1 - 2 * first * third / (3 * second**2)
        base = stats.norm.ppf(level) * h * np.sqrt(2 * second) / first + 1 + second * h * (h - 1) / first**2
        return float(t2), max(float(first * base ** (1 / h)), FAINT)

    def _parts(self, windows: Batch) -> tuple[np.ndarray, np.ndarray]:
        """The standardised scores, and the residuals."""
        x = windows.reshape(len(windows), -1) - self.centre[None]
        scores = x @ self.loadings
        return scores / np.sqrt(self.variances[None, : scores.shape[1]]), x - scores @ self.loadings.T


def moments(windows: Batch) -> Float[np.ndarray, "1+variable 1+variable"]:
    """The count, sums and products of the variables in one matrix, which adds up over batches."""
    x = np.column_stack([np.ones(len(windows)), windows.reshape(len(windows), -1)])
    return x.T @ x


def fit_pca(moments: Float[np.ndarray, "1+variable 1+variable"], components: int | None) -> Pca:
    rows, centre = moments[0, 0], moments[0, 1:] / moments[0, 0]
    variances, directions = np.linalg.eigh((moments[1:, 1:] - rows * np.outer(centre, centre)) / (rows - 1))
    variances = variances[::-1].clip(FAINT)
    if components is None:  # leaving the SPE a direction, if there are two
        enough = int(np.searchsorted(np.cumsum(variances), EXPLAINED * variances.sum())) + 1
        components = max(min(enough, int((variances > FAINT).sum()) - 1), 1)
    return Pca(centre, directions[:, ::-1][:, :components].copy(), variances, np.full(2, np.inf))

"""A covariance that can be inverted, with constant or collinear sensors and few windows."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator

LEAST_VARIANCE = 1e-8  # of a feature whose variance over all classes is near 1


class ShrunkCorrelation(BaseEstimator):
    """Shrinks correlations towards zero and keeps variances.

    scikit-learn's own shrinkage adds the same to every variance, which drowns the quiet sensors.
    """

    def __init__(self, shrinkage: float) -> None:
        self.shrinkage = shrinkage

    def fit(self, features: np.ndarray) -> Self:
        covariance = np.cov(features, rowvar=False, bias=True, dtype=float)
        self.covariance_ = (1 - self.shrinkage) * covariance
        np.fill_diagonal(self.covariance_, covariance.diagonal() + LEAST_VARIANCE)
        return self

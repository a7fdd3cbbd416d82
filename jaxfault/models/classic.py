"""Baselines from scikit-learn, on a summary of each sensor in the window."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from jaxtyping import Float
from msgspec import Meta

from jaxfault.models.recipe import Count, Size


@dataclass(frozen=True)
class Classic:
    """Stands where a Flax module would in a `Model`. Its fields are settings, as a module's are."""

    classes: int
    most_windows: Count = 100_000  # to train on, evenly spaced; neighbours differ by one row only

    is_random: ClassVar[bool] = True  # if not, one fit serves every seed
    least_probability: ClassVar[float] = 1e-30

    def estimator(self, seed: int) -> Any:
        """A fresh classifier with `fit` and `predict_proba`."""
        raise NotImplementedError(f"{type(self).__name__} needs a method estimator(seed)")

    def features(
        self, windows: Float[np.ndarray, "window time sensor"]
    ) -> Float[np.ndarray, "window feature"]:
        """Each sensor's mean, SD and last reading."""
        return np.hstack([windows.mean(1), windows.std(1), windows[:, -1]])

    def signature(self, window: int, sensors: int) -> str:
        """What its code does, in brief. No fit is kept, so only this can show that the code was edited."""
        probe = self.features(np.sin(np.arange(3.0 * window * sensors) ** 2).reshape(3, window, sensors))
        estimator = re.sub(r" at 0x\w+|\s", "", repr(self.estimator(0)))
        return f"{estimator} on {probe.shape[1]} features of size {np.abs(probe).mean():.4g}"


@dataclass(frozen=True)
class RandomForest(Classic):
    trees: Size = 100
    leaf_windows: Count = 1  # the fewest training windows in a leaf

    least_probability: ClassVar[float] = 1e-4  # a class that no tree votes for is not impossible

    def estimator(self, seed: int) -> Any:
        from sklearn.ensemble import RandomForestClassifier

        return RandomForestClassifier(
            self.trees, min_samples_leaf=self.leaf_windows, random_state=seed, n_jobs=-1
        )


@dataclass(frozen=True)
class BoostedTrees(Classic):
    rounds: Size = 100
    step_size: Annotated[float, Meta(gt=0, le=1)] = 0.1  # scikit-learn's learning rate
    leaves: Annotated[int, Meta(ge=2, le=16_384)] = 31

    def estimator(self, seed: int) -> Any:
        from sklearn.ensemble import HistGradientBoostingClassifier

        return HistGradientBoostingClassifier(
            max_iter=self.rounds,
            learning_rate=self.step_size,
            max_leaf_nodes=self.leaves,
            max_features=0.3,  # the only thing that the seed decides
            max_bins=63,
            l2_regularization=1.0,
            early_stopping=False,  # it would validate on windows that overlap its training windows
            random_state=seed,
        )


@dataclass(frozen=True)
class MiniRocket(Classic):
    most_windows: Count = 4000  # its ridge costs their cube
    width: Annotated[int, Meta(ge=84, le=100_000)] = 10_000  # features

    def estimator(self, seed: int) -> Any:
        from jaxfault.models.minirocket import MiniRocketClassifier

        return MiniRocketClassifier(self.width, seed)

    def features(self, windows: Float[np.ndarray, "window time sensor"]) -> Any:
        return windows


@dataclass(frozen=True)
class QDA(Classic):
    shrinkage: Annotated[float, Meta(gt=0, le=1)] = 1e-5

    is_random: ClassVar[bool] = False

    def estimator(self, seed: int) -> Any:
        from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

        from jaxfault.models.covariance import ShrunkCorrelation

        return QuadraticDiscriminantAnalysis(
            solver="eigen", covariance_estimator=ShrunkCorrelation(self.shrinkage), tol=0
        )

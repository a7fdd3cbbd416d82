"""Fitting a scikit-learn model on the same windows and seeds as the networks."""

import pickle
import time
from contextlib import closing
from types import SimpleNamespace
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxfault.data import Windows
from jaxfault.experiment.ledger import Ledger
from jaxfault.models import Model
from jaxfault.models.front_end import FrontEnd
from jaxfault.text import check_size
from jaxfault.training.fitting import normal_windows, readings
from jaxfault.training.progress import Progress

BLOCK = 4096  # windows at a time
MOST_FEATURES = 500_000_000  # 2 GB
TRIAL_WINDOWS = 1000


class ClassicFit:
    def __init__(self, model: Model, windows: Windows) -> None:
        self.classic, self.windows = model.build(len(windows.dataset.classes)), windows
        wanted = model.recipe.front_end != "none"
        self.front_end = FrontEnd(normal_windows(windows), model.recipe.knee) if wanted else np.asarray
        # Thinned within each class, so that a rare one keeps its windows.
        step = max(model.recipe.spacing, -(-len(windows.train) // self.classic.most_windows))
        labels = windows.labels[windows.train]
        members = (windows.train[labels == label] for label in np.unique(labels))
        self.ends = np.concatenate([np.resize(ends[::step], max(len(ends[::step]), 2)) for ends in members])
        size = len(self.ends) * self.features(self.ends[:1]).size
        check_size(f"{model.name}'s training set", size, MOST_FEATURES, "numbers", "Lower its most_windows.")
        self.validation = windows.strided(windows.validation, model.recipe.spacing)

    def features(
        self, ends: np.ndarray, windows: Windows | None = None
    ) -> Float[np.ndarray, "window feature"]:
        blocks = (self.front_end(readings(windows or self.windows, part)) for part in _blocks(ends))
        return np.concatenate([self.classic.features(block) for block in blocks])

    def fit(self, seed: int, ends: np.ndarray) -> Any:
        return self.classic.estimator(seed).fit(self.features(ends), self.windows.labels[ends])

    def logits(
        self, estimator: Any, ends: np.ndarray, windows: Windows | None = None
    ) -> Float[np.ndarray, "window class"]:
        """Of the model's own windows, or of other `windows` that are scaled as those are."""
        least = self.classic.least_probability
        logits = np.full((len(ends), self.classic.classes), np.log(least), np.float32)
        for part, rows in zip(_blocks(ends), _blocks(logits), strict=True):
            rows[:, estimator.classes_] = np.log(
                estimator.predict_proba(self.features(part, windows)) + least
            )
        return logits

    def train(self, seeds: list[int], ledger: Ledger, show: bool) -> None:
        facts: dict[str, Any] = {}
        with closing(Progress(ledger.model, len(seeds), show=show)) as progress:
            progress.begin()
            for seed in seeds:
                if self.classic.is_random or not facts:
                    began = time.perf_counter()
                    estimator = self.fit(seed, self.ends)
                    facts = {"params": None, "train_seconds": time.perf_counter() - began}
                    validation, began = self.logits(estimator, self.validation), time.perf_counter()
                    test = self.logits(estimator, ledger.truth.rows[ledger.truth.at])
                    facts |= {"predict_seconds": time.perf_counter() - began, "size_bytes": _size(estimator)}
                ledger.record(seed, validation, test, facts)
                progress.advance(1)

    def expected_seconds(self, seeds: int, test_windows: int) -> float:
        """A straight line through two small fits."""
        self.classic.estimator(0)  # imports its library
        sizes, seconds, labels = [], [], self.windows.labels[self.ends]
        place = np.arange(len(labels)) - np.searchsorted(labels, labels)  # within its class
        for wanted in (TRIAL_WINDOWS, 3 * TRIAL_WINDOWS):
            ends, began = (
                self.ends[(place % -(-len(labels) // wanted) == 0) | (place == 1)],
                time.perf_counter(),
            )
            estimator = self.fit(0, ends)
            sizes.append(len(ends))
            seconds.append(time.perf_counter() - began)
        slope = max(seconds[1] - seconds[0], 0) / max(sizes[1] - sizes[0], 1)
        began = time.perf_counter()
        self.logits(estimator, ends)
        predicting = (time.perf_counter() - began) / len(ends) * (len(self.validation) + test_windows)
        fits = seeds if self.classic.is_random else 1
        return fits * (seconds[1] + slope * (len(self.ends) - sizes[1]) + predicting)


def _size(estimator: Any) -> int | None:
    """The bytes that a fitted estimator would take in a file. None is written."""
    sizes: list[int] = []
    try:
        pickle.dump(estimator, SimpleNamespace(write=lambda data: sizes.append(memoryview(data).nbytes)), 5)
    except (pickle.PicklingError, AttributeError, TypeError):  # as for a class in a user's own file
        return None
    return sum(sizes)


def _blocks(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, range(BLOCK, len(rows), BLOCK))

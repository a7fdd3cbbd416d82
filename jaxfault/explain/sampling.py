"""Which windows an explanation looks at. A seed's draws depend on its number alone."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from jaxfault.data import Windows

Ends = Int[np.ndarray, " window"]


class Purpose(IntEnum):
    """Each has its own draws, so that no ranking is tested on the very sample that it came from."""

    CLASSES = 0
    CHANNELS = 1
    FAITHFULNESS = 2
    RANDOM_SENSORS = 3


class Pairs(NamedTuple):
    """As many windows of each class, class after class, each with a window to contrast it with."""

    ends: Int[np.ndarray, "seed window"]
    baselines: Int[np.ndarray, "seed window"]
    labels: Int[np.ndarray, "seed window"]


class Sampler:
    def __init__(self, windows: Windows, seeds: Sequence[int]) -> None:
        self.windows, self.seeds = windows, seeds
        # A class that is too rare to be in the test split is explained on the best windows that it has.
        self.pools: dict[int, Ends] = {}
        for ends in (windows.train, windows.validation, windows.test):
            labels = windows.labels[ends]
            self.pools |= {int(label): ends[labels == label] for label in np.unique(labels)}
        self.classes = sorted(self.pools)

    def pairs(self, each: int, purpose: Purpose, classes: Sequence[int]) -> Pairs:
        randoms = self.randoms(purpose)

        def of_class(label: int) -> list[list[Ends]]:
            pools = self.pools[label], self._contrasts(label)
            return [[_draw(pool, each, random) for random in randoms] for pool in pools]

        ends, baselines = np.concatenate([of_class(label) for label in classes], axis=2)
        return Pairs(ends, baselines, self.windows.labels[ends])

    def test_windows(self, count: int) -> Int[np.ndarray, "seed window"]:
        """Classes come as often as they do in the test split."""
        return np.stack(
            [_draw(self.windows.test, count, random) for random in self.randoms(Purpose.CHANNELS)]
        )

    def balanced(self, count: int) -> Ends:
        """The same for every seed: at most an equal part of `count` from each class, in the order of time."""
        # At random, since evenly spaced windows can fall in step with an analyser's or a disturbance's cycle.
        each, random = max(count // len(self.classes), 2), np.random.default_rng(0)
        pools = (self.pools[label] for label in self.classes)
        return np.concatenate([np.sort(_draw(pool, min(each, len(pool)), random)) for pool in pools])

    def _contrasts(self, label: int) -> Ends:
        """Training windows of normal operation. Normal operation itself is set against all the rest."""
        train, normal = self.windows.train, self.windows.dataset.normal
        labels = self.windows.labels[train]
        usual = () if label == normal else (train[labels == normal], self.windows.train_pre_onset)
        choices = (*usual, train[labels != label], train)
        return next(ends for ends in choices if len(ends))

    def randoms(self, purpose: Purpose) -> list[np.random.Generator]:
        return [np.random.default_rng([seed, purpose]) for seed in self.seeds]


def _draw(pool: Ends, count: int, random: np.random.Generator) -> Ends:
    """No window comes twice until all have come once."""
    return np.resize(random.choice(pool, min(count, len(pool)), replace=False), count)

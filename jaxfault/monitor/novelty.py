"""What each class looks like in the readings themselves, so that any network's answer can be checked.

A classifier must name a class, and is often surest far from all that it has seen.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxfault.data import Windows
from jaxfault.models.normal_behaviour import LAGS, fit_normal_behaviour
from jaxfault.monitor.detector import Batch, windows_at
from jaxfault.training.fitting import normal_windows

Features = Float[np.ndarray, "window feature"]
Whitener = Float[np.ndarray, "reading sensor"]  # from a few rows to the last one's departure from normal

EXAMPLES, DIRECTIONS = 1000, 256  # the most that are kept of a class
STORED_NUMBERS = 10_000_000  # fewer are kept where there are very many sensors or classes
MOST_PREDICTED = 1000  # sensors; the model of normal behaviour grows with their square
RIDGE = 0.02  # variance in every direction, in units of normal operation's
SEVERITY = 0.5  # the SD of a fault's strength, as a share of its mean
COVERED = 0.99  # of a class's validation windows, by its limits
MARGIN = 2  # a limit is raised by this share, over the root of the independent windows that showed it
FAINT = 10  # SDs; a larger departure also shows in the readings, and spreads to the sensors that they predict


class Profiles(NamedTuple):
    """A window's features are the level and spread of each sensor's readings, and of its departures."""

    unit: Float[np.ndarray, " sensor"]  # each sensor's SD in normal operation
    whitener: Whitener
    origin: Float[np.ndarray, " feature"]  # the features' mean and SD in normal operation
    spread: Float[np.ndarray, " feature"]
    centres: Float[np.ndarray, "class feature"]
    directions: Float[np.ndarray, "class feature direction"]  # scaled to take out a class's variation
    examples: Float[np.ndarray, "class example feature"]  # as offsets from the centre
    sizes: Float[np.ndarray, "class example"]  # their squared lengths
    limits: Float[np.ndarray, "class 2"]  # of the distance from the class, and from its nearest example

    def features(self, windows: Batch) -> Features:
        return (_describe(windows, self.unit, self.whitener) - self.origin[None]) / self.spread[None]

    def distance(self, features: Features, label: int) -> Float[np.ndarray, " window"]:
        """The squared Mahalanobis distance from a class."""
        offsets = features - self.centres[label][None]
        return (np.square(offsets).sum(1) - np.square(offsets @ self.directions[label]).sum(1)) / RIDGE

    def distances(self, features: Features, label: int) -> Float[np.ndarray, "window 2"]:
        """A class is no ellipsoid, so a window within its spread may yet be far from every example."""
        offsets = (features - self.centres[label][None]).astype(np.float32)
        squares = self.sizes[label][None] - 2 * offsets @ self.examples[label].T
        return np.stack([self.distance(features, label), squares.min(1) + np.square(offsets).sum(1)], 1)

    def novelty(self, features: Features, labels: Int[np.ndarray, " window"]) -> Float[np.ndarray, " window"]:
        """How far each window is from the class that it is taken for, as a multiple of that class's limit."""
        found = np.zeros(len(labels))
        for label in set(labels.tolist()):
            own = labels == label
            found[own] = (self.distances(features[own], label) / self.limits[label].clip(1e-30)[None]).max(1)
        return found

    def contributions(self, windows: Batch) -> Float[np.ndarray, "window sensor"]:
        """How far each sensor's features are from normal, in squared SDs."""
        squares = np.square(self.features(windows)).reshape(len(windows), -1, windows.shape[2])
        return squares[:, :2].sum(1) + np.minimum(squares[:, 2:].sum(1), FAINT**2)


def _describe(windows: Batch, unit: Float[np.ndarray, " sensor"], whitener: Whitener) -> Features:
    lags = len(whitener) // len(unit) - 1
    rows = windows.shape[1] - lags
    departures = np.concatenate([windows[:, lag : lag + rows] for lag in range(lags + 1)], axis=2) @ whitener
    # The logarithm lets a sensor that has gone quiet count, and the tenth keeps a still one finite.
    return np.hstack(
        [
            part
            for x in (windows / unit[None, None], departures)
            for part in (x.mean(1), np.log(x.std(1) + 0.1))
        ]
    )


def fit_profiles(windows: Windows) -> Profiles:
    """From the training windows, with limits from validation."""
    labels, classes, usual = windows.labels, len(windows.dataset.classes), normal_windows(windows)
    unit, whitener = usual[:, -1].std(0, dtype=float) + 1e-3, np.zeros((usual.shape[2], 0))
    if len(unit) <= MOST_PREDICTED:
        whitener = fit_normal_behaviour(usual)[f"after_{min(LAGS, windows.length - 1)}"]
    reference = _describe(_spread_out(usual, EXAMPLES), unit, whitener)
    width = reference.shape[1]
    room = min(EXAMPLES, max(STORED_NUMBERS // (classes * width), 8))

    def described(ends: np.ndarray) -> Features:
        return np.concatenate(list(map(profiles.features, windows_at(windows.series, ends, windows.length))))

    def chosen(ends: np.ndarray) -> np.ndarray:
        """The windows that hold an onset are few and unlike the rest, but they are the ones that alarm."""
        onset = labels[ends - windows.length + 1] != labels[ends]
        return np.union1d(_spread_out(ends[onset], room // 4), _spread_out(ends[~onset], room * 3 // 4))

    training = np.union1d(windows.train, windows.train_pre_onset)
    validation = np.union1d(windows.validation, windows.validation_pre_onset)
    examples = [chosen(training[labels[training] == label]) for label in range(classes)]
    kept = max(map(len, examples))
    profiles = Profiles(
        unit,
        whitener,
        reference.mean(0),
        reference.std(0) + 1e-2,
        np.zeros((classes, width)),
        np.zeros((classes, width, min(DIRECTIONS, width, kept + 1))),
        np.zeros((classes, kept, width), np.float32),
        np.zeros((classes, kept), np.float32),
        np.zeros((classes, 2)),
    )
    for label, ends in enumerate(examples):
        if not len(ends):  # never learnt, so with limits of 0, never named
            continue
        centre = profiles.centres[label] = (seen := described(ends)).mean(0)
        offsets = seen - centre[None]
        _, sizes, axes = np.linalg.svd(np.vstack([offsets / np.sqrt(len(seen)), SEVERITY * centre]), False)
        scaled = (axes.T * (sizes / np.sqrt(sizes**2 + RIDGE))[None])[:, : profiles.directions.shape[2]]
        profiles.directions[label, :, : scaled.shape[1]] = scaled
        profiles.examples[label] = np.resize(offsets, (kept, width))
        profiles.sizes[label] = np.square(profiles.examples[label]).sum(1)
        profiles.limits[label] = 1e30
        if len(others := validation[labels[validation] == label]):
            found = profiles.distances(described(_spread_out(others, room)), label)
            margin = 1 + MARGIN / np.sqrt(min(len(others) / windows.length, 100))
            profiles.limits[label] = margin * np.quantile(found, COVERED, axis=0)
    return profiles


def _spread_out(items: np.ndarray, most: int) -> np.ndarray:
    return items[np.linspace(0, len(items) - 1, min(most, len(items))).astype(int)]

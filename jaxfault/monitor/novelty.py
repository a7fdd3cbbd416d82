"""What each class looks like in the readings themselves, so that any network's answer can be checked.

A classifier must name a class, and is often surest far from all that it has seen.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxfault.data import Windows
from jaxfault.monitor.detector import Batch, windows_at

Features = Float[np.ndarray, "window feature"]

EXAMPLES, DIRECTIONS = 1600, 200  # the most that are kept of a class
STORED_NUMBERS = 10_000_000  # fewer are kept where there are very many sensors or classes
RIDGE = 0.02  # variance in every direction, in units of normal operation's
SEVERITY = 0.5  # the SD of a fault's strength, as a share of its mean
COVERED, MARGIN = 0.99, 1.2  # a limit is this much more than covers that share of the class's validation


class Profiles(NamedTuple):
    unit: Float[np.ndarray, " sensor"]  # each sensor's SD in normal operation
    origin: Float[np.ndarray, " feature"]  # the features' mean and SD there
    spread: Float[np.ndarray, " feature"]
    centres: Float[np.ndarray, "class feature"]
    directions: Float[
        np.ndarray, "class feature direction"
    ]  # scaled, so that they take out a class's variation
    examples: Float[np.ndarray, "class example feature"]
    limits: Float[np.ndarray, "class 2"]  # of the distance from the class, and from its nearest example

    def features(self, windows: Batch) -> Features:
        return (_describe(windows, self.unit) - self.origin[None]) / self.spread[None]

    def distance(self, features: Features, label: int) -> Float[np.ndarray, " window"]:
        """The squared Mahalanobis distance from a class."""
        offsets = features - self.centres[label][None]
        return (np.square(offsets).sum(1) - np.square(offsets @ self.directions[label]).sum(1)) / RIDGE

    def distances(self, features: Features, label: int) -> Float[np.ndarray, "window 2"]:
        """A class is no ellipsoid, so a window within its spread may yet be far from every example."""
        examples, offsets = self.examples[label], (features - self.centres[label][None]).astype(np.float32)
        squares = np.einsum("ef,ef->e", examples, examples)[None] - 2 * offsets @ examples.T
        return np.stack([self.distance(features, label), squares.min(1) + np.square(offsets).sum(1)], 1)

    def is_novel(self, features: Features, labels: Int[np.ndarray, " window"]) -> Bool[np.ndarray, " window"]:
        novel = np.zeros(len(labels), bool)
        for label in set(labels.tolist()):
            own = labels == label
            novel[own] = (self.distances(features[own], label) > self.limits[label][None]).any(1)
        return novel

    def contributions(self, windows: Batch) -> Float[np.ndarray, "window sensor"]:
        """How far each sensor's level, spread and last move are from normal, in squared SDs."""
        return np.square(self.features(windows)).reshape(len(windows), -1, windows.shape[2]).sum(1)


def _describe(windows: Batch, unit: Float[np.ndarray, " sensor"]) -> Features:
    readings = windows / unit[None, None]
    mean = readings.mean(1)
    # The logarithm lets a sensor that has gone quiet count, and the tenth keeps a still one finite.
    return np.concatenate([mean, np.log(readings.std(1) + 0.1), readings[:, -1] - mean], axis=1)


def fit_profiles(windows: Windows, series: Float[np.ndarray, "row sensor"]) -> Profiles:
    """From the training windows, with limits from validation. `series` lacks the muted sensors."""
    labels, normal, classes = windows.labels, windows.dataset.normal, len(windows.dataset.classes)
    width = 3 * series.shape[1]
    room = min(EXAMPLES, max(STORED_NUMBERS // (classes * width), 8))

    def described(ends: np.ndarray) -> Features:
        batches = windows_at(series, ends, windows.length)
        return np.concatenate([np.empty((0, width)), *(_describe(batch, unit) for batch in batches)])

    def chosen(ends: np.ndarray) -> np.ndarray:
        """The windows that hold an onset are few and unlike the rest, but they are the ones that alarm."""
        onset = labels[ends - windows.length + 1] != labels[ends]
        return np.union1d(_spread_out(ends[onset], room // 4), _spread_out(ends[~onset], room * 3 // 4))

    training = [chosen(windows.train[labels[windows.train] == label]) for label in range(classes)]
    validation = np.union1d(windows.validation, windows.validation_pre_onset)
    usual = training[normal] if normal is not None and len(training[normal]) else chosen(windows.train)
    unit = series[usual].std(0, dtype=float) + 1e-3
    reference = described(usual)
    origin, spread = reference.mean(0), reference.std(0) + 1e-2
    profiles = Profiles(
        unit,
        origin,
        spread,
        np.zeros((classes, width)),
        np.zeros((classes, width, min(DIRECTIONS, width, room))),
        np.zeros((classes, max(map(len, training)), width), np.float32),
        np.zeros((classes, 2)),
    )
    for label, ends in enumerate(training):
        if not len(ends):  # never learnt, so with limits of 0, never named
            continue
        others = _spread_out(validation[labels[validation] == label], room)
        seen, held_out = ((described(own) - origin[None]) / spread[None] for own in (ends, others))
        centre = profiles.centres[label] = seen.mean(0)
        offsets = seen - centre[None]
        _, sizes, axes = np.linalg.svd(np.vstack([offsets / np.sqrt(len(seen)), SEVERITY * centre]), False)
        kept = (axes.T * (sizes / np.sqrt(sizes**2 + RIDGE))[None])[:, : profiles.directions.shape[2]]
        profiles.directions[label, :, : kept.shape[1]] = kept
        profiles.examples[label] = np.resize(offsets, profiles.examples.shape[1:])
        found = profiles.distances(held_out, label) if len(held_out) else np.full((1, 2), 1e30)
        profiles.limits[label] = MARGIN * np.quantile(found, COVERED, axis=0)
    return profiles


def _spread_out(ends: np.ndarray, most: int) -> np.ndarray:
    return ends[np.linspace(0, len(ends) - 1, min(most, len(ends))).astype(int)]

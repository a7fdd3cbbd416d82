"""A linear model of normal operation: what each row should be, given the rows before it."""

import itertools
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

Rows = Float[np.ndarray, "window time sensor"]

LAGS = 3  # at most; little data gets fewer
# Added to the variance of every direction, as a share of a sensor's own. The least keeps rounding errors,
# and sensors that copy one another, from being magnified more than a hundredfold.
RIDGES = np.geomspace(1e-4, 1, 9)
LEAST_SD = 1e-3  # in training SDs, for a sensor that stands still until a fault moves it
WILD = 10  # SDs; a reading that far out was no normal operation, whatever its label
HELD_OUT = 0.25


class Fit(NamedTuple):
    lags: int
    ridge: float


def fit_normal_behaviour(windows: Rows) -> dict[str, np.ndarray]:
    """The constants of `layers.Departures`, from the last rows of normal windows in time order."""
    rows = _without_wild(windows[:, -LAGS - 1 :].astype(float))
    mean, sd = _moments(rows)
    rows = (rows - mean) / sd
    lags, ridge = _likeliest(rows)
    constants = {"mean": mean}
    for known in range(rows.shape[1]):
        used = min(known, lags)
        weights = np.zeros((known + 1, len(sd), len(sd)))
        weights[known - used :] = _whitener(_covariance(rows, used), len(sd), ridge).reshape(
            -1, len(sd), len(sd)
        )
        constants[f"after_{known}"] = (weights / sd[:, None]).reshape(-1, len(sd))
    return {name: value.astype(np.float32) for name, value in constants.items()}


def _moments(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    return rows.mean((0, 1)), np.maximum(rows.std((0, 1)), LEAST_SD)


def _without_wild(rows: Rows) -> Rows:
    for _ in range(3):  # the wildest hide the merely wild
        mean, sd = _moments(rows)
        tame = (np.abs(rows - mean) <= WILD * sd).all((1, 2))
        rows = rows[tame] if tame.mean() > 0.5 else rows
    return rows


def _stacked(rows: Rows, lags: int) -> Float[np.ndarray, "window reading"]:
    return rows[:, -lags - 1 :].reshape(len(rows), -1)


def _covariance(rows: Rows, lags: int) -> Float[np.ndarray, "reading reading"]:
    stacked = _stacked(rows, lags)
    return stacked.T @ stacked / len(stacked)


def _whitener(covariance: np.ndarray, sensors: int, ridge: float) -> Float[np.ndarray, "reading sensor"]:
    """From some rows to the last one's prediction error, with unit covariance.

    Of all whitenings, the symmetric one keeps each output closest to its own sensor.
    """
    covariance = covariance + ridge * np.eye(len(covariance))
    past, now = slice(-sensors), slice(-sensors, None)
    error = np.vstack([-np.linalg.solve(covariance[past, past], covariance[past, now]), np.eye(sensors)])
    variances, directions = np.linalg.eigh(covariance[now] @ error)
    return error @ (directions / np.sqrt(variances)) @ directions.T


def _likeliest(rows: Rows) -> Fit:
    """The lags and ridge that best predict the latest rows, when fitted to the earlier ones."""
    count, length, sensors = rows.shape
    if not (held := int(HELD_OUT * count)):
        return Fit(0, RIDGES[-1])
    fitting, testing = rows[:-held], rows[-held:]
    scores: dict[Fit, float] = {}
    for lags in itertools.takewhile(lambda lags: lags * sensors < len(fitting), range(length)):
        surprise = _surprise(fitting, testing, lags)
        if lags:
            surprise -= _surprise(fitting[:, :-1], testing[:, :-1], lags - 1)
        scores |= {Fit(lags, ridge): score for ridge, score in zip(RIDGES, surprise, strict=True)}
    return min(scores, key=scores.__getitem__)


def _surprise(fitting: Rows, testing: Rows, lags: int) -> Float[np.ndarray, " ridge"]:
    """Twice the Gaussian's negative log-likelihood of `lags + 1` rows together, up to a constant."""
    variances, directions = np.linalg.eigh(_covariance(fitting, lags))
    variances = variances + RIDGES[:, None]
    return (np.log(variances) + np.square(_stacked(testing, lags) @ directions).mean(0) / variances).sum(1)

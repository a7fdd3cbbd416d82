"""What SAU-PGA knows of each sensor before it trains, and how far it trusts a sensor in one window."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxfault.models.model import TrainingSample

PerSensor = Float[np.ndarray, " sensor"]

LIMITS = ("least_change", "most_change", "lowest", "highest")
MARGIN = 2.0  # how many times beyond anything in training a sensor must be before it is doubted
BINS = 16


def _unit_range(values: PerSensor) -> PerSensor:
    """Scale to [0, 1] across sensors. Where nothing tells them apart, all get one half."""
    spread = np.ptp(values)
    return (values - values.min()) / spread if spread > 1e-9 else np.full_like(values, 0.5)


def centrality(rows: Float[np.ndarray, "row sensor"]) -> PerSensor:
    """Mean absolute correlation with the other sensors. A constant sensor correlates with none."""
    standard = (rows - rows.mean(0)) / np.maximum(rows.std(0), 1e-12)
    correlation = np.abs(standard.T @ standard) / len(rows)
    return _unit_range((correlation.sum(0) - correlation.diagonal()) / max(rows.shape[1] - 1, 1))


def stability(windows: Float[np.ndarray, "window time sensor"]) -> PerSensor:
    """1 / (1 + the coefficient of variation of a sensor's variance from window to window)."""
    variance = windows.var(1).astype(float)
    return _unit_range(1 / (1 + variance.std(0) / np.maximum(variance.mean(0), 1e-12)))


def information(rows: Float[np.ndarray, "row sensor"], labels: np.ndarray) -> PerSensor:
    """Mutual information between the label and a sensor's reading, in bins of equal count."""
    from sklearn.metrics import mutual_info_score  # slow to import, and no other model needs it

    edges = np.quantile(rows, np.linspace(0, 1, BINS + 1)[1:-1], axis=0)
    return np.array(
        [mutual_info_score(labels, np.searchsorted(*pair)) for pair in zip(edges.T, rows.T, strict=True)]
    )


def _mean_change(series: Any, axis: int) -> Any:
    """The mean absolute step from row to row, of a NumPy or a JAX array."""
    steps = abs(series.__array_namespace__().diff(series, axis=axis))
    return steps.sum(axis) / max(steps.shape[axis], 1)


def fit_priors(sample: TrainingSample, given: Mapping[str, PerSensor]) -> dict[str, PerSensor]:
    """The three priors, unless `given` has them, and the `LIMITS` of behaviour in training."""
    windows, rows = sample.windows, sample.windows[:, -1].astype(float)
    is_normal = sample.labels == sample.normal
    steady = stability(windows[is_normal] if is_normal.any() else windows)
    central = given.get("centrality", centrality(rows))
    change = _mean_change(windows, axis=1)
    computed = {
        "centrality": central,
        "reliability": _unit_range(information(rows, sample.labels) * steady),
        "uncertainty": _unit_range(((1 - steady) + (1 - central)) / 2),
    }
    limits = change.min(0), change.max(0), windows.min((0, 1)), windows.max((0, 1))
    return computed | dict(given) | dict(zip(LIMITS, limits, strict=True))


def is_trusted(
    x: Float[Array, "sensor time batch"], limits: Mapping[str, Array]
) -> Bool[Array, "sensor batch"]:
    """False for a sensor that is frozen, missing or wild by the standard of every class in training."""
    least, most, lowest, highest = (limits[name][:, None] for name in LIMITS)
    change = _mean_change(x, axis=1)
    reach = jnp.maximum(x.max(1) - (highest + lowest) / 2, (highest + lowest) / 2 - x.min(1))
    return (change >= least / MARGIN) & (change <= most * MARGIN) & (reach <= (highest - lowest) / 2 * MARGIN)

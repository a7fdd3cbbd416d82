"""MiniRocket (Dempster et al., 2021): fixed convolutions, pooled as shares above a bias, and a ridge."""

from functools import partial
from itertools import combinations
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.special import softmax
from sklearn.linear_model import RidgeClassifierCV
from sklearn.preprocessing import StandardScaler

TAPS, MOST_DILATIONS, MOST_MIXED = 9, 32, 9
KERNELS = np.array(
    [np.where(np.isin(range(TAPS), own), 2, -1) for own in combinations(range(TAPS), 3)], np.float32
)
BATCH_ROWS, SHARPNESS = 4096, 5  # the second turns a ridge's scores into logits, before any temperature
Windows = Float[np.ndarray, "window time sensor"]


@partial(jax.jit, static_argnums=2)
def _convolved(
    windows: Array, mixing: Float[Array, "kernel sensor"], dilation: int
) -> Float[Array, "kernel time batch"]:
    x, rows = jnp.pad(windows.T, ((0, 0), (TAPS // 2 * dilation,) * 2, (0, 0))), windows.shape[1]
    x = jax.lax.optimization_barrier(jnp.tensordot(mixing, x, 1, precision="float32"))
    return sum(KERNELS[:, tap, None, None] * x[:, tap * dilation :][:, :rows] for tap in range(TAPS))  # type: ignore[return-value]


@partial(jax.jit, static_argnums=3)
def _pooled(windows: Array, mixing: Array, biases: Float[Array, "kernel bias"], dilation: int) -> Array:
    """Every other kernel leaves out the rows that it needs padding for."""
    found, reach = jax.lax.optimization_barrier(_convolved(windows, mixing, dilation)), TAPS // 2 * dilation
    halves = (
        (found[::2], biases[::2]),
        (found[1::2, reach:-reach] if found.shape[1] > 2 * reach else found[1::2], biases[1::2]),
    )

    def shares(outputs: Array, own: Array) -> Array:
        start = jnp.zeros((*own.shape, len(windows)))
        counts, _ = jax.lax.scan(
            lambda sums, row: (sums + (row[:, None] > own[..., None]), None), start, outputs.swapaxes(0, 1)
        )
        return counts.reshape(-1, len(windows)).T / outputs.shape[1]

    return jnp.concatenate([shares(*half) for half in halves], axis=1)


class MiniRocketClassifier:
    """Its `X` holds whole windows."""

    def __init__(self, features: int, seed: int) -> None:
        self.features, self.seed = features, seed

    def fit(self, X: Windows, y: np.ndarray) -> "MiniRocketClassifier":
        random, each = np.random.default_rng(self.seed), max(self.features // len(KERNELS), 1)
        spaced = np.geomspace(1, max((X.shape[1] - 1) / (TAPS - 1), 1), min(each, MOST_DILATIONS))
        dilations, counts = np.unique(spaced.astype(int), return_counts=True)
        counts = np.diff(np.round(np.cumsum([0, *counts]) * each / len(spaced))).astype(int)
        self.layers_, done = [], 0
        for dilation, count in zip(dilations.tolist(), counts, strict=True):
            sizes = 2 ** random.uniform(0, np.log2(min(X.shape[2], MOST_MIXED) + 1), (len(KERNELS), 1))
            mixing = (random.random((len(KERNELS), X.shape[2])).argsort(1) < sizes.astype(int)).astype(
                np.float32
            )
            # Each kernel's biases are quantiles of its output for one window, spread by the golden ratio.
            outputs = np.einsum(
                "ktk->kt", _convolved(X[random.integers(len(X), size=len(KERNELS))], mixing, dilation)
            )
            levels = (np.arange(done + 1, (done := done + count * len(KERNELS)) + 1) * (1 + 5**0.5) / 2) % 1
            biases = list(map(np.quantile, outputs, levels.reshape(len(KERNELS), count)))
            self.layers_.append((mixing, np.array(biases, np.float32), dilation))
        self.scaler_ = StandardScaler(with_mean=False, copy=False)
        self.ridge_ = RidgeClassifierCV(np.logspace(-3, 3, 10)).fit(
            self.scaler_.fit_transform(self.transform(X)), y
        )
        self.classes_ = self.ridge_.classes_
        return self

    def transform(self, X: Windows) -> Float[np.ndarray, "window feature"]:
        size = max(BATCH_ROWS // X.shape[1] // 16, 1) * 16
        batches = (
            np.resize(X[start : start + size], (size, *X.shape[1:])) for start in range(0, len(X), size)
        )
        return np.vstack(
            [np.hstack([_pooled(batch, *layer) for layer in self.layers_]) for batch in batches]
        )[: len(X)]

    def predict_proba(self, X: Windows) -> Any:
        scores = self.ridge_.decision_function(self.scaler_.transform(self.transform(X)))
        return softmax(SHARPNESS * (np.stack([-scores, scores], 1) if scores.ndim == 1 else scores), axis=1)

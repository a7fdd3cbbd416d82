"""MiniRocket (Dempster et al., 2021): fixed convolutions, pooled as shares above a bias, and a ridge."""

from itertools import combinations
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from joblib import Parallel, delayed
from scipy.special import softmax
from sklearn.linear_model import RidgeClassifierCV
from sklearn.preprocessing import StandardScaler

from jaxfault.layers.fusion import stored, tuned_jit

TAPS, MOST_DILATIONS, MOST_MIXED = 9, 32, 9
KERNELS = np.array(
    [np.where(np.isin(range(TAPS), own), 2, -1) for own in combinations(range(TAPS), 3)], np.float32
)
BATCH, SHARPNESS = 64, 5  # the second turns a ridge's scores into logits, before any temperature
Windows = Float[np.ndarray, "window time sensor"]


def _convolved(
    x: Float[Array, "sensor time batch"], taps: Array, mixing: Float[Array, " sensor"], dilation: Array
) -> Float[Array, "time batch"]:
    """The dilation is traced, since compiling for each would take longer than the transform."""
    rows = x.shape[1]
    margin = max(rows // 2, TAPS // 2)
    mixed = stored(jnp.matmul(mixing, x.reshape(len(x), -1), precision="float32")).reshape(x.shape[1:])
    padded = stored(jnp.pad(mixed, ((margin, margin), (0, 0))))
    first, *rest = (
        taps[tap] * jax.lax.dynamic_slice_in_dim(padded, margin + (tap - TAPS // 2) * dilation, rows)
        for tap in range(TAPS)
    )
    return stored(sum(rest, first))


_each_on_its_window = jax.jit(jax.vmap(_convolved, (0, 0, 0, None)))


def _pooled(x: Array, mixing: Array, biases: Float[Array, "kernel bias"], dilation: Array) -> Array:
    """One kernel at a time, whose output stays in the cache. Every other one skips rows that need padding."""
    rows = np.arange(x.shape[1])
    reach = jnp.where(len(rows) > (TAPS - 1) * dilation, TAPS // 2 * dilation, 0)

    def shares(kernel: tuple[Array, ...]) -> Array:
        taps, sensors, levels, skipped = kernel
        above = _convolved(x, taps, sensors, dilation)[:, None] > levels[None, :, None]
        counted = ((rows >= skipped) & (rows < len(rows) - skipped)).astype(x.dtype)
        return counted @ stored(above.astype(x.dtype)).reshape(len(rows), -1) / counted.sum()

    found = jax.lax.map(shares, (KERNELS, mixing, biases, np.arange(len(KERNELS)) % 2 * reach))
    return found.reshape(-1, x.shape[2])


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
            examples = X[random.integers(len(X), size=len(KERNELS))].mT[..., None]
            outputs = np.asarray(_each_on_its_window(examples, KERNELS, mixing, dilation))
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
        compiled = tuned_jit(_pooled)

        def pooled(start: int) -> np.ndarray:
            batch = jnp.asarray(np.resize(X[start : start + BATCH], (BATCH, *X.shape[1:])).T)
            return np.vstack([compiled(batch, *layer) for layer in self.layers_]).T

        batches = Parallel(-1, prefer="threads")(map(delayed(pooled), range(0, len(X), BATCH)))
        return np.vstack(batches)[: len(X)]

    def predict_proba(self, X: Windows) -> Any:
        scores = self.ridge_.decision_function(self.scaler_.transform(self.transform(X)))
        return softmax(SHARPNESS * (np.stack([-scores, scores], 1) if scores.ndim == 1 else scores), axis=1)

"""The project's own model: statistics of a few mixtures of the departures from normal behaviour."""

from typing import Literal

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxfault.layers import KAN, BatchNorm, Dense, Dropout
from jaxfault.layers.activations import arcsinh
from jaxfault.layers.dense import project, uniform
from jaxfault.layers.fusion import stored
from jaxfault.models.ctkan import Batch, Logits, shown
from jaxfault.models.normal_behaviour import LAGS
from jaxfault.models.recipe import Recipe, Share, Size, Weight

RECIPE = Recipe(
    front_end="departures",
    knee=30.0,  # linear far out, so that a mixture of sensors can still cancel a large fault
    steps=4000,
    checks=8,
    quick_steps=1000,
    learning_rate=3e-3,
    schedule="cosine",
    warmup=0.05,
    optimizer="adamw",
    weight_decay=0.1,
    precision="auto",
)
RECENT = 8  # rows
SEGMENTS = 6
LEAST_VARIANCE = 1e-3


def _averages(
    spans: list[np.ndarray], x: Float[Array, "channel time batch"]
) -> Float[Array, "channel span batch"]:
    shares = np.stack([np.isin(np.arange(x.shape[1]), span) / len(span) for span in spans])
    by_channel = jnp.broadcast_to(shares.astype(np.float32), (len(x), *shares.shape))
    # A variance is a small difference of these averages, which coarser products would turn negative.
    return stored(jnp.matmul(by_channel, stored(x), precision="float32"))


def window_statistics(x: Float[Array, "channel time batch"]) -> Float[Array, "feature batch"]:
    """Shifts show in means, added noise in variances, and slow swings in the means of segments."""
    x, steps = x.astype(jnp.float32), np.arange(x.shape[1])
    # The first rows have too little history to be predicted well, so only the very first is read, as a level.
    rows = steps[min(LAGS, len(steps) // 2) :]
    long_spans, segments = [rows, rows[-RECENT:]], np.array_split(rows, min(SEGMENTS, len(rows)))
    averages = _averages([*long_spans, *segments, steps[:1], steps[-1:]], x)
    means, slow, ends = jnp.split(averages, [2, 2 + len(segments)], axis=1)
    variances = [_averages(long_spans, x * x) - means**2, slow.var(1, keepdims=True)]
    features = [
        arcsinh(4 * means),
        arcsinh(2 * slow),
        ends,
        *(jnp.log(v + LEAST_VARIANCE) for v in variances),
    ]
    return jnp.concatenate(features, axis=1).reshape(-1, x.shape[2])


class DepartureNet(nn.Module):
    classes: int
    channels: Size = 32
    hidden: Size = 128
    dropout: Share = 0.3
    sparsity: Weight = 2e-3  # on the absolute mixing weights, so that each channel reads few sensors
    head: Literal["mlp", "kan"] = "mlp"

    @nn.compact
    def __call__(self, windows: Batch, train: bool) -> Logits:
        x = windows.T
        mixing = self.param("mixing", uniform(len(x) ** -0.5), (len(x), self.channels))
        self.sow("losses", "sparsity", self.sparsity * jnp.abs(mixing).sum())
        statistics = window_statistics(arcsinh(project(mixing, x))).astype(x.dtype)
        statistics = Dropout(self.dropout / 3)(statistics)
        if self.head == "kan":
            return KAN(self.classes)(shown(self, BatchNorm()(Dense(self.channels)(statistics), train))).T
        return Dense(self.classes)(Dropout(self.dropout)(nn.relu(Dense(self.hidden)(statistics)))).T

"""The project's own model: statistics of a few combinations of the departures from normal behaviour."""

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
from jaxfault.models.recipe import Recipe, Share, Size, Weight

RECIPE = Recipe(
    front_end="departures",
    knee=30.0,  # linear far out, so that a sum of sensors can still cancel a large fault
    steps=4000,
    checks=8,
    quick_steps=1000,
    learning_rate=3e-3,
    schedule="cosine",
    warmup=0.05,
    optimizer="adamw",
    weight_decay=1e-2,
)
RECENT = 8
SEGMENTS = 4


def statistics(x: Float[Array, "channel time batch"]) -> Float[Array, "feature batch"]:
    steps = x.shape[1]
    parts = np.array_split(np.arange(steps), min(SEGMENTS, steps))
    slow = stored(jnp.stack([x[:, part[0] : part[-1] + 1].mean(1) for part in parts], axis=1))
    features = [arcsinh(2 * slow[:, i]) for i in range(len(parts))]
    for span in (x, x[:, -RECENT:], slow):
        mean = stored(span.mean(1))
        features += [
            arcsinh(4 * mean),
            jnp.log(stored(jnp.square(stored(span - mean[:, None])).mean(1)) + 1e-3),
        ]
    return jnp.concatenate(features)


class DepartureNet(nn.Module):
    classes: int
    channels: Size = 32
    hidden: Size = 128
    dropout: Share = 0.2
    sparsity: Weight = 1e-3
    head: Literal["mlp", "kan"] = "mlp"

    @nn.compact
    def __call__(self, windows: Batch, train: bool) -> Logits:
        x = windows.T
        mixing = self.param("mixing", uniform(len(x) ** -0.5), (len(x), self.channels))
        if train:
            self.sow("losses", "sparsity", self.sparsity * jnp.abs(mixing).sum())
        features = Dropout(self.dropout)(statistics(stored(arcsinh(project(mixing, x)))))
        if self.head == "kan":
            return KAN(self.classes)(shown(self, BatchNorm()(Dense(self.channels)(features), train))).T
        return Dense(self.classes)(nn.relu(Dense(self.hidden)(features))).T

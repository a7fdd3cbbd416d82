"""Additive attention whose scores are shifted by prior knowledge."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxfault.layers.activations import softmax
from jaxfault.layers.dense import Dense, per_feature, project, uniform


class PriorAttention(nn.Module):
    """Weights over items: softmax(v . tanh(W x + b) + sum(strength * prior)), with every strength positive.

    The items may be sensors or steps in time. It sows the weights as `attention`.
    """

    width: int = 64

    @nn.compact
    def __call__(
        self,
        items: Float[Array, "feature item batch"],
        priors: Float[Array, "prior item batch"] | None = None,
    ) -> Float[Array, "item batch"]:
        hidden = jnp.tanh(Dense(self.width)(items))
        query = self.param("query", uniform(self.width**-0.5), (self.width, 1))
        scores = project(query, hidden)[0].astype(jnp.float32)
        if priors is not None:
            one = nn.initializers.constant(jnp.log(jnp.e - 1))  # under the softplus
            strength = nn.softplus(self.param("strength", one, (len(priors),)))
            scores += (per_feature(strength, priors) * priors).sum(0)
        weights = softmax(scores, 0)
        self.sow("intermediates", "attention", weights)
        return weights

"""Dropout for training and for Monte Carlo passes."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray


def acts(strength: float | Array) -> bool:
    """Whether a rate or a penalty needs computing. A traced one may have any value."""
    return isinstance(strength, jax.Array) or bool(strength)


def thinned(x: Array, rate: float | Array, key: PRNGKeyArray, shared_axis: int | None = None) -> Array:
    """Zero a share `rate` of `x` and scale up the rest, with one mask along `shared_axis` if given."""
    shape = list(x.shape)
    if shared_axis is not None:
        shape[shared_axis] = 1
    kept = jax.random.bits(key, shape, jnp.uint32) >= jnp.uint32(rate * 2.0**32)
    return x * jnp.where(kept, 1 / (1 - rate), 0).astype(x.dtype)


class Dropout(nn.Module):
    """Acts when it is given a key: `dropout` in training, or `mc_dropout` for a Monte Carlo pass.

    Such a pass uses one mask for the whole batch, so that no window's answer depends on its neighbours.
    """

    rate: float
    batch_axis: int = -1

    @nn.compact
    def __call__(self, x: Array) -> Array:
        if acts(self.rate) and self.has_rng("dropout"):
            return thinned(x, self.rate, self.make_rng("dropout"))
        if acts(self.rate) and self.has_rng("mc_dropout"):
            return thinned(x, self.rate, self.make_rng("mc_dropout"), self.batch_axis)
        return x

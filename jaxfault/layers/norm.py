"""BatchNorm and LayerNorm with PyTorch's constants and a short backward pass."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxfault.layers.dense import per_feature
from jaxfault.layers.fusion import stored

EPSILON = 1e-5
MOMENTUM = 0.9


def _mean(x: Array, axis: int) -> Array:
    return stored(x.mean(axis, keepdims=True))


def _moments(x: Array, axis: int) -> tuple[Array, Array]:
    mean = _mean(x, axis)
    return mean, _mean(jnp.square(stored(x - mean)), axis)


def _standardize_forward(x: Array, axis: int) -> tuple[Array, tuple[Array, Array]]:
    mean, variance = _moments(x, axis)
    inverse_sd = stored(jax.lax.rsqrt(variance + EPSILON))
    standard = stored((x - mean) * inverse_sd)
    return standard, (standard, inverse_sd)


def _standardize_backward(axis: int, saved: tuple[Array, Array], gradient: Array) -> tuple[Array]:
    (standard, inverse_sd), gradient = saved, stored(gradient)
    return (inverse_sd * (gradient - _mean(gradient, axis) - standard * _mean(gradient * standard, axis)),)


@partial(jax.custom_vjp, nondiff_argnums=(1,))
def _standardize(x: Float[Array, "feature column"], axis: int) -> Array:
    return _standardize_forward(x, axis)[0]


_standardize.defvjp(_standardize_forward, _standardize_backward)


def _columns(x: Array) -> Float[Array, "feature column"]:
    """Statistics are taken in float32, whatever the precision of the products."""
    return stored(stored(x).reshape(len(x), -1).astype(jnp.float32))


def _rescale(module: nn.Module, standard: Array, like: Array) -> Array:
    scale = module.param("scale", nn.initializers.ones, (len(like),))
    bias = module.param("bias", nn.initializers.zeros, (len(like),))
    y = stored(standard * per_feature(scale, standard) + per_feature(bias, standard))
    return stored(y.reshape(like.shape).astype(like.dtype))


class LayerNorm(nn.Module):
    """Standardises the features of each position."""

    @nn.compact
    def __call__(self, x: Float[Array, "feature ..."]) -> Float[Array, "feature ..."]:
        return _rescale(self, _standardize(_columns(x), 0), x)


class BatchNorm(nn.Module):
    """Standardises each feature over the batch in training, and by running statistics afterwards."""

    @nn.compact
    def __call__(self, x: Float[Array, "feature ..."], train: bool) -> Float[Array, "feature ..."]:
        mean = self.variable("batch_stats", "mean", jnp.zeros, len(x))
        variance = self.variable("batch_stats", "var", jnp.ones, len(x))
        columns = _columns(x)
        if not train:
            inverse_sd = stored(jax.lax.rsqrt(variance.value + EPSILON))
            return _rescale(self, (columns - mean.value[:, None]) * inverse_sd[:, None], x)
        if not self.is_initializing():
            batch_mean, batch_variance = _moments(jax.lax.stop_gradient(columns), 1)
            unbiased = batch_variance * columns.shape[1] / max(columns.shape[1] - 1, 1)
            mean.value = MOMENTUM * mean.value + (1 - MOMENTUM) * batch_mean[:, 0]
            variance.value = MOMENTUM * variance.value + (1 - MOMENTUM) * unbiased[:, 0]
        return _rescale(self, _standardize(columns, 1), x)

"""Softmax, the exact GELU and arcsinh, in forms that a CPU vectorises."""

import math
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxfault.layers.fusion import stored


@partial(jax.custom_vjp, nondiff_argnums=(1,))
def softmax(scores: Array, axis: int) -> Array:
    scores = stored(scores)
    powers = stored(jnp.exp(scores - stored(scores.max(axis, keepdims=True))))
    return stored(powers * stored(1 / powers.sum(axis, keepdims=True)))


def _softmax_backward(axis: int, weights: Array, gradient: Array) -> tuple[Array]:
    gradient = stored(gradient)
    return (stored(weights * (gradient - stored((gradient * weights).sum(axis, keepdims=True)))),)


softmax.defvjp(lambda scores, axis: (softmax(scores, axis),) * 2, _softmax_backward)


def gelu(x: Array) -> Array:
    # `jax.nn.gelu` goes through erfc, which costs several times as much as erf.
    return 0.5 * x * (1 + jax.lax.erf(x * math.sqrt(0.5)))


@jax.custom_jvp
def arcsinh(x: Array) -> Array:
    # `jnp.arcsinh` takes three logarithms to keep a tiny value's last digits, which no network needs.
    return jnp.sign(x) * jnp.log(jnp.abs(x) + jnp.sqrt(x * x + 1))


arcsinh.defjvps(lambda tangent, _, x: tangent * jax.lax.rsqrt(x * x + 1))

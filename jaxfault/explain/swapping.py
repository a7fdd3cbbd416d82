"""Shapley values by sampling (Štrumbelj and Kononenko, 2014), for a model whose trees have no gradient."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxfault.explain.gradients import Attributions
from jaxfault.training.forward import Batch


def swapped_in_turn(
    function: Callable[[Batch], Float[Array, "batch output"]], windows: Batch, baselines: Batch, steps: int
) -> Attributions:
    """Turn each baseline into its window, in a random order. Sensors that go together share the change."""
    batch, _, sensors = windows.shape
    steps, key = (
        min(steps, sensors),
        jax.random.fold_in(jax.random.key(0), windows[:, -1].sum().view(jnp.uint32)),
    )
    turn = jax.random.permutation(key, jnp.tile(jnp.arange(sensors) % steps, (batch, 1)), 1, independent=True)
    values = jax.lax.map(
        lambda step: function(jnp.where((turn < step)[:, None], windows, baselines)), jnp.arange(steps + 1)
    )
    swapped = jax.nn.one_hot(turn, steps)
    by_sensor = jnp.einsum("tbo,bst->bos", jnp.diff(values, axis=0), swapped / swapped.sum(1, keepdims=True))
    return Attributions(by_sensor, values[0], values[-1])

"""Integrated Gradients (Sundararajan, Taly and Yan, doi 10.48550/arXiv.1703.01365), summed over time.

A confident classifier changes its mind within a short stretch of the path, which a fixed rule steps over. So
a quarter of the steps are even, and each of the rest halves the roughest stretch of its own window's path.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxfault.training.forward import Batch


class Attributions(NamedTuple):
    """Over the sensors, `by_sensor` sums to `end - start`, but for the error of the quadrature."""

    by_sensor: Float[Array, "batch output sensor"]
    start: Float[Array, "batch output"]  # the outputs at the baseline
    end: Float[Array, "batch output"]  # and at the window


class Path(NamedTuple):
    """What is known at each step. Steps not yet taken wait at the end, where they span nothing."""

    places: Float[Array, "batch step"]  # from 0 at the baseline to 1 at the window
    values: Float[Array, "batch step output"]
    slopes: Float[Array, "batch step output sensor"]

    def in_order(self) -> "Path":
        order = jnp.argsort(self.places, axis=1, stable=True)
        return jax.tree.map(lambda x: jax.vmap(lambda x, order: x[order])(x, order), self)

    def trapezoids(self) -> Float[Array, "batch stretch output sensor"]:
        return jnp.diff(self.places)[..., None, None] * (self.slopes[:, 1:] + self.slopes[:, :-1]) / 2

    def roughest(self) -> Float[Array, " batch"]:
        """The middle of the stretch whose slopes differ most, or least explain its change."""
        widths = jnp.diff(self.places)
        unexplained = abs(jnp.diff(self.values, axis=1) - self.trapezoids().sum(3)).sum(2)
        bend = widths * abs(jnp.diff(self.slopes, axis=1)).sum((2, 3)) / 4
        # Narrow stretches count for less, or one jump in the network would take every step.
        worst = jnp.argmax((unexplained + bend) * jnp.sqrt(widths), axis=1, keepdims=True)
        return jnp.take_along_axis(self.places[:, :-1] + widths / 2, worst, axis=1)[:, 0]


def integrated_gradients(
    function: Callable[[Batch], Float[Array, "batch output"]], windows: Batch, baselines: Batch, steps: int
) -> Attributions:
    """Each sensor's part in the change of each output, on the straight path from a baseline to its window.

    Each of the `steps` is one forward pass, which the outputs share, and one backward pass for each output.
    """
    function, change = jax.jit(function), windows - baselines  # traced once, for its shape and for the loop
    batch, outputs = jax.eval_shape(function, windows).shape
    even = max(steps // 4, 1)

    def take_step(step: Array, path: Path) -> Path:
        places = jnp.where(step <= even, step / even, path.in_order().roughest())
        values, pull_back = jax.vjp(function, baselines + places[:, None, None] * change)

        def slopes_of(output: Array) -> Float[Array, "batch sensor"]:
            (gradient,) = pull_back(jax.nn.one_hot(jnp.full(batch, output), outputs))
            # A slope can be undefined at a point, as that of a constant sensor's SD is, and add nothing.
            return jnp.where(jnp.isfinite(gradient), gradient * change, 0).sum(1)

        slopes = jax.lax.map(slopes_of, jnp.arange(outputs)).swapaxes(0, 1)
        return jax.tree.map(lambda all_, new: all_.at[:, step].set(new), path, Path(places, values, slopes))

    shape = (batch, steps, outputs, windows.shape[2])
    blank = Path(jnp.ones(shape[:2]), jnp.zeros(shape[:3]), jnp.zeros(shape))
    path = jax.lax.fori_loop(0, steps, take_step, blank)
    return Attributions(path.in_order().trapezoids().sum(1), path.values[:, 0], path.values[:, even])

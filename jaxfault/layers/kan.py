"""The Kolmogorov-Arnold layer: a learned B-spline on every edge."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxfault.layers.dense import Dense, project, uniform

DEGREE = 3


@partial(jax.jit, static_argnames=("grid", "span"))
def spline_basis(x: Float[Array, "..."], grid: int, span: float) -> Float[Array, "basis ..."]:
    """The `grid + 3` cubic B-splines on `grid` equal cells of [-span, span], by de Boor's recursion.

    The knots go on for three cells to either side, and past those every spline is zero.
    """
    # Clipping changes no value, and keeps huge inputs from making infinity times zero.
    position = jnp.clip((x + span) * (grid / (2 * span)) + DEGREE, -1, grid + 2 * DEGREE + 1)
    cell = jnp.floor(position)
    offset = position - cell
    # Only DEGREE + 1 splines are alive in a cell, so the recursion runs on those, from the leftmost.
    alive = [jnp.ones_like(offset)]
    for degree in range(1, DEGREE + 1):
        below: list[Array | float] = [0, *alive, 0]
        alive = [
            ((offset + degree - i) * below[i] + (i + 1 - offset) * below[i + 1]) / degree
            for i in range(degree + 1)
        ]
    place = jnp.expand_dims(jnp.arange(grid + DEGREE), range(1, x.ndim + 1)) + DEGREE - cell[None]
    return sum((jnp.where(place == i, value[None], 0) for i, value in enumerate(alive)), jnp.zeros(()))


class KAN(nn.Module):
    """Each output is a bias plus, from each input, `w * silu(x) + sum(c * spline_basis(x))`."""

    features: int
    grid: int = 5
    span: float = 3.0  # three standard deviations of an input that leaves a LayerNorm

    @nn.compact
    def __call__(self, x: Float[Array, "in batch"]) -> Float[Array, "out batch"]:
        basis = spline_basis(x.astype(jnp.float32), self.grid, self.span).astype(x.dtype)
        # Small at first, so that each edge starts close to its SiLU term.
        spline = self.param("spline", uniform(0.1 * len(x) ** -0.5), (len(basis), len(x), self.features))
        curves = project(spline.reshape(-1, self.features), basis.reshape(-1, *x.shape[1:]))
        return Dense(self.features, name="base")(nn.silu(x)) + curves

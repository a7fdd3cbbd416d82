"""Convolutions over time, written as matrix products."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxfault.layers.dense import Dense, per_feature, project, uniform
from jaxfault.layers.fusion import on_cpu, stored
from jaxfault.layers.norm import BatchNorm

# Winograd's F(4, 3): four outputs of a three-tap filter in six products, not twelve.
_SPREAD_INPUT = (
    (4, 0, -5, 0, 1, 0),
    (0, -4, -4, 1, 1, 0),
    (0, 4, -4, -1, 1, 0),
    (0, -2, -1, 2, 1, 0),
    (0, 2, -1, -2, 1, 0),
    (0, 4, 0, -5, 0, 1),
)
_SPREAD_TAPS = (
    (1 / 4, 0, 0),
    (-1 / 6, -1 / 6, -1 / 6),
    (-1 / 6, 1 / 6, -1 / 6),
    (1 / 24, 1 / 12, 1 / 6),
    (1 / 24, -1 / 12, 1 / 6),
    (0, 0, 1),
)
_COLLECT = ((1, 1, 1, 1, 1, 0), (0, 1, -1, 2, -2, 0), (0, 1, 1, 4, 4, 0), (0, 1, -1, 8, -8, 1))


def _combine(matrix: Sequence[Sequence[float]], terms: Sequence[Array]) -> list[Array]:
    """A small constant matrix times a list of arrays, skipping its zeros."""
    rows = ([weight * term for weight, term in zip(row, terms, strict=True) if weight] for row in matrix)
    return [sum(rest, first) for first, *rest in rows]


@jax.jit
def _tiled(kernel: Float[Array, "3 in out"], x: Float[Array, "in time batch"]) -> Array:
    features, steps, batch = x.shape
    tiles = -(-steps // 4)
    padded = jnp.pad(stored(x), ((0, 0), (1, 4 * tiles + 3 - steps), (0, 0)))
    padded = stored(padded.reshape(features, tiles + 1, 4, batch))
    rows = [padded[:, row // 4 : tiles + row // 4, row % 4] for row in range(6)]
    products = list(map(project, _combine(_SPREAD_TAPS, list(kernel)), _combine(_SPREAD_INPUT, rows)))
    outputs = stored([output[:, :, None] for output in _combine(_COLLECT, products)])
    return stored(jnp.concatenate(outputs, axis=2)).reshape(-1, 4 * tiles, batch)[:, :steps]


def _tiled_backward(saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    kernel, x = saved
    (kernel_gradient,) = jax.vjp(lambda kernel: _tiled(kernel, x), kernel)[1](gradient)
    # The input's gradient is a convolution too, which is cheaper than the transposed slices of autodiff.
    return kernel_gradient, _tiled(kernel[::-1].mT, gradient)


_winograd = jax.custom_vjp(lambda kernel, x: _tiled(kernel, x))
_winograd.defvjp(lambda kernel, x: (_tiled(kernel, x), (kernel, x)), _tiled_backward)


def convolve(kernel: Float[Array, "tap in out"], x: Float[Array, "in time batch"]) -> Array:
    """Cross-correlate over time, padding with zeros so that the length stays."""
    taps = len(kernel)
    # Winograd trades products for memory traffic and a digit of precision, which suits float32 on a CPU only.
    # A single window would not repay the transform of the kernel.
    if taps == 3 and x.dtype == jnp.float32 and on_cpu() and x.shape[2] > 1:
        return _winograd(kernel, x)
    return shifted_sum(kernel, x, (taps - 1) // 2)


def shifted_sum(
    kernel: Float[Array, "tap in out"], x: Float[Array, "in time batch"], back: int, dilation: int = 1
) -> Array:
    """A convolution as one product. Its first tap reads `back` rows earlier."""
    reach, steps = (len(kernel) - 1) * dilation, x.shape[1]
    padded = jnp.pad(x, ((0, 0), (back, reach - back), (0, 0)))
    shifted = jnp.concatenate([padded[:, start : start + steps] for start in range(0, reach + 1, dilation)])
    return project(kernel.reshape(len(shifted), -1), shifted)


class Conv(nn.Module):
    """A biased convolution over time that keeps the length."""

    features: int
    kernel_size: int = 3

    @nn.compact
    def __call__(self, x: Float[Array, "in time batch"]) -> Float[Array, "out time batch"]:
        init = uniform((self.kernel_size * len(x)) ** -0.5)
        kernel = self.param("kernel", init, (self.kernel_size, len(x), self.features))
        return convolve(kernel, x) + per_feature(self.param("bias", init, (self.features,)), x)


class ResidualBlock(nn.Module):
    """Two convolutions with BatchNorm around a shortcut, a 1x1 convolution where the width changes."""

    features: int
    kernel_size: int = 3

    @nn.compact
    def __call__(self, x: Float[Array, "in time batch"], train: bool) -> Float[Array, "out time batch"]:
        y = nn.relu(BatchNorm()(Conv(self.features, self.kernel_size)(x), train))
        y = BatchNorm()(Conv(self.features, self.kernel_size)(y), train)
        return stored(
            nn.relu(y + (x if len(x) == self.features else Dense(self.features, name="shortcut")(x)))
        )

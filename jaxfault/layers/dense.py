"""The linear map that every other layer is built on."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.typing import Initializer
from jaxtyping import Array, Float

from jaxfault.layers.fusion import stored


def uniform(bound: float) -> Initializer:
    """Draw from (-bound, bound). PyTorch's default for weights and biases is a bound of 1 / sqrt(fan-in)."""
    return lambda key, shape, dtype=jnp.float32: jax.random.uniform(key, shape, dtype, -bound, bound)


def per_feature(vector: Float[Array, " feature"], x: Float[Array, "feature ..."]) -> Array:
    """Shape `vector` to broadcast along the first axis of `x`."""
    return jnp.expand_dims(vector, range(1, x.ndim)).astype(x.dtype)


@jax.custom_vjp
def _product(kernel: Float[Array, "in out"], x: Float[Array, "in column"]) -> Float[Array, "out column"]:
    # XLA's CPU matmul is a third slower with a transposed left operand. So transpose the
    # small kernel first, and the backward pass below needs no such operand at all.
    return stored(kernel.T) @ x


def _product_backward(saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    kernel, x = saved
    # The right operand is repacked to be transposed, so that should be the smaller one.
    to_kernel = stored(gradient @ x.T).T if 2 * len(x) <= len(gradient) else x @ gradient.T
    return to_kernel, kernel @ gradient


_product.defvjp(lambda kernel, x: (_product(kernel, x), (kernel, x)), _product_backward)


def project(kernel: Float[Array, "in out"], x: Float[Array, "in ..."]) -> Float[Array, "out ..."]:
    """Apply `kernel` along the first axis, as one two-dimensional product in the precision of `x`."""
    kernel, columns = kernel.astype(x.dtype), stored(x).reshape(len(x), -1)
    # A single window is smaller than the kernel, and has too few columns to fill a CPU's vectors.
    product = stored(stored(columns.T) @ kernel).T if x.shape[-1] == 1 else _product(kernel, columns)
    return stored(product.reshape(-1, *x.shape[1:]))


class Dense(nn.Module):
    """A biased linear layer, initialised as PyTorch's unless told otherwise."""

    features: int
    kernel_init: Initializer | None = None
    bias_init: Initializer | None = None

    @nn.compact
    def __call__(self, x: Float[Array, "in ..."]) -> Float[Array, "out ..."]:
        default = uniform(len(x) ** -0.5)
        kernel = self.param("kernel", self.kernel_init or default, (len(x), self.features))
        bias = self.param("bias", self.bias_init or default, (self.features,))
        return project(kernel, x) + per_feature(bias, x)

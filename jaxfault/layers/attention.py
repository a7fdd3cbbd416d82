"""Self-attention and the post-norm Transformer encoder."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxfault.layers.activations import gelu, softmax
from jaxfault.layers.dense import Dense, uniform
from jaxfault.layers.dropout import Dropout
from jaxfault.layers.fusion import on_cpu, stored
from jaxfault.layers.norm import LayerNorm

Heads = Float[Array, "head feature time batch"]
Weights = Float[Array, "head query key batch"]

# Up to this many steps, multiply-adds along the batch beat many tiny matmuls. The choice is the same on
# every device, because the two forms lay out a seed's dropout masks differently.
SHORT_WINDOW = 32


@jax.jit
def _multiply_add(left: Float[Array, "head k i batch"], right: Float[Array, "head k j batch"]) -> Array:
    if not on_cpu():  # a GPU would launch a kernel for each slice
        return (left[:, :, :, None] * right[:, :, None]).sum(1)
    first, *rest = (left[:, k, :, None] * right[:, k, None] for k in range(left.shape[1]))
    return sum(rest, first)


def _contract_backward(saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    left, right, gradient = (*saved, stored(gradient))
    return (
        stored(_multiply_add(right.swapaxes(1, 2), gradient.swapaxes(1, 2))),
        stored(_multiply_add(left.swapaxes(1, 2), gradient)),
    )


# The sum over k, as `head i j batch`. Autodiff would pad and add a whole array for each of its terms.
_contract = jax.custom_vjp(lambda left, right: _multiply_add(left, right))
_contract.defvjp(lambda left, right: (_multiply_add(left, right), (left, right)), _contract_backward)


def _attend_along_batch(query: Heads, key: Heads, value: Heads, dropout: float) -> tuple[Heads, Weights]:
    weights = stored(Dropout(dropout)(softmax(_contract(query, key), 2)))
    return stored(_contract(value.swapaxes(1, 2), weights.swapaxes(1, 2))), weights


def _attend_by_matmul(query: Heads, key: Heads, value: Heads, dropout: float) -> tuple[Heads, Weights]:
    query, key, value = (stored(x.transpose(0, 3, 1, 2)) for x in (query, key, value))
    weights = stored(Dropout(dropout, batch_axis=1)(softmax(stored(key.mT) @ query, 2)))
    return stored(stored(value @ weights).transpose(0, 2, 3, 1)), weights.swapaxes(1, 3)


class SelfAttention(nn.Module):
    """Multi-head attention over time, initialised as PyTorch's. It sows the weights as `self_attention`."""

    heads: int
    dropout: float

    @nn.compact
    def __call__(self, x: Float[Array, "feature time batch"]) -> Float[Array, "feature time batch"]:
        width, zeros = len(x), nn.initializers.zeros
        packed_xavier = uniform((6 / (4 * width)) ** 0.5)

        def split_heads(name: str, scale: float = 1.0) -> Heads:
            projected = stored(scale * Dense(width, packed_xavier, zeros, name=name)(x))
            return stored(projected.reshape(self.heads, -1, *x.shape[1:]))

        query = split_heads("query", (self.heads / width) ** 0.5)
        attend = _attend_along_batch if x.shape[1] <= SHORT_WINDOW else _attend_by_matmul
        mixed, weights = attend(query, split_heads("key"), split_heads("value"), self.dropout)
        self.sow("intermediates", "self_attention", weights)
        return Dense(width, bias_init=zeros, name="out")(mixed.reshape(x.shape))


class EncoderLayer(nn.Module):
    heads: int
    hidden: int
    dropout: float

    @nn.compact
    def __call__(self, x: Float[Array, "feature time batch"]) -> Float[Array, "feature time batch"]:
        drop = Dropout(self.dropout)
        x = LayerNorm()(x + drop(SelfAttention(self.heads, self.dropout)(x)))
        hidden = drop(gelu(Dense(self.hidden)(x)))
        return LayerNorm()(x + drop(Dense(len(x))(hidden)))


def sinusoids(features: int, steps: int) -> Float[np.ndarray, "feature time"]:
    """Position codes: sines on the even features and cosines on the odd ones."""
    feature = np.arange(features)[:, None]
    angle = np.arange(steps) / 10_000 ** (feature // 2 * 2 / features)
    return np.where(feature % 2, np.cos(angle), np.sin(angle))


class TransformerEncoder(nn.Module):
    """Position codes, post-norm layers with a feed-forward part of twice the width, and a last LayerNorm."""

    layers: int = 2
    heads: int = 8
    dropout: float = 0.1

    @nn.compact
    def __call__(self, x: Float[Array, "feature time batch"]) -> Float[Array, "feature time batch"]:
        x = x + jnp.asarray(sinusoids(*x.shape[:2]), x.dtype)[..., None]
        for _ in range(self.layers):
            x = EncoderLayer(self.heads, 2 * len(x), self.dropout)(x)
        return LayerNorm()(x)

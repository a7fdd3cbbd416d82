"""What Flax's own layers need in order to run well in a sweep. A user's model gets it without asking."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxfault.layers.dropout import thinned
from jaxfault.layers.fusion import on_cpu, stored


def shifted_convolution(
    x: Float[Array, "batch ... in"],
    kernel: Float[Array, "... in_per_group out"],
    strides: Sequence[int],
    padding: str | Sequence[tuple[int, int]],
    *,
    lhs_dilation: Sequence[int],
    rhs_dilation: Sequence[int],
    feature_group_count: int,
    precision: Any = None,
    dimension_numbers: Any = None,  # `nn.Conv` always puts the batch first and the features last
) -> Float[Array, "batch ... out"]:
    """What `nn.Conv` asks of `lax.conv_general_dilated`, as one product over shifted copies of the input."""
    taps, groups = kernel.shape[:-2], feature_group_count
    reach = (np.array(taps) - 1) * rhs_dilation
    if isinstance(padding, str):
        padding = jax.lax.padtype_to_pads(x.shape[1:-1], reach + 1, strides, padding)
    spacing = [(*edges, dilation - 1) for edges, dilation in zip(padding, lhs_dilation, strict=True)]
    x = stored(jax.lax.pad(x, np.zeros((), x.dtype), [(0, 0, 0), *spacing, (0, 0, 0)]))
    starts = (np.array(tap) * rhs_dilation for tap in itertools.product(*map(range, taps)))
    copies = [x[:, *map(slice, start, start + x.shape[1:-1] - reach, strides)] for start in starts]
    by_group = [jnp.moveaxis(copy.reshape(-1, groups, kernel.shape[-2]), 1, 0) for copy in copies]
    kernel = jnp.moveaxis(kernel.reshape(len(copies) * kernel.shape[-2], groups, -1), 1, 0)
    products = jnp.matmul(stored(jnp.concatenate(by_group, axis=-1)), kernel, precision=precision)
    return stored(jnp.moveaxis(stored(products), 0, 1).reshape(*copies[0].shape[:-1], -1))


def _traced_dropout(
    layer: nn.Dropout, inputs: Array, deterministic: bool | None = None, rng: Any = None
) -> Array:
    """Flax's layer branches on its rate, so it cannot take a traced one. This draws the same mask."""
    if nn.merge_param("deterministic", layer.deterministic, deterministic):
        return inputs
    shape = np.array(inputs.shape)
    shape[list(layer.broadcast_dims)] = 1
    key = layer.make_rng(layer.rng_collection) if rng is None else rng
    kept = jax.random.bernoulli(key, 1 - layer.rate, tuple(shape))
    return jnp.where(kept, inputs / (1 - layer.rate), 0).astype(inputs.dtype)


def adapt_stock_layers(method: Callable[..., Any], args: tuple, kwargs: dict, context: Any) -> Any:
    """An interceptor for `nn.intercept_methods`."""
    module = context.module
    if context.method_name != "__call__":
        return method(*args, **kwargs)
    if isinstance(module, nn.Dropout) and module.has_rng("mc_dropout"):
        # It acts in a Monte Carlo pass although `train` is False, which keeps BatchNorm frozen.
        return thinned(args[0] if args else kwargs["inputs"], module.rate, module.make_rng("mc_dropout"), 0)
    if isinstance(module, nn.Dropout) and isinstance(module.rate, jax.Array):
        return _traced_dropout(module, *args, **kwargs)
    if isinstance(module, nn.Conv) and module.conv_general_dilated is None and on_cpu():
        # Inside a compiled loop, XLA's own convolution takes a path fifty times as slow for its gradient.
        object.__setattr__(module, "conv_general_dilated", shifted_convolution)
    return method(*args, **kwargs)

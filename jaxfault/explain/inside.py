"""What a network computes on the way to its logits, found by kind of layer, in a user's network too."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from flax.traverse_util import flatten_dict
from jaxtyping import Array, Float

from jaxfault.layers import KAN, Dense
from jaxfault.layers.stock import adapt_stock_layers
from jaxfault.models import Outputs
from jaxfault.training.forward import Batch, Variables

SOWN = "intermediates"
MOST_FEATURES = 512


class KANCall(struct.PyTreeNode):
    inputs: Float[Array, "batch channel"]
    path: tuple[str, ...] = struct.field(pytree_node=False)  # of the layer's parameters
    span: float = struct.field(pytree_node=False)


class Inside(struct.PyTreeNode):
    """Every array has the batch first. What a network lacks is None or empty."""

    logits: Float[Array, "batch class"]
    features: Float[Array, "batch feature"]
    kan: tuple[KANCall, ...]
    self_attention: Float[Array, "batch query key"] | None  # of the last layer, averaged over its heads
    sensor_attention: Float[Array, "batch sensor"] | None
    time_attention: Float[Array, "batch time"] | None


def look_inside(
    network: nn.Module, variables: Variables, windows: Batch, *more: Any, method: Any = None
) -> Inside:
    """One pass without dropout. Under `jit`, only the parts that the caller uses are computed."""
    with nn.intercept_methods(adapt_stock_layers), nn.intercept_methods(_sow_inputs):
        outputs, state = network.apply(variables, windows, *more, False, mutable=[SOWN], method=method)
    logits = outputs.logits if isinstance(outputs, Outputs) else outputs
    sown = flatten_dict(state.get(SOWN, {}))
    batch, steps, sensors = windows.shape

    def every(*ending: str) -> list[Any]:
        return [value for path, values in sown.items() if path[-len(ending) :] == ending for value in values]

    def last(arrays: list[Array], *shape: int) -> Array | None:
        return next((x.astype(jnp.float32) for x in reversed(arrays) if x.shape == (batch, *shape)), None)

    maps = [jnp.moveaxis(x.mean(0), -1, 0) for x in every("self_attention")]
    maps += [x.mean(1) for x in every("attention_weights") if x.ndim == 4]
    heads = [inputs for inputs, outputs in every("dense_call") if outputs.shape == logits.shape]
    features = [logits, *heads, *every("features")]
    return Inside(
        logits=logits.astype(jnp.float32),
        features=_narrowed(next(x for x in reversed(features) if x.shape[:1] == (batch,)).reshape(batch, -1)),
        kan=tuple(call for call in every("kan_call") if call.inputs.shape[:-1] == (batch,)),
        self_attention=last(maps, steps, steps),
        sensor_attention=last([x.T for x in every("sensor_attention", "attention")], sensors),
        time_attention=last([x.T for x in every("time_attention", "attention")], steps),
    )


def _sow_inputs(method: Callable[..., Any], args: tuple, kwargs: dict, context: Any) -> Any:
    module = context.module
    if context.method_name != "__call__":
        return method(*args, **kwargs)
    if isinstance(module, nn.MultiHeadDotProductAttention):
        return method(*args, **kwargs | {"sow_weights": True})
    result = method(*args, **kwargs)
    if isinstance(module, nn.Dense | Dense | KAN):
        (inputs,) = *args, *kwargs.values()
        module.sow(
            SOWN, "dense_call", (inputs, result) if isinstance(module, nn.Dense) else (inputs.T, result.T)
        )
        if isinstance(module, KAN):
            module.sow(SOWN, "kan_call", KANCall(inputs.T, module.path, module.span))
    return result


def _narrowed(features: Float[Array, "batch feature"]) -> Float[Array, "batch feature"]:
    """A flattened window would fill the memory. A random projection nearly keeps its distances."""
    if features.shape[1] > MOST_FEATURES:
        directions = jax.random.normal(jax.random.key(0), (features.shape[1], MOST_FEATURES))
        features = features @ directions / MOST_FEATURES**0.5
    return features.astype(jnp.float32)

"""Calling a network, ours or a user's, in training and in prediction."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxfault.layers.fusion import on_cpu
from jaxfault.layers.stock import adapt_stock_layers
from jaxfault.models import Outputs
from jaxfault.training.hoisting import map_in_turn

LARGE_BATCH = 32  # one pass over this many windows fits a CPU's cache, and twenty do not

Variables = dict[str, Any]
Batch = Float[Array, "batch time sensor"]


def forward(
    network: nn.Module,
    variables: Variables,
    windows: Batch,
    precision: str,
    rngs: dict[str, PRNGKeyArray],
    train: bool,
) -> tuple[Outputs, Variables]:
    """Float32 outputs, and the BatchNorm statistics if training moved them."""
    if precision == "bfloat16":
        windows = windows.astype(jnp.bfloat16)
    # Named outright, since a GPU or TPU would otherwise lower the precision of float32 products on its own.
    with jax.default_matmul_precision(precision), nn.intercept_methods(adapt_stock_layers):
        outputs, moved = network.apply(
            variables, windows, train, rngs=rngs, mutable=["batch_stats"] if train else []
        )
    outputs = outputs if isinstance(outputs, Outputs) else Outputs(outputs)
    return jax.tree.map(lambda x: x.astype(jnp.float32), outputs), dict(moved)


def predict(
    network: nn.Module, variables: Variables, windows: Batch, precision: str, key: PRNGKeyArray, passes: int
) -> Outputs:
    """Outputs with a leading axis of Monte Carlo passes: one, without dropout, if `passes` is 0."""

    def one_pass(key: PRNGKeyArray) -> Outputs:
        rngs = {"mc_dropout": key} if passes else {}
        return forward(network, variables, windows, precision, rngs, False)[0]

    # Either way, everything before the first dropout layer is computed once.
    keys = jax.random.split(key, max(passes, 1))
    if passes > 1 and len(windows) >= LARGE_BATCH and on_cpu():
        return map_in_turn(one_pass, keys)
    return jax.vmap(one_pass)(keys)

"""Calling a network, ours or a user's, in training and in prediction."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxfault.layers.stock import adapt_stock_layers
from jaxfault.models import Outputs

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

    # Only what follows a dropout layer depends on the key, so `vmap` computes everything before it once.
    return jax.vmap(one_pass)(jax.random.split(key, max(passes, 1)))

"""Calling a network, ours or a user's, in training and in prediction."""

import inspect
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxfault.errors import InputError
from jaxfault.layers.fusion import on_cpu
from jaxfault.layers.stock import adapt_stock_layers
from jaxfault.models import Model, Outputs
from jaxfault.models.front_end import BehindFrontEnd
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
    """Float32 outputs and, in training, the moved `batch_stats` and any `losses` that the network sows."""
    if precision == "bfloat16" and not isinstance(network, BehindFrontEnd):  # which needs every digit
        windows = windows.astype(jnp.bfloat16)
    # Named outright, since a GPU or TPU would otherwise lower the precision of float32 products on its own.
    with jax.default_matmul_precision(precision), nn.intercept_methods(adapt_stock_layers):
        outputs, moved = network.apply(
            variables, windows, train, rngs=rngs, mutable=["batch_stats", "losses"] if train else []
        )
    outputs = outputs if isinstance(outputs, Outputs) else Outputs(outputs)
    return jax.tree.map(lambda x: x.astype(jnp.float32), outputs), dict(moved)


def initial_variables(network: nn.Module, key: PRNGKeyArray, windows: Batch) -> Variables:
    with nn.intercept_methods(adapt_stock_layers):
        return dict(network.init(key, windows, False))


def trace_training(network: nn.Module, windows: jax.ShapeDtypeStruct) -> tuple[Any, Outputs, Variables]:
    """The program of a training pass, and the shapes of its outputs and of the network's variables."""

    def run(windows: Batch, key: PRNGKeyArray) -> tuple[Outputs, Variables]:
        variables = jax.tree.map(
            jnp.zeros_like, jax.eval_shape(lambda: initial_variables(network, key, windows))
        )
        return forward(network, variables, windows, "float32", {"dropout": key, "sensors": key}, True)[
            0
        ], variables

    program, (outputs, variables) = jax.make_jaxpr(run, return_shape=True)(
        windows, jax.eval_shape(jax.random.key, 0)
    )
    return program, outputs, variables


def check_network(model: Model, sensors: int, classes: int) -> None:
    """Refuse a user's network that cannot be trained, before anything is compiled."""
    network, batch = model.build(classes), classes + 1  # so that swapped axes show
    try:
        inspect.signature(model.network.__call__).bind("self", "windows", "train")
    except TypeError:
        raise InputError(f"{model.name}'s __call__ must take (self, windows, train).") from None
    windows = jax.ShapeDtypeStruct((batch, model.recipe.window, sensors), jnp.float32)
    _, outputs, variables = trace_training(network, windows)
    if (found := getattr(outputs.logits, "shape", type(outputs.logits).__name__)) != (batch, classes):
        raise InputError(
            f"{model.name} turns windows of shape {windows.shape} into {found}. "
            f"It must return logits of shape {batch, classes}: (batch, self.classes)."
        )
    if not jax.tree.leaves(variables.get("params")):
        raise InputError(f"{model.name} has no parameters, so there is nothing to train.")


def predict(
    network: nn.Module, variables: Variables, windows: Batch, precision: str, key: PRNGKeyArray, passes: int
) -> Outputs:
    """Outputs with a leading axis of Monte Carlo passes: one, without dropout, if `passes` is 0."""

    def one_pass(key: PRNGKeyArray) -> Outputs:
        rngs = {"mc_dropout": key} if passes else {}
        return forward(network, variables, windows, precision, rngs, False)[0]

    # Either way, everything before the first dropout layer is computed once.
    keys = jax.random.split(key, max(passes, 1))
    if passes > 1 and len(jax.tree.leaves(windows)[0]) >= LARGE_BATCH and on_cpu():
        return map_in_turn(one_pass, keys)
    return jax.vmap(one_pass)(keys)

"""The LSTM as a scan, whose every step is one product on arrays that stay in the cache."""

from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxfault.layers.dense import uniform
from jaxfault.layers.fusion import stored

Kernel = Float[Array, "joined gate"]  # the weights of the state, of the input, and the bias
Steps = Float[Array, "time feature batch"]


def _halves(gates: Array) -> Array:
    """sigmoid(x) is tanh(x / 2) / 2 + 1 / 2, so one tanh serves all four gates, in PyTorch's order."""
    return jnp.asarray(np.repeat([0.5, 0.5, 1, 0.5], len(gates) // 4)[:, None], gates.dtype)


def _joined(state: Array, x: Array) -> Float[Array, "joined batch"]:
    return jnp.concatenate(stored([state, x, jnp.ones_like(x[:1])]))


def _run(kernel: Kernel, inputs: Steps, reverse: bool) -> tuple[Steps, tuple[Array, ...]]:
    transposed = stored(kernel.T)
    half = _halves(transposed)

    def step(carry: tuple[Array, Array], x: Array) -> tuple[Any, Any]:
        state, before = carry
        joined = stored(_joined(state, x))
        gates = stored(half * jnp.tanh(half * stored(transposed @ joined)) + (1 - half))
        write, keep, candidate, show = jnp.split(gates, 4)
        memory = stored(keep * before + write * candidate)
        state = stored(show * jnp.tanh(memory))
        return (state, memory), (state, joined, gates, before)

    rest = jnp.zeros((len(transposed) // 4, inputs.shape[2]), inputs.dtype)
    states, *saved = jax.lax.scan(step, (rest, rest), inputs, reverse=reverse)[1]
    return states, tuple(saved)


def _recur_forward(kernel: Any, inputs: Any, reverse: bool) -> tuple[Steps, tuple[Array, ...]]:
    states, saved = _run(kernel.value, inputs.value, reverse)
    # A first layer's input needs no gradient, which saves a product as wide as the sensors.
    return states, (kernel.value[: -1 if inputs.perturbed else states.shape[1]], *saved)


def _recur_backward(reverse: bool, saved: tuple[Array, ...], gradient: Steps) -> tuple[Kernel, Steps | None]:
    weights, *steps = stored(saved[0]), *saved[1:]

    def step(carry: tuple[Array, ...], saved: tuple[Array, ...]) -> tuple[tuple[Array, ...], Array]:
        (to_state, to_memory, to_kernel), (from_above, joined, gates, before) = carry, saved
        write, keep, candidate, show = jnp.split(stored(gates), 4)
        before = stored(before)
        shown, to_state = stored((jnp.tanh(keep * before + write * candidate), to_state + from_above))
        to_memory = stored(to_memory + to_state * show * (1 - shown**2))
        parts = [
            to_memory * candidate * write * (1 - write),
            to_memory * before * keep * (1 - keep),
            to_memory * write * (1 - candidate**2),
            to_state * shown * show * (1 - show),
        ]
        to_gates = stored(jnp.concatenate(stored(parts)))
        to_state, to_input = jnp.split(stored(weights @ to_gates), [len(to_state)])
        return (to_state, to_memory * keep, to_kernel + stored(stored(joined) @ to_gates.T)), to_input

    rest = jnp.zeros_like(gradient[0])
    start: tuple[Array, ...] = rest, rest, jnp.zeros((steps[0].shape[1], weights.shape[1]), jnp.float32)
    (*_, to_kernel), to_inputs = jax.lax.scan(step, start, (gradient, *steps), reverse=not reverse)
    return to_kernel.astype(weights.dtype), to_inputs if to_inputs.size else None


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _recur(kernel: Kernel, inputs: Steps, reverse: bool) -> Steps:
    return _run(kernel, inputs, reverse)[0]


_recur.defvjp(_recur_forward, _recur_backward, symbolic_zeros=True)


class LSTM(nn.Module):
    """One direction of one layer, with PyTorch's two biases a gate. It returns the state at every step."""

    features: int
    reverse: bool = False

    @nn.compact
    def __call__(self, x: Float[Array, "in time batch"]) -> Float[Array, "feature time batch"]:
        init, gates = uniform(self.features**-0.5), 4 * self.features
        bias = self.param("input_bias", init, (gates,)) + self.param("state_bias", init, (gates,))
        input_kernel = self.param("input_kernel", init, (len(x), gates))
        kernel = jnp.concatenate(
            [self.param("state_kernel", init, (self.features, gates)), input_kernel, bias[None]]
        )
        return _recur(kernel.astype(x.dtype), x.swapaxes(0, 1), self.reverse).swapaxes(0, 1)


class BiLSTM(nn.Module):
    """One layer in both directions: the forward states, then the backward ones."""

    features: int

    @nn.compact
    def __call__(self, x: Float[Array, "in time batch"]) -> Float[Array, "feature time batch"]:
        forward = LSTM(self.features, name="forward")(x)
        return jnp.concatenate([forward, LSTM(self.features, reverse=True, name="backward")(x)])

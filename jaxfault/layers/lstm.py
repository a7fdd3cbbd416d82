"""The LSTM as a scan, with every product that can leave the loop taken out of it."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxfault.layers.dense import per_feature, project, uniform
from jaxfault.layers.fusion import stored


def _sigmoid(x: Array) -> Array:
    return 0.5 * jnp.tanh(0.5 * x) + 0.5  # cheaper than an exponential and a division


def _cell(gates: Float[Array, "gate batch"], memory: Array) -> tuple[Array, Array]:
    """The new state and memory. The gates are in PyTorch's order."""
    write, keep, candidate, show = jnp.split(gates, 4)
    memory = _sigmoid(keep) * memory + _sigmoid(write) * jnp.tanh(candidate)
    return _sigmoid(show) * jnp.tanh(memory), memory


def _recur_forward(
    kernel: Float[Array, "feature gate"], drive: Float[Array, "gate time batch"], reverse: bool
) -> tuple[Float[Array, "feature time batch"], tuple[Array, ...]]:
    transposed = stored(kernel.T)

    def step(carry: tuple[Array, Array], drive: Array) -> tuple[tuple[Array, Array], tuple[Array, ...]]:
        state, memory = carry
        gates = stored(stored(transposed @ state) + drive)
        carry = stored(_cell(gates, memory))
        return carry, (carry[0], gates, memory)

    rest = jnp.zeros((len(kernel), drive.shape[2]), drive.dtype)
    _, (states, gates, memories) = jax.lax.scan(step, (rest, rest), drive.swapaxes(0, 1), reverse=reverse)
    states = stored(states.swapaxes(0, 1))
    return states, (kernel, states, gates, memories)


def _recur_backward(reverse: bool, saved: tuple[Array, ...], gradient: Array) -> tuple[Array, Array]:
    kernel, states, gates, memories = saved

    def step(carry: tuple[Array, Array], inputs: tuple[Array, ...]) -> tuple[tuple[Array, Array], Array]:
        (to_state, to_memory), (from_above, gates, memory) = carry, stored(inputs)
        to_gates, to_memory = stored(jax.vjp(_cell, gates, memory)[1]((to_state + from_above, to_memory)))
        return (kernel @ to_gates, to_memory), to_gates

    rest = jnp.zeros_like(memories[0])
    _, to_gates = jax.lax.scan(
        step, (rest, rest), (gradient.swapaxes(0, 1), gates, memories), reverse=not reverse
    )
    to_drive = stored(to_gates.swapaxes(0, 1))
    # One large product for the kernel, where autodiff would add up a small one at every step.
    before = jnp.pad(
        states[:, 1:] if reverse else states[:, :-1], ((0, 0), (0, 1) if reverse else (1, 0), (0, 0))
    )
    return stored(before).reshape(len(before), -1) @ to_drive.reshape(len(to_drive), -1).T, to_drive


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _recur(kernel: Array, drive: Array, reverse: bool) -> Array:
    return _recur_forward(kernel, drive, reverse)[0]


_recur.defvjp(_recur_forward, _recur_backward)


class LSTM(nn.Module):
    """One direction of one layer, with PyTorch's two biases a gate. It returns the state at every step."""

    features: int
    reverse: bool = False

    @nn.compact
    def __call__(self, x: Float[Array, "in time batch"]) -> Float[Array, "feature time batch"]:
        init, gates = uniform(self.features**-0.5), 4 * self.features
        bias = self.param("input_bias", init, (gates,)) + self.param("state_bias", init, (gates,))
        drive = project(self.param("input_kernel", init, (len(x), gates)), x) + per_feature(bias, x)
        kernel = self.param("state_kernel", init, (self.features, gates))
        return _recur(kernel.astype(x.dtype), drive, self.reverse)


class BiLSTM(nn.Module):
    """One layer in both directions: the forward states, then the backward ones."""

    features: int

    @nn.compact
    def __call__(self, x: Float[Array, "in time batch"]) -> Float[Array, "feature time batch"]:
        forward = LSTM(self.features, name="forward")(x)
        return jnp.concatenate([forward, LSTM(self.features, reverse=True, name="backward")(x)])

"""The LSTM as a scan: one cell, in a loop that suits a CPU's cache and one that suits an accelerator."""

from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxfault.layers.dense import per_feature, project, uniform
from jaxfault.layers.fusion import on_cpu, stored

Kernel = Float[Array, "joined gate"]  # the weights of the state, of the input, and the bias
Steps = Float[Array, "time feature batch"]
Series = Float[Array, "feature time batch"]

UNROLLED_STEPS = 64


def _cell(gates: list[Array], before: Array) -> tuple[Array, Array]:
    """The state and the memory, from four gates in PyTorch's order."""
    write, keep, candidate, show = gates
    memory = stored(keep * before + write * candidate)
    return stored(show * jnp.tanh(memory)), memory


def _cell_backward(
    to_state: Array, to_memory: Array, gates: list[Array], before: Array
) -> tuple[Array, Array]:
    """The gradients of the sums that the gates were made of, and of the memory before."""
    write, keep, candidate, show = gates
    before = stored(before)
    shown, to_state = stored((jnp.tanh(keep * before + write * candidate), to_state))
    to_memory = stored(to_memory + to_state * show * (1 - shown**2))
    parts = [
        to_memory * candidate * write * (1 - write),
        to_memory * before * keep * (1 - keep),
        to_memory * write * (1 - candidate**2),
        to_state * shown * show * (1 - show),
    ]
    return stored(jnp.concatenate(stored(parts))), to_memory * keep


# On a CPU, a step is one product of state and input together, on arrays that stay in the cache.


def _run_joined(kernel: Kernel, inputs: Steps, reverse: bool) -> tuple[Steps, tuple[Array, ...]]:
    transposed = stored(kernel.T)
    # sigmoid(x) is tanh(x / 2) / 2 + 1 / 2, so one tanh serves all four gates.
    half = jnp.asarray(np.repeat([0.5, 0.5, 1, 0.5], len(transposed) // 4)[:, None], kernel.dtype)

    def step(carry: tuple[Array, Array], x: Array) -> tuple[Any, Any]:
        state, before = carry
        joined = stored(jnp.concatenate(stored([state, x, jnp.ones_like(x[:1])])))
        gates = stored(half * jnp.tanh(half * stored(transposed @ joined)) + (1 - half))
        state, memory = _cell(jnp.split(gates, 4), before)
        return (state, memory), (state, joined, gates, before)

    rest = jnp.zeros((len(transposed) // 4, inputs.shape[2]), inputs.dtype)
    states, *saved = jax.lax.scan(step, (rest, rest), inputs, reverse=reverse)[1]
    return states, tuple(saved)


def _joined_forward(kernel: Any, inputs: Any, reverse: bool) -> tuple[Steps, tuple[Array, ...]]:
    states, saved = _run_joined(kernel.value, inputs.value, reverse)
    # A first layer's input needs no gradient, which saves a product as wide as the sensors.
    return states, (kernel.value[: -1 if inputs.perturbed else states.shape[1]], *saved)


def _joined_backward(reverse: bool, saved: tuple[Array, ...], gradient: Steps) -> tuple[Kernel, Steps | None]:
    weights, *steps = stored(saved[0]), *saved[1:]

    def step(carry: tuple[Array, ...], saved: tuple[Array, ...]) -> tuple[tuple[Array, ...], Array]:
        (to_state, to_memory, to_kernel), (from_above, joined, gates, before) = carry, saved
        to_sums, to_memory = _cell_backward(
            to_state + from_above, to_memory, jnp.split(stored(gates), 4), before
        )
        to_state, to_input = jnp.split(stored(weights @ to_sums), [len(to_state)])
        return (to_state, to_memory, to_kernel + stored(stored(joined) @ to_sums.T)), to_input

    rest = jnp.zeros_like(gradient[0])
    start: tuple[Array, ...] = rest, rest, jnp.zeros((steps[0].shape[1], weights.shape[1]), jnp.float32)
    (*_, to_kernel), to_inputs = jax.lax.scan(step, start, (gradient, *steps), reverse=not reverse)
    return to_kernel.astype(weights.dtype), to_inputs if to_inputs.size else None


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _recur_joined(kernel: Kernel, inputs: Steps, reverse: bool) -> Steps:
    return _run_joined(kernel, inputs, reverse)[0]


_recur_joined.defvjp(_joined_forward, _joined_backward, symbolic_zeros=True)

# On an accelerator, the time goes on launching small kernels in turn. So only the state's product stays in
# the loop, and the loop is unrolled.

apart = jax.lax.optimization_barrier  # else XLA works the memory out again from the start, at every step


def _gates(sums: Float[Array, "gate batch"]) -> list[Array]:
    write, keep, candidate, show = jnp.split(sums, 4)
    return [nn.sigmoid(write), nn.sigmoid(keep), jnp.tanh(candidate), nn.sigmoid(show)]


def _unrolled(step: Callable[..., Any], rest: Array, series: tuple[Series, ...], reverse: bool) -> Any:
    steps = [x.swapaxes(0, 1) for x in series]
    outputs = jax.lax.scan(
        lambda carry, x: apart(step(*carry, *x)), (rest, rest), steps, reverse=reverse, unroll=UNROLLED_STEPS
    )[1]
    return jax.tree.map(lambda x: x.swapaxes(0, 1), outputs)


def _run_hoisted(weights: Array, input_sums: Series) -> tuple[Series, tuple[Array, ...]]:
    def step(state: Array, before: Array, input_sum: Array) -> tuple[Any, Any]:
        sums = weights.T @ state + input_sum
        state, memory = _cell(_gates(sums), before)
        return (state, memory), (state, sums, before)

    saved = _unrolled(step, jnp.zeros_like(input_sums[: len(weights), 0]), (input_sums,), False)
    return saved[0], (weights, *saved)


def _hoisted_backward(saved: tuple[Array, ...], gradient: Series) -> tuple[Array, Series]:
    weights, states, *series = saved

    def step(to_state: Array, to_memory: Array, *saved: Array) -> tuple[Any, Array]:
        from_above, sums, before = saved
        to_sums, to_memory = _cell_backward(to_state + from_above, to_memory, _gates(sums), before)
        return (weights @ to_sums, to_memory), to_sums

    to_sums = apart(_unrolled(step, jnp.zeros_like(gradient[:, 0]), (gradient, *series), True))
    earlier = jnp.pad(states[:, :-1], ((0, 0), (1, 0), (0, 0)))
    return jnp.einsum("ftb,gtb->fg", earlier, to_sums), to_sums


_recur_hoisted = jax.custom_vjp(lambda weights, input_sums: _run_hoisted(weights, input_sums)[0])
_recur_hoisted.defvjp(_run_hoisted, _hoisted_backward)


def _recur(kernels: list[Kernel], x: Series, reversals: list[bool]) -> list[Series]:
    """The states of each of some LSTMs that read the same input."""
    if on_cpu():
        pairs = zip(kernels, reversals, strict=True)
        return [_recur_joined(kernel, x.swapaxes(0, 1), reverse).swapaxes(0, 1) for kernel, reverse in pairs]

    def in_order(series: Any) -> list[Series]:
        return [x[:, ::-1] if reverse else x for x, reverse in zip(series, reversals, strict=True)]

    def run(kernel: Kernel, x: Series) -> Series:
        state_weights, input_weights, bias = jnp.split(kernel, [kernel.shape[1] // 4, len(kernel) - 1])
        return _recur_hoisted(state_weights, project(input_weights, x) + per_feature(bias[0], x))

    return in_order(jax.vmap(run)(jnp.stack(kernels), jnp.stack(in_order([x] * len(kernels)))))


class LSTM(nn.Module):
    """One direction of one layer, with PyTorch's two biases a gate. It returns the state at every step."""

    features: int
    reverse: bool = False

    @nn.compact
    def kernel(self, x: Series) -> Kernel:
        init, gates = uniform(self.features**-0.5), 4 * self.features
        bias = self.param("input_bias", init, (gates,)) + self.param("state_bias", init, (gates,))
        input_kernel = self.param("input_kernel", init, (len(x), gates))
        state_kernel = self.param("state_kernel", init, (self.features, gates))
        return jnp.concatenate([state_kernel, input_kernel, bias[None]]).astype(x.dtype)

    def __call__(self, x: Series) -> Series:
        return _recur([self.kernel(x)], x, [self.reverse])[0]


class BiLSTM(nn.Module):
    """One layer in both directions: the forward states, then the backward ones."""

    features: int

    @nn.compact
    def __call__(self, x: Series) -> Series:
        kernels = [LSTM(self.features, name=name).kernel(x) for name in ("forward", "backward")]
        return jnp.concatenate(_recur(kernels, x, [False, True]))

"""From any output of a network back to the raw sensors, through the front end if there is one.

The front end takes small differences of sensors that move together. Gradients through it would give such
sensors large attributions that cancel, and put one of them first for many faults. So Integrated Gradients
stops at the departures, and each departure passes its attribution on to the sensors that moved it.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxfault.explain.gradients import Attributions, integrated_gradients
from jaxfault.explain.inside import Inside, look_inside
from jaxfault.explain.probe import Member
from jaxfault.explain.swapping import swapped_in_turn
from jaxfault.models.auto.blend import NETWORK_ROWS, Blend
from jaxfault.models.front_end import BehindFrontEnd
from jaxfault.training.forward import Batch, Variables


def trace_to_sensors(
    member: Member,
    outputs: Callable[[Inside], Float[Array, "batch output"]],
    windows: Batch,
    baselines: Batch,
    steps: int,
) -> Attributions:
    if isinstance(network := member.network, Blend):
        return _trace_blend(member, outputs, windows, baselines, steps)
    if not isinstance(network, BehindFrontEnd):
        return integrated_gradients(lambda x: outputs(member(x)), windows, baselines, steps)
    constants = member.variables["fitted"]["departures"]
    end, start = (_departures(network, constants, x) for x in (windows, baselines))
    found = trace_to_sensors(member._replace(network=network.network), outputs, end, start, steps)
    return found._replace(by_sensor=_passed_on(network, constants, windows - baselines, found.by_sensor))


def _trace_blend(
    member: Member, outputs: Callable[[Inside], Array], windows: Batch, baselines: Batch, steps: int
) -> Attributions:
    """A blend reads both the sensors and their departures, so each of those is swapped on its own."""
    blend, variables = member.network, member.variables
    rows = min(NETWORK_ROWS, windows.shape[1])

    def side_by_side(x: Batch) -> Batch:
        departures: Any = blend.apply(variables, x, method=Blend.departures_of)
        return jnp.concatenate([x, jnp.zeros_like(x).at[:, -rows:].set(departures)], axis=2)

    def function(both: Batch) -> Array:
        readings, departures = jnp.split(both, 2, axis=2)
        return outputs(look_inside(blend, variables, readings, departures[:, -rows:], method=Blend.decide))

    found = swapped_in_turn(function, side_by_side(windows), side_by_side(baselines), 2 * steps)
    direct, by_departure = jnp.split(found.by_sensor, 2, axis=2)
    if isinstance(inner := blend.learner, BehindFrontEnd):  # type: ignore[attr-defined]
        change = (windows - baselines)[:, -rows:]
        by_departure = _passed_on(inner, variables["fitted"]["departures"], change, by_departure)
    return found._replace(by_sensor=direct + by_departure)


def _passed_on(
    network: BehindFrontEnd, constants: Variables, changes: Batch, by_departure: Array
) -> Float[Array, "batch output sensor"]:
    return jax.lax.map(lambda own: own[1] @ _shares(network, constants, own[0]).T, (changes, by_departure))


def _departures(network: BehindFrontEnd, constants: Variables, windows: Batch) -> Any:
    return network.apply(
        {"fitted": {"departures": constants}}, method=lambda own: own.departures(windows.T).T
    )


def _shares(
    network: BehindFrontEnd, constants: Variables, change: Float[Array, "time sensor"]
) -> Float[Array, "sensor departure"]:
    """By the square of each sensor's part in a departure. One that works against it has no share."""
    weights, sensors = {name: x for name, x in constants.items() if name != "mean"}, change.shape[1]

    def energy(weights: Variables) -> Array:
        return jnp.square(_departures(network, weights | {"mean": jnp.zeros(sensors)}, change[None])).sum()

    # A weight times its slope is its part in the energy, and each joins one sensor to one departure.
    by_weight = jax.tree.map(jnp.multiply, weights, jax.grad(energy)(weights))
    parts = jnp.concatenate(list(by_weight.values())).reshape(-1, sensors, sensors).sum(0)
    squares = jnp.square(jax.nn.relu(parts))
    return squares / jnp.maximum(squares.sum(0, keepdims=True), jnp.finfo(squares.dtype).tiny)

"""What the two control schemes have in common."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from jaxfault.tep.components import Quantity
from jaxfault.tep.instruments import Readings
from jaxfault.tep.state import Plant, Valves

Read = Callable[[Iterable[int]], Readings]  # noise is drawn only for the instruments that are asked for


class Scheme(NamedTuple):
    """A controller, with the starting point and the clock that its published data has."""

    plant: Plant
    controller: Any
    update: Callable[
        [Any, Int[Array, ""], Read], Any
    ]  # from this step's readings to the next step's commands
    commands: Callable[[Any], Valves]
    steps_per_hour: int
    sample_offset: int  # steps from a sample's nominal time to its readings
    records_response: bool  # a sample holds the commands that answer its readings, not those in force


def pi_increment(
    error: Quantity, previous: Quantity, gain: float, period: float, reset_time: float
) -> Quantity:
    """The velocity form of the PI law."""
    return gain * (error - previous + error * (period / reset_time))


def when(due: Bool[Array, ""], change: Callable[[Any], Any], state: Any) -> Any:
    """`change(state)` if it is due, at no cost if it is not."""
    # A loop of at most one turn leaves its state in place, where `lax.cond` would copy it at every step.
    # Keep the flag a constant: computing it from the carry halves the speed of the Braatz scheme.
    return jax.lax.while_loop(
        lambda carry: carry[0], lambda carry: (jnp.array(False), change(carry[1])), (due, state)
    )[1]

"""The plant-wide control of Lyman and Georgakis (1995), as tuned by Russell, Chiang and Braatz (2000)."""

from functools import partial
from math import inf
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxfault.tep.components import Quantity
from jaxfault.tep.control import Read, Scheme, pi_increment, when
from jaxfault.tep.state import BASE_CASE, Valves


class Loop(NamedTuple):
    measurement: int
    set_point: float  # at the start, in the measurement's unit
    span: float
    gain: float  # % of the output's span per % of this span
    reset_time: float = inf  # s
    inner: str | None = (
        None  # the loop whose set point this one moves; otherwise it moves the valve of its name
    )
    period: int = 3  # s


LOOPS = {  # inner loops come first, so a new set point waits for their next turn
    "d_feed": Loop(2, 3664.0, 5811.0, 1.0),
    "e_feed": Loop(3, 4509.3, 8354.0, 1.0),
    "a_feed": Loop(1, 0.25052, 1.017, 1.0),
    "ac_feed": Loop(4, 9.3477, 15.25, 1.0),
    "bypass": Loop(5, 26.902, 53.0, -0.083, 1),
    "purge": Loop(10, 0.33712, 1.0, 1.22),
    "separator_underflow": Loop(12, 50.0, 70.0, -2.06),
    "stripper_underflow": Loop(15, 50.0, 70.0, -1.62),
    "steam": Loop(19, 230.31, 460.0, 0.41),
    "reactor_coolant": Loop(21, 94.599, 150.0, -1.56, 1452),
    "condenser_coolant": Loop(17, 22.949, 46.0, 1.09, 2600),
    "stripper_temperature": Loop(18, 65.731, 130.0, 0.169, 236, "steam"),
    "reactor_level": Loop(8, 75.0, 50.0, 1.11, 3168, "ac_feed"),
    "reactor_temperature": Loop(9, 120.4, 150.0, 28.3, 982, "reactor_coolant"),
    "a_in_reactor_feed": Loop(23, 32.188, 100.0, 18.0, 3168, "a_feed", period=360),
    "d_in_reactor_feed": Loop(26, 6.882, 100.0, 8.3, 3168, "d_feed", period=360),
    "e_in_reactor_feed": Loop(27, 18.776, 100.0, 2.37, 5069, "e_feed", period=360),
    "b_in_purge": Loop(30, 13.823, 26.0, -5.54666666666667, 6336, "purge", period=360),
    "e_in_product": Loop(38, 0.8357, 1.6, -3.26, 12_408, "stripper_temperature", period=900),
}

SEPARATOR_PRESSURE = 13
SHUT_AT, RELEASE_AT, VENT_AT = 2300.0, 2633.7, 2950.0  # kPa gauge
RELEASED_PURGE = 40.06  # %
SHUT, NORMAL, VENTING = -1.0, 0.0, 1.0


class Controller(NamedTuple):
    commands: dict[str, Quantity]
    set_points: dict[str, Quantity]
    errors: dict[str, Quantity]
    purge_mode: Quantity


def update(controller: Controller, step: Int[Array, ""], read: Read) -> Controller:
    # Limited a step late, so a recorded command can lie a little outside the range, as in the classic files.
    controller = controller._replace(
        commands={name: jnp.clip(command, 0, 100) for name, command in controller.commands.items()}
    )
    for period in sorted({loop.period for loop in LOOPS.values()}):
        controller = when((step + 2) % period == 0, partial(_run_loops, period, read), controller)
    return controller


def _run_loops(period: int, read: Read, before: Controller) -> Controller:
    due = {name: loop for name, loop in LOOPS.items() if loop.period == period}
    readings = read([SEPARATOR_PRESSURE, *(loop.measurement for loop in due.values())])
    commands, set_points, errors = dict(before.commands), dict(before.set_points), dict(before.errors)
    for name, loop in due.items():
        errors[name] = (set_points[name] - readings[loop.measurement]) * (100 / loop.span)
        increment = pi_increment(errors[name], before.errors[name], loop.gain, period, loop.reset_time)
        if loop.inner:
            set_points[loop.inner] += increment * (LOOPS[loop.inner].span / 100)
        else:
            commands[name] += increment
    after = Controller(commands, set_points, errors, before.purge_mode)
    return _override_purge(before, after, readings[SEPARATOR_PRESSURE]) if "purge" in due else after


def _override_purge(before: Controller, after: Controller, pressure: Quantity) -> Controller:
    """Pressure has no loop. Past a limit, the purge valve latches open or shut until the pressure is back."""
    was_venting, was_shut = before.purge_mode == VENTING, before.purge_mode == SHUT
    venting = (pressure >= VENT_AT) | (was_venting & (pressure >= RELEASE_AT))
    shut = jnp.logical_not(was_venting) & ((pressure <= SHUT_AT) | (was_shut & (pressure <= RELEASE_AT)))
    latched = venting | shut

    def purge(values: dict[str, Quantity], if_latched: Quantity, if_released: float) -> dict[str, Quantity]:
        free = jnp.where(was_venting | was_shut, if_released, values["purge"])
        return values | {"purge": jnp.where(latched, if_latched, free)}

    return Controller(
        commands=purge(after.commands, jnp.where(venting, 100, 0), RELEASED_PURGE),
        set_points=purge(after.set_points, after.set_points["purge"], LOOPS["purge"].set_point),
        errors=purge(after.errors, before.errors["purge"], 0.0),
        purge_mode=jnp.where(venting, VENTING, jnp.where(shut, SHUT, NORMAL)),
    )


BRAATZ = Scheme(
    plant=BASE_CASE,
    controller=Controller(
        commands={name: round(position, 3) for name, position in BASE_CASE.valves._asdict().items()},
        set_points={name: loop.set_point for name, loop in LOOPS.items()},
        errors=dict.fromkeys(LOOPS, 0.0),
        purge_mode=NORMAL,
    ),
    update=update,
    commands=lambda controller: Valves(**controller.commands),
    steps_per_hour=3600,  # a longer step upsets the reactor temperature loop
    sample_offset=-2,
    records_response=True,
)

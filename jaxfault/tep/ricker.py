"""The decentralised control of Ricker (1996) in mode 1, as issued by Bathelt, Ricker and Jelali (2015).

Every flow is held in ratio to a production index, and slower loops adjust the ratios.
"""

from functools import partial
from math import inf
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxfault.tep.components import MOLAR_MASS, Quantity
from jaxfault.tep.control import Read, Scheme, pi_increment, when
from jaxfault.tep.state import MODE_1, Valves
from jaxfault.tep.variables import OperatingPoint


class Loop(NamedTuple):
    measurement: int
    gain: float  # output units per measurement unit
    reset_time: float  # h
    first_output: float
    first_error: float
    limits: tuple[float, float] = (0.0, 100.0)


STEPS_PER_HOUR = 2000
FLOW_RESET = 0.001 / 60  # h: far shorter than a step, which makes the flow loops almost pure integrators

LOOPS = {  # named for what they put out
    "d_feed": Loop(2, 1.6e-6, FLOW_RESET, 62.8069839, 62.42957096),
    "e_feed": Loop(3, 1.8e-6, FLOW_RESET, 53.28670886, 9.723386275),
    "a_feed": Loop(1, 0.01, FLOW_RESET, 26.66217256, 0.002694050999),
    "ac_feed": Loop(4, 0.003, FLOW_RESET, 60.48285399, 0.08351455899),
    "purge": Loop(10, 0.01, FLOW_RESET, 24.22930091, -0.006360143308),
    "separator_underflow": Loop(14, 4e-4, FLOW_RESET, 37.20819813, 0.04809456953),
    "stripper_underflow": Loop(17, 4e-4, FLOW_RESET, 46.4305264, 0.07738196581),
    "reactor_coolant": Loop(9, -8.0, 7.5 / 60, 35.86532151, 0.007961389832),
    "condenser_coolant": Loop(11, -4.0, 15 / 60, 12.93064205, -0.141566616),
    "production_trim": Loop(17, 3.2, 2.0, -0.4488833615, -0.1406643451, (-30.0, 30.0)),
    "e_for_d": Loop(40, -0.4, 100 / 60, 0.6322502445, -0.5066567477, (-inf, inf)),  # kmol/h
    "purge_ratio": Loop(7, -1e-4, 20 / 60, 0.001915509802, 1.040853862),
    "separator_temperature": Loop(8, 0.8, 1.0, 92.02004898, 0.04075161568, (0.0, 120.0)),
    "separator_ratio": Loop(12, -1e-3, 200 / 60, 0.2537050056, -1.041770047),
    "stripper_ratio": Loop(15, -2e-4, 200 / 60, 0.2287117712, 0.9491747136),
}

RAMP_HOURS = 10  # over which the set points move from mode 1 to another operating point
FIXED_COMMANDS = {"bypass": 0.0, "steam": 0.0, "agitator": 100.0}
TRIM_PERIOD = 0.1  # h
A_IN_REACTOR_FEED, C_IN_REACTOR_FEED = 23, 25


class FeedTrim(NamedTuple):
    a_ratio: Quantity = 0.002722836244  # kscm/h per point of the index
    ac_ratio: Quantity = 0.0922366099
    share_error: Quantity = 0.1567998937
    total_error: Quantity = -0.1935923583


class Targets(NamedTuple):
    """What follows from an operating point."""

    production: Quantity
    product_g: Quantity
    pressure: Quantity
    base_index: Quantity  # the production index before its trim
    d_ratio: Quantity  # kg/h per point of the index
    e_ratio: Quantity

    @classmethod
    def of(cls, point: OperatingPoint) -> "Targets":
        g, index = point.product_g, 100 * (point.production / OperatingPoint().production)
        return cls(
            *point, index, 0.2769 + 0.59446 * g + 0.0015192 * g**2, 91.06 - 0.80893 * g - 0.0011377 * g**2
        )


FIRST_TARGETS = Targets.of(OperatingPoint())


class Controller(NamedTuple):
    outputs: dict[str, Quantity]
    errors: dict[str, Quantity]
    trim: FeedTrim
    moves: Targets  # away from the first targets


def update(controller: Controller, step: Int[Array, ""], read: Read) -> Controller:
    trim = when(step % round(TRIM_PERIOD * STEPS_PER_HOUR) == 0, partial(_trim_feeds, read), controller.trim)
    ramp = jnp.minimum(step / (RAMP_HOURS * STEPS_PER_HOUR), 1)
    targets = Targets(
        *(first + ramp * move for first, move in zip(FIRST_TARGETS, controller.moves, strict=True))
    )
    set_points = _set_points(controller.outputs, trim, targets)
    readings = read(sorted({loop.measurement for loop in LOOPS.values()}))
    outputs = dict(controller.outputs)
    errors = {name: set_points[name] - readings[loop.measurement] for name, loop in LOOPS.items()}
    for name, loop in LOOPS.items():
        increment = pi_increment(
            errors[name], controller.errors[name], loop.gain, 1 / STEPS_PER_HOUR, loop.reset_time
        )
        outputs[name] = jnp.clip(controller.outputs[name] + increment, *loop.limits)
    return Controller(outputs, errors, trim, controller.moves)


def _set_points(held: dict[str, Quantity], trim: FeedTrim, targets: Targets) -> dict[str, Quantity]:
    """From the outputs of the step before, so each level of a cascade lags by a step."""
    index = targets.base_index + held["production_trim"]
    return {
        "d_feed": targets.d_ratio * index - MOLAR_MASS.d * held["e_for_d"],
        "e_feed": targets.e_ratio * index + MOLAR_MASS.e * held["e_for_d"],
        "a_feed": trim.a_ratio * index,
        "ac_feed": trim.ac_ratio * index,
        "purge": held["purge_ratio"] * index,
        "separator_underflow": held["separator_ratio"] * index,
        "stripper_underflow": held["stripper_ratio"] * index,
        "reactor_coolant": 122.9,  # °C in the reactor
        "condenser_coolant": held["separator_temperature"],
        "production_trim": targets.production,
        "e_for_d": targets.product_g,
        "purge_ratio": targets.pressure,
        "separator_temperature": 65.0,  # % level in the reactor
        "separator_ratio": 50.0,  # % level
        "stripper_ratio": 50.0,  # % level
    }


def _trim_feeds(read: Read, trim: FeedTrim) -> FeedTrim:
    """Hold the reactor feed at 51 mol % of A and C together, 32.2 of them A."""
    readings = read([A_IN_REACTOR_FEED, C_IN_REACTOR_FEED])
    total = sum(readings.values())
    share_error, total_error = 100 * (32.2 / 51 - readings[A_IN_REACTOR_FEED] / total), 51 - total
    more_a = pi_increment(share_error, trim.share_error, 2e-4, TRIM_PERIOD, reset_time=1.0)
    more_in_all = pi_increment(total_error, trim.total_error, 3e-4, TRIM_PERIOD, reset_time=2.0)
    return FeedTrim(trim.a_ratio + more_a, trim.ac_ratio + (more_in_all - more_a), share_error, total_error)


def aimed_at(controller: Controller, point: OperatingPoint) -> Controller:
    moves = zip(controller.moves, Targets.of(point), FIRST_TARGETS, strict=True)
    return controller._replace(moves=Targets(*(zeros + (goal - first) for zeros, goal, first in moves)))


def commands(controller: Controller) -> Valves:
    return Valves(*(controller.outputs[name] for name in Valves._fields))


RICKER = Scheme(
    plant=MODE_1,
    controller=Controller(
        outputs={**FIXED_COMMANDS, **{name: loop.first_output for name, loop in LOOPS.items()}},
        errors={name: loop.first_error for name, loop in LOOPS.items()},
        trim=FeedTrim(),
        moves=Targets(*[0.0] * len(FIRST_TARGETS)),
    ),
    update=update,
    commands=commands,
    steps_per_hour=STEPS_PER_HOUR,
    sample_offset=0,
    records_response=False,
)

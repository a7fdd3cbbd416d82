"""The twenty faults of Downs and Vogel (1993): steps, random walks, pulses and sticking valves."""

from functools import partial, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxfault.tep import noise
from jaxfault.tep.control import when
from jaxfault.tep.flowsheet import Conditions
from jaxfault.tep.state import Valves


class Disturbance(NamedTuple):
    """A random signal that shifts one of the plant's conditions, segment by segment."""

    condition: str
    size: float  # the shift when the signal is 1
    shortest: float  # h: a segment's duration is uniform between these
    longest: float


STEPS = {
    1: {"a_in_ac_feed": -0.03},
    2: {"a_in_ac_feed": -0.00243719, "b_in_ac_feed": 0.005},
    3: {"d_feed_temperature": 5.0},
    4: {"reactor_coolant_inlet": 5.0},
    5: {"condenser_coolant_inlet": 5.0},
    6: {"a_supply": -1.0},
    7: {"ac_supply": -0.2},
}
WALKS = {  # each segment eases to a new level between -1 and 1
    8: [Disturbance("a_in_ac_feed", 0.03, 0.3, 0.7), Disturbance("b_in_ac_feed", 0.003, 0.3, 1.7)],
    9: [Disturbance("d_feed_temperature", 10.0, 0.25, 0.75)],
    10: [Disturbance("ac_feed_temperature", 10.0, 0.3, 1.7)],
    11: [Disturbance("reactor_coolant_inlet", 10.0, 0.1, 0.4)],
    12: [Disturbance("condenser_coolant_inlet", 10.0, 0.1, 0.4)],
    13: [Disturbance("g_activity", 0.25, 1.0, 3.0), Disturbance("h_activity", 0.25, 1.0, 3.0)],
    16: [Disturbance("steam_transfer", 0.25, 0.1, 0.9)],
}
PULSES = {  # each segment builds up to 1, then recovers quickly
    17: [Disturbance("coil_transfer", -0.35, 0.5, 3.5)],
    18: [Disturbance("condenser_transfer", -0.25, 1.0, 5.0)],
    20: [Disturbance("reactor_outlet", -0.25, 0.5, 3.5)],
}
STICKING = {
    14: ["reactor_coolant"],
    15: ["condenser_coolant"],
    19: ["bypass", "separator_underflow", "stripper_underflow", "steam"],
}
DISTURBANCES = WALKS | PULSES

SIGNALS = 2  # the most that one fault needs
FIRST_SEGMENT = 0.1  # h
RECOVERY = 0.1  # h
DEAD_BAND = 2.0  # percentage points
DURATION_CHANNELS, LEVEL_CHANNELS = (60, 61), (62, 63)  # of `noise`, clear of the instruments'


class Segment(NamedTuple):
    """The piece of each random signal that is under way. Times are in hours."""

    start: Float[Array, "signal run"]
    duration: Float[Array, "signal run"]
    end: Float[Array, "signal run"]  # after a pulse's recovery
    from_level: Float[Array, "signal run"]
    to_level: Float[Array, "signal run"]


def first_segment(runs: int) -> Segment:
    zero = jnp.zeros((SIGNALS, runs), jnp.float32)
    return Segment(zero, zero + FIRST_SEGMENT, zero + FIRST_SEGMENT, zero, zero)


def current_segment(
    segment: Segment,
    time: Float[Array, ""],
    fault: Int[Array, " run"],
    onset: Float[Array, " run"],
    key: noise.Key,
    step: Int[Array, ""],
) -> Segment:
    """`segment`, with the next one drawn wherever it has ended."""

    def renew(last: Segment) -> Segment:
        following = _next_segment(last, fault, onset, key, step)
        return jax.tree.map(partial(jnp.where, time >= last.end), following, last)

    return when(time >= segment.end.min(), renew, segment)


def _next_segment(
    last: Segment,
    fault: Int[Array, " run"],
    onset: Float[Array, " run"],
    key: noise.Key,
    step: Int[Array, ""],
) -> Segment:
    """Segments follow each other from time zero, but only those that start after the onset move."""
    ranges = np.ones((2, SIGNALS, max(DISTURBANCES) + 1), np.float32)
    for number, disturbances in DISTURBANCES.items():
        for signal, disturbance in enumerate(disturbances):
            ranges[:, signal, number] = disturbance.shortest, disturbance.longest
    shortest, longest = jnp.asarray(ranges)[..., fault]
    duration = shortest + (longest - shortest) * (noise.uniform(key, step, DURATION_CHANNELS) + 1) / 2
    live, pulse = last.end >= onset[None], _is_pulse(fault)
    level = jnp.where(live, jnp.where(pulse, 1, noise.uniform(key, step, LEVEL_CHANNELS)), 0)
    return Segment(last.end, duration, last.end + duration + RECOVERY * (live & pulse), last.to_level, level)


def signals(
    segment: Segment, fault: Int[Array, " run"], time: Float[Array, ""]
) -> Float[Array, "signal run"]:
    age = time - segment.start
    done = age / segment.duration
    walk = segment.from_level + (segment.to_level - segment.from_level) * done**2 * (3 - 2 * done)
    recovered = (age - segment.duration) / RECOVERY
    recovery = (1 - recovered) ** 2 * (1 + 2 * recovered * (1 + RECOVERY / segment.duration))
    return jnp.where(_is_pulse(fault), segment.to_level * jnp.where(done < 1, done**2, recovery), walk)


def _is_pulse(fault: Int[Array, " run"]) -> Bool[Array, "1 run"]:
    return reduce(jnp.logical_or, (fault[None] == number for number in PULSES))


def conditions(active_fault: Int[Array, " run"], signal: Float[Array, "signal run"]) -> Conditions:
    values = Conditions()._asdict()
    for number, shifts in STEPS.items():
        for name, size in shifts.items():
            values[name] += jnp.where(active_fault == number, size, 0)
    for number, disturbances in DISTURBANCES.items():
        for position, (name, size, *_) in enumerate(disturbances):
            values[name] += jnp.where(active_fault == number, size * signal[position], 0)
    return Conditions(**values)


def valve_targets(commands: Valves, previous: Valves, active_fault: Int[Array, " run"]) -> Valves:
    """Where the valves head. One that sticks ignores its command until that leaves the dead band."""
    targets = commands._asdict()
    for number, names in STICKING.items():
        for name in names:
            held = getattr(previous, name)
            stuck = (active_fault == number) & (abs(targets[name] - held) <= DEAD_BAND)
            targets[name] = jnp.where(stuck, held, targets[name])
    return Valves(*(jnp.clip(target, 0, 100) for target in targets.values()))

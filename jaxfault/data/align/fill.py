"""The fill rule: a missing reading takes the last one for a short span, and after that there is a gap."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxfault.data.align.grid import APART, median
from jaxfault.data.parse.numbers import HUGE, OUTAGE
from jaxfault.text import check_size

MAX_READINGS = 1_000_000_000
OUTAGE_ROWS = (
    3  # however long a sensor is held when it is silent, it is held no longer once it says it is bad
)


class Held(NamedTuple):
    """Each sensor's last reading, and the slot of the grid until which it may stand in."""

    slot: int  # of the last row
    readings: Float[np.ndarray, " sensor"]
    until: Int[np.ndarray, " sensor"]

    @classmethod
    def nothing(cls, sensors: int) -> "Held":
        return cls(0, np.full(sensors, np.nan), np.full(sensors, -1))


class Filled(NamedTuple):
    """The rows given, with a row for each slot that a few absent ones left out."""

    source: Int[np.ndarray, " slot"]  # the last row given, -1 for one of an earlier chunk
    late: Int[np.ndarray, " slot"]  # how many slots ago that was
    slots: Int[np.ndarray, " slot"]
    values: Float[np.ndarray, "slot sensor"]  # NaN where nothing may stand in
    counts: Int[np.ndarray, " sensor"]  # of the readings that were filled


def fill(
    held: Held,
    steps: Int[np.ndarray, " row"],
    values: Float[np.ndarray, "row sensor"],
    limits: Int[np.ndarray, " sensor"],
    most_absent: int,
    gappy: Bool[np.ndarray, " sensor"] | None = None,
) -> tuple[Held, Filled]:
    """`steps` count the slots before each row. `values` are filled in place, unless rows are added."""
    slots, source, late = held.slot + np.cumsum(steps), np.arange(len(steps)), np.zeros(len(steps), int)
    gappy = ~(values.max(axis=0) < HUGE) if gappy is None else gappy
    if (skips := (steps > 1) & (steps <= most_absent + 1)).any():
        copies = np.where(skips, steps, 1)
        check_size(
            "The data",
            int(copies.sum()) * len(limits),
            MAX_READINGS,
            "readings on its grid",
            "Use a longer --period.",
        )
        following = np.repeat(source, copies)
        ahead = np.cumsum(copies)[following] - 1 - np.arange(len(following))
        slots, source, late = (
            slots[following] - ahead,
            following - (ahead > 0),
            np.where(ahead > 0, steps[following] - ahead, 0),
        )
        values, gappy = values[following], np.ones_like(gappy)
        values[ahead > 0] = np.nan

    last_readings, until, counts = values[-1].astype(float), slots[-1] + limits, np.zeros(len(limits), int)
    rows, every_slot = np.arange(len(slots) + 1 if gappy.any() else 0), np.append(held.slot, slots)
    for i in np.flatnonzero(gappy):
        readings = np.append(held.readings[i], values[:, i])
        good = readings < HUGE
        last = np.maximum.accumulate(np.where(good, rows, 0))
        ends = np.where(last > 0, every_slot[last] + limits[i], held.until[i])
        if (bad := readings >= OUTAGE).any():
            first_bad = bad & (np.append(-1, np.maximum.accumulate(np.where(bad, rows, -1))[:-1]) < last)
            since = np.maximum.accumulate(np.where(first_bad, rows, 0))
            ends = np.where(since > last, np.minimum(ends, every_slot[since] + OUTAGE_ROWS - 1), ends)
        last_readings[i], until[i] = readings[last[-1]], ends[-1]
        values[:, i] = np.where(every_slot <= ends, readings[last], np.nan)[1:]
        counts[i] = (~good[1:] & ~np.isnan(values[:, i])).sum()
    return Held(int(slots[-1]), last_readings, until), Filled(source, late, slots, values, counts)


def fill_limits(
    steps: Int[np.ndarray, " row"], values: np.ndarray, gappy: Bool[np.ndarray, " sensor"], misses: int
) -> Int[np.ndarray, " sensor"]:
    """A sensor may miss so many readings at its own rate, so a slow one is held between its readings."""

    def limit(steps: np.ndarray) -> int:
        steps = steps[steps < APART // 2]
        # A sensor that often reads in neighbouring rows is not slow, however many holes it has.
        slow = len(steps) > 1 and np.mean(steps == 1) < 0.1
        return min((misses + 1) * int(median(steps) if slow else 1) - 1, APART // 4)

    limits, slots = np.full(len(gappy), limit(steps)), np.cumsum(steps)
    for i in np.flatnonzero(gappy):
        limits[i] = limit(np.diff(slots[values[:, i] < HUGE]))
    return limits

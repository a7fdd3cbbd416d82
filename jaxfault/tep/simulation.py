"""`simulate`: from settings to labelled runs."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from jaxtyping import Float, Int

from jaxfault.errors import InputError, unknown_name
from jaxfault.progress import progress_bar
from jaxfault.tep.variables import (
    COLUMNS,
    HIGHEST_POINT,
    LOWEST_POINT,
    SAMPLES_PER_HOUR,
    SIMULATED_FAULTS,
    OperatingPoint,
)

SETTLING_HOURS = 40  # unrecorded, on the way to another operating point
MAX_HOURS = 10_000  # of one run: the noise has a 32-bit counter
MAX_RUNS = 100_000  # of each fault
MAX_TOTAL_HOURS = 10_000_000
SAMPLES_IN_MEMORY = 2_500_000  # about 500 MB


@dataclass(frozen=True, eq=False)
class SimulatedRun:
    """One run, sampled every three minutes. If the plant shut down, it ends there."""

    fault: int
    number: int  # among the runs of its fault, from 1
    values: Float[np.ndarray, "sample sensor"]
    sensors: tuple[str, ...]
    normal_samples: int  # before the onset
    tripped: bool = False

    @property
    def name(self) -> str:
        return f"fault{self.fault}-run{self.number}"

    @property
    def times(self) -> Float[np.ndarray, " sample"]:
        """In hours."""
        return np.arange(1, len(self.values) + 1) / SAMPLES_PER_HOUR

    @property
    def labels(self) -> Int[np.ndarray, " sample"]:
        """The fault's number, and 0 before its onset."""
        return np.where(np.arange(len(self.values)) < self.normal_samples, 0, self.fault)


def simulate(
    control: str = "ricker",
    *,
    faults: Iterable[int] = SIMULATED_FAULTS,
    runs: int = 1,
    hours: float = 48,
    onset: float = 8,
    seed: int = 0,
    production: float | None = None,
    product_g: float | None = None,
    pressure: float | None = None,
    progress: bool = False,
) -> Iterator[SimulatedRun]:
    """Yield `runs` runs of each fault (0 is normal operation), which starts `onset` hours in.

    `control` is "ricker" or "braatz". A run's noise depends on `seed`, `control`, its fault and its number
    alone. Settings are checked at once; runs are made as they are asked for, so memory stays bounded.

    Under Ricker's control, `production` (m³/h), `product_g` (mol % of G) and `pressure` (kPa gauge in the
    reactor) move the operating point. The plant settles there before a run's first sample.
    """
    if control not in COLUMNS:
        raise unknown_name("control scheme", control, COLUMNS)
    faults = checked_faults(faults)
    if not isinstance(runs, Integral) or not 1 <= runs <= MAX_RUNS:
        raise InputError(
            f"Cannot make {runs} runs of a fault. Ask for a whole number from 1 to {MAX_RUNS:,}."
        )
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"The seed is {seed}. Use a whole number, 0 or more.")
    samples, normal_samples = _samples("length", hours, least=1), _samples("onset", onset, least=0)
    if any(faults) and normal_samples >= samples:
        raise InputError(
            f"The onset is at {onset:g} h but a run ends at {hours:g} h, so no fault would appear. "
            "Lower --onset or raise --hours."
        )
    if (total := len(faults) * runs * hours) > MAX_TOTAL_HOURS:
        raise InputError(
            f"That is {total:,.0f} simulated hours, and the limit is {MAX_TOTAL_HOURS:,}. "
            "Ask for fewer or shorter runs, and repeat with another seed for more."
        )
    plan = [(fault, number) for fault in faults for number in range(1, runs + 1)]
    point = _operating_point(
        control, {"production": production, "product_g": product_g, "pressure": pressure}
    )
    return _make_runs(control, plan, samples, normal_samples, seed, point, progress)


def _operating_point(control: str, asked: dict[str, float | None]) -> OperatingPoint:
    given = {name: value for name, value in asked.items() if value is not None}
    for name, value in given.items():
        option, low, high = name.replace("_", "-"), getattr(LOWEST_POINT, name), getattr(HIGHEST_POINT, name)
        if control != "ricker":
            raise InputError(f"--{option} moves a set point of Ricker's control. Give --control ricker.")
        if not low <= value <= high:
            raise InputError(f"--{option} is {value:g}. The plant can be held from {low} to {high}.")
    return OperatingPoint(**given)


def checked_faults(faults: int | Iterable[int]) -> list[int]:
    """The distinct faults in order, if all can be simulated."""
    chosen = set()
    for fault in faults if isinstance(faults, Iterable) else [faults]:
        if fault not in SIMULATED_FAULTS:
            raise InputError(f"The simulator has no fault {fault!r}. Choose from 0 (normal operation) to 20.")
        chosen.add(int(fault))
    if not chosen:
        raise InputError("No fault was chosen. Choose from 0 (normal operation) to 20.")
    return sorted(chosen)


def _samples(what: str, hours: float, least: int) -> int:
    samples = hours * SAMPLES_PER_HOUR
    if not (least <= samples <= MAX_HOURS * SAMPLES_PER_HOUR and math.isclose(samples, round(samples))):
        raise InputError(
            f"The {what} is {hours:g} h. Use a multiple of {1 / SAMPLES_PER_HOUR} h (one sample) "
            f"from {least / SAMPLES_PER_HOUR:g} to {MAX_HOURS:,}."
        )
    return round(samples)


def _make_runs(
    control: str,
    plan: list[tuple[int, int]],
    samples: int,
    normal_samples: int,
    seed: int,
    point: OperatingPoint,
    progress: bool,
) -> Iterator[SimulatedRun]:
    from jaxfault.tep.batches import run_together, runs_at_once  # here: checking settings needs no JAX

    sensors, scheme = COLUMNS[control], list(COLUMNS).index(control)
    settling = SETTLING_HOURS * SAMPLES_PER_HOUR * (point != OperatingPoint())
    at_once = min(runs_at_once(), SAMPLES_IN_MEMORY // (settling + samples))
    description = f"Simulating {len(plan):,} x {samples / SAMPLES_PER_HOUR:g} h"
    with progress_bar(description, len(plan) * (settling + samples), show=progress) as bar:
        for first in range(0, len(plan), at_once):
            batch = plan[first : first + at_once]
            keys = [np.random.SeedSequence(seed, spawn_key=(scheme, *run)).generate_state(2) for run in batch]
            records = run_together(
                control,
                np.array(keys),
                np.array([fault for fault, _ in batch]),
                samples=settling + samples,
                normal_samples=settling + normal_samples,
                point=point,
                on_samples=bar.update,
            )
            for (fault, number), record in zip(batch, records, strict=True):
                if settling and len(record) <= settling:
                    raise InputError(
                        "The plant shuts down on its way to these set points. Move them less far."
                    )
                values = record[settling:, : len(sensors)].copy()  # a view would keep the whole batch alive
                yield SimulatedRun(fault, number, values, sensors, normal_samples, len(values) < samples)

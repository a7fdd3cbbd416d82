"""Plant, faults, instruments and controller, stepped together for a batch of runs."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array, Bool, Float, Int

from jaxfault.tep import faults, instruments, noise
from jaxfault.tep.control import Scheme, when
from jaxfault.tep.flowsheet import Conditions, evaluate, evaluate_cold
from jaxfault.tep.instruments import CONTINUOUS, GAS_ANALYSES, PRODUCT_ANALYSES, Readings
from jaxfault.tep.state import Plant, Temperatures, Valves
from jaxfault.tep.variables import SAMPLES_PER_HOUR


class Batch(NamedTuple):
    """What sets the runs apart."""

    key: noise.Key
    fault: Int[Array, " run"]
    normal_samples: Int[Array, " run"]  # before the onset


class Analyser(NamedTuple):
    """It shows the sample that it took one period ago."""

    taken: Readings
    shown: Readings


class State(NamedTuple):
    plant: Plant
    temperatures: Temperatures
    valve_targets: Valves
    gas_analyser: Analyser
    product_analyser: Analyser
    controller: Any
    measured: Readings  # without noise
    recorded_commands: Valves
    segment: faults.Segment
    running: Bool[Array, " run"]


def start(scheme: Scheme, runs: int) -> State:
    sheet = evaluate_cold(scheme.plant, scheme.plant.valves, Conditions())
    true = instruments.true_values(scheme.plant, sheet)
    gas, product = _pick(true, GAS_ANALYSES), _pick(true, PRODUCT_ANALYSES)

    def each_run(values: Any) -> Any:
        return jax.tree.map(lambda value: np.full(runs, value, np.float32), values)

    return State(
        plant=each_run(scheme.plant),
        temperatures=each_run(sheet.temperatures),
        valve_targets=each_run(scheme.plant.valves),
        gas_analyser=each_run(Analyser(gas, gas)),
        product_analyser=each_run(Analyser(product, product)),
        controller=each_run(scheme.controller),
        measured=each_run(_pick(true, CONTINUOUS)),
        recorded_commands=each_run(scheme.commands(scheme.controller)),
        segment=faults.first_segment(runs),
        running=jnp.ones(runs, bool),
    )


def take_step(scheme: Scheme, batch: Batch, step: Int[Array, ""], state: State) -> State:
    """One explicit Euler step. Periodic events follow from the count of steps, never from summed time."""
    time = step.astype(jnp.float32) / scheme.steps_per_hour
    active_fault = jnp.where(step > sample_step(scheme, batch.normal_samples), batch.fault, 0)
    onset = batch.normal_samples / SAMPLES_PER_HOUR
    segment = faults.current_segment(state.segment, time, batch.fault, onset, batch.key, step)
    conditions = faults.conditions(active_fault, faults.signals(segment, batch.fault, time))

    commands = scheme.commands(state.controller)
    valve_targets = faults.valve_targets(commands, state.valve_targets, active_fault)
    sheet = evaluate(state.plant, state.temperatures, valve_targets, conditions)
    true = instruments.true_values(state.plant, sheet)

    def analyse(analyser: Analyser, per_hour: int, delay: int) -> Analyser:
        def resample(last: Analyser) -> Analyser:
            return Analyser(_pick(true, last.taken), instruments.with_noise(last.taken, batch.key, step))

        return when(
            (step > delay) & (step % (scheme.steps_per_hour // per_hour) == delay), resample, analyser
        )

    state = state._replace(
        plant=jax.tree.map(lambda now, rate: now + rate / scheme.steps_per_hour, state.plant, sheet.rates),
        temperatures=sheet.temperatures,
        valve_targets=valve_targets,
        gas_analyser=analyse(state.gas_analyser, per_hour=10, delay=1),
        product_analyser=analyse(state.product_analyser, per_hour=4, delay=0),
        measured=_pick(true, CONTINUOUS),
        segment=segment,
        running=state.running & ~instruments.must_shut_down(sheet),
    )
    controller = scheme.update(state.controller, step, partial(_read, state, batch.key, step))
    recorded = scheme.commands(controller) if scheme.records_response else commands
    return state._replace(controller=controller, recorded_commands=recorded)


def take_samples(
    scheme: Scheme, batch: Batch, state: State, samples: Int[Array, " sample"]
) -> tuple[State, tuple[Float[Array, "sample sensor run"], Bool[Array, "sample run"]]]:
    """Go on through consecutive `samples`, counted from 1, and flag those taken before a shutdown."""

    def take_sample(state: State, sample: Int[Array, ""]) -> tuple[State, tuple[Array, Array]]:
        last = sample_step(scheme, sample)
        first = jnp.where(sample > 1, sample_step(scheme, sample - 1) + 1, 0)
        state = _as_one_kernel(
            partial(jax.lax.fori_loop, first, last + 1, partial(take_step, scheme, batch)), state
        )
        readings = _read(state, batch.key, last, instruments.NOISE)
        return state, (jnp.stack([*readings.values(), *state.recorded_commands]), state.running)

    return jax.lax.scan(take_sample, state, samples)


def sample_step(scheme: Scheme, sample: Int[Array, "..."]) -> Int[Array, "..."]:
    """The step whose readings a sample records."""
    return sample * (scheme.steps_per_hour // SAMPLES_PER_HOUR) + scheme.sample_offset


def _as_one_kernel(steps: Callable[[State], State], state: State) -> State:
    """Have XLA compile the loop as one function, since dispatching each small operation doubles the cost.

    This is only a hint. A compiler that ignores it gives the same process, more slowly.
    """
    return set_xla_metadata(jax.jit(steps)(state), xla_cpu_small_call="true", inlineable="false")


def _read(state: State, key: noise.Key, step: Int[Array, ""], numbers: Iterable[int]) -> Readings:
    numbers = list(numbers)
    fresh = instruments.with_noise({n: state.measured[n] for n in numbers if n in CONTINUOUS}, key, step)
    return _pick(fresh | state.gas_analyser.shown | state.product_analyser.shown, numbers)


def _pick(readings: Readings, numbers: Iterable[int]) -> Readings:
    return {number: readings[number] for number in numbers}

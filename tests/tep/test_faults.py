"""What the closed-loop statistics barely see: the random signals, the sticking valves and the noise."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import signal, stats

from jaxfault.tep import faults, noise
from jaxfault.tep.flowsheet import Conditions
from jaxfault.tep.state import Valves

STEPS_PER_HOUR, HOURS, ONSET = 200, 1000, 8
TIMES = np.arange(HOURS * STEPS_PER_HOUR) / STEPS_PER_HOUR


def keys(runs):
    return jnp.asarray(np.random.default_rng(0).integers(2**32, size=(2, runs), dtype=np.uint32))


@cache
def history():
    """Each condition through a long run of each fault, as (time, fault)."""
    fault, key = jnp.arange(21), keys(21)

    def step(segment, count):
        time = count / STEPS_PER_HOUR
        segment = faults.current_segment(segment, time, fault, jnp.full(21, ONSET), key, count)
        return segment, faults.conditions(fault, faults.signals(segment, fault, time))

    return jax.device_get(jax.lax.scan(step, faults.first_segment(21), jnp.arange(len(TIMES)))[1])


def moving(fault):
    return {name for name, values in history()._asdict().items() if np.ptp(values[:, fault]) > 0}


def test_only_the_random_faults_move_anything():
    assert [fault for fault in range(21) if moving(fault)] == [8, 9, 10, 11, 12, 13, 16, 17, 18, 20]


@pytest.mark.parametrize(
    ("fault", "name", "centre", "amplitude", "mean_duration"),
    [
        (8, "a_in_ac_feed", 0.485, 0.03, 0.5),
        (8, "b_in_ac_feed", 0.005, 0.003, 1.0),
        (9, "d_feed_temperature", 45, 10, 0.5),
        (10, "ac_feed_temperature", 45, 10, 1.0),
        (11, "reactor_coolant_inlet", 35, 10, 0.25),
        (12, "condenser_coolant_inlet", 40, 10, 0.25),
        (13, "g_activity", 1, 0.25, 2.0),
        (13, "h_activity", 1, 0.25, 2.0),
        (16, "steam_transfer", 1, 0.25, 0.5),
    ],
)
def test_a_walk_eases_between_independent_levels(fault, name, centre, amplitude, mean_duration):
    walk = (getattr(history(), name)[:, fault] - centre) / amplitude
    assert abs(walk[TIMES <= ONSET]).max() < 1e-5
    assert 0.97 < abs(walk).max() < 1.0001
    assert abs(np.diff(walk)).max() < 1.5 * 2 / 0.1 / STEPS_PER_HOUR  # the steepest segment possible
    # Uniform levels have variance 1/3, of which the easing between two keeps 26/35.
    assert walk.var() == pytest.approx(26 / 105, rel=0.12)
    # One in three independent levels is above both of its neighbours.
    assert len(signal.find_peaks(walk, prominence=1e-3)[0]) == pytest.approx(
        HOURS / mean_duration / 3, rel=0.1
    )


@pytest.mark.parametrize("fault", [8, 13])
def test_two_walks_of_one_fault_are_independent(fault):
    first, second = (getattr(history(), name)[:, fault] for name in moving(fault))
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.15


@pytest.mark.parametrize(
    ("fault", "name", "depth", "shortest", "longest"),
    [
        (17, "coil_transfer", 0.35, 0.5, 3.5),
        (18, "condenser_transfer", 0.25, 1, 5),
        (20, "reactor_outlet", 0.25, 0.5, 3.5),
    ],
)
def test_a_pulse_builds_up_slowly_and_recovers_in_six_minutes(fault, name, depth, shortest, longest):
    pulse = (1 - getattr(history(), name)[:, fault]) / depth
    assert moving(fault) == {name}
    assert not pulse[TIMES <= ONSET].any()
    peaks = signal.find_peaks(pulse, prominence=0.5)[0][:-1]
    np.testing.assert_allclose(pulse[peaks], 1, atol=0.02)
    assert pulse[peaks + STEPS_PER_HOUR // 10].max() < 0.01
    build_ups = np.diff(TIMES[peaks]) - 0.1
    assert stats.kstest(build_ups, stats.uniform(shortest, longest - shortest).cdf).pvalue > 0.001
    halfway = peaks[1:] - np.round(build_ups / 2 * STEPS_PER_HOUR).astype(int)
    np.testing.assert_allclose(pulse[halfway], 0.25, atol=0.03)


def test_normal_operation_has_normal_conditions():
    np.testing.assert_allclose(np.array(history())[:, -1, 0], Conditions(), rtol=1e-6)


@pytest.mark.parametrize(("fault", "valves"), [(0, []), (14, [10]), (15, [11]), (19, [5, 7, 8, 9])])
def test_a_sticking_valve_waits_for_a_move_of_more_than_two_points(fault, valves):
    commands = jnp.array([51.0, 52.0, 52.1, 47.9, 120.0, -5.0])
    targets = faults.valve_targets(Valves(*[commands] * 12), Valves(*[50.0] * 12), jnp.full(6, fault))
    for number, target in enumerate(targets, 1):
        small_moves = [50, 50] if number in valves else [51, 52]
        np.testing.assert_allclose(target, [*small_moves, 52.1, 47.9, 100, 0], rtol=1e-6)


def test_noise_is_normal_and_independent_across_steps_channels_and_runs():
    key = keys(4).at[:, 1].set(keys(4)[:, 0] + jnp.array([1, 0], jnp.uint32))  # two keys a bit apart
    draw = jax.jit(jax.vmap(lambda step: noise.normal(key, step, range(1, 23))))
    draws = np.asarray(draw(jnp.arange(40_000)), float).reshape(40_000, -1)
    assert stats.kstest(draws.ravel(), "norm").pvalue > 0.001
    assert np.mean(abs(draws) > 4) == pytest.approx(2 * stats.norm.sf(4), rel=0.25)
    for series in draws, draws**2:
        lagged = np.hstack([series[3:], series[2:-1], series[:-3]])
        assert abs(np.corrcoef(lagged.T) - np.eye(lagged.shape[1])).max() < 5.5 / np.sqrt(len(lagged))

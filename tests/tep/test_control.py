"""What standard runs never reach: the Braatz scheme's purge override, and other operating points."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxfault.tep import simulate
from jaxfault.tep.braatz import BRAATZ, LOOPS
from jaxfault.tep.variables import HIGHEST_POINT, LOWEST_POINT, OperatingPoint

AT_SET_POINTS = {loop.measurement: loop.set_point for loop in LOOPS.values()}
FIRST_COMMAND, RELEASED = 40.064, 40.06


@jax.jit
def update(controller, step, changed):
    return BRAATZ.update(controller, step, lambda numbers: AT_SET_POINTS | changed)


def turns(pressures, *, purge_flow=0.33712, b_in_purge=13.823, step=1):
    """The controller after each of its turns at these separator pressures."""
    controller = jax.tree.map(jnp.float32, BRAATZ.controller)
    for pressure in pressures:
        controller = update(controller, step, {13: float(pressure), 10: purge_flow, 30: b_in_purge})
        yield controller


@pytest.mark.parametrize(
    ("pressures", "commands"),
    [
        ([2949, 2301], [FIRST_COMMAND] * 2),
        ([2950, 2700, 2634, 2633, 2900], [100, 100, 100, RELEASED, RELEASED]),
        ([2300, 2500, 2633, 2634, 2400], [0, 0, 0, RELEASED, RELEASED]),
        ([2960, 2200, 2200], [100, RELEASED, 0]),
        ([2200, 2960], [0, 100]),
    ],
)
def test_the_override_latches_until_the_pressure_is_back(pressures, commands):
    assert [float(state.commands["purge"]) for state in turns(pressures)] == pytest.approx(commands, abs=1e-4)


def test_a_release_starts_the_purge_loop_afresh():
    commands = [
        float(state.commands["purge"]) for state in turns([2700, 2960, 2600, 2600], purge_flow=0.23712)
    ]
    kick = 1.22 * 10  # the gain, on an error of 10% of the span
    assert commands == pytest.approx([FIRST_COMMAND + kick, 100, RELEASED, RELEASED + kick], abs=1e-3)


def test_the_loop_on_b_runs_on_while_venting_and_a_release_undoes_its_work():
    (venting,) = turns([2960], b_in_purge=16.423, step=358)
    assert venting.set_points["purge"] == pytest.approx(0.33712 + 0.554667 * (1 + 360 / 6336), rel=1e-4)
    assert update(venting, 361, {13: 2600.0, 10: 0.3, 30: 16.423}).set_points["purge"] == pytest.approx(
        0.33712
    )


@pytest.mark.parametrize("point", [LOWEST_POINT, HIGHEST_POINT, OperatingPoint(20, 49, 2660)])
def test_rickers_control_holds_another_operating_point(point):
    (run,) = simulate(faults=[0], hours=10, **point._asdict())
    held = [run.values[:, run.sensors.index(f"xmeas_{number}")].mean() for number in (17, 40, 7)]
    assert len(run.values) == 200
    np.testing.assert_allclose(held, point, rtol=0.02)

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

from jaxfault.tep import faults, instruments, units
from jaxfault.tep.flowsheet import Conditions, evaluate_cold
from jaxfault.tep.state import BASE_CASE, MODE_1, Valves

CASES = pd.read_csv(Path(__file__).parent / "reference/evaluations.csv", index_col="case")


def columns(prefix, dtype=float):
    return CASES.filter(regex=f"^{prefix}_").to_numpy(dtype).T


def case_conditions(dtype):
    """The reference gives the twelve published signals, to which the step faults are still to be added."""
    w = columns("signal", dtype)
    disturbed = Conditions(*w[:8], 1 + w[8], 1 - 0.35 * w[9], 1 - 0.25 * w[10], 1 - 0.25 * w[11])
    stepped = faults.conditions(jnp.asarray(CASES.fault.to_numpy()), jnp.zeros((2, len(CASES)), dtype))
    return jax.tree.map(
        lambda signal, step, normal: signal + (step - normal), disturbed, stepped, Conditions()
    )


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-9), (np.float32, 1e-4)])
def test_the_plant_matches_the_published_simulator(dtype, tolerance):
    with jax.enable_x64(dtype == np.float64):
        plant = jax.tree.unflatten(jax.tree.structure(BASE_CASE), columns("state", dtype))
        sheet = evaluate_cold(plant, Valves(*columns("command", dtype)), case_conditions(dtype))
        measured = np.array(list(instruments.true_values(plant, sheet).values()))
    rates = np.array(jax.tree.leaves(sheet.rates))
    assert rates.dtype == dtype
    assert np.max(abs(rates - columns("rate")) / columns("scale")) < tolerance
    assert np.max(abs(measured - columns("xmeas")) / (abs(columns("xmeas")) + 1e-6)) < tolerance


@pytest.mark.parametrize(("plant", "case"), [(BASE_CASE, "base_case_fault_0"), (MODE_1, "mode_1_fault_0")])
def test_runs_start_from_the_published_states(plant, case):
    np.testing.assert_allclose(jax.tree.leaves(plant), CASES.filter(regex="^state_").loc[case], rtol=1e-9)


@pytest.mark.parametrize(
    ("temperature", "volatility"), [(0, 0.1), (77, 1.41164512), (177, 56.738), (200, 79.738)]
)
def test_stripping_follows_each_range_of_temperature(temperature, volatility):
    shares = units.overhead_shares(jnp.array(900.0), jnp.array(600.0), jnp.array(float(temperature)))
    factors = 1.5 * volatility * np.array([8.501, 11.402, 11.795, 0.048, 0.0242])
    np.testing.assert_allclose(shares, [0.995, 0.991, 0.99, *(factors / (1 + factors))], rtol=1e-5)


@pytest.mark.parametrize("liquid_flow", [0.0, 0.1])
def test_a_dry_stripper_sends_nearly_everything_overhead(liquid_flow):
    shares = units.overhead_shares(jnp.array(900.0), jnp.array(liquid_flow), jnp.array(65.0))
    np.testing.assert_allclose(shares[3:], [0.9999, 0.999, 0.999, 0.99, 0.98], rtol=1e-6)


@pytest.fixture(scope="module")
def base_sheet():
    return evaluate_cold(BASE_CASE, BASE_CASE.valves, Conditions())


@pytest.mark.parametrize("missing", ["a", "c"])
@pytest.mark.parametrize("amount", [0.0, -1e-6])
def test_no_product_forms_without_a_or_c(base_sheet, missing, amount):
    gas = base_sheet.reactor_gas
    made, heat = units.react(gas._replace(fractions=gas.fractions._replace(**{missing: amount})), 1.0, 1.0)
    assert (made.g, made.h, heat) == (0, 0, 0)


@pytest.mark.parametrize(
    ("vessel", "quantity", "inside", "outside"),
    [
        ("reactor_gas", "pressure", 23_255, 23_270),  # 3000 kPa gauge is 23,262 mmHg
        ("reactor_gas", "temperature", 174.9, 175.1),
        ("reactor_liquid", "volume", 71, 70),  # 2 m³ is 70.6 ft³
        ("reactor_liquid", "volume", 847, 848),
        ("separator_liquid", "volume", 36, 35),
        ("separator_liquid", "volume", 423, 424),
        ("stripper", "volume", 36, 35),
        ("stripper", "volume", 282, 283),
    ],
)
def test_each_limit_shuts_the_plant_down(base_sheet, vessel, quantity, inside, outside):
    changed = getattr(base_sheet, vessel)._replace(**{quantity: jnp.array([inside, outside])})
    assert instruments.must_shut_down(base_sheet._replace(**{vessel: changed})).tolist() == [False, True]

"""The 41 measurements, their noise, and the limits that shut the plant down (Downs and Vogel, 1993)."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from jaxfault.tep import noise
from jaxfault.tep.components import MOLAR_MASS, Quantity
from jaxfault.tep.flowsheet import ATMOSPHERE, Flowsheet
from jaxfault.tep.state import Plant

Readings = dict[int, Quantity]  # by published number: 7 is `xmeas_7`

CONTINUOUS = range(1, 23)
GAS_ANALYSES = range(23, 37)
PRODUCT_ANALYSES = range(37, 42)

CUBIC_FEET_PER_M3 = 35.3145
KSCM_PER_LBMOL = 0.359 / CUBIC_FEET_PER_M3
KG_PER_LB = 0.454
KW_PER_MMBTU_H = 293.07
STEAM_LB_PER_MMBTU = 1040

# fmt: off
NOISE = dict(enumerate((  # standard deviations, in the units of the measurements
    0.0012, 18.0, 22.0, 0.05, 0.2, 0.21,  # feeds and recycle
    0.3, 0.5, 0.01,  # reactor
    0.0017, 0.01, 1.0, 0.3, 0.125,  # purge and separator
    1.0, 0.3, 0.115, 0.01, 1.15,  # stripper
    0.2, 0.01, 0.01,  # compressor and coolants
    0.25, 0.1, 0.25, 0.1, 0.25, 0.025,  # reactor feed analysis
    0.25, 0.1, 0.25, 0.1, 0.25, 0.025, 0.05, 0.05,  # purge analysis
    0.01, 0.01, 0.01, 0.5, 0.5,  # product analysis
), 1))
# fmt: on


def true_values(plant: Plant, sheet: Flowsheet) -> Readings:
    """What perfect instruments would show, in the order and units of `variables.MEASUREMENTS`."""
    values = (
        KSCM_PER_LBMOL * sheet.a_feed.flow,
        KG_PER_LB * sheet.d_feed.moles.dot(MOLAR_MASS),
        KG_PER_LB * sheet.e_feed.moles.dot(MOLAR_MASS),
        KSCM_PER_LBMOL * sheet.ac_feed.flow,
        KSCM_PER_LBMOL * sheet.recycle.flow,
        KSCM_PER_LBMOL * sheet.reactor_feed.flow,
        _kpa_gauge(sheet.reactor_gas.pressure),
        _level(sheet.reactor_liquid.volume, empty=84.6, span=666.7),
        sheet.reactor_liquid.temperature,
        KSCM_PER_LBMOL * sheet.purge.flow,
        sheet.separator_liquid.temperature,
        _level(sheet.separator_liquid.volume, empty=27.5, span=290.0),
        _kpa_gauge(sheet.separator_gas.pressure),
        sheet.underflow.flow * sheet.separator_liquid.molar_volume / CUBIC_FEET_PER_M3,
        _level(sheet.stripper.volume, empty=78.25, span=156.5),
        _kpa_gauge(sheet.mixer.pressure),  # the stripper's overhead opens into the mixer
        sheet.product.flow * sheet.stripper.molar_volume / CUBIC_FEET_PER_M3,
        sheet.stripper.temperature,
        KG_PER_LB * STEAM_LB_PER_MMBTU * sheet.steam_duty,
        KW_PER_MMBTU_H * sheet.compressor_work,
        plant.reactor_coolant,
        plant.condenser_coolant,
        *(sheet.mixer.fractions * 100)[:6],
        *(sheet.separator_gas.fractions * 100),
        *(sheet.stripper.fractions * 100)[3:],
    )
    return dict(enumerate(values, 1))


def _kpa_gauge(pressure: Quantity) -> Quantity:
    return 101.325 * (pressure / ATMOSPHERE - 1)


def _level(volume: Quantity, empty: float, span: float) -> Quantity:
    return (volume - empty) * (100 / span)


def with_noise(values: Readings, key: noise.Key, step: Int[Array, ""]) -> Readings:
    """Whoever reads an instrument at a given step sees the same noise."""
    errors = noise.normal(key, step, list(values))
    return {
        number: values[number] + NOISE[number] * error for number, error in zip(values, errors, strict=True)
    }


def must_shut_down(sheet: Flowsheet) -> Bool[Array, "*run"]:
    unsafe = jnp.logical_or(
        _kpa_gauge(sheet.reactor_gas.pressure) > 3000, sheet.reactor_gas.temperature > 175
    )
    for liquid, low, high in (
        (sheet.reactor_liquid, 2, 24),
        (sheet.separator_liquid, 1, 12),
        (sheet.stripper, 1, 8),
    ):
        cubic_metres = liquid.volume / CUBIC_FEET_PER_M3
        unsafe |= (cubic_metres < low) | (cubic_metres > high)
    return unsafe

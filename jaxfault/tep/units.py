"""The plant's pieces of equipment, each on its own (Downs and Vogel, 1993). `flowsheet` connects them."""

from typing import NamedTuple

import jax.numpy as jnp

from jaxfault.tep.components import (
    GAS_CONSTANT,
    KELVIN,
    MOLAR_MASS,
    RANKINE_PER_KELVIN,
    Mix,
    Quantity,
    liquid_enthalpy,
    liquid_molar_volume,
    vapour_energy,
    vapour_enthalpy,
    vapour_pressure,
)
from jaxfault.tep.state import Holdup

BTU_PER_MMBTU = 1e6


class Stream(NamedTuple):
    flow: Quantity  # lbmol/h
    moles: Mix  # lbmol/h
    enthalpy: Quantity  # MMBtu/h


def vapour_stream(flow: Quantity, fractions: Mix, temperature: Quantity) -> Stream:
    return Stream(flow, fractions * flow, flow * vapour_enthalpy(fractions).at(temperature))


class Gas(NamedTuple):
    fractions: Mix
    temperature: Quantity  # °C
    pressure: Quantity  # mmHg
    volume: Quantity  # ft³

    def draw(self, mass_flow: Quantity) -> Stream:
        """The stream that takes away `mass_flow` lb/h."""
        return vapour_stream(mass_flow / self.fractions.dot(MOLAR_MASS), self.fractions, self.temperature)

    def drive(self, downstream_pressure: Quantity) -> Quantity:
        """The root of the pressure drop, to which the mass flow through a restriction is proportional."""
        return jnp.sqrt(jnp.maximum(self.pressure - downstream_pressure, 0))


class Liquid(NamedTuple):
    fractions: Mix
    temperature: Quantity  # °C
    molar_volume: Quantity  # ft³/lbmol
    volume: Quantity  # ft³

    def draw(self, flow: Quantity) -> Stream:
        """The stream that takes away `flow` lbmol/h."""
        return Stream(
            flow, self.fractions * flow, flow * liquid_enthalpy(self.fractions).at(self.temperature)
        )


def gas_drum(holdup: Holdup, volume: float, guess: Quantity) -> Gas:
    total, fractions = sum(holdup.moles), holdup.moles.fractions()
    temperature = vapour_energy(fractions).temperature(holdup.energy / total, guess)
    return Gas(fractions, temperature, total * (temperature + KELVIN) * (GAS_CONSTANT / volume), volume)


def sump(holdup: Holdup, guess: Quantity) -> Liquid:
    total, fractions = sum(holdup.moles), holdup.moles.fractions()
    temperature = liquid_enthalpy(fractions).temperature(holdup.energy / total, guess)
    molar_volume = liquid_molar_volume(fractions, temperature)
    return Liquid(fractions, temperature, molar_volume, total * molar_volume)


def two_phase_drum(holdup: Holdup, volume: float, guess: Quantity) -> tuple[Liquid, Gas]:
    """Liquid under its vapour. The model counts neither the D to H in the vapour nor the vapour's energy."""
    liquid = sump(holdup._replace(moles=holdup.moles.heavy()), guess)
    gas_space = volume - liquid.volume
    light = holdup.moles.light() * (GAS_CONSTANT * (liquid.temperature + KELVIN) / gas_space)
    pressures = light + liquid.fractions * vapour_pressure(liquid.temperature)
    return liquid, Gas(pressures.fractions(), liquid.temperature, sum(pressures), gas_space)


def react(gas: Gas, g_activity: Quantity, h_activity: Quantity) -> tuple[Mix, Quantity]:
    """What the four reactions make (lbmol/h) and the heat that they release (MMBtu/h)."""
    pressure = gas.fractions * gas.pressure
    coldness = 1 / (1.987 * (gas.temperature + KELVIN))  # 1/RT, in mol/cal

    def arrhenius(log_factor: float, activation_energy: float) -> Quantity:
        return gas.volume * jnp.exp(log_factor - activation_energy * coldness)

    a_and_c = jnp.exp(1.1544 * jnp.log(pressure.a) + 0.3735 * jnp.log(pressure.c))
    a_and_c = jnp.where((pressure.a > 0) & (pressure.c > 0), a_and_c, 0)
    side_reaction = arrhenius(53.4060443, 60_000) * pressure.a

    to_g = g_activity * arrhenius(31.5859536, 40_000) * a_and_c * pressure.d
    to_h = h_activity * arrhenius(3.00094014, 20_000) * a_and_c * pressure.e
    e_to_f = side_reaction * pressure.e
    d_to_f = 0.767488334 * side_reaction * pressure.d
    made = (
        Mix(a=-1.0, c=-1.0, d=-1.0, g=1.0) * to_g
        + Mix(a=-1.0, c=-1.0, e=-1.0, h=1.0) * to_h
        + Mix(a=-1.0, e=-1.0, f=1.0) * e_to_f
        + Mix(d=-1.5, f=1.0) * d_to_f
    )
    return made, 0.06899381054 * to_g + 0.05 * to_h


def coil_conductance(liquid: Liquid, agitator: Quantity) -> Quantity:
    """Of the reactor's cooling coil, in MMBtu/(h °C)."""
    dry, covered = 78.0, 390.0  # ft³ of liquid
    wetted = jnp.clip((liquid.volume - dry) / (covered - dry), 0, 1)
    speed = agitator / 100
    return 0.85549 * wetted * (0.5 + 1.25 * speed - 0.5 * speed**2)


def condenser_conductance(vapour: Stream) -> Quantity:
    """In MMBtu/(h °C). It saturates with throughput."""
    load = (vapour.flow / 3528.73) ** 4
    return 0.404655 * load / (1 + load)


def coolant_warming(
    *, gallons_per_minute: Quantity, inlet: Quantity, outlet: Quantity, duty: Quantity, btu_per_degf: float
) -> Quantity:
    """How fast the water in an exchanger warms, in °C/h, when it takes up `duty` MMBtu/h."""
    flushed = 500.53 * gallons_per_minute * (inlet - outlet)
    return (flushed + duty * (BTU_PER_MMBTU / RANKINE_PER_KELVIN)) / btu_per_degf


def compress(suction: Gas, discharge_pressure: Quantity, bypass: Quantity) -> tuple[Stream, Quantity]:
    """The recycle stream, whose enthalpy includes the compressor's work, and that work in MMBtu/h."""
    rise = discharge_pressure - suction.pressure
    ratio = jnp.clip(discharge_pressure / suction.pressure, 1, 1.3)
    gross = 280_275 * (1 - (ratio**3 - 1) / 1.197)  # lb/h
    thermal_energy = 1.9872 * RANKINE_PER_KELVIN / BTU_PER_MMBTU * (suction.temperature + KELVIN)  # RT
    work = suction.draw(gross).flow * thermal_energy * rise / suction.pressure
    returned = 53.349 * bypass * jnp.sqrt(jnp.maximum(rise, 0))
    recycle = suction.draw(jnp.maximum(gross - returned, 1e-3))
    return recycle._replace(enthalpy=recycle.enthalpy + work), work


def overhead_shares(gas_flow: Quantity, liquid_flow: Quantity, temperature: Quantity) -> Mix:
    """The share of each component that leaves the stripper at the top."""
    volatility = jnp.where(
        temperature > 170, temperature - 120.262, 363.744 / (177 - temperature) - 2.22579488
    )
    volatility = jnp.where(temperature < 5.292, 0.1, volatility)
    factors = Mix(d=8.501, e=11.402, f=11.795, g=0.048, h=0.0242) * (volatility * gas_flow / liquid_flow)
    when_dry = Mix(d=0.9999, e=0.999, f=0.999, g=0.99, h=0.98)
    heavy = (
        jnp.where(liquid_flow > 0.1, factor / (1 + factor), dry)
        for factor, dry in zip(factors[3:], when_dry[3:], strict=True)
    )
    return Mix(0.995, 0.991, 0.99, *heavy)


def strip(gas: Stream, liquid: Stream, temperature: Quantity) -> Stream:
    """The stripper's overhead. The column splits its feeds at once, and the rest falls into the sump."""
    moles = (gas.moles + liquid.moles) * overhead_shares(gas.flow, liquid.flow, temperature)
    return Stream(sum(moles), moles, vapour_enthalpy(moles).at(temperature))

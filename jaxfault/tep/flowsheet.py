"""The plant as a whole: its streams, its balances and its valves (Downs and Vogel, 1993)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxfault.tep import units
from jaxfault.tep.components import Mix, Quantity
from jaxfault.tep.state import Holdup, Plant, Temperatures, Valves
from jaxfault.tep.units import Gas, Liquid, Stream

ATMOSPHERE = 760.0  # mmHg
SECONDS_PER_HOUR = 3600
NOTHING = Mix()
VALVE_LAG = Valves(8, 8, 6, 9, 7, 5, 5, 5, 120, 5, 5, 5)  # s


class Conditions(NamedTuple):
    """All that a fault can change in the balances, at its normal value. Temperatures are in °C."""

    a_in_ac_feed: Quantity = 0.485  # mole fraction
    b_in_ac_feed: Quantity = 0.005
    d_feed_temperature: Quantity = 45.0
    ac_feed_temperature: Quantity = 45.0
    reactor_coolant_inlet: Quantity = 35.0
    condenser_coolant_inlet: Quantity = 40.0
    # The rest are factors.
    g_activity: Quantity = 1.0
    h_activity: Quantity = 1.0
    steam_transfer: Quantity = 1.0
    coil_transfer: Quantity = 1.0
    condenser_transfer: Quantity = 1.0
    reactor_outlet: Quantity = 1.0
    a_supply: Quantity = 1.0
    ac_supply: Quantity = 1.0


class Flowsheet(NamedTuple):
    """The plant at one moment: what its instruments can see, and where it is heading."""

    mixer: Gas
    reactor_gas: Gas
    reactor_liquid: Liquid
    separator_gas: Gas
    separator_liquid: Liquid
    stripper: Liquid
    a_feed: Stream  # stream 1
    d_feed: Stream  # 2
    e_feed: Stream  # 3
    ac_feed: Stream  # 4
    reactor_feed: Stream  # 6
    recycle: Stream  # 8
    purge: Stream  # 9
    underflow: Stream  # 10
    product: Stream  # 11
    steam_duty: Quantity  # MMBtu/h
    compressor_work: Quantity  # MMBtu/h
    rates: Plant

    @property
    def temperatures(self) -> Temperatures:
        vessels = (self.reactor_liquid, self.separator_liquid, self.stripper, self.mixer)
        return Temperatures(*(vessel.temperature for vessel in vessels))


def evaluate(plant: Plant, guess: Temperatures, valve_targets: Valves, conditions: Conditions) -> Flowsheet:
    """Follow the material once round the plant."""
    valve = plant.valves
    mixer = units.gas_drum(plant.mixer, 5000.0, guess.mixer)
    reactor_liquid, reactor_gas = units.two_phase_drum(plant.reactor, 1300.0, guess.reactor)
    separator_liquid, separator_gas = units.two_phase_drum(plant.separator, 3500.0, guess.separator)
    stripper = units.sump(plant.stripper, guess.stripper)

    a_feed, d_feed, e_feed, ac_feed = _feeds(valve, conditions)

    # Reactor: gas comes from the mixer, and only vapour leaves.
    reactor_feed = mixer.draw(1937.6 * mixer.drive(reactor_gas.pressure))
    made, reaction_heat = units.react(reactor_gas, conditions.g_activity, conditions.h_activity)
    coil = units.coil_conductance(reactor_liquid, valve.agitator) * conditions.coil_transfer
    coil_duty = coil * (reactor_gas.temperature - plant.reactor_coolant)
    effluent = reactor_gas.draw(
        4574.21 * conditions.reactor_outlet * reactor_gas.drive(separator_gas.pressure)
    )

    # Condenser and separator: the vapour is purged or compressed back to the mixer.
    condenser = units.condenser_conductance(effluent) * conditions.condenser_transfer
    condenser_duty = condenser * (reactor_gas.temperature - plant.condenser_coolant)
    purge = separator_gas.draw(0.151169 * valve.purge * separator_gas.drive(ATMOSPHERE))
    recycle, compressor_work = units.compress(separator_gas, mixer.pressure, valve.bypass)
    underflow = separator_liquid.draw(_opened(valve.separator_underflow, 1500))

    # Stripper: the A/C feed drives the light components out of the product. Its steam is at 100 °C.
    overhead = units.strip(ac_feed, underflow, stripper.temperature)
    reboiler = _opened(valve.steam, 0.03) * conditions.steam_transfer
    steam_duty = reboiler * jnp.maximum(100 - stripper.temperature, 0)
    product = stripper.draw(_opened(valve.stripper_underflow, 1000))

    rates = Plant(
        reactor=_balance([reactor_feed], [effluent], heat=reaction_heat - coil_duty, made=made),
        # The separator pays for the compressor's work, which is unphysical but is the published model.
        separator=_balance([effluent], [recycle, purge, underflow], heat=-condenser_duty),
        stripper=_balance([ac_feed, underflow], [overhead, product], heat=steam_duty),
        mixer=_balance([a_feed, d_feed, e_feed, overhead, recycle], [reactor_feed]),
        reactor_coolant=units.coolant_warming(
            gallons_per_minute=_opened(valve.reactor_coolant, 1000),
            inlet=conditions.reactor_coolant_inlet,
            outlet=plant.reactor_coolant,
            duty=coil_duty,
            btu_per_degf=7060,
        ),
        condenser_coolant=units.coolant_warming(
            gallons_per_minute=_opened(valve.condenser_coolant, 1200),
            inlet=conditions.condenser_coolant_inlet,
            outlet=plant.condenser_coolant,
            duty=condenser_duty,
            btu_per_degf=11_138,
        ),
        valves=jax.tree.map(
            lambda target, now, lag: (target - now) * (SECONDS_PER_HOUR / lag),
            valve_targets,
            valve,
            VALVE_LAG,
        ),
    )
    vessels = (mixer, reactor_gas, reactor_liquid, separator_gas, separator_liquid, stripper)
    streams = (a_feed, d_feed, e_feed, ac_feed, reactor_feed, recycle, purge, underflow, product)
    return Flowsheet(*vessels, *streams, steam_duty, compressor_work, rates)


def evaluate_cold(plant: Plant, valve_targets: Valves, conditions: Conditions) -> Flowsheet:
    """`evaluate` without a good guess at the temperatures."""
    guess = Temperatures()
    for _ in range(5):
        sheet = evaluate(plant, guess, valve_targets, conditions)
        guess = sheet.temperatures
    return sheet


def _feeds(valve: Valves, conditions: Conditions) -> tuple[Stream, Stream, Stream, Stream]:
    a, b = conditions.a_in_ac_feed, conditions.b_in_ac_feed
    a_flow = _opened(valve.a_feed, 100) * conditions.a_supply
    ac_flow = _opened(valve.ac_feed, 1500) * conditions.ac_supply + 1e-10
    return (
        units.vapour_stream(a_flow, Mix(a=0.9999, b=0.0001), 45.0),
        units.vapour_stream(
            _opened(valve.d_feed, 400), Mix(b=0.0001, d=0.9999), conditions.d_feed_temperature
        ),
        units.vapour_stream(_opened(valve.e_feed, 400), Mix(e=0.9999, f=0.0001), 45.0),
        units.vapour_stream(ac_flow, Mix(a, b, 1 - a - b), conditions.ac_feed_temperature),
    )


def _opened(percent: Quantity, when_full: float) -> Quantity:
    return percent * (when_full / 100)


def _balance(
    inflows: list[Stream], outflows: list[Stream], heat: Quantity = 0.0, made: Mix = NOTHING
) -> Holdup:
    for stream in inflows:
        made, heat = made + stream.moles, heat + stream.enthalpy
    for stream in outflows:
        made, heat = made - stream.moles, heat - stream.enthalpy
    return Holdup(made, heat)

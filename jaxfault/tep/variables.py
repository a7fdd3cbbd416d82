"""What the plant's columns and faults are called, by the numbering of Downs and Vogel (1993)."""

from typing import NamedTuple

MEASUREMENTS = (
    "A feed (kscm/h)",
    "D feed (kg/h)",
    "E feed (kg/h)",
    "A/C feed (kscm/h)",
    "Recycle flow (kscm/h)",
    "Reactor feed (kscm/h)",
    "Reactor pressure (kPa gauge)",
    "Reactor level (%)",
    "Reactor temperature (°C)",
    "Purge flow (kscm/h)",
    "Separator temperature (°C)",
    "Separator level (%)",
    "Separator pressure (kPa gauge)",
    "Separator underflow (m³/h)",
    "Stripper level (%)",
    "Stripper pressure (kPa gauge)",
    "Stripper underflow (m³/h)",
    "Stripper temperature (°C)",
    "Steam flow (kg/h)",
    "Compressor power (kW)",
    "Reactor coolant outlet temperature (°C)",
    "Condenser coolant outlet temperature (°C)",
    *(f"{component} in reactor feed (mol %)" for component in "ABCDEF"),
    *(f"{component} in purge (mol %)" for component in "ABCDEFGH"),
    *(f"{component} in product (mol %)" for component in "DEFGH"),
)

COMMANDS = (
    "D feed valve (%)",
    "E feed valve (%)",
    "A feed valve (%)",
    "A/C feed valve (%)",
    "Compressor bypass valve (%)",
    "Purge valve (%)",
    "Separator underflow valve (%)",
    "Stripper underflow valve (%)",
    "Steam valve (%)",
    "Reactor coolant valve (%)",
    "Condenser coolant valve (%)",
    "Agitator speed (%)",
)

SENSORS: dict[str, str] = {
    **{f"xmeas_{number}": name for number, name in enumerate(MEASUREMENTS, 1)},
    **{f"xmv_{number}": name for number, name in enumerate(COMMANDS, 1)},
}

# What each control scheme records. The agitator is no part of the classic Braatz files.
COLUMNS = {"ricker": tuple(SENSORS), "braatz": tuple(SENSORS)[:-1]}
SAMPLES_PER_HOUR = 20

FAULTS: dict[int, str] = {
    0: "Normal operation",
    1: "Step in the A/C ratio of the A/C feed",
    2: "Step in the B content of the A/C feed",
    3: "Step in D feed temperature",
    4: "Step in reactor coolant inlet temperature",
    5: "Step in condenser coolant inlet temperature",
    6: "A feed lost",
    7: "A/C feed header pressure drops",
    8: "Random A/C feed composition",
    9: "Random D feed temperature",
    10: "Random A/C feed temperature",
    11: "Random reactor coolant inlet temperature",
    12: "Random condenser coolant inlet temperature",
    13: "Reaction kinetics drift",
    14: "Reactor coolant valve sticks",
    15: "Condenser coolant valve sticks",
    16: "Random steam heat transfer",
    17: "Reactor heat transfer falls in pulses",
    18: "Condenser heat transfer falls in pulses",
    19: "Bypass, underflow and steam valves stick",
    20: "Reactor outflow is restricted in pulses",
    21: "A/C feed valve is fixed",  # in the Braatz files only: it is not simulated
}
SIMULATED_FAULTS = range(21)


class OperatingPoint(NamedTuple):
    """The set points that Ricker's control can move. The defaults are mode 1."""

    production: float = 22.89  # m³/h of product
    product_g: float = 53.8  # mol % of G in it
    pressure: float = 2800.0  # kPa gauge in the reactor


LOWEST_POINT, HIGHEST_POINT = OperatingPoint(16, 40, 2600), OperatingPoint(25, 65, 2850)

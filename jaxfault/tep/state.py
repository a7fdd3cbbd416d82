"""What the plant remembers from one moment to the next, and the two operating points that it starts from."""

from typing import NamedTuple

from jaxfault.tep.components import Mix, Quantity


class Valves(NamedTuple):
    """A number for each manipulated variable, `xmv_1` to `xmv_12`."""

    d_feed: Quantity
    e_feed: Quantity
    a_feed: Quantity
    ac_feed: Quantity
    bypass: Quantity
    purge: Quantity
    separator_underflow: Quantity
    stripper_underflow: Quantity
    steam: Quantity
    reactor_coolant: Quantity
    condenser_coolant: Quantity
    agitator: Quantity


class Holdup(NamedTuple):
    moles: Mix  # lbmol
    energy: Quantity  # MMBtu


class Plant(NamedTuple):
    """The 50 states in their published order, or their rates of change per hour."""

    reactor: Holdup
    separator: Holdup
    stripper: Holdup
    mixer: Holdup
    reactor_coolant: Quantity  # °C at the outlet
    condenser_coolant: Quantity
    valves: Valves  # % open


class Temperatures(NamedTuple):
    """In °C. The energies imply them; they are kept as the next step's first guess."""

    reactor: Quantity = 100.0
    separator: Quantity = 100.0
    stripper: Quantity = 100.0
    mixer: Quantity = 100.0


# fmt: off
# The base case of Downs and Vogel (1993): 2705 kPa and 120.4 °C in the reactor.
BASE_CASE = Plant(
    reactor=Holdup(
        Mix(10.40491389, 4.363996017, 7.570059737, 0.4230042431,
            24.15513437, 2.942597645, 154.3770655, 159.186596),
        energy=2.808522723,
    ),
    separator=Holdup(
        Mix(63.75581199, 26.74026066, 46.38532432, 0.2464521543,
            15.20484404, 1.852266172, 52.44639459, 41.20394008),
        energy=0.569931776,
    ),
    stripper=Holdup(
        Mix(0.4306056376, 0.007990620078, 0.9056036089, 0.01605425822,
            0.7509759687, 0.08858285595, 48.27726193, 39.38459028),
        energy=0.3755297257,
    ),
    mixer=Holdup(
        Mix(107.7562698, 29.77250546, 88.32481135, 23.03929507,
            62.85848794, 5.546318688, 11.92244772, 5.555448243),
        energy=0.9218489762,
    ),
    reactor_coolant=94.59927549,
    condenser_coolant=77.29698353,
    valves=Valves(63.05263039, 53.97970677, 24.64355755, 61.30192144, 22.21, 40.06374673,
                  38.1003437, 46.53415582, 47.44573456, 41.10581288, 18.11349055, 50.0),
)

# A moment of Ricker's (1996) mode 1, from Bathelt, Ricker and Jelali (2015): 2800 kPa and 122.9 °C.
MODE_1 = Plant(
    reactor=Holdup(
        Mix(11.95217611, 7.950300221, 4.868453725, 0.2729728685,
            18.17095794, 6.075685761, 138.7724745, 136.1280597),
        energy=2.524050242,
    ),
    separator=Holdup(
        Mix(62.6271384, 41.65631284, 25.52230189, 0.1516851025,
            10.74615654, 3.593371217, 52.27908228, 41.11750352),
        energy=0.6488228318,
    ),
    stripper=Holdup(
        Mix(0.4247897249, 0.007882706367, 0.8933722049, 0.009602793856,
            0.5150685836, 0.1668171534, 48.1831229, 39.42052457),
        energy=0.3801532039,
    ),
    mixer=Holdup(
        Mix(113.6841585, 52.61173038, 66.66134632, 21.21216534,
            58.94196829, 14.33665913, 17.64909888, 8.512173265),
        energy=1.137989658,
    ),
    reactor_coolant=102.4800282,
    condenser_coolant=92.26253071,
    valves=Valves(62.80655946, 53.28602697, 26.66125401, 60.48480108, 0.0, 24.23468882,
                  37.20910277, 46.43089234, 0.0, 35.94458837, 12.20954788, 100.0),
)
# fmt: on

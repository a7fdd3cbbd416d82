"""The eight chemicals and the properties of their mixtures (Downs and Vogel, 1993).

Gases A, C, D and E react to the products G and H and the by-product F; B is inert.
The plant is balanced in hours, lbmol, lb, ft³, mmHg, MMBtu and °C. Only its instruments are metric.
"""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

Quantity = Float[Array, "*run"] | float

KELVIN = 273.15
RANKINE_PER_KELVIN = 1.8
GAS_CONSTANT = 998.9  # mmHg ft³/(lbmol K)
GAS_CONSTANT_MMBTU = 3.57696e-6  # MMBtu/(lbmol K); each equation has its own rounding of R


class Mix(NamedTuple):
    """A number for each component, with the arithmetic of a vector.

    Separate fields, not an array axis: every operation of the plant is then elementwise over runs,
    which is what vectorises, and an absent component costs nothing.
    """

    a: Quantity = 0.0
    b: Quantity = 0.0
    c: Quantity = 0.0
    d: Quantity = 0.0
    e: Quantity = 0.0
    f: Quantity = 0.0
    g: Quantity = 0.0
    h: Quantity = 0.0

    def __add__(self, other: Any) -> "Mix":
        return self._combine(operator.add, other)

    def __sub__(self, other: Any) -> "Mix":
        return self._combine(operator.sub, other)

    def __mul__(self, other: Any) -> "Mix":
        return self._combine(_product, other)

    def _combine(self, operation: Callable[[Quantity, Quantity], Quantity], other: Any) -> "Mix":
        return Mix(*map(operation, self, other if isinstance(other, Mix) else [other] * len(self)))

    def dot(self, weights: "Mix") -> Quantity:
        return sum(self * weights)

    def fractions(self) -> "Mix":
        return self * (1 / sum(self))

    def light(self) -> "Mix":
        """A, B and C, which never condense."""
        return Mix(*self[:3])

    def heavy(self) -> "Mix":
        """D to H, which follow Raoult's law."""
        return self._replace(a=0.0, b=0.0, c=0.0)


def _product(left: Quantity, right: Quantity) -> Quantity:
    # The compiler may not drop a product with zero, since the other factor could be infinite.
    return 0.0 if any(isinstance(x, float) and x == 0 for x in (left, right)) else left * right


MOLAR_MASS = Mix(2.0, 25.4, 28.0, 32.0, 46.0, 48.0, 62.0, 76.0)  # lb/lbmol
LATENT_HEAT = Mix(1e-6, 1e-6, 1e-6, 86.7e-6, 160e-6, 160e-6, 225e-6, 209e-6)  # MMBtu/lb at 0 °C
ANTOINE = {  # ln(mmHg) = first + second / (°C + third)
    "d": (15.92, -1444.0, 259.0),
    "e": (16.35, -2114.0, 265.5),
    "f": (16.35, -2114.0, 265.5),
    "g": (16.43, -2748.0, 232.9),
    "h": (17.21, -3318.0, 249.6),
}

# Quadratics in °C, constant term first.
LIQUID_DENSITY = (  # lb/ft³
    Mix(1.0, 1.0, 1.0, 23.3, 33.9, 32.8, 49.9, 50.5),
    Mix(d=-0.07, e=-0.0957, f=-0.0995, g=-0.0191, h=-0.0541),
    Mix(d=-2e-4, e=-1.52e-4, f=-2.33e-4, g=-4.25e-4, h=-1.5e-4),
)
LIQUID_HEAT_CAPACITY = (  # MMBtu/(lb °F)
    Mix(1e-6, 1e-6, 1e-6, 0.96e-6, 0.573e-6, 0.652e-6, 0.515e-6, 0.471e-6),
    Mix(d=8.7e-9, e=2.41e-9, f=2.18e-9, g=0.565e-9, h=0.87e-9),
    Mix(d=48.1e-12, e=18.2e-12, f=19.4e-12, g=3.82e-12, h=2.62e-12),
)
VAPOUR_HEAT_CAPACITY = (  # MMBtu/(lb °F)
    Mix(3.411e-6, 0.3799e-6, 0.2491e-6, 0.3567e-6, 0.3463e-6, 0.393e-6, 0.17e-6, 0.15e-6),
    Mix(0.718e-9, 1.08e-9, 0.0136e-9, 0.851e-9, 0.896e-9, 1.02e-9),
    Mix(0.6e-12, -0.398e-12, -0.0393e-12, -0.312e-12, -0.327e-12, -0.312e-12),
)


class EnergyCurve(NamedTuple):
    """The molar enthalpy or energy of a mixture, in MMBtu/lbmol: a cubic in °C."""

    constant: Quantity
    linear: Quantity
    square: Quantity
    cube: Quantity

    def at(self, temperature: Quantity) -> Quantity:
        return (
            (self.cube * temperature + self.square) * temperature + self.linear
        ) * temperature + self.constant

    def temperature(self, energy: Quantity, guess: Quantity) -> Quantity:
        """One Newton step towards the temperature of `energy`: enough from the last time step's answer."""
        slope = (3 * self.cube * guess + 2 * self.square) * guess + self.linear
        return guess - (self.at(guess) - energy) / slope


def _integrate(heat_capacity: tuple[Mix, ...], fractions: Mix, constant: Quantity) -> EnergyCurve:
    terms = (MOLAR_MASS * term * (RANKINE_PER_KELVIN / power) for power, term in enumerate(heat_capacity, 1))
    return EnergyCurve(constant, *map(fractions.dot, terms))


def liquid_enthalpy(fractions: Mix) -> EnergyCurve:
    return _integrate(LIQUID_HEAT_CAPACITY, fractions, 0.0)


def vapour_enthalpy(fractions: Mix) -> EnergyCurve:
    return _integrate(VAPOUR_HEAT_CAPACITY, fractions, fractions.dot(MOLAR_MASS * LATENT_HEAT))


def vapour_energy(fractions: Mix) -> EnergyCurve:
    """Enthalpy less RT."""
    enthalpy = vapour_enthalpy(fractions)
    return enthalpy._replace(
        constant=enthalpy.constant - GAS_CONSTANT_MMBTU * KELVIN, linear=enthalpy.linear - GAS_CONSTANT_MMBTU
    )


def liquid_molar_volume(fractions: Mix, temperature: Quantity) -> Quantity:
    """In ft³/lbmol."""
    constant, linear, square = LIQUID_DENSITY
    density = (square * temperature + linear) * temperature + constant
    return fractions.dot(Mix(*map(operator.truediv, MOLAR_MASS, density)))


def vapour_pressure(temperature: Quantity) -> Mix:
    """Of the pure components D to H, in mmHg."""
    return Mix(**{name: jnp.exp(a + b / (temperature + c)) for name, (a, b, c) in ANTOINE.items()})

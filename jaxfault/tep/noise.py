"""Random numbers that are a function of a run's key and a position, so no run disturbs another.

`jax.random` keeps the same promise, but a step needs only a few numbers, and this hash is a dozen
operations that fuse with the arithmetic around them.
"""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt32

Key = UInt32[Array, "2 run"]

CHANNELS = 64  # independent numbers at each time step


def _scramble(bits: UInt32[Array, "..."]) -> UInt32[Array, "..."]:
    """The finaliser of Appleby's MurmurHash3: each input bit flips half of the output bits."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


def uniform(key: Key, step: Int[Array, ""], channels: Sequence[int]) -> Float[Array, "channel run"]:
    """Uniform on (-1, 1), ends excluded."""
    position = step.astype(jnp.uint32) * CHANNELS + np.array(channels, np.uint32)[:, None]
    bits = _scramble(_scramble(_scramble(position) ^ key[:1]) + key[1:])
    return ((bits.astype(jnp.int32) >> 8).astype(jnp.float32) + 0.5) * 2.0**-23


def normal(key: Key, step: Int[Array, ""], channels: Sequence[int]) -> Float[Array, "channel run"]:
    """Standard normal."""
    return math.sqrt(2) * jax.lax.erf_inv(uniform(key, step, channels))

"""Random keys that are cheap to draw from, so that every network's dropout and noise are too.

Threefry's twenty rounds cost more than the layer that they mask, and a tenth of a second each to compile.
These keys hash each element's position with three multiplications. They work with all of `jax.random`.
"""

import math
from enum import IntEnum

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.random import define_prng_impl
from jaxtyping import Array, PRNGKeyArray, UInt32

from jaxfault.layers.fusion import stored

Words = UInt32[Array, "2"]


class Stream(IntEnum):
    INIT = 0
    SHUFFLE = 1
    STEP = 2
    MONTE_CARLO = 3


def scramble(x: UInt32[Array, "..."], offset: Array | int, salt: Array | int) -> UInt32[Array, "..."]:
    """A keyed permutation of 32-bit words: a golden-ratio step, then the finaliser of MurmurHash3."""
    x = (x + offset) * np.uint32(0x9E3779B1)
    x = (x ^ (x >> 16) ^ salt) * np.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
    return x ^ (x >> 16)


@jax.jit
def _fold_in(key: Words, data: Array) -> Words:
    first = scramble(data.astype(jnp.uint32), key[0], key[1])
    return stored(jnp.stack([first, scramble(key[1], first, key[0])]))


def _positions(shape: tuple[int, ...]) -> UInt32[Array, "..."]:
    return jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)


def _split(key: Words, shape: tuple[int, ...]) -> UInt32[Array, "... 2"]:
    # Counting down from the top keeps these keys apart from those that `fold_in` makes of small numbers.
    return jax.vmap(_fold_in, (None, 0))(key, ~_positions(shape).ravel()).reshape(*shape, 2)


def _random_bits(key: Words, width: int, shape: tuple[int, ...]) -> Array:
    if width == 64:
        return jax.lax.bitcast_convert_type(_random_bits(key, 32, (*shape, 2)), jnp.uint64)
    return scramble(_positions(shape), key[0], key[1]).astype(f"uint{width}")


HASHED = define_prng_impl(
    key_shape=(2,),
    seed=lambda seed: _fold_in(np.array([0x243F6A88, 0x13198A2E], np.uint32), seed),  # digits of pi
    split=_split,
    random_bits=_random_bits,
    fold_in=_fold_in,
    name="jaxfault_hashed",
    tag="hashed",
)


def seed_key(seed: Array | np.ndarray | int, stream: Stream, position: Array | int = 0) -> PRNGKeyArray:
    """A draw depends on the seed's number and the position alone: not on other seeds, nor on a restart."""
    return jax.random.fold_in(jax.random.fold_in(jax.random.key(seed, impl=HASHED), int(stream)), position)

"""Choosing and gathering windows inside compiled code."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxfault.data import Windows
from jaxfault.data.split.windows import FARTHEST
from jaxfault.models import Recipe
from jaxfault.models.front_end import Precomputed, precomputed
from jaxfault.models.normal_behaviour import LAGS
from jaxfault.training.optimizers import Plan
from jaxfault.training.random import scramble

FEISTEL_ROUNDS = 6
MOST_PRECOMPUTED = 250_000_000  # readings, since their departures take as much memory again


class DeviceData(NamedTuple):
    """All that training reads. It sits on each device once, however many seeds train there."""

    series: Float[Array, "row sensor"] | Precomputed
    labels: Int[Array, " row"]
    train: Int[Array, " row"]  # last rows, ordered by class, and padded so that all folds have one shape
    class_counts: Int[Array, " class"]
    plan: Plan


def training_ends(windows: Windows, recipe: Recipe) -> Int[np.ndarray, " window"]:
    return windows.strided(windows.train, recipe.hop)


def device_data(windows: Windows, ends: np.ndarray, series: Any, plan: Plan) -> tuple[Any, ...]:
    """The fields of `DeviceData`, still on the host."""
    labels = windows.labels[ends]
    counts = np.bincount(labels, minlength=len(windows.dataset.classes)).astype(np.int32)
    train = np.resize(ends[np.argsort(labels, kind="stable")], len(windows.labels))
    return series, windows.labels, train, counts, jax.tree.map(np.int32, plan)


def series_for(recipe: Recipe, series: np.ndarray, fitted: dict[str, Any]) -> Any:
    """The series, with its front end computed beforehand if the `fitted` constants allow that."""
    if "departures" not in fitted or recipe.window <= LAGS or series.size > MOST_PRECOMPUTED:
        return series
    return precomputed(series, fitted["departures"], recipe.knee, FARTHEST)


def gather(series: Any, ends: Array, length: int) -> Any:
    """Windows as `batch time sensor`, from a series of `row sensor` or from a `Precomputed` one."""

    def rows(source: Array, count: int, back: int) -> Array:
        return jax.vmap(lambda end: jax.lax.dynamic_slice_in_dim(source, end - back + 1, count))(ends)

    if isinstance(series, Precomputed):
        later = rows(series.departures, length - LAGS, length - LAGS)
        return Precomputed(rows(series.readings, LAGS, length).clip(-FARTHEST, FARTHEST), later)
    return rows(series, length, length).clip(-FARTHEST, FARTHEST)


def shuffled(key: PRNGKeyArray, places: Int[Array, " batch"], size: Array | int) -> Int[Array, " batch"]:
    """The entries at `places` of a random permutation of `size` numbers, without building the permutation.

    A Feistel network permutes a range of 4**k numbers; applying it again until a number falls below `size`
    permutes those. So a step costs the same for ten million windows as for a thousand, and keeps no state.
    """
    size = jnp.uint32(size)
    half = jnp.maximum(1, (33 - jax.lax.clz(size - 1)) // 2)
    salts = jax.random.bits(key, (FEISTEL_ROUNDS,), jnp.uint32)

    def encrypt(number: Array) -> Array:
        left, right = number >> half, number & ((1 << half) - 1)
        for salt in salts:
            left, right = right, left ^ (scramble(right, 0, salt) >> (32 - half))
        return (left << half) | right

    return jax.lax.while_loop(
        lambda number: (number >= size).any(),
        lambda number: jnp.where(number >= size, encrypt(number), number),
        encrypt(places.astype(jnp.uint32)),
    ).astype(jnp.int32)


def favouring_rare_classes(
    key: PRNGKeyArray, counts: Array, batch: int, power: float
) -> Int[Array, " batch"]:
    """Places in `DeviceData.train`, each drawn with a weight of its class's count to minus `power`."""
    class_key, window_key = jax.random.split(key)
    log_share = jnp.where(counts > 0, (1 - power) * jnp.log(counts), -jnp.inf)
    label = jax.random.categorical(class_key, log_share, shape=(batch,))
    return (jnp.cumsum(counts) - counts)[label] + jax.random.randint(window_key, (batch,), 0, counts[label])

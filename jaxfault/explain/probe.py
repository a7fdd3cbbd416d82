"""Running a function of one seed and one batch over all seeds and any number of windows."""

import time
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property, partial
from operator import itemgetter
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxfault.explain.inside import Inside, look_inside
from jaxfault.layers.fusion import on_cpu
from jaxfault.training.batches import gather
from jaxfault.training.forward import Batch, Variables
from jaxfault.training.placement import Placement
from jaxfault.training.progress import Progress

# Rows in a batch, over all its windows: a CPU wants them in its cache, and an accelerator wants filling.
CPU_ROWS, ACCELERATOR_ROWS = 1600, 25_600
LANES = 8  # a batch is a multiple of this, since it is the axis that a CPU vectorises


class Member(NamedTuple):
    """One seed's network with the data that it reads, inside compiled code."""

    network: nn.Module
    variables: Variables
    series: Float[Array, "row sensor"]
    length: int

    def windows(self, ends: Int[Array | np.ndarray, " batch"]) -> Batch:
        return gather(self.series, jnp.asarray(ends), self.length)

    def __call__(self, windows: Batch) -> Inside:
        return look_inside(self.network, self.variables, windows)


class Passes(Progress):
    """Work is counted in passes of one window through every seed."""

    def advance_untimed(self, work: float) -> None:
        """A first batch is mostly compiling, so the time to finish must not come from it."""
        if self.bar is None:
            self.done = work
            self.begin()
        else:
            self.bar.update(work)
            self.advanced = time.perf_counter()


class Probe:
    """All seeds of a network, on the devices. `variables` have a leading seed axis."""

    def __init__(self, network: nn.Module, variables: Variables, series: np.ndarray, length: int) -> None:
        self.network, self.variables, self.series, self.length = network, variables, series, length
        self.seeds = len(jax.tree.leaves(variables)[0])
        self.progress = Passes("", 0, show=False)
        # Devices that no seed needs take a part of each seed's windows.
        self._copies = max(jax.device_count() // self.seeds, 1)
        self._placement = Placement(self.seeds * self._copies)
        self._compiled: dict[tuple, Callable[..., Any]] = {}

    @cached_property
    def anatomy(self) -> Inside:
        """Which parts the network has, and their shapes, without running it."""
        return self.shapes_of(partial(look_inside, self.network))

    def shapes_of(self, function: Callable[[Variables, Batch], Any]) -> Any:
        windows = jax.ShapeDtypeStruct((LANES, self.length, self.series.shape[1]), jnp.float32)
        return jax.eval_shape(function, jax.tree.map(itemgetter(0), self.variables), windows)

    def batches(
        self, function: Callable[..., Any], items: Any, passes: float, **settings: Hashable
    ) -> Iterator[tuple[slice, Any]]:
        """`function(member, batch_of_items, **settings)`, a batch at a time, with its place in `items`.

        Items and results are arrays of `seed window ...`. A window costs `passes` through the network.
        """
        count = jax.tree.leaves(items)[0].shape[1]
        size = self._copies * self._batch_size(-(-count // self._copies))
        if (key := (function, *settings.items())) not in self._compiled:
            one_seed = partial(self._one_seed, partial(function, **settings))
            self._compiled[key] = self._placement.over_seeds(one_seed)
        variables, series = self._on_devices
        for start in range(0, count, size):
            done = min(size, count - start)
            batch = jax.tree.map(itemgetter(np.s_[:, np.arange(start, start + size) % count]), items)
            batch = _regrouped(batch, self._placement.seeds)
            results = self._compiled[key]((variables, self._placement.scatter(batch)), series)
            results = _regrouped(self._placement.collect(results), self.seeds)
            (self.progress.advance if start else self.progress.advance_untimed)(done * passes)
            yield slice(start, start + done), jax.tree.map(itemgetter(np.s_[:, :done]), results)

    @cached_property
    def _on_devices(self) -> tuple[Variables, Array]:
        variables = jax.tree.map(lambda x: np.repeat(x, self._copies, axis=0), self.variables)
        return self._placement.scatter(variables), self._placement.replicate(self.series)

    def _batch_size(self, count: int) -> int:
        """Batches of one size that waste little on padding."""
        most = max((CPU_ROWS if on_cpu() else ACCELERATOR_ROWS) // self.length // LANES, 1) * LANES
        batches = -(-count // most)
        return -(-count // (batches * LANES)) * LANES

    def _one_seed(self, function: Callable[..., Any], of_seed: tuple, series: Array) -> Any:
        variables, items = of_seed
        # Around the backward pass too. Lower precision would drown the small attributions.
        with jax.default_matmul_precision("float32"):
            return function(Member(self.network, variables, series, self.length), items)


def _regrouped(tree: Any, groups: int) -> Any:
    """Arrays of `group window ...`, with their windows cut into another number of groups."""
    return jax.tree.map(lambda x: x.reshape(groups, -1, *x.shape[2:]), tree)

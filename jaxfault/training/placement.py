"""The seed axis: how a function of one seed becomes one jitted call for all of them."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal, get_args

import jax
import numpy as np
import optax
import psutil
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxfault.errors import InputError, unknown_name
from jaxfault.layers.fusion import on_cpu, tuned_jit

Mapping = Literal["auto", "vmap", "loop"]
SEEDS, EVERYWHERE = PartitionSpec("seed"), PartitionSpec()


def check_mapping(mapping: str) -> None:
    if mapping not in get_args(Mapping):
        raise unknown_name("mapping", mapping, get_args(Mapping))


def free_memory(devices: list[Any]) -> int:
    """Bytes that each of these devices can still use. CPU devices share the machine's."""
    local = [device for device in devices if device.process_index == jax.process_index()]
    if stats := local[0].memory_stats():
        return stats["bytes_limit"] - stats["bytes_in_use"]
    return psutil.virtual_memory().available // len(local)


def agreed(value: Any) -> Any:
    """The first process's number. All must decide alike, or their calls would not pair up."""
    return (
        multihost_utils.broadcast_one_to_all(np.asarray(value)).item() if jax.process_count() > 1 else value
    )


def synchronise() -> None:
    """Wait for every process, so that each sees what the first has written."""
    agreed(0)


@jax.custom_batching.custom_vmap
def _most(count: jax.Array) -> jax.Array:
    return count


_most.def_vmap(lambda _size, _batched, count: (count.max(), False))


def repeat_if(active: Any, turns: jax.Array, body: Callable[[jax.Array, Any], Any], start: Any) -> Any:
    """A `fori_loop` that an inactive seed skips, or under `vmap` runs with the others and then discards.

    A `cond` under `vmap` would copy all that the loop reads, the data included, for each seed.
    """
    return optax.tree.where(active, jax.lax.fori_loop(0, _most(active * turns), body, start), start)


class Placement:
    """Seeds are shared out over the devices. Each device `vmap`s its share, or on a CPU takes it in turn."""

    def __init__(self, seeds: int, mapping: Mapping = "auto") -> None:
        devices = jax.devices()
        self.seeds, self.share = seeds, -(-seeds // len(devices))
        # A device that would hold only padding is left out, unless a process would then have nothing to run.
        self.devices = devices if jax.process_count() > 1 else devices[: -(-seeds // self.share)]
        self.mesh = Mesh(np.array(self.devices), ("seed",))
        # One seed's activations fit a CPU's cache and ten seeds' do not.
        self.vectorised = mapping == "vmap" or (mapping == "auto" and not on_cpu())

    def scatter(self, tree: Any) -> Any:
        """Put arrays with a leading seed axis on the devices. Padding is zero, so it is never `active`."""
        extra = self.share * len(self.devices) - self.seeds

        def pad(x: np.ndarray) -> np.ndarray:
            return np.concatenate([x, np.zeros((extra, *x.shape[1:]), x.dtype)])

        return self._put(jax.tree.map(pad, tree), SEEDS)

    def replicate(self, tree: Any) -> Any:
        """Give every device the same arrays. CPU devices share an aligned array's memory."""
        return self._put(tree, EVERYWHERE)

    def collect(self, tree: Any) -> Any:
        """NumPy arrays of every real seed, on every process."""
        if jax.process_count() > 1:
            tree = multihost_utils.process_allgather(tree, tiled=True)
        return jax.tree.map(lambda x: np.array(x)[: self.seeds], tree)

    def over_seeds(self, function: Callable[..., Any], *, donate: bool = False) -> Callable[..., Any]:
        """Turn `function(of_one_seed, *shared)` into a function of scattered seeds, compiled on first use."""
        compiled = None

        def call(*arguments: Any, while_compiling: Callable[[], None] = lambda: None) -> Any:
            nonlocal compiled
            compiled = compiled or self._fit_memory(function, arguments, donate, while_compiling)
            return compiled(*arguments)

        return call

    def mapped(self, function: Callable[..., Any], width: int) -> Callable[..., Any]:
        """`function` over all seeds, `width` of them at a time on each device."""

        def on_device(seeds: Any, shared: tuple) -> Any:
            def one(seed: Any) -> Any:
                return function(seed, *shared)

            if width == self.share and self.vectorised:
                return jax.vmap(one)(seeds)
            return jax.lax.map(one, seeds, batch_size=width if width > 1 else None)

        sharded = jax.shard_map(
            on_device, mesh=self.mesh, in_specs=(SEEDS, EVERYWHERE), out_specs=SEEDS, check_vma=False
        )
        return lambda seeds, *shared: sharded(seeds, shared)

    def _fit_memory(
        self, function: Callable[..., Any], arguments: tuple, donate: bool, meanwhile: Callable[[], None]
    ) -> Any:
        """Jit for as many seeds at a time as the memory holds."""
        width = self.share if self.vectorised else 1
        while True:
            jitted = tuned_jit(
                self.mapped(function, width),
                donate_argnums=(0,) if donate else (),
                out_shardings=NamedSharding(self.mesh, SEEDS),
            )
            with ThreadPoolExecutor(1) as beside:
                compiling = beside.submit(jitted.lower(*arguments).compile)
                meanwhile()
            needed = compiling.result().memory_analysis().temp_size_in_bytes
            free = free_memory(self.devices)
            share_that_fits = agreed(0.8 * free / max(needed, 1))
            if share_that_fits >= 1:
                return jitted
            if width == 1:
                raise InputError(
                    f"One seed needs {needed / 1e9:.1f} GB, and a device has {free / 1e9:.1f} GB free. "
                    "Use a smaller window, batch_size, network or mc_passes, in another folder."
                )
            width = max(1, int(width * share_that_fits))

    def _put(self, tree: Any, spec: PartitionSpec) -> Any:
        sharding = NamedSharding(self.mesh, spec)
        return jax.tree.map(lambda x: jax.make_array_from_callback(x.shape, sharding, x.__getitem__), tree)

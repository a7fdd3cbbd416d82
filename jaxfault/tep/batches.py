"""Runs in batches of one fixed shape, spread over the CPU devices.

The fixed shape means one compiled program for any number and length of runs, and the same bits for a run
whatever runs beside it.
"""

from collections.abc import Callable
from functools import cache, partial

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Float, Int, UInt32

from jaxfault.tep import closed_loop
from jaxfault.tep.braatz import BRAATZ
from jaxfault.tep.ricker import RICKER
from jaxfault.tep.variables import SENSORS

SCHEMES = {"ricker": RICKER, "braatz": BRAATZ}
RUNS_PER_DEVICE = 64  # enough to fill the vector units, few enough for the first-level cache
SAMPLES_PER_CALL = 40


@cache
def _mesh() -> Mesh:
    # A step is hundreds of tiny operations in sequence, which suits a CPU even where there is a GPU.
    try:
        devices = jax.local_devices(backend="cpu")
    except RuntimeError:  # JAX_PLATFORMS leaves the CPU out
        devices = jax.local_devices()
    return Mesh(np.array(devices), ("run",))


def batch_size() -> int:
    return RUNS_PER_DEVICE * _mesh().size


def _by_run(axes: int) -> PartitionSpec:
    return PartitionSpec(*[None] * (axes - 1), "run")


def _spread(array: np.ndarray) -> jax.Array:
    return jax.device_put(array, NamedSharding(_mesh(), _by_run(array.ndim)))


@cache
def _program(control: str) -> tuple[closed_loop.State, Callable]:
    """The state at time zero, and `take_samples` for all devices at once."""
    state = jax.tree.map(_spread, closed_loop.start(SCHEMES[control], batch_size()))
    state_specs = jax.tree.map(lambda array: _by_run(array.ndim), state)
    take_samples = jax.shard_map(
        partial(closed_loop.take_samples, SCHEMES[control]),
        mesh=_mesh(),
        in_specs=(closed_loop.Batch._make(map(_by_run, (2, 1, 1))), state_specs, PartitionSpec()),
        out_specs=(state_specs, (_by_run(3), _by_run(2))),
        check_vma=False,
    )
    return state, jax.jit(take_samples)


def run_batch(
    control: str,
    keys: UInt32[np.ndarray, "run 2"],
    faults: Int[np.ndarray, " run"],
    *,
    samples: int,
    normal_samples: int,
    on_samples: Callable[[int], object],
) -> list[Float[np.ndarray, "sample sensor"]]:
    """Simulate up to `batch_size()` runs. Each ends after `samples`, or with its last before a shutdown."""
    runs = len(faults)
    values = np.empty((runs, samples, len(SENSORS)), np.float32)
    lengths = np.zeros(runs, int)
    padded = np.arange(batch_size()) % runs
    settings = (
        keys[padded].T,
        faults[padded].astype(np.int32),
        np.full(len(padded), normal_samples, np.int32),
    )
    with jax.enable_x64(False):
        state, take_samples = _program(control)
        batch = closed_loop.Batch(*map(_spread, settings))
        for done in range(0, samples, SAMPLES_PER_CALL):
            state, (readings, running) = take_samples(batch, state, done + 1 + np.arange(SAMPLES_PER_CALL))
            wanted = min(SAMPLES_PER_CALL, samples - done)
            values[:, done : done + wanted] = np.asarray(readings)[:wanted, :, :runs].transpose(2, 0, 1)
            lengths += np.asarray(running)[:wanted, :runs].sum(axis=0)
            on_samples(runs * wanted)
    return [run[:length] for run, length in zip(values, lengths, strict=True)]

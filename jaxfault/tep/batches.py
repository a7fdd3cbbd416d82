"""Runs in batches of one fixed shape, a batch to each CPU core.

Every core runs the same compiled program, so a run has the same bits whatever runs beside it, and on any
number of cores. A program that is sharded over devices rounds differently from one that is not.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import jax
import numpy as np
from jaxtyping import Float, Int, UInt32
from joblib import cpu_count

from jaxfault.tep import closed_loop
from jaxfault.tep.braatz import BRAATZ
from jaxfault.tep.ricker import RICKER, aimed_at
from jaxfault.tep.variables import SENSORS, OperatingPoint

SCHEMES = {"ricker": RICKER, "braatz": BRAATZ}
RUNS_PER_CORE = 64  # enough to fill the vector units, few enough for the first-level cache
SAMPLES_PER_CALL = 40


def runs_at_once() -> int:
    return RUNS_PER_CORE * cpu_count(only_physical_cores=True)


def _device() -> jax.Device:
    # A step is hundreds of tiny operations in sequence, which suits a CPU even where there is a GPU.
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:  # JAX_PLATFORMS leaves the CPU out
        return jax.local_devices()[0]


def _batch(
    keys: UInt32[np.ndarray, "run 2"], faults: Int[np.ndarray, " run"], normal_samples: int
) -> closed_loop.Batch:
    padded = np.arange(RUNS_PER_CORE) % len(faults)
    onsets = np.full(RUNS_PER_CORE, normal_samples, np.int32)
    return closed_loop.Batch(
        *jax.device_put((keys[padded].T, faults[padded].astype(np.int32), onsets), _device())
    )


@cache
def _program(control: str) -> tuple[closed_loop.State, Callable]:
    """The state at time zero, and `take_samples` compiled."""
    with jax.enable_x64(False):
        state = jax.device_put(closed_loop.start(SCHEMES[control], RUNS_PER_CORE), _device())
        batch = _batch(np.zeros((1, 2), np.uint32), np.zeros(1, int), 0)
        take_samples = jax.jit(partial(closed_loop.take_samples, SCHEMES[control]))
        return state, take_samples.lower(batch, state, np.arange(SAMPLES_PER_CALL, dtype=np.int32)).compile()


def run_together(
    control: str,
    keys: UInt32[np.ndarray, "run 2"],
    faults: Int[np.ndarray, " run"],
    *,
    samples: int,
    normal_samples: int,
    point: OperatingPoint,
    on_samples: Callable[[int], object],
) -> list[Float[np.ndarray, "sample sensor"]]:
    """Simulate up to `runs_at_once()` runs. Each ends after `samples`, or with its last before a shutdown."""
    start, take_samples = _program(control)
    if control == "ricker":
        start = start._replace(controller=aimed_at(start.controller, point))
    values = np.empty((len(faults), samples, len(SENSORS)), np.float32)
    lengths = np.zeros(len(faults), int)
    shares = [slice(first, first + RUNS_PER_CORE) for first in range(0, len(faults), RUNS_PER_CORE)]

    def advance(
        done: int, share: slice, batch: closed_loop.Batch, state: closed_loop.State
    ) -> closed_loop.State:
        state, (readings, running) = take_samples(
            batch, state, done + 1 + np.arange(SAMPLES_PER_CALL, dtype=np.int32)
        )
        kept = values[share, done : done + SAMPLES_PER_CALL]
        runs, wanted, _ = kept.shape
        kept[:] = np.asarray(readings)[:wanted, :, :runs].transpose(2, 0, 1)
        lengths[share] += np.asarray(running)[:wanted, :runs].sum(axis=0)
        return state

    batches = [_batch(keys[share], faults[share], normal_samples) for share in shares]
    states = [start] * len(shares)
    with ThreadPoolExecutor(len(shares)) as cores:
        for done in range(0, samples, SAMPLES_PER_CALL):
            states = list(cores.map(partial(advance, done), shares, batches, states))
            on_samples(len(faults) * min(SAMPLES_PER_CALL, samples - done))
    return [run[:length] for run, length in zip(values, lengths, strict=True)]

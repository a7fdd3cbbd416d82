"""What is raced, and how it is timed."""

import multiprocessing
import os
import resource
import shutil
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from tempfile import TemporaryDirectory
from threading import BrokenBarrierError
from typing import Any, Literal, NamedTuple
from unittest.mock import patch

import numpy as np
from joblib import cpu_count

CLASSES = 21
ROWS = 21 * 800
MC_PASSES = 20
REPEATS = 3
HAS_GPU = shutil.which("nvidia-smi") is not None

# Does about this many batches for each of its seeds, waits for the device, and returns the number done.
Contender = Callable[[int], float]


@dataclass(frozen=True)
class Work:
    model: str
    task: Literal["train", "predict", "mc"] = "train"
    seeds: int = 10
    window: int = 20
    batch: int = 128
    sensors: int = 50
    precision: str = "float32"

    def readings(self) -> tuple[np.ndarray, np.ndarray]:
        """Made-up rows and labels: no model's cost depends on their values."""
        values = np.random.default_rng(0).normal(size=(ROWS, self.sensors)).astype(np.float32)
        return values, np.arange(ROWS) * CLASSES // ROWS


class Setup(NamedTuple):
    """One way of doing the work: a function from `Work` to a `Contender`, and how its processes start."""

    factory: str  # module:function, imported only in the process that races
    options: tuple[tuple[str, Any], ...] = ()
    process_per_core: bool = False
    environment: tuple[tuple[str, str], ...] = ()


class Timing(NamedTuple):
    milliseconds: float  # for one batch of one seed, when all the seeds are run
    setup_seconds: float  # imports, compilation and the first batch
    peak_gigabytes: float  # of main memory, over all processes


def cores() -> int:
    return cpu_count(only_physical_cores=True)


def _race(setup: Setup, work: Work, seconds: float, ready: Any, turn: Any, barrier: Any) -> Timing:
    began = time.perf_counter()
    module, function = setup.factory.split(":")
    run = getattr(import_module(module), function)(work, **dict(setup.options))
    run(1)
    setup_seconds = time.perf_counter() - began
    ready.wait()
    turn.wait()

    def timed(batches: int) -> tuple[float, float]:
        barrier.wait()  # processes that share the machine are timed while they all work
        began = time.perf_counter()
        done = run(batches)
        return time.perf_counter() - began, done

    batches = max(2, round(2 * seconds / REPEATS / timed(2)[0]))
    per_batch = statistics.median(
        elapsed / done for elapsed, done in (timed(batches) for _ in range(REPEATS))
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Timing(1e3 * per_batch, setup_seconds, peak / 1e9)


def _release(ready: Any, barrier: Any, job: Future) -> None:
    if job.exception():
        ready.abort()
        barrier.abort()


def measure(entries: Sequence[tuple[Setup, Work]], seconds: float) -> Iterator[Timing | BaseException]:
    """Set the entries up side by side, and then time them in turn. One that fails gives its error.

    Each has fresh processes, so that none inherits another's threads, memory, settings or compiled code.
    """
    spawn, started = multiprocessing.get_context("spawn"), []
    with spawn.Manager() as manager, ExitStack() as stack:
        for setup, work in entries:
            processes = min(cores(), work.seeds) if setup.process_per_core else 1
            share, cold = -(-work.seeds // processes), stack.enter_context(TemporaryDirectory())
            ready, turn, barrier = manager.Barrier(processes + 1), manager.Event(), manager.Barrier(processes)
            pool = stack.enter_context(ProcessPoolExecutor(processes, spawn))
            stack.callback(turn.set)  # or after another's failure, the pool would wait for ever
            with patch.dict(os.environ, setup.environment, JAXFAULT_CACHE=cold, TORCHINDUCTOR_CACHE_DIR=cold):
                arguments = setup, replace(work, seeds=share), seconds, ready, turn, barrier
                jobs = [pool.submit(_race, *arguments) for _ in range(processes)]
            for job in jobs:  # nobody must wait for one that has failed or crashed
                job.add_done_callback(partial(_release, ready, barrier))
            started.append((ready, turn, jobs, share / work.seeds))
        for ready, *_ in started:
            with suppress(BrokenBarrierError):  # its job holds the cause
                ready.wait()
        for _, turn, jobs, share_of_seeds in started:
            turn.set()
            if errors := [error for job in jobs if (error := job.exception())]:
                yield min(errors, key=lambda error: isinstance(error, BrokenBarrierError))
                continue
            milliseconds, setups, peaks = zip(*(job.result() for job in jobs), strict=True)
            # The process with the most seeds ends the job.
            yield Timing(statistics.mean(milliseconds) * share_of_seeds, max(setups), sum(peaks))

"""Simulated hours per CPU second, under each controller: `python -m benchmarks.simulator`."""

import os
import statistics
import tempfile
import time

from jaxfault import runtime
from jaxfault.tep import simulate

TARGET = 1000
REPEATS = 3


def timed(control: str, runs: int, hours: float) -> tuple[float, float, float]:
    """Hours delivered (none after a shutdown), CPU seconds of all threads, and seconds on the clock."""
    cpu, clock = time.process_time(), time.perf_counter()
    delivered = sum(run.times[-1] for run in simulate(control, runs=runs, hours=hours, onset=hours / 6))
    return delivered, time.process_time() - cpu, time.perf_counter() - clock


def main() -> None:
    runtime.configure()
    print(f"21 classes x 12 runs x 48 h, median of {REPEATS}; the target is {TARGET:,} h per CPU second")
    print(f"{'control':8} {'compile s':>10} {'h / CPU s':>10} {'h / s':>10}")
    for control in "ricker", "braatz":
        *_, compiling = timed(control, runs=1, hours=0.3)
        trials = [timed(control, runs=12, hours=48) for _ in range(REPEATS)]
        hours, cpu, clock = map(statistics.median, zip(*trials, strict=True))
        print(f"{control:8} {compiling:10.1f} {hours / cpu:10,.0f} {hours / clock:10,.0f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty_cache:  # so that compilation is really timed
        os.environ["JAXFAULT_CACHE"] = empty_cache
        main()

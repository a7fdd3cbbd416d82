"""Where a whole command's time goes: `python -m benchmarks.command [OPTIONS OF jaxfault sweep]`.

By default it times five epochs of the main job, after a first start has warmed the caches.
"""

import os
import subprocess
import sys
import tempfile
import time

DEFAULT = ["--model", "ctkan", "--seeds", "10", "--epochs", "5"]
STAGE = "JAXFAULT_BENCHMARK_STAGE"


def timed_sweep(stage: str, began: float) -> None:
    """Run the command with a stopwatch on every compiled call. A first call compiles, so it is left out."""
    import jax

    from jaxfault.cli import main
    from jaxfault.training.placement import Placement
    from jaxfault.training.progress import Progress

    over_seeds, begin, busy = Placement.over_seeds, Progress.begin, []

    def with_stopwatch(*arguments, **options):
        function, calls = over_seeds(*arguments, **options), []

        def call(*given, **more):
            start = time.time()
            result = jax.block_until_ready(function(*given, **more))
            busy.append((time.time() - start) * bool(calls))
            calls.append(start)
            return result

        return call

    def first_step(progress):
        print(f"{stage} caches: {time.time() - began:.1f} s to the first step", flush=True)
        if stage == "cold":
            sys.exit()
        begin(progress)

    Placement.over_seeds, Progress.begin = with_stopwatch, first_step
    main(["sweep", *sys.argv[1:]], standalone_mode=False)
    total = time.time() - began
    print(
        f"{sum(busy):.0f} of {total:.0f} s, or {sum(busy) / total:.0%}, in compiled training and evaluation"
    )


def main() -> None:
    began = time.time()
    subprocess.run([sys.executable, "-m", "jaxfault", "sweep", "--help"], check=True, capture_output=True)
    print(f"--help: {time.time() - began:.2f} s", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        for stage in ("cold", "warm"):
            environment = os.environ | {"JAXFAULT_CACHE": scratch, STAGE: f"{stage} {time.time()}"}
            options = [*(sys.argv[1:] or DEFAULT), "--out", f"{scratch}/{stage}"]
            subprocess.run(
                [sys.executable, "-m", "benchmarks.command", *options], env=environment, check=True
            )


if __name__ == "__main__":
    if STAGE in os.environ:
        stage, began = os.environ[STAGE].split()
        timed_sweep(stage, float(began))
    else:
        main()

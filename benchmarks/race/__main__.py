"""Time jaxfault and its rivals on the same work. It needs no files, and uses a GPU if there is one."""

import shutil
import sys
import tempfile
from dataclasses import replace

import click

from benchmarks.race.work import Setup, Timing, Work, cores, measure

JAX, TORCH = "benchmarks.race.in_jax", "benchmarks.race.in_torch"
# glibc otherwise returns large blocks to the system after every step, and faults them in again.
ALLOCATOR = (("MALLOC_MMAP_THRESHOLD_", str(2**31 - 1)), ("MALLOC_TRIM_THRESHOLD_", str(2**31 - 1)))
PER_CORE = (("tuned", True), ("threads", 1))
HAS_GPU = shutil.which("nvidia-smi") is not None

SETUPS = {
    "jaxfault": Setup(f"{JAX}:ours"),
    "torch-eager": Setup(f"{TORCH}:loop"),
    "torch-tuned": Setup(f"{TORCH}:loop", (("tuned", True),), False, ALLOCATOR),
    "torch-per-core": Setup(f"{TORCH}:loop", PER_CORE, True, ALLOCATOR),
    "torch-compile": Setup(f"{TORCH}:loop", (*PER_CORE, ("compiled", True)), not HAS_GPU, ALLOCATOR),
    "torch-func": Setup(f"{TORCH}:ensemble", (), False, ALLOCATOR),
    "flax": Setup(f"{JAX}:stock"),
    "flax-vmap": Setup(f"{JAX}:stock", (("vmapped", True),)),
    "flax-in-jaxfault": Setup(f"{JAX}:ours", (("stock_layers", True),)),
    "floor": Setup(f"{JAX}:floor"),
}

MODELS = [
    *(Work(name) for name in ("ctkan", "cnn1d", "bilstm", "transformer")),
    Work("sau-pga", window=50, batch=64, sensors=52),
]
SHAPES = {"seeds": (1, 3, 64), "window": (100,), "sensors": (8, 500), "batch": (32, 512)}
SUITES = {
    "train": MODELS,
    "predict": [replace(work, task="predict", batch=128) for work in MODELS],
    "mc": [replace(work, task="mc", batch=128) for work in (MODELS[0], MODELS[-1])],
    "own": [Work(name) for name in ("small-conv", "pooled-gru", "conv-2d", "transposed")],
    "shapes": [replace(work, **{axis: size}) for work in MODELS for axis in SHAPES for size in SHAPES[axis]],
}


def applies(name: str, work: Work) -> bool:
    if work in SUITES["own"]:
        return name in ("jaxfault", "flax", "flax-vmap")
    if name == "torch-func":
        return work.task == "train" and work.model not in ("bilstm", "sau-pga")
    if name.startswith("flax"):
        return work.task == "train" and work.model != "sau-pga"
    if name == "torch-per-core":
        return work.seeds > 1 and not HAS_GPU
    return name != "floor" or work.task != "mc"


def report(work: Work, timings: dict[str, Timing]) -> None:
    print(f"\n{work}\n{'':18}{'ms a batch':>11}{'x jaxfault':>12}{'set-up s':>10}{'peak GB':>9}")
    for name, (milliseconds, setup, peak) in timings.items():
        ratio = milliseconds / timings["jaxfault"].milliseconds
        print(f"{name:18}{milliseconds:11.2f}{ratio:12.2f}{setup:10.1f}{peak:9.2f}", flush=True)


@click.command(help=__doc__)
@click.option("--suite", "suites", type=click.Choice(list(SUITES)), multiple=True, default=["train"])
@click.option("--model", "models", type=click.Choice([work.model for work in MODELS]), multiple=True)
@click.option("--against", "rivals", type=click.Choice(list(SETUPS)), multiple=True, help="By default, all.")
@click.option("--seconds", default=6.0, help="How long to time each contender.")
def main(suites: tuple[str, ...], models: tuple[str, ...], rivals: tuple[str, ...], seconds: float) -> None:
    print(
        f"{cores()} cores{', and a GPU' * HAS_GPU}. A batch is one seed's; the time is the median of three."
    )
    for work in (work for suite in suites for work in SUITES[suite] if work.model in models or not models):
        timings = {}
        for name in dict.fromkeys(("jaxfault", *(rivals or SETUPS))):
            if applies(name, work):
                print(f"timing {name}", file=sys.stderr)
                with tempfile.TemporaryDirectory() as cold:  # so that set-up includes compiling
                    caches = (("JAXFAULT_CACHE", cold), ("TORCHINDUCTOR_CACHE_DIR", cold))
                    setup = SETUPS[name]._replace(environment=SETUPS[name].environment + caches)
                    timings[name] = measure(setup, work, seconds)
        report(work, timings)


if __name__ == "__main__":
    main()

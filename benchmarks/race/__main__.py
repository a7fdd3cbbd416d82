"""Time jaxfault and its rivals on the same work. It needs no files, and uses a GPU if there is one."""

import os
import shutil
from dataclasses import replace
from itertools import chain

import click

from benchmarks.race.work import Setup, Work, cores, measure

JAX, TORCH = "benchmarks.race.in_jax", "benchmarks.race.in_torch"
# glibc otherwise returns large blocks to the system after every step, and faults them in again.
ALLOCATOR = (("MALLOC_MMAP_THRESHOLD_", str(2**31 - 1)), ("MALLOC_TRIM_THRESHOLD_", str(2**31 - 1)))
PER_CORE = (("tuned", True), ("threads", 1))
HAS_GPU = shutil.which("nvidia-smi") is not None
PRECISIONS = ("float32", "tensorfloat32")
Names = tuple[str, ...]

SETUPS = {
    "jaxfault": Setup(f"{JAX}:ours"),
    "torch-eager": Setup(f"{TORCH}:loop"),
    "torch-tuned": Setup(f"{TORCH}:loop", (("tuned", True),), False, ALLOCATOR),
    "torch-per-core": Setup(f"{TORCH}:loop", PER_CORE, True, ALLOCATOR),
    "torch-compile": Setup(f"{TORCH}:loop", (*PER_CORE, ("compiled", True)), True, ALLOCATOR),
    "torch-graphs": Setup(f"{TORCH}:graphs"),
    "torch-compile-graphs": Setup(f"{TORCH}:graphs", (("compiled", True),)),
    "torch-func": Setup(f"{TORCH}:ensemble", (), False, ALLOCATOR),
    "flax": Setup(f"{JAX}:stock"),
    "flax-vmap": Setup(f"{JAX}:stock", (("vmapped", True),)),
    "flax-in-jaxfault": Setup(f"{JAX}:ours", (("stock_layers", True),)),
    "floor": Setup(f"{JAX}:floor"),
}

MODELS = [
    *(Work(name) for name in ("ctkan", "cnn1d", "bilstm", "transformer")),
    Work("sau-pga", window=50, batch=64, sensors=52),
    Work("departure", sensors=52),
]
SHAPES = {"seeds": (1, 3, 64), "window": (100,), "sensors": (8, 500), "batch": (32, 512)}
SUITES = {
    "train": MODELS,
    "predict": [replace(work, task="predict", batch=128) for work in MODELS],
    "mc": [replace(work, task="mc", batch=128) for work in MODELS if work.model in ("ctkan", "sau-pga")],
    "own": [Work(name) for name in ("small-conv", "pooled-gru", "conv-2d", "transposed")],
    "shapes": [replace(work, **{axis: size}) for work in MODELS for axis in SHAPES for size in SHAPES[axis]],
}


def applies(name: str, work: Work) -> bool:
    if work in SUITES["own"]:
        return name in ("jaxfault", "flax", "flax-vmap")
    if name == "torch-func":
        return work.task == "train" and work.model not in ("bilstm", "sau-pga")
    if name.startswith("flax"):
        return work.task == "train" and work.model not in ("sau-pga", "departure")
    if name.endswith("graphs"):
        return HAS_GPU
    if name == "torch-compile":
        return not HAS_GPU
    if name == "torch-per-core":
        return work.seeds > 1 and not HAS_GPU
    return name != "floor" or work.task != "mc"


@click.command(help=__doc__)
@click.option("--suite", "suites", type=click.Choice(list(SUITES)), multiple=True, default=["train"])
@click.option("--model", "models", type=click.Choice([work.model for work in MODELS]), multiple=True)
@click.option("--against", "rivals", type=click.Choice(list(SETUPS)), multiple=True, help="By default, all.")
@click.option("--precision", "precisions", type=click.Choice(PRECISIONS), multiple=True, default=["float32"])
@click.option("--seconds", default=6.0, help="How long to time each contender.")
@click.option("--together", default=1, help="Set up this many at a time, which lengthens their set-up times.")
def main(
    suites: Names, models: Names, rivals: Names, precisions: Names, seconds: float, together: int
) -> None:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # contenders share the GPU's memory
    entries = [
        (name, replace(work, precision=precision))
        for precision in precisions
        for work in chain(*(SUITES[suite] for suite in suites))
        for name in dict.fromkeys(("jaxfault", *(rivals or SETUPS)))
        if (work.model in models or not models) and applies(name, work)
    ]
    print(
        f"{cores()} cores{', and a GPU' * HAS_GPU}. A batch is one seed's; the time is the median of three."
    )
    for first in range(0, len(entries), together):
        heat = entries[first : first + together]
        timings = measure([(SETUPS[name], work) for name, work in heat], seconds)
        for (name, work), (milliseconds, setup, peak) in zip(heat, timings, strict=True):
            if name == "jaxfault":
                print(f"\n{work}\n{'':22}{'ms a batch':>11}{'x jaxfault':>12}{'set-up s':>10}{'peak GB':>9}")
                ours = milliseconds
            print(
                f"{name:22}{milliseconds:11.3f}{milliseconds / ours:12.2f}{setup:10.1f}{peak:9.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main()

"""The contenders, and the work that each can race on."""

from dataclasses import replace

from benchmarks.peers.fast_blas import tuned_environment
from benchmarks.race.work import HAS_GPU, Setup, Work

JAX, TORCH = "benchmarks.race.in_jax", "benchmarks.race.in_torch"
TUNED = tuple(tuned_environment().items())
PER_CORE = (("tuned", True), ("threads", 1))

SETUPS = {
    "jaxfault": Setup(f"{JAX}:ours"),
    "torch-eager": Setup(f"{TORCH}:loop"),
    "torch-tuned": Setup(f"{TORCH}:loop", (("tuned", True),), False, TUNED),
    "torch-per-core": Setup(f"{TORCH}:loop", PER_CORE, True, TUNED),
    "torch-compile": Setup(f"{TORCH}:loop", (*PER_CORE, ("compiled", True)), True, TUNED),
    "torch-graphs": Setup(f"{TORCH}:graphs"),
    "torch-compile-graphs": Setup(f"{TORCH}:graphs", (("compiled", True),)),
    "torch-func": Setup(f"{TORCH}:ensemble", (), False, TUNED),
    "flax": Setup(f"{JAX}:stock"),
    "flax-vmap": Setup(f"{JAX}:stock", (("vmapped", True),)),
    "flax-in-jaxfault": Setup(f"{JAX}:ours", (("stock_layers", True),)),
    "floor": Setup(f"{JAX}:floor"),
}

OURS = f"{JAX}:ours"
OVERLAPPING = (("xla_gpu_command_buffer_scheduling_mode", "CONCURRENT"),)
NO_LOOP_GRAPH = (("xla_gpu_enable_command_buffer", "FUSION,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL"),)
# Ways to speed our own step up, and the step without those that we use, each with the recipe's precision.
CANDIDATES = {
    "float32": (Setup(OURS), "float32"),
    "TF32": (Setup(OURS), "tensorfloat32"),
    "bfloat16 products": (Setup(OURS, (("products", "BF16_BF16_F32"),)), "auto"),
    "bfloat16 activations too": (Setup(OURS), "mixed"),
    "the same, with a flat optimiser state": (Setup(OURS, (("flat_optimizer", True),)), "mixed"),
    "the same, with overlapping kernels": (Setup(OURS, OVERLAPPING), "mixed"),
    "the same, without the loop as one graph": (Setup(OURS, NO_LOOP_GRAPH), "mixed"),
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

"""Control over which operations XLA fuses, and over how it compiles them."""

from collections.abc import Callable
from typing import Any

import jax

COMPILER_OPTIONS: dict[str, dict[str, Any]] = {
    # The first pass would remove the barriers of `stored` before fusion sees them. The second turns a tiny
    # loop into one kernel, by an emitter that fails on a barrier.
    "cpu": {"xla_disable_hlo_passes": "cse_barrier_expander,small-while-loop-hoisting"},
    "gpu": {
        # Trying out Triton kernels takes minutes of compiling, and gains less than that over a whole sweep.
        "xla_gpu_enable_triton_gemm": False,
        "xla_gpu_experimental_enable_fusion_autotuner": False,
        # Merging attention's three projections brings transposes that cost more than the products.
        "xla_gpu_dot_merger_threshold_mb": 0,
        # A whole loop is one CUDA graph, so no step waits for the host.
        "xla_gpu_enable_command_buffer": "FUSION,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,WHILE,CONDITIONAL",
    },
}


def on_cpu() -> bool:
    """Whether to trace the CPU's form of a layer. Every form gives the same values on every device."""
    return jax.default_backend() == "cpu"


def stored[Arrays](x: Arrays) -> Arrays:
    """Compute `x`, and its gradient, once and keep it in memory.

    Left alone, XLA's CPU compiler copies a chain of elementwise operations into each of its readers, and
    the longer loops no longer vectorise. On an accelerator fusion is a gain, so this does nothing there.
    """
    return jax.lax.optimization_barrier(x) if on_cpu() else x


def tuned_jit(function: Callable[..., Any], **options: Any) -> Any:
    """`jax.jit` for an outermost function that calls these layers. A plain `jit` is right, but slower."""
    return jax.jit(function, compiler_options=COMPILER_OPTIONS.get(jax.default_backend()), **options)

"""The precision of matrix products, which depends on the recipe and on the device."""

import jax

from jaxfault.models.recipe import BY_DEVICE, Recipe

FIRST_WITH_TF32 = 8.0  # NVIDIA's compute capability, from the A100 on, which brought bfloat16 too


def training_precision(recipe: Recipe) -> str:
    """JAX's name for the precision of a training step's products on this device."""
    if recipe.precision not in BY_DEVICE:
        return recipe.precision
    on_tpu = jax.default_backend() == "tpu"
    if recipe.precision == "mixed" and recipe.front_end == "none" and (on_tpu or has_tf32()):
        return "bfloat16"
    if on_tpu:
        return "default"  # products of bfloat16 inputs, summed in float32
    return "tensorfloat32" if has_tf32() else "float32"


def precision_used(recipe: Recipe) -> str:
    """What this device makes of the recipe's precision, for the record."""
    precision = training_precision(recipe)
    if precision == "tensorfloat32" and not has_tf32():
        return "three-pass bfloat16 products" if jax.default_backend() == "tpu" else "float32"
    return "bfloat16 products" if precision == "default" else precision


def has_tf32() -> bool:
    device = jax.local_devices()[0]
    is_nvidia = "cuda" in device.client.platform_version.lower()
    return is_nvidia and float(device.compute_capability) >= FIRST_WITH_TF32

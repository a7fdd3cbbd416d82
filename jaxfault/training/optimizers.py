"""The length of a run, its learning rate and its optimiser."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
import optax

from jaxfault.errors import InputError
from jaxfault.models import Recipe

MOST_STEPS = 2**31 - 1  # they are counted in int32


@dataclass(frozen=True)
class Plan:
    """A recipe, counted out in steps for a training set of some size."""

    batch_size: int
    steps_per_epoch: int  # the last batch is filled up from the start of the same shuffle
    steps: int
    checks: tuple[int, ...]  # the steps after which every seed is validated


def make_plan(recipe: Recipe, windows: int) -> Plan:
    batch_size = min(recipe.batch_size, windows)
    steps_per_epoch = -(-windows // batch_size)
    steps = recipe.steps or recipe.epochs * steps_per_epoch
    if steps > MOST_STEPS:
        raise InputError(f"{steps:,} steps are more than the limit of {MOST_STEPS:,}. Use fewer epochs.")
    checks = min(recipe.checks, steps) if recipe.steps else recipe.epochs
    return Plan(batch_size, steps_per_epoch, steps, tuple(steps * (i + 1) // checks for i in range(checks)))


def make_schedule(recipe: Recipe, steps: int) -> optax.Schedule:
    """A linear warm-up, then a cosine down to zero."""
    peak, warmup = recipe.learning_rate, int(recipe.warmup * steps)
    # The first step is not spent at a rate of zero.
    smooth = optax.warmup_cosine_decay_schedule(peak / (warmup + 1), peak, warmup, steps)
    if recipe.schedule == "cosine":
        return smooth
    starts = (steps * np.arange(recipe.epochs, dtype=np.int64) // recipe.epochs).astype(np.int32)

    def epoch_start(step: Any) -> Any:
        return jnp.max(starts * (starts <= step), initial=warmup)

    return lambda step: smooth(jnp.minimum(step, epoch_start(step)))


def make_optimizer(recipe: Recipe, steps: int) -> optax.GradientTransformation:
    decay, moments = optax.add_decayed_weights(recipe.weight_decay), optax.scale_by_adam()
    # torch.optim.Adam adds the decay to the gradient before the moments, and AdamW after them.
    inner = (decay, moments) if recipe.optimizer == "adam" else (moments, decay)
    rate = optax.scale_by_learning_rate(make_schedule(recipe, steps))
    return optax.chain(optax.clip_by_global_norm(recipe.clip_norm), *inner, rate)

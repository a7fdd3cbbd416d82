"""The length of a run, its learning rate and its optimiser."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Int

from jaxfault.errors import InputError
from jaxfault.models import Recipe

MOST_STEPS = 2**31 - 1  # they are counted in int32


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Plan:
    """A recipe, counted out in steps for a training set of some size.

    Compiled code takes it as an argument, so that folds of different sizes share one program.
    """

    batch_size: int = field(metadata={"static": True})
    steps_per_epoch: int  # the last batch is filled up from the start of the same shuffle
    steps: int
    checks: Int[np.ndarray, " check"]  # the steps after which every seed is validated
    epoch_starts: Int[np.ndarray, " epoch"]  # of the schedule, which is rescaled to the steps


def make_plan(recipe: Recipe, windows: int) -> Plan:
    batch_size = min(recipe.batch_size, windows)
    steps_per_epoch = -(-windows // batch_size)
    steps = recipe.steps or recipe.epochs * steps_per_epoch
    if steps > MOST_STEPS:
        raise InputError(f"{steps:,} steps are more than the limit of {MOST_STEPS:,}. Use fewer epochs.")

    def edges(parts: int) -> np.ndarray:
        return (steps * np.arange(parts + 1, dtype=np.int64) // parts).astype(np.int32)

    checks = min(recipe.checks, steps) if recipe.steps else recipe.epochs
    return Plan(batch_size, steps_per_epoch, steps, edges(checks)[1:], edges(recipe.epochs)[:-1])


def make_schedule(recipe: Recipe, plan: Plan) -> optax.Schedule:
    """A linear warm-up, then a cosine down to zero. Optax's own schedules take no traced lengths."""

    def rate(step: Any) -> Any:
        warmup = jnp.floor(recipe.warmup * plan.steps)
        if recipe.schedule == "epoch-cosine":
            epoch_start = jnp.max(plan.epoch_starts * (plan.epoch_starts <= step))
            step = jnp.minimum(step, jnp.maximum(epoch_start, warmup))
        rising = (step + 1) / (warmup + 1)  # the first step is not spent at a rate of zero
        falling = (1 + jnp.cos(jnp.pi * jnp.minimum((step - warmup) / (plan.steps - warmup), 1))) / 2
        return recipe.learning_rate * jnp.where(step < warmup, rising, falling)

    return rate


def make_optimizer(recipe: Recipe, plan: Plan) -> optax.GradientTransformation:
    decay, moments = optax.add_decayed_weights(recipe.weight_decay), optax.scale_by_adam()
    # torch.optim.Adam adds the decay to the gradient before the moments, and AdamW after them.
    inner = (decay, moments) if recipe.optimizer == "adam" else (moments, decay)
    rate = optax.scale_by_learning_rate(make_schedule(recipe, plan))
    return optax.chain(optax.clip_by_global_norm(recipe.clip_norm), *inner, rate)

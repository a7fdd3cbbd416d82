"""Everything that happens to one seed. Nothing here knows that there are others."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxfault.layers.dropout import acts
from jaxfault.layers.fusion import stored
from jaxfault.models import Outputs, Recipe
from jaxfault.training.batches import DeviceData, favouring_rare_classes, gather, shuffled
from jaxfault.training.forward import Batch, Variables, forward, initial_variables
from jaxfault.training.losses import training_loss
from jaxfault.training.optimizers import Plan, make_optimizer
from jaxfault.training.placement import repeat_if
from jaxfault.training.precision import training_precision
from jaxfault.training.random import Stream, seed_key

HISTORY = ("train_loss", "validation_loss", "validation_macro_f1")
BLOCK = 32  # steps whose windows are drawn at once, since a draw is many tiny kernels


class Learner(NamedTuple):
    """What changes at every step."""

    step: Int[Array, ""]
    variables: Variables
    opt_state: optax.OptState
    loss_sum: Float[Array, ""]  # since the last check


class SeedState(NamedTuple):
    """All that resuming needs."""

    seed: Int[Array, ""]
    learner: Learner
    active: Bool[Array, ""]
    diverged: Bool[Array, ""]
    best: Variables
    best_score: Float[Array, ""]
    best_check: Int[Array, ""]
    history: Float[Array, "check column"]  # the columns of `HISTORY`, and zeros for checks not reached
    traced: dict[str, Any]  # the hyperparameters that are values here, and not constants of the program


@dataclass(frozen=True)
class Trainer:
    """Pure functions of one seed's state."""

    network: nn.Module
    recipe: Recipe
    plan: Plan
    normal: int | None

    @cached_property
    def optimizer(self) -> optax.GradientTransformation:
        return make_optimizer(self.recipe, self.plan)

    def start(self, seed: Array, traced: dict[str, Any], example: Batch, fitted: Variables) -> SeedState:
        variables = initial_variables(self.network, seed_key(seed, Stream.INIT), example)
        variables.pop("losses", None)
        if fitted:
            variables["fitted"] = fitted
        zero = jnp.zeros((), jnp.int32)
        return SeedState(
            seed=seed,
            learner=Learner(
                zero, variables, self.optimizer.init(variables["params"]), jnp.zeros((), jnp.float32)
            ),
            active=jnp.array(True),
            diverged=jnp.array(False),
            best=variables,
            best_score=jnp.array(-jnp.inf, jnp.float32),
            best_check=zero,
            history=jnp.zeros((len(self.plan.checks), len(HISTORY)), jnp.float32),
            traced=traced,
        )

    def advance(self, state: SeedState, data: DeviceData, steps: Array) -> SeedState:
        """Take `steps` steps, unless the seed has stopped. Any number of them runs the same compiled loop."""

        def block(index: Array, learner: Learner) -> Learner:
            ends = jax.vmap(self.draw, (0, None, None))(learner.step + jnp.arange(BLOCK), state.seed, data)
            count = jnp.minimum(BLOCK, steps - index * BLOCK)
            return jax.lax.fori_loop(0, count, lambda i, x: self.step(x, state.seed, data, ends[i]), learner)

        return state._replace(learner=repeat_if(state.active, -(-steps // BLOCK), block, state.learner))

    def step_if(self, state: SeedState, data: DeviceData, wanted: Array) -> SeedState:
        """One step or none, with neither a loop nor a branch."""
        after = self.step(state.learner, state.seed, data, self.draw(state.learner.step, state.seed, data))
        return state._replace(learner=optax.tree.where(state.active & wanted, after, state.learner))

    def draw(self, step: Array, seed: Array, data: DeviceData) -> Int[Array, " batch"]:
        """The last rows of the windows that a step learns from."""
        batch, size = self.plan.batch_size, data.class_counts.sum()
        if acts(self.recipe.sampler_power):
            key = _step_keys(seed, step)[0]
            return data.train[
                favouring_rare_classes(key, data.class_counts, batch, self.recipe.sampler_power)
            ]
        epoch, within = jnp.divmod(step, self.plan.steps_per_epoch)
        places = (within * batch + jnp.arange(batch)) % size
        return data.train[shuffled(seed_key(seed, Stream.SHUFFLE, epoch), places, size)]

    def step(self, learner: Learner, seed: Array, data: DeviceData, ends: Int[Array, " batch"]) -> Learner:
        _, noise_key, network_key = _step_keys(seed, learner.step)
        windows = gather(data.series, ends, self.recipe.window)
        if acts(self.recipe.input_noise):
            windows = jax.lax.cond(
                learner.step < self.recipe.noise_until * self.plan.steps,
                lambda x: x + self.recipe.input_noise * jax.random.normal(noise_key, x.shape),
                lambda x: x,
                windows,
            )
        return self.learn(learner, stored(windows), data.labels[ends], data.class_counts, network_key)

    def learn(
        self, learner: Learner, windows: Batch, labels: Array, class_counts: Array, key: PRNGKeyArray
    ) -> Learner:
        """One update on one batch."""
        sensor_key, dropout_key = jax.random.split(key)
        precision = training_precision(self.recipe)

        def loss_of(params: Any) -> tuple[Array, Variables]:
            def one_pass(key: PRNGKeyArray) -> tuple[Outputs, Variables]:
                variables, rngs = (
                    learner.variables | {"params": params},
                    {"dropout": key, "sensors": sensor_key},
                )
                return forward(self.network, variables, windows, precision, rngs, True)

            if acts(self.recipe.variance_penalty):
                outputs, moved = jax.vmap(one_pass)(jax.random.split(dropout_key))
            else:
                outputs, moved = jax.tree.map(lambda x: x[None], one_pass(dropout_key))
            loss = training_loss(outputs, labels, class_counts, self.normal, self.recipe)
            loss += sum(term.mean() for term in jax.tree.leaves(moved.pop("losses", {})))
            return loss, jax.tree.map(lambda x: x[0], moved)

        params = learner.variables["params"]
        # Hand-written backward passes are traced here, after `forward` has left its own such block.
        with jax.default_matmul_precision(precision):
            (loss, moved), gradients = jax.value_and_grad(loss_of, has_aux=True)(params)
        updates, opt_state = self.optimizer.update(gradients, learner.opt_state, params)
        variables = learner.variables | moved | {"params": optax.apply_updates(params, updates)}
        return Learner(learner.step + 1, variables, opt_state, learner.loss_sum + loss)

    def judge(self, state: SeedState, loss: Array, macro_f1: Array) -> SeedState:
        """Take in a validation loss and macro-F1: keep the best weights, and stop if it is time to."""
        learner, patience = state.learner, self.recipe.patience
        check = jnp.sum(self.plan.checks < learner.step, dtype=jnp.int32)
        steps = jnp.diff(self.plan.checks, prepend=0)[check]
        diverged = ~jnp.isfinite(learner.loss_sum + loss)
        score = macro_f1 if self.recipe.monitor == "macro_f1" else -loss
        better = ~diverged & (score > state.best_score)
        best_check = jnp.where(better, check, state.best_check)
        row = jnp.stack([learner.loss_sum / steps, loss, macro_f1]).astype(jnp.float32)
        after = state._replace(
            learner=learner._replace(loss_sum=jnp.zeros_like(learner.loss_sum)),
            active=~diverged & (check - best_check < (patience or jnp.inf)),
            diverged=diverged,
            best=optax.tree.where(better, learner.variables, state.best),
            best_score=jnp.where(better, score, state.best_score),
            best_check=best_check,
            history=state.history.at[check].set(row),
        )
        return optax.tree.where(state.active, after, state)


def _step_keys(seed: Array, step: Array) -> PRNGKeyArray:
    """For drawing windows, for their noise and for the network."""
    return jax.random.split(seed_key(seed, Stream.STEP, step), 3)

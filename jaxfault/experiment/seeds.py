"""Bringing one model's seeds to their end: training them, resuming them, or borrowing their weights."""

import time
from collections.abc import Callable
from contextlib import closing
from operator import itemgetter
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict

from jaxfault.experiment.ledger import Ledger
from jaxfault.experiment.predictions import Trained, predict_and_save
from jaxfault.experiment.reopen import stacked_variables
from jaxfault.results.folder import SweepFolder
from jaxfault.training.forward import Variables
from jaxfault.training.loop import SeedGroup
from jaxfault.training.placement import synchronise
from jaxfault.training.precision import precision_used
from jaxfault.training.prediction import Member
from jaxfault.training.progress import Progress
from jaxfault.training.step import HISTORY, SeedState

MOST_AT_ONCE = 64  # seeds whose states are held together, unless there are more devices than that

Tell = Callable[[str], None] | None


def pending_groups(folder: SweepFolder, model: str, seeds: list[int]) -> list[list[int]]:
    """The seeds still to train. Those that share a checkpoint go on together."""
    missing = set(seeds) - set(folder.seeds(model))
    begun = [
        group for group in folder.unfinished_groups(model) if missing & set(group) or set(group) <= set(seeds)
    ]
    fresh, size = sorted(missing.difference(*begun)), max(MOST_AT_ONCE, jax.device_count())
    return begun + [fresh[start : start + size] for start in range(0, len(fresh), size)]


def train_group(group: SeedGroup, fitted: Variables, ledger: Ledger, tell: Tell) -> None:
    model, seeds, precision = group.model, group.seeds.tolist(), precision_used(group.recipe)
    place = ledger.folder.group(model.name, seeds)
    if jax.process_index() == 0:
        place.begin(precision)
    synchronise()
    step, state = group.restore(place.path, fitted)
    params = sum(leaf[0].size for leaf in jax.tree.leaves(state.best["params"]))
    if tell:
        resuming = f", resuming at step {step:,}" if step else ""
        size = f"{params:,} parameters, {len(seeds)} seeds, {group.plan.steps:,} steps in {precision}"
        tell(f"{model.name}: {size}{resuming}")

    total = group.cost_from(0) + group.cost(0, len(group.validation) + len(ledger.truth.at))
    advice = "Ctrl-C stops it and the same command resumes it." + (
        "" if model.recipe.steps else " For a first look in minutes, add --quick."
    )
    done = group.cost_from(0) - group.cost_from(step)
    with closing(Progress(model.name, total, done, show=bool(tell), advice=advice)) as progress:
        steps_before = state.learner.step.sum()
        state, seconds = group.train(step, state, place.path, progress)
        # After a resume, the steps of earlier commands are taken to have cost what these did.
        seconds_a_step = seconds / (int(state.learner.step.sum() - steps_before) or np.nan)
        each = (jax.tree.map(itemgetter(i), state) for i in range(len(seeds)))
        trained = [_trained(own, group, params, place.precisions(), seconds_a_step) for own in each]
        members = group.placement.scatter(Member(state.seed, state.best, ~state.diverged, state.traced))
        began, blending = time.perf_counter(), group.blending(members, fitted) if model.blends else None
        for i, seed in enumerate(trained):
            if blending:
                seed.weights |= flatten_dict({"fitted": blending.variables(i)}, sep="/")
                seed.facts["train_seconds"] += (time.perf_counter() - began) / len(seeds)
        predict_and_save(group, members, trained, ledger, progress, blending)
    if jax.process_index() == 0:
        place.end()


def borrow_group(group: SeedGroup, source: str, ledger: Ledger, tell: Tell) -> None:
    """Evaluate a model with the weights and temperatures of the finished model `source`."""
    model, seeds, trained = group.model, group.seeds.tolist(), []
    for seed in seeds:
        metrics = ledger.folder.result(source, seed)["metrics"]
        facts = {name: metrics.get(name) for name in ("params", "steps", "best_step", "train_seconds")}
        weights = ledger.folder.weights(source, seed)
        trained.append(
            Trained(seed, weights, metrics["status"] != "ok", facts, {}, metrics.get("temperature"))
        )
    variables = stacked_variables([seed.weights for seed in trained])
    members = group.placement.scatter(
        Member(group.seeds, variables, np.array([not seed.diverged for seed in trained]), group.traced)
    )
    total = group.cost(0, len(group.validation) + len(ledger.truth.at))
    with closing(Progress(model.name, total, show=bool(tell))) as progress:
        group.compile_prediction(members, model.recipe.mc_passes)
        progress.begin()
        predict_and_save(group, members, trained, ledger, progress)


def _trained(
    state: SeedState, group: SeedGroup, params: int, precisions: list[str], seconds_a_step: float
) -> Trained:
    plan, steps = group.plan, int(state.learner.step)
    history = [
        {"step": step, "epoch": step / plan.steps_per_epoch} | dict(zip(HISTORY, row.tolist(), strict=True))
        for step, row in zip(plan.checks.tolist(), state.history, strict=True)
        if step <= steps
    ]
    facts: dict[str, Any] = {
        "params": params,
        "steps": steps,
        "best_step": int(plan.checks[state.best_check]),
    }
    facts["train_seconds"] = float(steps * seconds_a_step)
    weights, record = flatten_dict(state.best, sep="/"), {"history": history, "trained_in": precisions}
    return Trained(int(state.seed), weights, bool(state.diverged), facts, record)

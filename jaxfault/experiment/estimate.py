"""A dry run: a study's configurations, and how long each would take here."""

import time
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxfault.experiment.classic import ClassicFit
from jaxfault.experiment.preparation import Preparation
from jaxfault.experiment.seeds import MOST_AT_ONCE, pending_groups
from jaxfault.experiment.study import Study, read_study
from jaxfault.models import Model
from jaxfault.progress import say
from jaxfault.results.predictions import make_truth
from jaxfault.training.batches import training_ends
from jaxfault.training.loop import SeedGroup
from jaxfault.training.optimizers import make_plan
from jaxfault.training.placement import Mapping, check_mapping
from jaxfault.training.prediction import Member

TRIAL_SECONDS = 0.5


def dry_run(
    study: Study | str | Path, *, mapping: Mapping = "auto", progress: bool = True, **changes: Any
) -> pd.DataFrame:
    """A row for each configuration: its `params`, `steps`, `seeds` and `trials` to go, and `seconds`.

    It compiles each network and times a few steps, and writes nothing but caches, which the real run uses.
    Early stopping, pruning and checkpoints can only shorten the time.
    """
    check_mapping(mapping)
    study = (study if isinstance(study, Study) else read_study(study)).changed(**changes)
    sweep, rows = Preparation(study, say if progress else None), []
    folders = (
        [sweep.folder] if sweep.folder is sweep.root else list(map(sweep.root.fold, range(study.folds or 0)))
    )
    if progress:
        say(sweep.introduction())
        say(f"Timing a few steps of {', '.join(model.name for model in sweep.models)}")
    for model in sweep.chosen:
        missing = sum(len(set(sweep.seeds) - set(folder.seeds(model.name))) for folder in folders)
        search = None if model.weights_from else sweep.searches.get(model.name)
        searches = sum(not folder.searched(model.name) for folder in folders)
        trials = searches * (len(search.all_points()) or search.trials) if search else 0
        row: dict[str, Any] = {"model": model.name, "seeds": missing, "trials": trials}
        if model.name not in sweep.failures:
            with sweep.contained(model):
                row["params"] = model.count_params(len(sweep.dataset.sensors), len(sweep.dataset.classes))
                if model.is_flax and not model.weights_from:
                    row["steps"] = make_plan(
                        model.recipe, len(training_ends(sweep.windows(model), model.recipe))
                    ).steps
                row["seconds"] = _seconds(sweep, model, missing + trials, mapping) if missing else 0.0
        rows.append(row | {"problem": str(sweep.failures.get(model.name, ""))})
    table = pd.DataFrame(rows, columns=["model", "params", "steps", "seeds", "trials", "seconds", "problem"])
    return table.astype({"params": "Int64", "steps": "Int64"})


def _seconds(sweep: Preparation, model: Model, missing: int, mapping: Mapping) -> float:
    windows = sweep.windows(model)
    test_windows = len(make_truth(windows, model.recipe.spacing).at)
    if not model.is_flax:
        return ClassicFit(model, windows).expected_seconds(missing, test_windows)

    groups = pending_groups(sweep.folder, model.name, sweep.seeds)
    seeds = groups[0] if groups else sweep.seeds[:MOST_AT_ONCE]
    group, passes = (
        SeedGroup(model, windows, seeds, mapping, sweep.shared.programs, sweep.fitted(model)),
        model.recipe.mc_passes,
    )
    state = group.placement.scatter(group.start(sweep.fitted(model)))

    def train(steps: int) -> None:
        nonlocal state
        state = jax.block_until_ready(group.advance(state, group.data, np.int32(steps)))

    def seconds_a_window(passes: int) -> float:
        members, batch = Member(state.seed, state.best, state.active, state.traced), group.prediction_batch
        group.compile_prediction(members, passes)
        return (
            _rate(lambda n: list(group.predict(members, np.resize(group.validation, n * batch), passes)))
            / batch
        )

    total = seconds_a_window(passes) * (len(group.validation) + test_windows)
    if not model.weights_from:
        train(0)
        total += _rate(train) * group.plan.steps + seconds_a_window(0) * len(group.validation) * len(
            group.plan.checks
        )
    return total * missing / len(seeds)


def _rate(work: Any) -> float:
    """Seconds for one unit of `work(units)`, from a call long enough to hide its overhead."""
    units = 1
    while True:
        began = time.perf_counter()
        work(units)
        if (took := time.perf_counter() - began) >= TRIAL_SECONDS * (1 + 3 * (units == 1)):
            return took / units
        units = max(2 * units, int(1.5 * units * TRIAL_SECONDS / took))

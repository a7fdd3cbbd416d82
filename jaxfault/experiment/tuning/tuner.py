"""One model's search, from its checkpoint to its winner."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import jax

from jaxfault.errors import InputError
from jaxfault.experiment.preparation import Preparation
from jaxfault.experiment.tuning.lanes import TrialTrainer
from jaxfault.experiment.tuning.space import Range, Search
from jaxfault.experiment.tuning.trial import Trial, load_trials, save_trials
from jaxfault.models import Model
from jaxfault.progress import progress_bar
from jaxfault.text import counted
from jaxfault.training import checkpoints
from jaxfault.training.placement import Mapping, synchronise
from jaxfault.training.program import Programs


def tuned(sweep: Preparation, model: Model, mapping: Mapping) -> Model:
    """The model with its best settings. Its search is run or resumed if the folder does not hold them yet."""
    folder, searcher = sweep.folder, (model.weights_from or model).name
    synchronise()
    if not (records := folder.searched(searcher)):
        records = _search(sweep, model, mapping)
    (best,) = (record["settings"] for record in records if record["outcome"]["best"])
    synchronise()
    if jax.process_index() == 0:
        if searcher == model.name:
            folder.save_search(model.name, records)
        folder.settle(model.name, best)
    return model.with_settings(**best)


def _search(sweep: Preparation, model: Model, mapping: Mapping) -> list[dict[str, Any]]:
    from jaxfault.experiment.tuning.search import run_search  # Optuna is slow to import

    search, file = sweep.searches[model.name], sweep.folder.search_checkpoint(model.name)
    programs = sweep.shared.search_programs.setdefault(model.name, Programs(search.space, trace_zeros=True))
    if model.is_flax:
        search = _with_few_shapes(search, programs.traced(model, sweep.windows(model)))
    trials, total = load_trials(file), len(search.all_points()) or search.trials
    ended = sum(trial.status != "running" for trial in trials)
    if sweep.tell:
        resuming = f", resuming after {ended}" * bool(trials)
        sweep.tell(f"{model.name}: {counted(total, 'trial')} over {', '.join(search.space)}{resuming}")
    saved_at, seconds_apart = time.perf_counter(), checkpoints.seconds_apart(file)

    def after_round(ended: int) -> None:
        nonlocal saved_at
        if best := _best(trials):
            bar.set_postfix_str(f"best validation macro-F1 {best.objective():.3f}", refresh=False)
        bar.update(ended - bar.n)
        if jax.process_index() == 0 and time.perf_counter() - saved_at >= seconds_apart:
            save_trials(file, trials)
            saved_at = time.perf_counter()

    trainer = TrialTrainer(sweep, model, programs, min(search.parallel, total), mapping)
    with (
        _quiet_optuna(),
        progress_bar(f"{model.name} search", total, done=ended, show=bool(sweep.tell)) as bar,
    ):
        run_search(search, model.identity(), trials, trainer, after_round)
    reasons = [trial.reason for trial in trials if trial.reason]
    counts = ", ".join(f"{count} {status}" for status, count in Counter(t.status for t in trials).items())
    if (best := _best(trials)) is None:
        raise InputError(
            f"No trial reached its end ({counts}). {reasons[0] if reasons else 'Narrow the space.'}"
        )
    if sweep.tell:
        sweep.tell(f"{model.name}: {counts}.{''.join(f' The first failure: {x}' for x in reasons[:1])}")
    return [trial.record(trial is best) for trial in trials]


def _best(trials: list[Trial]) -> Trial | None:
    return max((trial for trial in trials if trial.status == "complete"), key=Trial.objective, default=None)


def _with_few_shapes(search: Search, traced: list[str]) -> Search:
    space = {
        k: own.spaced() if isinstance(own, Range) and k not in traced else own
        for k, own in search.space.items()
    }
    return replace(search, space=space)


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    import optuna

    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(level)

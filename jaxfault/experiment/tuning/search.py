"""Asking Optuna for trials and telling it their scores, in rounds of one validation check."""

from collections.abc import Callable
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from jaxfault.experiment.tuning.space import Range, Search
from jaxfault.experiment.tuning.trial import Trial

KEPT_ONE_IN = 3  # of the trials that reach a rung of successive halving
FIRST_RUNG = 8  # no trial is pruned before one part in so many of its training
ENDS = {"pruned": TrialState.PRUNED, "diverged": TrialState.FAIL, "failed": TrialState.FAIL}


def sampler(seed: int) -> optuna.samplers.BaseSampler:
    return optuna.samplers.TPESampler(seed=seed, constant_liar=True)  # it steers clear of running trials


def pruner(checks: int) -> optuna.pruners.BasePruner:
    return optuna.pruners.SuccessiveHalvingPruner(max(1, checks // FIRST_RUNG), KEPT_ONE_IN)


def distributions(search: Search) -> dict[str, optuna.distributions.BaseDistribution]:
    def one(own: Range | list[Any]) -> optuna.distributions.BaseDistribution:
        if not isinstance(own, Range):
            return CategoricalDistribution(own)
        return (IntDistribution if isinstance(own.low, int) else FloatDistribution)(*own)  # type: ignore[arg-type]

    return {name: one(own) for name, own in search.space.items()}


def first_points(search: Search, usual: dict[str, Any]) -> list[dict[str, Any]]:
    """A small space is tried whole. In any other, the model's `usual` settings come first."""

    def holds(own: Range | list[Any], value: Any) -> bool:
        return own.low <= value <= own.high if isinstance(own, Range) else value in own

    return search.all_points() or [{k: usual[k] for k, own in search.space.items() if holds(own, usual[k])}]


def run_search(
    search: Search,
    usual: dict[str, Any],
    trials: list[Trial],
    train: Callable[[list[Trial]], None],
    after_round: Callable[[int], None],
) -> None:
    """Fill `trials`. `train` takes some of them to their next check, or ends them.

    The trials of a killed search are replayed from their scores, which puts Optuna back where it was.
    `after_round` is told how many trials have ended.
    """
    points, space = first_points(search, usual), distributions(search)
    total, study = len(search.all_points()) or search.trials, optuna.create_study(direction="maximize")
    for point in [trial.settings for trial in trials] + points[len(trials) :]:
        study.enqueue_trial(point)
    running: list[tuple[optuna.Trial, int]] = []  # each with the checks that Optuna knows of
    asked = 0
    while running or asked < total:
        while len(running) < search.parallel and asked < total:
            study.sampler = sampler(seed=asked)  # so that a draw does not depend on those replayed
            running.append((study.ask(space), 0))
            if (asked := asked + 1) > len(trials):
                trials.append(Trial(running[-1][0].params))
        due = [trials[own.number] for own, told in running if len(trials[own.number].curve) == told]
        if due := [trial for trial in due if trial.status == "running"]:
            train(due)
        running = [(own, told + 1) for own, told in running if _goes_on(study, own, trials[own.number], told)]
        if due:
            after_round(asked - len(running))


def _goes_on(study: optuna.Study, asked: optuna.Trial, trial: Trial, check: int) -> bool:
    """Tell Optuna of a trial's next check, and of its end if that has come."""
    if check < len(trial.curve):
        asked.report(trial.objective(check), check + 1)
        is_latest = check + 1 == len(trial.curve)
        if not (is_latest and trial.status == "complete"):
            study.pruner = pruner(trial.checks)
            if asked.should_prune() and is_latest and trial.status == "running":
                trial.end("pruned")
            if not (is_latest and trial.status == "pruned"):
                return True
    if trial.status == "complete":
        study.tell(asked, trial.objective())
    else:
        study.tell(asked, state=ENDS[trial.status])
    return False

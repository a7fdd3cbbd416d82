"""Training trials side by side. Those of one shape fill the lanes of one compiled program."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import jax
import numpy as np

from jaxfault.experiment.classic import ClassicFit
from jaxfault.experiment.preparation import Preparation, failure_of
from jaxfault.experiment.tuning.trial import Trial
from jaxfault.models import Model
from jaxfault.models.model import WINDOW_SETTINGS
from jaxfault.results.scores import validation_scores
from jaxfault.training.loop import Pace, SeedGroup
from jaxfault.training.placement import Mapping
from jaxfault.training.program import Programs
from jaxfault.training.progress import Progress
from jaxfault.training.step import HISTORY, SeedState

SEED = 0  # of every trial, so that trials differ by their settings alone


class Lanes:
    """Some trials in one group's program, from one check to the next."""

    def __init__(self, group: SeedGroup, like: SeedState, trials: list[Trial], first_device: int) -> None:
        self.group, self.width, placement = group, len(group.seeds), group.placement
        # Dealt out over the devices, going on from where the last shape's trials ended.
        devices = len(placement.devices)
        order = sorted(
            range(self.width),
            key=lambda x: (x % placement.share, (x // placement.share - first_device) % devices),
        )
        self.trials = dict(zip(order, trials, strict=False))
        states = [self.trials.get(lane, trials[0]).state for lane in range(self.width)]
        leaves = [np.stack(own) for own in zip(*states, strict=True)]
        self.state = placement.scatter(jax.tree.unflatten(jax.tree.structure(like), leaves))
        self.steps_left = np.zeros(self.width, int)
        for lane, trial in self.trials.items():
            self.steps_left[lane] = np.diff(group.plan.checks, prepend=0)[len(trial.curve)]

    def advance(self, most: int) -> int:
        """Start some steps without waiting for them, and say how many."""
        active = self.steps_left > 0
        steps = min(most, int(self.steps_left[active].min()))
        self.state = self.group.advance(self._only(active), self.group.data, np.int32(steps))
        self.steps_left[active] -= steps
        return steps

    def check(self) -> None:
        group, state = self.group, self._only(np.isin(np.arange(self.width), list(self.trials)))
        state = group.placement.collect(group.check(state, Progress("", 0, show=False)))
        for lane, trial in self.trials.items():
            check = len(trial.curve)
            if state.diverged[lane]:
                trial.end("diverged")
                continue
            scores = dict(zip(HISTORY, state.history[lane, check].tolist(), strict=True))
            trial.curve.append({"step": int(group.plan.checks[check])} | scores)
            trial.kept.append(int(state.best_check[lane]))
            trial.checks, trial.state = len(group.plan.checks), [x[lane] for x in jax.tree.leaves(state)]
            if not state.active[lane] or check + 1 == trial.checks:
                trial.end("complete")

    def _only(self, active: np.ndarray) -> SeedState:
        return self.state._replace(active=self.group.placement.scatter(active))


class TrialTrainer:
    """Takes one model's trials to their next validation check. It never reads a test window."""

    def __init__(
        self, sweep: Preparation, model: Model, programs: Programs, lanes: int, mapping: Mapping
    ) -> None:
        self.sweep, self.model, self.programs, self.width, self.mapping = (
            sweep,
            model,
            programs,
            lanes,
            mapping,
        )
        self._groups: dict[tuple, tuple[SeedGroup, SeedState]] = {}
        self._keys: dict[Trial, tuple] = {}
        self._pace = Pace()

    def __call__(self, trials: list[Trial]) -> None:
        by_group = defaultdict(list)
        for trial in trials:
            with _failing(trial):
                if self.model.is_flax:
                    by_group[self._keys.get(trial) or self._admit(trial)].append(trial)
                else:
                    self._fit(trial)
        batches: list[Lanes] = []
        for key, own in by_group.items():
            batches.append(Lanes(*self._groups[key], own, sum(len(lanes.trials) for lanes in batches)))
        while busy := [lanes for lanes in batches if lanes.steps_left.any()]:
            began, steps = time.perf_counter(), [lanes.advance(self._pace.steps) for lanes in busy]
            jax.block_until_ready([lanes.state for lanes in busy])
            self._pace.took(max(steps), time.perf_counter() - began)
        for lanes in batches:
            lanes.check()

    def _admit(self, trial: Trial) -> tuple:
        """Find a trial's group, and start it unless it has been resumed."""
        model = self.model.with_settings(**trial.settings)
        windows, fitted = self.sweep.windows(model), self.sweep.fitted(model)
        key = (self.programs.shape(model, windows), *(model.settings[name] for name in WINDOW_SETTINGS))
        is_new = key not in self._groups
        group = (
            SeedGroup(model, windows, [SEED] * self.width, self.mapping, self.programs, fitted)
            if is_new
            else self._groups[key][0]
        )
        state = group.start(fitted, model)
        if is_new:
            group.compile_training(group.placement.scatter(state))
            self._groups[key] = group, jax.tree.map(np.ndim, state)
        trial.state, self._keys[trial] = trial.state or [x[0] for x in jax.tree.leaves(state)], key
        return key

    def _fit(self, trial: Trial) -> None:
        model = self.model.with_settings(**trial.settings)
        fit = ClassicFit(model, self.sweep.windows(model))
        logits = fit.logits(fit.fit(SEED, fit.ends), fit.validation)
        trial.curve, trial.kept = (
            [{"step": 0} | validation_scores(fit.windows.labels[fit.validation], logits)],
            [0],
        )
        trial.end("complete")


@contextmanager
def _failing(trial: Trial) -> Iterator[None]:
    """Settings that a network cannot be built with cost only their trial."""
    try:
        yield
    except Exception as error:
        trial.end("failed", failure_of(error))

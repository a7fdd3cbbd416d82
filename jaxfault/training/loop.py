"""The training loop: compiled stretches of steps, with validation and checkpoints between them."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import jax
import numpy as np

from jaxfault.data import Windows
from jaxfault.models import Model, Outputs
from jaxfault.stats import class_scores, confusion_matrix
from jaxfault.training import checkpoints
from jaxfault.training.batches import DeviceData, device_data, series_for, training_ends
from jaxfault.training.blending import Blending
from jaxfault.training.forward import Variables
from jaxfault.training.optimizers import make_plan
from jaxfault.training.placement import Mapping, agreed
from jaxfault.training.prediction import Member
from jaxfault.training.program import Programs
from jaxfault.training.progress import Progress
from jaxfault.training.step import SeedState

STRETCH_SECONDS = 4.0  # of each compiled call: long enough to hide its overhead, short enough for Ctrl-C
WINDOWS_PER_TRAINED_WINDOW = 3  # predicting costs about a third of what training does


class Pace:
    """How many steps to take in one compiled call. It starts with few, for an early estimate of the time."""

    def __init__(self) -> None:
        self.steps = 1

    def took(self, steps: int, seconds: float) -> None:
        self.steps = agreed(max(1, min(int(steps * STRETCH_SECONDS / seconds), 3 * self.steps)))


class SeedGroup:
    """Seeds of one model, with their data and compiled functions on the devices."""

    def __init__(
        self,
        model: Model,
        windows: Windows,
        seeds: Sequence[int],
        mapping: Mapping = "auto",
        programs: Programs | None = None,
        fitted: Variables | None = None,
    ) -> None:
        """Given the network's `fitted` constants, its front end is computed once for all seeds and steps."""
        self.model, self.recipe, self.windows = model, model.learner.recipe, windows
        self.seeds = np.array(seeds, np.int32)
        self.programs = programs or Programs()
        self.program = self.programs.of(model.learner, windows, len(seeds), mapping)
        self.placement, self.advance = self.program.placement, self.program.advance
        self.traced = self.traced_values(model)
        ends = training_ends(windows, self.recipe)
        self.plan = make_plan(self.recipe, len(ends))
        varies = model.recipe.input_noise or {"input_noise", "knee"} & set(self.program.traced)
        series = series_for(self.recipe, windows.series, {} if varies else fitted or {})
        self.data = DeviceData(*self.placement.replicate(device_data(windows, ends, series, self.plan)))
        self.validation = windows.strided(windows.validation, model.recipe.spacing)
        self.prediction_batch = self.program.predictors[0].batch

    def traced_values(self, model: Model) -> dict[str, np.ndarray]:
        return {
            name: np.full(len(self.seeds), model.settings[name], np.float32) for name in self.program.traced
        }

    def start(self, fitted: Variables, model: Model | None = None) -> SeedState:
        """Fresh seeds, as NumPy arrays, with the hyperparameters of any `model` of the same shape."""
        return self.program.start(self.seeds, self.traced_values(model or self.model), fitted, self.plan)

    def restore(self, folder: Path, fitted: Variables) -> tuple[int, SeedState]:
        """The step and state of the latest checkpoint, or of fresh seeds."""
        step, state = checkpoints.restore(folder, self.start(fitted)._replace(traced={}))
        return step, state._replace(traced=self.traced)

    def predict(self, members: Member, ends: np.ndarray, passes: int) -> Iterator[tuple[np.ndarray, Outputs]]:
        return self.program.predictors[passes].chunks(members, self.data.series, ends)

    def blending(self, members: Member, fitted: Variables) -> Blending:
        """Fit the experts of a model that blends, once its networks have trained."""
        chunks = self.predict(members, self.validation, self.recipe.mc_passes)
        consultant = self.programs.consultant(self.model, self.windows)
        return Blending(consultant, self.windows, fitted, self.validation, chunks)

    def compile_prediction(self, members: Member, passes: int) -> None:
        """Compile before the progress bar opens, which keeps its time to finish honest."""
        self.program.predictors[passes].compile(members, self.data.series)

    def compile_training(self, state: SeedState) -> SeedState:
        """Compile the steps and validation side by side, by taking no step."""
        members = Member(state.seed, state.best, state.active, state.traced)
        also = partial(self.program.validator.compile, members, self.data.series)
        return self.advance(state, self.data, np.int32(0), while_compiling=also)

    def cost(self, steps: int, predicted_windows: int = 0) -> float:
        """The work of `steps` steps and some predictions, in steps."""
        return steps + predicted_windows / (WINDOWS_PER_TRAINED_WINDOW * self.plan.batch_size)

    def cost_from(self, step: int) -> float:
        """The work of training from `step` to the end, in steps."""
        checks = int((self.plan.checks > step).sum())
        return self.cost(self.plan.steps - step, checks * len(self.validation))

    def train(self, step: int, state: SeedState, folder: Path, progress: Progress) -> tuple[SeedState, float]:
        """Train from `step` to the end, with checkpoints in `folder`. The states are NumPy arrays.

        The seconds that it took leave out compiling.
        """
        state = self.compile_training(self.placement.scatter(state))
        progress.begin()
        pace, seconds_apart = Pace(), checkpoints.seconds_apart(folder)
        started = saved_at = time.perf_counter()
        for check_step in self.plan.checks.tolist():
            while step < check_step and self.placement.collect(state.active).any():
                steps, began = min(pace.steps, check_step - step), time.perf_counter()
                state = jax.block_until_ready(self.advance(state, self.data, np.int32(steps)))
                pace.took(steps, time.perf_counter() - began)
                step += steps
                progress.advance(steps)
                if step == check_step:
                    state = self.check(state, progress)
                if agreed(time.perf_counter() - saved_at >= seconds_apart):
                    checkpoints.save(folder, step, self.placement.collect(state._replace(traced={})))
                    saved_at = time.perf_counter()
        progress.skip(self.cost_from(step))
        return self.placement.collect(state), time.perf_counter() - started

    def check(self, state: SeedState, progress: Progress) -> SeedState:
        """Validate every active seed and let it act on its scores."""
        classes, active = len(self.windows.dataset.classes), self.placement.collect(state.active)
        loss, confusion = np.zeros(len(active)), np.zeros((len(active), classes, classes), int)
        members = Member(state.seed, state.learner.variables, state.active, state.traced)
        marks = self.program.validator.marks(members, self.data.series, self.data.labels, self.validation)
        for ends, losses, answers in marks:
            loss += losses.sum(1, dtype=float) / len(self.validation)
            for seed in np.flatnonzero(active):
                confusion[seed] += confusion_matrix(self.windows.labels[ends], answers[seed], classes)
            progress.advance(self.cost(0, len(ends)))
        macro_f1 = np.array([class_scores(matrix).macro_f1 if matrix.any() else 0 for matrix in confusion])
        progress.note(f"validation macro-F1 {macro_f1[active].mean():.3f}")
        scores = self.placement.scatter((loss.astype(np.float32), macro_f1.astype(np.float32)))
        return self.program.judge((state, *scores), self.data.plan)

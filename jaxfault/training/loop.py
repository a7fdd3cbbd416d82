"""The training loop: compiled stretches of steps, with validation and checkpoints between them."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxfault.data import Windows
from jaxfault.layers.fusion import on_cpu
from jaxfault.models import Model, Outputs
from jaxfault.stats import class_scores, confusion_matrix
from jaxfault.stats.calibration import mean_nll
from jaxfault.training import checkpoints
from jaxfault.training.batches import DeviceData, device_data
from jaxfault.training.forward import Variables, trace_training
from jaxfault.training.optimizers import make_plan
from jaxfault.training.placement import Mapping, Placement, agreed
from jaxfault.training.prediction import Member, Predictor
from jaxfault.training.progress import Progress
from jaxfault.training.step import SeedState, Trainer

STRETCH_SECONDS = 4.0  # of each compiled call: long enough to hide its overhead, short enough for Ctrl-C
WINDOWS_PER_TRAINED_WINDOW = 3  # predicting costs about a third of what training does


class SeedGroup:
    """Seeds of one model, with their data and compiled functions on the devices."""

    def __init__(
        self, model: Model, windows: Windows, seeds: Sequence[int], mapping: Mapping = "auto"
    ) -> None:
        self.windows, self.seeds, self.recipe = windows, np.array(seeds, np.int32), model.recipe
        self.network = model.build(len(windows.dataset.classes))
        self.plan = make_plan(model.recipe, len(windows.train))
        self.trainer = Trainer(self.network, model.recipe, self.plan, windows.dataset.normal)
        self.placement = Placement(len(seeds), mapping)
        self.data = DeviceData(*self.placement.replicate(device_data(windows)))
        self.validation = windows.strided(windows.validation, model.recipe.stride)
        self.advance = self.placement.over_seeds(self.trainer.advance, donate=True)
        if on_cpu() and model.is_own and self._convolves_natively():
            self.advance = self._without_loops()
        self._judge = self.placement.over_seeds(self.trainer.judge)
        self._predictors = {
            passes: Predictor(self.network, model.recipe, passes, self.placement)
            for passes in {0, model.recipe.mc_passes}
        }
        self.prediction_batch = self._predictors[0].batch

    def start(self, fitted: Variables) -> SeedState:
        """Fresh seeds, as NumPy arrays."""
        example = np.zeros((1, self.windows.length, self.windows.series.shape[1]), np.float32)
        # Always in turn: under `vmap`, the QR of an orthogonal initialiser can deadlock XLA's CPU threads.
        in_turn = Placement(len(self.seeds), "loop")
        return in_turn.collect(
            in_turn.over_seeds(self.trainer.start)(in_turn.scatter(self.seeds), example, fitted)
        )

    def predict(self, members: Member, ends: np.ndarray, passes: int) -> Iterator[tuple[np.ndarray, Outputs]]:
        return self._predictors[passes].chunks(members, self.data.series, ends)

    def compile_prediction(self, members: Member, passes: int) -> None:
        """Compile before the progress bar opens, which keeps its time to finish honest."""
        self._predictors[passes].compile(members, self.data.series)

    def cost(self, steps: int, predicted_windows: int = 0) -> float:
        """The work of `steps` steps and some predictions, in steps."""
        return steps + predicted_windows / (WINDOWS_PER_TRAINED_WINDOW * self.plan.batch_size)

    def cost_from(self, step: int) -> float:
        """The work of training from `step` to the end, in steps."""
        checks = sum(check > step for check in self.plan.checks)
        return self.cost(self.plan.steps - step, checks * len(self.validation))

    def train(self, step: int, state: SeedState, folder: Path, progress: Progress) -> SeedState:
        """Train from `step` to the end, with checkpoints in `folder`. The states are NumPy arrays."""
        state = self.placement.scatter(state)
        also = partial(self.compile_prediction, Member(state.seed, state.best, state.active), 0)
        state = self.advance(state, self.data, np.int32(0), while_compiling=also)
        progress.begin()
        stretch, saved_at, seconds_apart = 1, time.perf_counter(), checkpoints.seconds_apart(folder)
        for check, check_step in enumerate(self.plan.checks):
            while step < check_step and self.placement.collect(state.active).any():
                steps, began = min(stretch, check_step - step), time.perf_counter()
                state = jax.block_until_ready(self.advance(state, self.data, np.int32(steps)))
                fitting = int(steps * STRETCH_SECONDS / (time.perf_counter() - began))
                stretch = agreed(max(1, min(fitting, 3 * stretch)))  # short at first, for an early estimate
                step += steps
                progress.advance(steps)
                if step == check_step:
                    state = self._check(state, check, progress)
                if agreed(time.perf_counter() - saved_at >= seconds_apart):
                    checkpoints.save(folder, step, self.placement.collect(state))
                    saved_at = time.perf_counter()
        progress.skip(self.cost_from(step))
        return self.placement.collect(state)

    def _convolves_natively(self) -> bool:
        example = jax.ShapeDtypeStruct((2, self.windows.length, self.windows.series.shape[1]), np.float32)
        return "conv_general_dilated" in str(trace_training(self.network, example)[0])

    def _without_loops(self) -> Callable[..., SeedState]:
        """`advance` by one call a step, since XLA's CPU convolution is fifty times as slow inside a loop."""
        one_step = Placement(len(self.seeds), "vmap").over_seeds(self.trainer.step_if, donate=True)

        def advance(state: SeedState, data: DeviceData, steps: np.int32, **options: Any) -> SeedState:
            for _ in range(max(int(steps), 1)):  # no steps is how a caller compiles
                state = one_step(state, data, steps > 0, **options)
            return state

        return advance

    def _check(self, state: SeedState, check: int, progress: Progress) -> SeedState:
        """Validate every active seed and let it act on its scores."""
        classes, active = len(self.windows.dataset.classes), self.placement.collect(state.active)
        loss, confusion = np.zeros(len(active)), np.zeros((len(active), classes, classes), int)
        for ends, outputs in self.predict(
            Member(state.seed, state.learner.variables, state.active), self.validation, 0
        ):
            labels = self.windows.labels[ends]
            for seed, logits in enumerate(outputs.logits[:, 0]):
                finite = np.isfinite(logits).all()
                loss[seed] += (
                    mean_nll(labels, logits) * len(ends) / len(self.validation) if finite else np.nan
                )
                confusion[seed] += confusion_matrix(labels, logits.argmax(1), classes)
            progress.advance(self.cost(0, len(ends)))
        macro_f1 = np.array([class_scores(matrix).macro_f1 for matrix in confusion])
        progress.note(f"validation macro-F1 {macro_f1[active].mean():.3f}")
        scores = self.placement.scatter((loss.astype(np.float32), macro_f1.astype(np.float32)))
        return self._judge((state, *scores), np.int32(check))

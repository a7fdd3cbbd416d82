"""Compiled programs, each shared by all trials of one shape: any seed, fold and traced hyperparameters."""

from collections.abc import Callable, Collection
from typing import Any

import jax
import numpy as np

from jaxfault.data import Windows
from jaxfault.layers.fusion import on_cpu
from jaxfault.models import Model
from jaxfault.models.model import WINDOW_SETTINGS
from jaxfault.training.batches import DeviceData
from jaxfault.training.blending import Consultant
from jaxfault.training.forward import Variables, trace_training
from jaxfault.training.optimizers import Plan
from jaxfault.training.placement import Mapping, Placement
from jaxfault.training.precision import training_precision
from jaxfault.training.prediction import Predictor
from jaxfault.training.step import SeedState, Trainer


class Program:
    """The functions of `Trainer` over so many trials. The `traced` settings come from their states."""

    def __init__(
        self, model: Model, traced: Collection[str], windows: Windows, trials: int, mapping: Mapping
    ) -> None:
        self.model, self.traced, self.placement = model, traced, Placement(trials, mapping)
        self.classes, self.normal = len(windows.dataset.classes), windows.dataset.normal
        self._example: Any = np.zeros((1, model.recipe.window, windows.series.shape[1]), np.float32)
        # Always in turn: under `vmap`, the QR of an orthogonal initialiser can deadlock XLA's CPU threads.
        self._in_turn = Placement(trials, "loop")
        self._start = self._in_turn.over_seeds(
            lambda trial, fitted, plan: self.trainer(trial[1], plan).start(
                trial[0], trial[1], self._example, fitted
            )
        )
        self.advance = self.placement.over_seeds(self.advance_one, donate=True)
        if on_cpu() and model.is_own and self._convolves_natively():
            self.advance = self._without_loops()
        self.judge = self.placement.over_seeds(
            lambda scored, plan: self.trainer(scored[0].traced, plan).judge(*scored)
        )
        self.predictors = {
            passes: Predictor(model, self.classes, passes, self.placement)
            for passes in {0, model.recipe.mc_passes}
        }
        # In float32, validation would take a third as long as all the steps in bfloat16.
        lowered = model.recipe.precision == "mixed" and training_precision(model.recipe) == "bfloat16"
        self.validator = (
            Predictor(model, self.classes, 0, self.placement, "bfloat16") if lowered else self.predictors[0]
        )

    def trainer(self, traced: dict[str, Any], plan: Plan) -> Trainer:
        model = self.model.with_values(traced)
        return Trainer(model.build(self.classes), model.recipe, plan, self.normal)

    def start(
        self, seeds: np.ndarray, traced: dict[str, np.ndarray], fitted: Variables, plan: Plan
    ) -> SeedState:
        return self._in_turn.collect(self._start(self._in_turn.scatter((seeds, traced)), fitted, plan))

    def advance_one(self, state: SeedState, data: DeviceData, steps: jax.Array) -> SeedState:
        return self.trainer(state.traced, data.plan).advance(state, data, steps)

    def _convolves_natively(self) -> bool:
        example = jax.ShapeDtypeStruct((2, *self._example.shape[1:]), np.float32)
        return "conv_general_dilated" in str(trace_training(self.model.build(self.classes), example)[0])

    def _without_loops(self) -> Callable[..., SeedState]:
        """`advance` by one call a step, since XLA's CPU convolution is fifty times as slow inside a loop."""
        one_step = Placement(self.placement.seeds, "vmap").over_seeds(
            lambda state, data, wanted: self.trainer(state.traced, data.plan).step_if(state, data, wanted),
            donate=True,
        )

        def advance(state: SeedState, data: DeviceData, steps: np.int32, **options: Any) -> SeedState:
            for _ in range(max(int(steps), 1)):  # no steps is how a caller compiles
                state = one_step(state, data, steps > 0, **options)
            return state

        return advance


class Programs:
    """Those of one sweep, and no longer, since a user's code may change between two.

    `varying` names the settings that will take several values. They are traced where the model allows it.
    """

    def __init__(self, varying: Collection[str] = (), *, trace_zeros: bool = False) -> None:
        self.varying, self.trace_zeros = varying, trace_zeros
        self._traceable: dict[tuple, list[str]] = {}
        self._programs: dict[tuple, Program] = {}
        self._consultants: dict[tuple, Consultant] = {}

    def of(self, model: Model, windows: Windows, trials: int, mapping: Mapping) -> Program:
        key = (self.shape(model, windows), trials, mapping)
        if key not in self._programs:
            self._programs[key] = Program(model, self.traced(model, windows), windows, trials, mapping)
        return self._programs[key]

    def consultant(self, model: Model, windows: Windows) -> Consultant:
        key = model.recipe.window, model.recipe.front_end, model.recipe.knee
        return self._consultants.setdefault(key, Consultant(model, windows))

    def shape(self, model: Model, windows: Windows) -> tuple:
        """What trials have in common if they share a program."""
        constants = model.with_values(dict.fromkeys([*self.traced(model, windows), *WINDOW_SETTINGS[1:]]))
        return _family(model), repr(constants.settings)

    def traced(self, model: Model, windows: Windows) -> list[str]:
        """A setting of zero switches work off, so it is a shape of its own unless `trace_zeros`."""
        settings = model.settings
        names = [name for name in self.varying if isinstance(settings.get(name), float)]
        if (key := (_family(model), *names)) not in self._traceable:
            names = [name for name in names if name not in WINDOW_SETTINGS]
            if not _can_trace(model, names, windows):
                names = [name for name in names if _can_trace(model, [name], windows)]
            self._traceable[key] = names
        return [name for name in self._traceable[key] if self.trace_zeros or settings[name]]


def _family(model: Model) -> tuple[str, type]:
    return model.name.partition("[")[0], model.network


def _can_trace(model: Model, names: list[str], windows: Windows) -> bool:
    """A recipe's numbers can all be traced. A network may branch on one of its own, or hand it to NumPy."""
    own = {name: np.float32(model.settings[name]) for name in names if not hasattr(model.recipe, name)}
    example = jax.ShapeDtypeStruct((2, model.recipe.window, windows.series.shape[1]), np.float32)

    def run(values: dict[str, Any]) -> None:
        trace_training(model.with_values(values).build(len(windows.dataset.classes)), example)

    try:
        return not own or jax.eval_shape(run, own) is None
    except Exception:  # whatever the network's code raises
        return False

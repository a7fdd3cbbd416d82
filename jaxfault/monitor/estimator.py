"""`FaultClassifier`: any of the networks as a scikit-learn estimator on windows."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import jax
import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from jaxfault.data import Dataset, Windows
from jaxfault.data.dataset import blocks
from jaxfault.data.parse.labels import is_normal
from jaxfault.data.split.assign import HELD_OUT
from jaxfault.data.split.windows import FARTHEST, scaling
from jaxfault.errors import InputError
from jaxfault.experiment.choices import choose_models, choose_seeds
from jaxfault.experiment.scarcity import with_less_training
from jaxfault.models import Model
from jaxfault.models.auto import blend
from jaxfault.monitor.detector import WINDOWS_AT_ONCE, Batch
from jaxfault.monitor.ensemble import Ensemble
from jaxfault.stats import fit_temperature
from jaxfault.training.fitting import fitted_constants
from jaxfault.training.loop import SeedGroup
from jaxfault.training.prediction import Member
from jaxfault.training.progress import Progress


class FaultClassifier(ClassifierMixin, BaseEstimator):
    """A calibrated ensemble of `seeds` seeds, numbered from `random_state`, trained by the model's recipe.

    `X` is (window, time, sensor). It may be flat, as most transformers need, with `window` rows in each.
    `settings` are those of `--set`. A fifth of the windows is held out for stopping and the temperature.
    """

    def __init__(
        self,
        model: str | Model = "ctkan",
        *,
        seeds: int = 1,
        epochs: int | None = None,
        quick: bool = False,
        window: int | None = None,
        settings: Mapping[str, Any] | None = None,
        normal_label: Any = None,
        random_state: int = 0,
    ) -> None:
        self.model, self.seeds, self.epochs, self.quick, self.window = model, seeds, epochs, quick, window
        self.settings, self.normal_label, self.random_state = settings, normal_label, random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Each class's last windows are held out, or with `groups`, such as runs, its last groups."""
        windows, y = self._windows(X), column_or_1d(y, warn=True)
        check_consistent_length(windows, y, groups)
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        held_out = _held_out(labels, None if groups is None else np.asarray(groups))
        if len(classes) < 2 or not held_out.any():
            raise InputError("Fitting takes two classes, and two windows of one class. Give more windows.")
        settings = {**(self.settings or {}), "window": windows.shape[1], "hop": 1, "stride": 1}
        model = choose_models(
            self.model, settings | ({"epochs": self.epochs} if self.epochs else {}), self.quick
        )[-1]
        if not model.is_flax:
            raise InputError(f"{model.name} is not a Flax network. Use scikit-learn's own estimator.")
        seeds = choose_seeds(range(self.random_state or 0, (self.random_state or 0) + self.seeds))

        self.classes_, self.shape_, self.n_features_in_ = classes, windows.shape[1:], np.shape(X)[1]
        self.mean_, self.scale_ = scaling(blocks(windows[~held_out].reshape(-1, windows.shape[2])), ())
        data = with_less_training(self._as_training_data(windows, labels, held_out), model.settings)
        fitted = fitted_constants(model, data)
        group = SeedGroup(model.weights_from or model, data, seeds, fitted=fitted)
        with TemporaryDirectory() as checkpoints:
            state = group.start(fitted)
            state, _ = group.train(0, state, Path(checkpoints), Progress(model.name, 1, show=False))
        if not (good := ~np.asarray(state.diverged)).any():
            raise InputError("Every seed diverged. Lower learning_rate in `settings`.")
        self.model_, self.seeds_ = model, np.array(seeds)[good].tolist()
        variables = state.best
        if model.blends:
            members = group.placement.scatter(Member(state.seed, state.best, good, state.traced))
            gained = map(group.blending(members, fitted).variables, range(len(seeds)))
            variables = variables | {
                "fitted": variables.get("fitted", {}) | jax.tree.map(lambda *x: np.stack(x), *gained)
            }
        variables = jax.tree.map(lambda x: x[good], variables)
        self.variables_ = blend.held_out(variables)
        self._ensemble: Ensemble | None = None
        self.temperature_ = fit_temperature(labels[held_out], self._logits(windows[held_out]))
        if model.blends:
            self.variables_, self._ensemble = blend.deployed(variables), None
        return self

    def predict_proba(self, X: ArrayLike) -> Float[np.ndarray, "window class"]:
        check_is_fitted(self)
        if (windows := self._windows(X)).shape[1:] != self.shape_:
            raise InputError(
                f"The windows are {windows.shape[1:]} rows by sensors, but those fitted were {self.shape_}."
            )
        return softmax(self._logits(windows).astype(float) / self.temperature_, axis=1)

    def predict(self, X: ArrayLike) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Without the compiled programs, so that joblib can send it between processes."""
        return {
            name: None if name == "_ensemble" else value for name, value in super().__getstate__().items()
        }

    def _windows(self, X: ArrayLike) -> Batch:
        windows = check_array(
            X, allow_nd=True, dtype=[np.float64, np.float32], estimator=self, input_name="X"
        )
        length = self.window or (windows.shape[1] if windows.ndim == 3 else 1)
        if (
            windows.ndim > 3
            or windows.shape[1] % length
            or (windows.ndim == 3 and windows.shape[1] != length)
        ):
            raise InputError(
                f"X is shaped {windows.shape}, which does not make windows of {length} rows by sensors."
            )
        return windows.reshape(len(windows), length, -1)

    def _scaled(self, windows: Batch) -> Batch:
        return (
            ((windows - self.mean_[None, None]) / self.scale_[None, None])
            .clip(-FARTHEST, FARTHEST)
            .astype(np.float32)
        )

    def _logits(self, windows: Batch) -> Float[np.ndarray, "window class"]:
        ensemble = self._ensemble = self._ensemble or Ensemble(
            self.model_, len(self.classes_), self.seeds_, self.variables_
        )
        batches = (
            windows[start : start + WINDOWS_AT_ONCE] for start in range(0, len(windows), WINDOWS_AT_ONCE)
        )
        return np.concatenate([ensemble.records(self._scaled(batch), None)["logits"] for batch in batches])

    def _as_training_data(self, windows: Batch, labels: np.ndarray, held_out: np.ndarray) -> Windows:
        """The windows end to end, as one series."""
        count, length, sensors = windows.shape
        names, normal = (
            tuple(map(str, self.classes_)),
            None if self.normal_label is None else str(self.normal_label),
        )
        place = next((i for i, name in enumerate(names) if is_normal(name, normal)), None)
        if place is None and normal is not None:
            raise InputError(f"normal_label is {normal!r}, but the classes are {', '.join(names)}.")
        ends, none = np.arange(1, count + 1, dtype=np.int32) * length - 1, np.empty(0, np.int32)
        return Windows(
            dataset=Dataset("X", (), tuple(f"sensor {i + 1}" for i in range(sensors)), names, place),
            length=length,
            series=self._scaled(windows).reshape(-1, sensors),
            labels=np.repeat(labels.astype(np.int32), length),
            run=np.repeat(np.arange(count, dtype=np.int32), length),
            times=np.tile(np.arange(length, dtype=float), count),
            mean=self.mean_,
            scale=self.scale_,
            train=ends[~held_out],
            validation=ends[held_out],
            test=none,
            test_pre_onset=none,
            validation_pre_onset=none,
            train_pre_onset=none,
            leaky=False,
            findings=(),
            fingerprint="",
        )


def _held_out(labels: Int[np.ndarray, " window"], groups: np.ndarray | None) -> Bool[np.ndarray, " window"]:
    """Never at random: windows overlap, so validation would repeat training, and flatter the confidence."""
    held_out = np.zeros(len(labels), bool)
    for label in np.argsort(np.bincount(labels), kind="stable"):
        rows = np.flatnonzero(labels == label)
        if groups is not None and len(own := list(dict.fromkeys(groups[rows].tolist()))) > 1:
            chosen = held_out | np.isin(groups, own[-max(round(HELD_OUT * len(own)), 1) :])
            if held_out[rows].any():
                continue
            if len(np.unique(labels[~chosen])) == labels.max() + 1:  # every class can still be learnt
                held_out = chosen
                continue
        if len(rows) > 1 and not held_out[rows].any():
            held_out[rows[-max(round(HELD_OUT * len(rows)), 1) :]] = True
    return held_out

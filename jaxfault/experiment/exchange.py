"""For another framework: a sweep's exact split going out, and predictions on it coming back."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from jaxfault.data.split.assign import SIDES
from jaxfault.data.split.windows import FARTHEST
from jaxfault.errors import InputError, unknown_name
from jaxfault.experiment.choices import check_name, choose_seeds
from jaxfault.experiment.data import reload_windows
from jaxfault.experiment.ledger import Ledger
from jaxfault.files import Destination
from jaxfault.models.model import WINDOW_SETTINGS
from jaxfault.results.files import read_arrays
from jaxfault.results.folder import SweepFolder

LEAST_PROBABILITY = 1e-7  # a certain mistake would otherwise make the NLL infinite


@dataclass(frozen=True, eq=False)
class Split:
    """Windows are named by their last row in `series`. Sides are "train", "validation" and "test"."""

    series: Float[np.ndarray, "row sensor"]  # scaled by training rows
    window: int
    rows: dict[str, Int[np.ndarray, " window"]]
    labels: dict[str, Int[np.ndarray, " window"]]  # positions in `classes`
    sensors: tuple[str, ...]
    classes: tuple[str, ...]

    def windows(self, side: str, which: Any = slice(None)) -> Float[np.ndarray, "window time sensor"]:
        """A side's windows, or a batch of them by their positions."""
        if side not in SIDES:
            raise unknown_name("side", side, SIDES)
        return self.series[np.add.outer(self.rows[side][which], np.arange(1 - self.window, 1))]

    def save(self, file: str | Path) -> Path:
        """As `series`, `window`, `sensors`, `classes`, and for each side `SIDE_rows` and `SIDE_labels`."""
        arrays = {name: getattr(self, name) for name in ("series", "window", "sensors", "classes")}
        arrays |= {
            f"{side}_{part}": getattr(self, part)[side] for side in SIDES for part in ("rows", "labels")
        }
        with Destination(Path(file)).drafted() as draft, draft.open("wb") as stream:
            np.savez(stream, **arrays)
        return Path(file)


def split_of(folder: SweepFolder | str | Path, like: str | None = None, data: Any = None) -> Split:
    """The windows that the model `like`, by default the folder's first, was trained and scored on."""
    folder, like = _opened(folder, like)
    settings, truth = folder.manifest["models"][like], folder.truth(like)
    windows = reload_windows(folder, like, data)
    validation = windows.strided(windows.validation, settings["hop"] * settings["stride"])
    ends = windows.strided(windows.train, settings["hop"]), validation, truth.rows[truth.at]
    rows, dataset = dict(zip(SIDES, ends, strict=True)), windows.dataset
    labels = {side: windows.labels[rows[side]] for side in SIDES}
    series = windows.series.clip(-FARTHEST, FARTHEST)
    return Split(series, windows.length, rows, labels, dataset.sensors, dataset.classes)


def record_predictions(
    folder: SweepFolder | str | Path,
    model: str,
    validation: ArrayLike,
    test: ArrayLike,
    *,
    first_seed: int,
    like: str | None,
    params: int | None,
) -> SweepFolder:
    """All of `add_predictions` but the report."""
    check_name(model)
    folder, like = _opened(folder, like)
    manifest, truth = folder.manifest, folder.truth(like)
    classes = len(manifest["data"]["classes"])
    validation = _checked(validation, "validation", (len(truth.validation_labels), classes))
    test = _checked(test, "test", (len(truth.at), classes))
    if len(validation) != len(test):
        raise InputError(f"There are {len(validation)} seeds for validation and {len(test)} for the test.")
    seeds = choose_seeds(range(first_seed, first_seed + len(test)))
    identity = {"network": model, "network_kind": "imported"}
    identity |= {name: manifest["models"][like][name] for name in (*WINDOW_SETTINGS, "hop", "stride")}

    with folder.writing(manifest | {"models": {model: identity}}):
        if taken := sorted(set(seeds) & set(folder.seeds(model))):
            raise InputError(
                f"{folder.path} has seed {taken[0]} of {model} already. Give another --seed or --model."
            )
        folder.save_windows(model, truth, *folder.scaling(like))
        ledger = Ledger(folder, model, truth, {})
        for seed, tuning, tested in zip(seeds, validation, test, strict=True):
            ledger.record(seed, _as_logits(tuning), _as_logits(tested), {"params": params})
        ledger.pool_seeds()
        folder.write_tables()
    return folder


def read_predictions(file: str | Path) -> tuple[np.ndarray, np.ndarray]:
    advice = "It must hold two arrays of numbers, as numpy.savez(FILE, validation=..., test=...) writes them."
    arrays = read_arrays(Path(file), advice)
    if missing := {"validation", "test"} - arrays.keys():
        raise InputError(f"{file} has no array named {min(missing)}. {advice}")
    return arrays["validation"], arrays["test"]


def _opened(folder: SweepFolder | str | Path, like: str | None) -> tuple[SweepFolder, str]:
    folder = SweepFolder(folder)
    folder.check_holds_models()
    if not (finished := [model for model in folder.models if folder.seeds(model)]):
        raise InputError(
            f"{folder.path} has no finished model to take the windows from. Run its sweep to the end."
        )
    return folder, folder.find_model(like or finished[0])


def _checked(scores: ArrayLike, side: str, shape: tuple[int, int]) -> Float[np.ndarray, "seed window class"]:
    scores = np.asarray(scores)
    if scores.ndim not in (2, 3) or scores.shape[-2:] != shape or scores.dtype.kind not in "fiub":
        raise InputError(
            f"The {side} predictions have shape {scores.shape}. Give logits or probabilities of shape "
            f"{shape}: a row for each of the split's windows, in its order, and a column for each class."
        )
    if not np.isfinite(scores.max(-1)).all():
        raise InputError(f"The {side} predictions hold NaN or infinity. Leave out the seed that diverged.")
    return scores.reshape(-1, *shape)


def _as_logits(scores: np.ndarray) -> Float[np.ndarray, "window class"]:
    scores = scores.astype(np.float32)
    if scores.min() >= 0 and np.allclose(scores.sum(1), 1, atol=1e-2):
        return np.log(scores.clip(LEAST_PROBABILITY))
    return np.where(np.isneginf(scores), scores.max(1, keepdims=True) + np.log(LEAST_PROBABILITY), scores)

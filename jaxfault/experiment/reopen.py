"""Taking a trained model out of its folder again, with the data that it was trained on."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import unflatten_dict

from jaxfault.data import Windows
from jaxfault.errors import InputError
from jaxfault.experiment.data import reload_windows
from jaxfault.layers import tuned_jit
from jaxfault.models import Model, get_model, restore_model
from jaxfault.models.own import mismatch, names_a_file
from jaxfault.results.folder import SweepFolder
from jaxfault.training.batches import gather
from jaxfault.training.forward import Variables, predict
from jaxfault.training.random import Stream, seed_key

PROBED_WINDOWS = 16


@dataclass(frozen=True, eq=False)
class Reopened:
    """The good seeds of one model."""

    folder: SweepFolder
    model: Model
    windows: Windows
    seeds: list[int]
    variables: Variables  # NumPy arrays with a leading seed axis


def reopen(folder: SweepFolder | str | Path, model: str | Model | None = None, data: Any = None) -> Reopened:
    """`model` is a name in the folder, and may be left out if there is only one.

    A folder holds no code, so a user's network is given again, as a `Model` or as `my_file.py:MyNet`.
    `data` says where the sweep's data is now, if it has moved or was never in a file.
    """
    folder = SweepFolder(folder)
    folder.check_holds_models()
    restored = stored_model(folder, model)
    if not restored.is_flax:
        raise InputError(
            f"{restored.name} is not a Flax network, so only its predictions were kept. Choose another."
        )
    if not (seeds := folder.good_seeds(name := restored.name)):
        raise InputError(f"{folder.path} has no finished seed of {name}. Run its sweep to the end.")
    windows = reload_windows(folder, name, data)
    check_same_code(folder, restored, windows)
    variables = stacked_variables([folder.weights(name, seed) for seed in seeds])
    return Reopened(folder, restored, windows, seeds, variables)


def stored_model(folder: SweepFolder, model: str | Model | None) -> Model:
    """One of the folder's models, with the settings that it was trained with."""
    own = get_model(model) if isinstance(model, str) and names_a_file(model) else model
    name = folder.find_model(own.name if isinstance(own, Model) else own)
    return restore_model(name, folder.manifest["models"][name], own if isinstance(own, Model) else None)


def stacked_variables(weights: list[dict[str, np.ndarray]]) -> Variables:
    """Several seeds' saved weights as Flax variables with a leading seed axis."""
    return unflatten_dict({path: np.stack([seed[path] for seed in weights]) for path in weights[0]}, sep="/")


def check_same_code(folder: SweepFolder, model: Model, windows: Windows) -> None:
    """Refuse a user's network that has been edited, so that its weights no longer give the saved answers."""
    if not model.is_own or not model.is_flax or not (seeds := folder.good_seeds(model.name)):
        return
    recipe, network = model.recipe, model.build(len(windows.dataset.classes))
    saved = folder.predictions(model.name, seeds[0], "validation")["logits"]
    probed = np.linspace(0, len(saved) - 1, PROBED_WINDOWS).astype(int)

    def answers(variables: Variables, series: jax.Array, ends: jax.Array) -> jax.Array:
        key, batch = seed_key(seeds[0], Stream.MONTE_CARLO), gather(series, ends, recipe.window)
        return predict(
            network, variables, batch, recipe.prediction_precision, key, recipe.mc_passes
        ).logits.mean(0)

    variables = unflatten_dict(folder.weights(model.name, seeds[0]), sep="/")
    now = partial(
        tuned_jit(answers),
        variables,
        windows.series,
        windows.strided(windows.validation, recipe.spacing)[probed],
    )
    if reason := mismatch(now, saved[probed], recipe.prediction_precision):
        raise InputError(
            f"{model.name} is not the network that was trained in {folder.path}. {reason}. "
            "Undo the edit, or train it under another name or in another folder."
        )

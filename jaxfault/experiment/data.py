"""The data of a sweep folder: finding it again, and telling whether it is the same.

Simulated runs differ between processors, and a few of them widely, since the plant amplifies rounding. So a
folder keeps its simulated readings, and they are used wherever the folder goes.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxfault.data import Dataset, Windows, load, make_windows
from jaxfault.data.sources import SIMULATED, whereabouts
from jaxfault.data.split.assign import Fold
from jaxfault.errors import InputError
from jaxfault.experiment.scarcity import with_less_training
from jaxfault.results.folder import SweepFolder
from jaxfault.results.predictions import make_truth

MOST_MEAN_SHIFT = 0.02  # in standard deviations, between two processors' simulations of one set


def load_for(folder: SweepFolder, source: Any, reading: Mapping[str, Any]) -> Dataset:
    """As `load`, but by the folder's rules, and from its own readings if they are the ones asked for."""
    if folder.keeps_readings() and _is_its_simulation(folder, source, reading):
        return folder.readings()
    rules = {"rules": 1} if folder.exists() and folder.manifest["format"] == 1 else {}
    return load(source, **{**reading, **rules})


def longest_window(folder: SweepFolder) -> int:
    """The one that the folder's split was made for."""
    return folder.manifest["data"].get("longest_window", 1) if folder.exists() else 1


def fingerprint_for(folder: SweepFolder, source: Any, reading: Mapping[str, Any], windows: Windows) -> str:
    """The folder's fingerprint if these windows are of its data, and otherwise their own."""
    if _is_its_simulation(folder, source, reading):
        saved = folder.manifest["data"]["fingerprint"]
        if saved == windows.fingerprint or _fits_saved_windows(folder, windows.dataset):
            return saved
    return windows.fingerprint


def windows_for(
    dataset: Dataset, settings: Mapping[str, Any], protocol: Mapping[str, Any], longest: int
) -> Windows:
    """The windows of a model with these settings."""
    fold = Fold(protocol["fold"], protocol["folds"]) if protocol["folds"] else None
    windows = make_windows(dataset, settings["window"], split=protocol["split"], longest=longest, fold=fold)
    return with_less_training(windows, settings)


def reload_windows(folder: SweepFolder, model: str, data: Any = None, option: str = "--data") -> Windows:
    """The split and scaling of one of the folder's models, or a refusal if the data is no longer the same.

    `option` is the one by which a user gives `data`.
    """
    manifest = folder.manifest
    record = manifest["data"]
    source = record["source"] if data is None else data
    if source is None:
        raise InputError(f"{folder.path} was made from data in memory. Give that data again, with {option}.")
    try:
        dataset = load_for(folder, source, record["reading"])
    except InputError as error:
        raise InputError(f"{folder.path} needs its data again ({option} says where). {error}") from None
    windows = windows_for(dataset, manifest["models"][model], manifest["protocol"], longest_window(folder))
    if fingerprint_for(folder, source, record["reading"], windows) != record["fingerprint"]:
        raise InputError(
            f"{dataset.name} is not the data that {folder.path} was made from: its readings, labels or "
            f"split differ. Give the original with {option}, or run the sweep again in another folder."
        )
    return windows


def _is_its_simulation(folder: SweepFolder, source: Any, reading: Mapping[str, Any]) -> bool:
    if not (isinstance(source, str) and source in SIMULATED and folder.exists()):
        return False
    record = folder.manifest["data"]
    return whereabouts(source, reading) == (record["source"], record["reading"])


def _fits_saved_windows(folder: SweepFolder, dataset: Dataset) -> bool:
    """Whether a new simulation can stand in for that of a folder from version 0.1, which kept no readings."""
    manifest = folder.manifest
    for model in filter(folder.has_windows, folder.models):
        settings, (mean, scale) = manifest["models"][model], folder.scaling(model)
        windows = windows_for(dataset, settings, manifest["protocol"], longest_window(folder))
        truths = zip(
            make_truth(windows, settings["hop"] * settings["stride"]), folder.truth(model), strict=True
        )
        if not all(np.array_equal(*pair) for pair in truths):
            return False
        if (abs(windows.mean - mean) > MOST_MEAN_SHIFT * scale).any():
            return False
    return True

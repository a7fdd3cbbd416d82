"""The methods that are fitted on arrays of windows, each with the most windows that it is given."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

import jaxfault


class Peer(NamedTuple):
    most_windows: int
    estimator: Callable[[int], Any]  # from a seed
    inputs: Callable[[np.ndarray], np.ndarray] = lambda windows: np.ascontiguousarray(
        windows.mT
    )  # as aeon wants


def statistics_and_bands(windows: np.ndarray) -> np.ndarray:
    centred, steps = windows - windows.mean(1, keepdims=True), np.diff(windows, axis=1)
    standard = centred / (centred.std(1, keepdims=True) + 1e-6)
    power = np.abs(np.fft.rfft(centred, axis=1)[:, 1:]) ** 2
    bands = np.array_split(power, np.clip(windows.shape[1] // 8, 3, 32), axis=1)
    parts = [windows.mean(1), windows.std(1), windows.min(1), windows.max(1), windows[:, -1], steps.std(1)]
    parts += [(standard**3).mean(1), (standard**4).mean(1), *(np.log(own.mean(1) + 1e-9) for own in bands)]
    return np.hstack(parts)


def _aeon(family: str, name: str, **options: Any) -> Callable[[int], Any]:
    def make(seed: int) -> Any:
        return getattr(import_module(f"aeon.classification.{family}"), name)(random_state=seed, **options)

    return make


def _quant(seed: int) -> Any:
    """Its own forest, on every core."""
    from sklearn.ensemble import ExtraTreesClassifier

    forest = ExtraTreesClassifier(200, max_features=0.1, criterion="entropy", random_state=seed, n_jobs=-1)
    return _aeon("interval_based", "QUANTClassifier", estimator=forest)(seed)


def _lightgbm(seed: int) -> Any:
    from lightgbm import LGBMClassifier

    return LGBMClassifier(colsample_bytree=0.3, max_bin=63, reg_lambda=1.0, random_state=seed, verbose=-1)


def _ours(name: str, most_windows: int) -> Peer:
    classic = jaxfault.get_model(name).build(2)
    return Peer(most_windows, classic.estimator, classic.features)


# A ridge costs the cube of its windows, and QUANT has thousands of features for each sensor.
PEERS = {
    "boosted-trees": _ours("boosted-trees", 20_000),
    "minirocket": _ours("minirocket", 4000),
    "LightGBM": Peer(20_000, _lightgbm, statistics_and_bands),
    "aeon MiniRocket": Peer(4000, _aeon("convolution_based", "MiniRocketClassifier", n_jobs=-1)),
    "aeon QUANT": Peer(4000, _quant),
    "aeon MultiRocket-Hydra": Peer(4000, _aeon("convolution_based", "MultiRocketHydraClassifier", n_jobs=-1)),
}


def probabilities(estimator: Any, inputs: np.ndarray, classes: int) -> np.ndarray:
    found = np.zeros((len(inputs), classes))
    found[:, estimator.classes_] = estimator.predict_proba(inputs)
    return found

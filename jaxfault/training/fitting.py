"""The constants that a network works out from the training windows, before any seed trains."""

from dataclasses import replace

import jax
import numpy as np
from jaxtyping import Float, Int

from jaxfault.data import Windows
from jaxfault.data.split.windows import FARTHEST
from jaxfault.models import Model, TrainingSample
from jaxfault.training.forward import Variables

MOST_READINGS = 50_000_000  # in each set of windows that `fit` is shown

Ends = Int[np.ndarray, " window"]


def fitted_constants(model: Model, windows: Windows) -> Variables:
    """What the network's `fit` method, if it has one, makes of evenly spaced training windows."""
    dataset, network = windows.dataset, model.learner.build(len(windows.dataset.classes))
    windows = replace(windows, length=model.learner.recipe.window)
    if not hasattr(network, "fit"):
        return {}
    ends = _thinned(windows, windows.train)
    sample = TrainingSample(
        readings(windows, ends),
        windows.labels[ends],
        dataset.normal,
        dataset.sensors,
        normal_windows(windows),
    )
    return jax.tree.map(lambda x: np.asarray(x, np.float32), network.fit(sample))


def normal_windows(windows: Windows) -> Float[np.ndarray, "window time sensor"]:
    """Training windows that are normal in every row, in time order. If there is none, any will have to do."""
    ends = np.union1d(windows.train, windows.train_pre_onset)
    faulty_before = np.concatenate([[0], np.cumsum(windows.labels != windows.dataset.normal)])
    normal = faulty_before[ends + 1] == faulty_before[ends + 1 - windows.length]
    return readings(windows, _thinned(windows, ends[normal] if normal.any() else ends))


def readings(windows: Windows, ends: Ends) -> Float[np.ndarray, "window time sensor"]:
    """The windows as a network is given them."""
    batch = windows.series[ends[:, None] + np.arange(1 - windows.length, 1)]
    return batch.clip(-FARTHEST, FARTHEST, out=batch)


def _thinned(windows: Windows, ends: Ends) -> Ends:
    return ends[:: -(-len(ends) * windows.length * windows.series.shape[1] // MOST_READINGS)]

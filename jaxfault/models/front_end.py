"""Any network, reading departures from normal behaviour in place of the readings."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxfault.layers import Departures, tuned_jit
from jaxfault.models.normal_behaviour import LAGS, fit_normal_behaviour

BLOCK, ROWS = 512, 4096  # windows, and rows of a series, at a time


Windows = Float[np.ndarray, "window time sensor"]


class Precomputed(NamedTuple):
    """Readings, with the departures of the rows that have their whole history.

    From a window's fourth row on, a row's departure is the same in every window and for every seed. So it is
    computed once for a series, and a batch holds only its first readings and its later departures.
    """

    readings: Any
    departures: Any


def precomputed(
    series: Float[np.ndarray, "row sensor"], constants: Any, knee: float, farthest: float
) -> Precomputed:
    layer, departures = Departures(LAGS, knee), np.zeros_like(series)
    apply = tuned_jit(lambda fitted, rows: layer.apply({"fitted": fitted}, rows.T[..., None]))
    for start in range(0, len(series) - LAGS, ROWS):
        rows, part = (
            np.resize(series[start : start + LAGS + ROWS], (LAGS + ROWS, series.shape[1])),
            departures[start + LAGS :][:ROWS],
        )
        part[:] = np.asarray(apply(constants, rows.clip(-farthest, farthest)))[:, LAGS:, 0].T[: len(part)]
    return Precomputed(series, departures)


class FrontEnd:
    """The front end on its own, for any number of windows in NumPy."""

    def __init__(self, normal_windows: Windows, knee: float) -> None:
        self.constants, self.layer = fit_normal_behaviour(normal_windows), Departures(LAGS, knee)
        self._apply = tuned_jit(lambda fitted, windows: self.layer.apply({"fitted": fitted}, windows.T))

    def __call__(self, windows: Windows) -> Windows:
        starts, shape = range(0, len(windows), BLOCK), (BLOCK, *windows.shape[1:])
        blocks = (np.resize(windows[start : start + BLOCK], shape) for start in starts)
        return np.concatenate([np.asarray(self._apply(self.constants, block)).T for block in blocks])[
            : len(windows)
        ]


class BehindFrontEnd(nn.Module):
    """Its variables are those of `network`, under their own names, and `fitted/departures`."""

    network: Any
    knee: float
    dtype: Any = jnp.float32  # of what `network` is given

    def setup(self) -> None:
        self.departures = Departures(LAGS, self.knee)
        nn.share_scope(self, self.network)

    @nn.nowrap
    def fit(self, sample: Any) -> dict[str, Any]:
        front_end = FrontEnd(sample.normal_windows, self.knee)
        own = {}
        if hasattr(self.network, "fit"):
            seen = {name: front_end(getattr(sample, name)) for name in ("windows", "normal_windows")}
            own = self.network.fit(sample._replace(**seen))
        return own | {"departures": front_end.constants}

    def __call__(self, windows: Float[Array, "batch time sensor"] | Precomputed, train: bool) -> Any:
        if isinstance(windows, Precomputed):
            departures = jnp.concatenate([self.departures(windows.readings.T), windows.departures.T], axis=1)
        else:
            departures = self.departures(windows.T)
        return self.behind(departures.T, train)

    def behind(self, departures: Float[Array, "batch time sensor"], train: bool) -> Any:
        return self.network(departures.astype(self.dtype), train)

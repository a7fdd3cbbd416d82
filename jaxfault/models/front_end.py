"""Any network, reading departures from normal behaviour in place of the readings."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxfault.layers import Departures
from jaxfault.models.normal_behaviour import LAGS, fit_normal_behaviour

BLOCK = 512  # windows at a time


class BehindFrontEnd(nn.Module):
    """Its variables are those of `network`, under their own names, and `fitted/departures`."""

    network: Any
    dtype: Any = jnp.float32  # of what `network` is given

    def setup(self) -> None:
        self.departures = Departures(LAGS)
        nn.share_scope(self, self.network)

    @nn.nowrap
    def fit(self, sample: Any) -> dict[str, Any]:
        constants = fit_normal_behaviour(sample.normal_windows)
        if not hasattr(self.network, "fit"):
            return {"departures": constants}
        seen = {name: departures(constants, getattr(sample, name)) for name in ("windows", "normal_windows")}
        return self.network.fit(sample._replace(**seen)) | {"departures": constants}

    def __call__(self, windows: Float[Array, "batch time sensor"], train: bool) -> Any:
        return self.network(self.departures(windows.T).T.astype(self.dtype), train)


def departures(
    constants: dict[str, np.ndarray], windows: np.ndarray
) -> Float[np.ndarray, "window time sensor"]:
    """What the front end makes of any number of windows."""
    constants = {name: jnp.asarray(value, jnp.float32) for name, value in constants.items()}
    blocks = (
        np.resize(windows[start : start + BLOCK], (BLOCK, *windows.shape[1:]))
        for start in range(0, len(windows), BLOCK)
    )
    return np.concatenate([_apply(constants, block) for block in blocks])[: len(windows)]


@jax.jit
def _apply(constants: dict[str, Array], windows: Array) -> Array:
    return Departures(LAGS).apply({"fitted": constants}, windows.T).T  # type: ignore[union-attr]

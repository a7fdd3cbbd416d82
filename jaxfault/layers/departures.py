"""How far each reading is from what normal operation would have given."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxfault.layers.activations import arcsinh
from jaxfault.layers.dense import per_feature, project
from jaxfault.layers.fusion import stored


class Departures(nn.Module):
    """Each row's prediction error, scaled so that normal operation gives independent standard normals.

    A row is predicted from up to `lags` rows before it in the window, by constants in the `fitted`
    collection. `arcsinh` then leaves departures below `knee` nearly as they are, and tames larger ones.
    """

    lags: int
    knee: float = 1.0

    @nn.compact
    def __call__(self, x: Float[Array, "sensor time batch"]) -> Float[Array, "sensor time batch"]:
        sensors, steps, _ = x.shape
        x = stored(x - per_feature(self.variable("fitted", "mean", jnp.zeros, sensors).value, x))
        errors, lags = [], min(self.lags, steps - 1)
        for known in range(lags + 1):
            shape = ((known + 1) * sensors, sensors)
            weights = self.variable("fitted", f"after_{known}", jnp.zeros, shape).value
            rows = steps - lags if known == lags else 1
            history = jnp.concatenate([x[:, first : first + rows] for first in range(known + 1)])
            with jax.default_matmul_precision("float32"):  # the errors are small differences of large terms
                errors.append(project(weights, history))
        return self.knee * arcsinh(stored(jnp.concatenate(errors, axis=1)) / self.knee)

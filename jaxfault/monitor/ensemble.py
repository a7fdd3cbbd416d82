"""Trained seeds, kept on the devices, for windows that come one at a time or by the thousand."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

from jaxfault.layers import tuned_jit
from jaxfault.models import Model, Outputs
from jaxfault.results.predictions import as_records, pool_members, summarise_passes
from jaxfault.training.forward import Variables, predict
from jaxfault.training.placement import Placement
from jaxfault.training.prediction import prediction_batch
from jaxfault.training.random import Stream, seed_key

FEW = 32  # up to here, windows taken singly cost less than a padded batch, and a stream compiles only once


class Ensemble:
    """It compiles once for a single window, and once for a batch."""

    def __init__(self, model: Model, classes: int, seeds: Sequence[int], variables: Variables) -> None:
        """`variables` have a leading seed axis."""
        self.network, self.recipe, self.placement = model.build(classes), model.recipe, Placement(len(seeds))
        self.batch = prediction_batch(self.recipe.window)
        self.members = self.placement.scatter((np.array(seeds, np.int32), variables))
        width = self.placement.share if self.placement.vectorised else 1
        self._all_seeds = tuned_jit(self.placement.mapped(self._one_seed, width))

    def records(
        self, windows: Float[np.ndarray, "window time sensor"], temperature: float | None
    ) -> np.ndarray:
        """What a sweep saves of each window, by the same functions: for one seed, or for their ensemble."""
        logits, detection, _ = self.outputs(windows)
        if len(logits) == 1:
            return as_records(
                **summarise_passes(logits[0], None if detection is None else detection[0], temperature)
            )
        heads = {"logits": logits} | ({} if detection is None else {"detection": detection})
        members = as_records(**{name: np.concatenate(own.mean(1)) for name, own in heads.items()})
        return pool_members(list(members.reshape(len(logits), -1)), temperature)

    def outputs(self, windows: Float[np.ndarray, "window time sensor"]) -> Any:
        """`Outputs`, as NumPy arrays of `seed pass window ...`."""
        windows, size = (
            windows.astype(np.float32, copy=False),
            self.batch if len(windows) > min(FEW, self.batch // 4) else 1,
        )
        batches = (
            np.resize(windows[start : start + size], (size, *windows.shape[1:]))
            for start in range(0, len(windows), size)
        )
        parts = [self.placement.collect(self._all_seeds(self.members, batch)) for batch in batches]
        return jax.tree.map(lambda *own: np.concatenate(own, axis=2)[:, :, : len(windows)], *parts)

    def _one_seed(self, member: tuple[Array, Any], windows: Float[Array, "batch time sensor"]) -> Outputs:
        (seed, variables), recipe = member, self.recipe
        key = seed_key(seed, Stream.MONTE_CARLO)
        outputs = predict(
            self.network, variables, windows, recipe.prediction_precision, key, recipe.mc_passes
        )
        return outputs._replace(exposure=None)

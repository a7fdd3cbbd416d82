"""Trained seeds, kept on the devices, for windows that come one at a time or by the thousand."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

from jaxfault.layers import tuned_jit
from jaxfault.models import Model, Outputs
from jaxfault.monitor.staging import in_two_stages
from jaxfault.results.predictions import as_records, pool_members, summarise_passes
from jaxfault.training.forward import Variables, predict
from jaxfault.training.placement import Placement
from jaxfault.training.random import Stream, seed_key

BATCH = 128
FEW = 32  # up to here, windows taken singly cost less than a padded batch, and a stream compiles only once


class Ensemble:
    """It compiles once for a single window, and once for a batch."""

    def __init__(self, model: Model, classes: int, seeds: Sequence[int], variables: Variables) -> None:
        """`variables` have a leading seed axis."""
        self.network, self.recipe, self.placement = model.build(classes), model.recipe, Placement(len(seeds))
        self.members = self.placement.scatter((np.array(seeds, np.int32), variables))
        self._for_batch = self._over_seeds(self._one_seed)
        self._for_window: Callable[[np.ndarray], Outputs] | None = None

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
        windows = windows.astype(np.float32, copy=False)
        if len(windows) > FEW:
            starts, shape = range(0, len(windows), BATCH), (BATCH, *windows.shape[1:])
            calls = (self._for_batch(self.members, np.resize(windows[i : i + BATCH], shape)) for i in starts)
        else:
            self._for_window = self._for_window or self._compile_for_window(windows[:1])
            calls = (self._for_window(window[None]) for window in windows)
        parts = list(map(self.placement.collect, calls))
        return jax.tree.map(lambda *own: np.concatenate(own, axis=2)[:, :, : len(windows)], *parts)

    def _over_seeds(self, function: Callable[..., Any]) -> Any:
        placement = self.placement
        return tuned_jit(placement.mapped(function, placement.share if placement.vectorised else 1))

    def _compile_for_window(
        self, example: Float[np.ndarray, "1 time sensor"]
    ) -> Callable[[np.ndarray], Outputs]:
        one = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), self.members)
        prepare, finish = in_two_stages(self._one_seed, one, example)
        return partial(self._over_seeds(finish), self._over_seeds(prepare)(self.members))

    def _one_seed(self, member: tuple[Array, Any], windows: Float[Array, "batch time sensor"]) -> Outputs:
        (seed, variables), recipe = member, self.recipe
        key = seed_key(seed, Stream.MONTE_CARLO)
        outputs = predict(self.network, variables, windows, recipe.precision, key, recipe.mc_passes)
        return outputs._replace(exposure=None)

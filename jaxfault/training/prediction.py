"""Predictions of all seeds for any number of windows, a bounded chunk at a time."""

from collections.abc import Iterator
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int

from jaxfault.layers.fusion import on_cpu
from jaxfault.models import Model, Outputs
from jaxfault.training.batches import gather
from jaxfault.training.forward import Variables, predict
from jaxfault.training.placement import Placement, repeat_if
from jaxfault.training.random import Stream, seed_key

BATCHES_PER_CHUNK, BATCH_ROWS = 16, 32_768


def prediction_batch(window: int) -> int:
    return int(np.clip(BATCH_ROWS // window, 8, 128))


class Member(NamedTuple):
    """One seed, as prediction sees it. An inactive one is skipped, and predicts zeros."""

    seed: Int[Array | np.ndarray, ""]
    variables: Variables
    active: Bool[Array | np.ndarray, ""]
    traced: dict[str, Any]  # as in `SeedState`


def _marked(logits: Float[Array, "1 window class"], labels: Array, ends: Array) -> tuple[Array, Array]:
    losses = optax.softmax_cross_entropy_with_integer_labels(logits[0], labels[ends.ravel()])
    return jnp.where(jnp.isfinite(logits[0]).all(1), losses, jnp.nan), logits[0].argmax(1)


class Predictor:
    """Compiles once, whatever the number of windows."""

    def __init__(
        self, model: Model, classes: int, passes: int, placement: Placement, precision: str | None = None
    ) -> None:
        self.model, self.classes, self.passes, self.placement = model, classes, passes, placement
        self.precision = precision or model.recipe.prediction_precision
        # A CPU wants a batch that stays in its cache, and an accelerator one that fills it.
        self.batch = prediction_batch(model.recipe.window) * (1 if on_cpu() else 8)
        self._shape = (BATCHES_PER_CHUNK, self.batch)
        self._all_seeds = placement.over_seeds(self._one_seed)
        self._marked = placement.over_seeds(_marked)

    def compile(self, members: Member, series: Any) -> None:
        """Compile now, by predicting no batch."""
        jax.block_until_ready(self._all_seeds(members, series, np.zeros(self._shape, np.int32), np.int32(0)))

    def chunks(self, members: Member, series: Any, ends: np.ndarray) -> Iterator[tuple[np.ndarray, Outputs]]:
        """Some of `ends`, and their outputs as NumPy arrays of `seed pass window ...`."""
        for chunk, _, outputs in self._on_device(members, series, ends):
            yield chunk, jax.tree.map(itemgetter(np.s_[:, :, : len(chunk)]), self.placement.collect(outputs))

    def marks(self, members: Member, series: Any, labels: Array, ends: np.ndarray) -> Iterator[tuple]:
        """Some of `ends`, and their losses and answers as `seed window`. The logits stay on the devices."""
        for chunk, padded, outputs in self._on_device(members, series, ends):
            marked = self.placement.collect(self._marked(outputs.logits, labels, padded))
            yield chunk, *(part[:, : len(chunk)] for part in marked)

    def _on_device(self, members: Member, series: Any, ends: np.ndarray) -> Iterator[tuple]:
        size = BATCHES_PER_CHUNK * self.batch
        for start in range(0, len(ends), size):
            chunk = ends[start : start + size]
            padded = np.resize(chunk.astype(np.int32), self._shape)
            batches = np.int32(-(-len(chunk) // self.batch))
            yield chunk, padded, self._all_seeds(members, series, padded, batches)

    def _one_seed(
        self, member: Member, series: Array, ends: Int[Array, "chunk batch"], batches: Array
    ) -> Outputs:
        key = seed_key(member.seed, Stream.MONTE_CARLO)
        network, recipe = self.model.with_values(member.traced).build(self.classes), self.model.recipe

        @jax.jit  # traced once, for its shapes and for the loop
        def one_batch(ends: Array) -> Outputs:
            windows = gather(series, ends, recipe.window)
            return predict(network, member.variables, windows, self.precision, key, self.passes)

        def fill(batch: Array, outputs: Outputs) -> Outputs:
            def write(whole: Array, part: Array) -> Array:
                return jax.lax.dynamic_update_slice_in_dim(whole, part, batch * self.batch, axis=1)

            return jax.tree.map(write, outputs, one_batch(ends[batch]))

        def blank(part: Any) -> Array:
            return jnp.zeros((part.shape[0], ends.size, *part.shape[2:]), part.dtype)

        empty = jax.tree.map(blank, jax.eval_shape(one_batch, ends[0]))
        return repeat_if(member.active, batches, fill, empty)

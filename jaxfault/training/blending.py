"""The experts of `auto`: fitted once for all seeds, and consulted once for each window."""

from collections.abc import Iterable, Iterator
from typing import Any

import jax
import numpy as np
from jaxtyping import Float
from scipy.special import softmax

from jaxfault.data import Windows
from jaxfault.models import Model, Outputs
from jaxfault.models.auto.blend import Blend, blended, fit_weights
from jaxfault.models.auto.experts import Constants, fit_experts, opinions
from jaxfault.training.batches import gather
from jaxfault.training.forward import Variables
from jaxfault.training.placement import Placement

Chunks = Iterable[tuple[np.ndarray, Outputs]]

FITTED_WINDOWS, FITTED_NUMBERS = 6000, 50_000_000  # the most that experts are fitted on
WEIGHING_WINDOWS = 8000
BATCH_READINGS, BATCHES = 100_000, 8  # a batch stays in a CPU's cache


class Consultant:
    """Computes features and opinions of any windows, with a share of them on each device."""

    def __init__(self, model: Model, windows: Windows) -> None:
        network, self.placement = model.build(len(windows.dataset.classes)), Placement(jax.device_count())
        length, batch = (
            windows.length,
            int(np.clip(BATCH_READINGS // (windows.length * windows.series.shape[1]), 8, 128)),
        )
        self.shape = (self.placement.seeds, BATCHES, batch // 8 * 8)

        def features(ends: jax.Array, series: jax.Array, fitted: Variables) -> jax.Array:
            return jax.lax.map(
                lambda own: network.apply(
                    {"fitted": fitted}, gather(series, own, length), method=Blend.features
                ),
                ends,
            )

        self._features = self.placement.over_seeds(features)
        self._opinions = self.placement.over_seeds(
            lambda x, experts: jax.lax.map(lambda own: opinions(experts, own), x)
        )

    def features(
        self, windows: Windows, fitted: Variables, ends: np.ndarray
    ) -> Float[np.ndarray, "window feature"]:
        parts = [self.placement.collect(own) for own in self._blocks(windows, fitted, ends)]
        return np.concatenate(parts).reshape(-1, parts[0].shape[-1])[: len(ends)]

    def opinions(
        self, windows: Windows, fitted: Variables, experts: Constants, ends: np.ndarray
    ) -> Float[np.ndarray, "2 window class"]:
        experts = self.placement.replicate(experts)
        parts = np.concatenate(
            [
                self.placement.collect(self._opinions(own, experts))
                for own in self._blocks(windows, fitted, ends)
            ]
        )
        return np.moveaxis(parts, 2, 0).reshape(2, -1, parts.shape[-1])[:, : len(ends)]

    def _blocks(self, windows: Windows, fitted: Variables, ends: np.ndarray) -> Iterator[Any]:
        front_end = {name: own for name, own in fitted.items() if name == "departures"}
        shared, size = self.placement.replicate((windows.series, front_end)), np.prod(self.shape)
        for start in range(0, len(ends), size):
            yield self._features(
                self.placement.scatter(np.resize(ends[start : start + size].astype(np.int32), self.shape)),
                *shared,
            )


class Blending:
    """What turns the trained networks of some seeds into blends.

    The experts are fitted twice. Those that know the training rows alone answer for the validation rows, and
    so settle the weights, the temperature and the alarm limits. Those that know both answer for all others.
    """

    def __init__(
        self,
        consultant: Consultant,
        windows: Windows,
        fitted: Variables,
        validation: np.ndarray,
        chunks: Chunks,
    ) -> None:
        """`chunks` are the networks' outputs for the `validation` windows."""
        self.consultant, self.windows, self.fitted = consultant, windows, fitted
        self.held_out, self.experts = (
            self._fit(ends) for ends in (windows.train, np.union1d(windows.train, windows.validation))
        )
        found = consultant.opinions(windows, fitted, self.held_out, validation)
        logits = np.concatenate([outputs.logits for _, outputs in chunks], axis=2)
        some = _balanced(np.arange(len(validation)), windows.labels[validation], WEIGHING_WINDOWS)
        members = (
            np.concatenate([softmax(np.nan_to_num(own.mean(0)[None, some]), axis=2), found[:, some]])
            for own in logits
        )
        runs = 1 + int((np.diff(windows.validation) > 1).sum())  # or blocks of time
        self.weights = np.stack([fit_weights(own, windows.labels[validation[some]], runs) for own in members])
        self.validation = [(validation, _blend(self.weights, logits, found))]

    def variables(self, place: int) -> Variables:
        """What one seed's `fitted` collection gains."""
        return {"experts": self.experts, "held_out": self.held_out, "blend": self.weights[place]}

    def test(self, chunks: Chunks) -> Chunks:
        return with_experts(
            self.consultant, self.windows, self.fitted | {"experts": self.experts}, self.weights, chunks
        )

    def _fit(self, ends: np.ndarray) -> Constants:
        width = self.consultant.features(self.windows, self.fitted, ends[:1]).size
        ends = _balanced(ends, self.windows.labels[ends], min(FITTED_WINDOWS, FITTED_NUMBERS // width))
        features = self.consultant.features(self.windows, self.fitted, ends)
        return fit_experts(features, self.windows.labels[ends], len(self.windows.dataset.classes))


def with_experts(
    consultant: Consultant, windows: Windows, fitted: Variables, weights: np.ndarray, chunks: Chunks
) -> Chunks:
    """The networks' outputs, blended. `weights` has a row for each seed."""
    for ends, outputs in chunks:
        yield (
            ends,
            _blend(weights, outputs.logits, consultant.opinions(windows, fitted, fitted["experts"], ends)),
        )


def _blend(weights: np.ndarray, logits: Any, found: np.ndarray) -> Outputs:
    def one_seed(own: np.ndarray, passes: np.ndarray) -> np.ndarray:
        return blended(own, np.stack(np.broadcast_arrays(softmax(passes, axis=2), *found)))

    return Outputs(np.stack(list(map(one_seed, weights, logits))))  # type: ignore[arg-type]


def _balanced(ends: np.ndarray, labels: np.ndarray, most: int) -> np.ndarray:
    """At most `most`, evenly spaced within each class, and as many of each class as it has."""
    members = sorted((ends[labels == label] for label in np.unique(labels)), key=len)
    chosen = []
    for place, own in enumerate(members):
        count = min(len(own), max(most // (len(members) - place), 1))
        chosen.append(own[np.linspace(0, len(own) - 1, count).astype(int)])
        most -= count
    return np.sort(np.concatenate(chosen))

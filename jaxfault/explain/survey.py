"""One pass of every seed over the same windows, which the KAN, attention and feature analyses share."""

from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from jaxfault.explain.inside import Inside
from jaxfault.explain.probe import Member, Probe
from jaxfault.explain.sampling import Ends, Sampler
from jaxfault.explain.tables import class_sums

SURVEYED_WINDOWS = 1280
MOST_BINS = 32  # an attention map of a longer window is averaged in blocks of rows


@dataclass(frozen=True, eq=False)
class Survey:
    sampler: Sampler
    ends: Ends
    labels: Int[np.ndarray, " window"]
    inside: Inside  # NumPy arrays of `seed window ...`, but for `self_attention`: `seed class query key`

    @property
    def class_names(self) -> list[str]:
        return [self.sampler.windows.dataset.classes[label] for label in self.sampler.classes]

    def class_means(
        self, values: Float[np.ndarray, "seed window ..."]
    ) -> Float[np.ndarray, "seed class ..."]:
        return np.stack([values[:, self.labels == c].mean(1, dtype=float) for c in self.sampler.classes], 1)

    def window_columns(self) -> dict[str, np.ndarray]:
        """What names each window in the user's own data."""
        windows = self.sampler.windows
        runs = np.array([run.recording or run.name for run in windows.dataset.runs])
        return {
            "label": np.array(windows.dataset.classes)[self.labels],
            "run": runs[windows.run[self.ends]],
            "time": windows.times[self.ends],
        }


def time_bins(length: int) -> list[np.ndarray]:
    """Blocks of equal size, but for the oldest."""
    size = -(-length // MOST_BINS)
    return np.split(np.arange(length), range(length % size or size, length, size))


def take_survey(probe: Probe, sampler: Sampler) -> Survey:
    ends = sampler.balanced(SURVEYED_WINDOWS)
    labels = sampler.windows.labels[ends]
    parts, maps = [], None
    for place, part in probe.batches(_look, np.broadcast_to(ends, (probe.seeds, len(ends))), 1):
        if part.self_attention is not None:
            shares = 1 / np.bincount(labels)[labels[place]][None, :, None, None]
            sums = class_sums(part.self_attention * shares, labels[place], sampler.classes)
            maps = sums if maps is None else maps + sums
        parts.append(part.replace(self_attention=None))
    inside = jax.tree.map(lambda *arrays: np.concatenate(arrays, axis=1), *parts)
    return Survey(sampler, ends, labels, inside.replace(self_attention=maps))


def _look(member: Member, ends: Int[Array, " batch"]) -> Inside:
    inside = member(member.windows(ends))
    if inside.self_attention is None:
        return inside
    rows = np.eye(member.length, dtype=np.float32)
    pooling = np.stack([rows[block].mean(0) for block in time_bins(member.length)])
    return inside.replace(self_attention=pooling[None] @ inside.self_attention @ pooling.T[None])

"""Finding runs that share rows or noise, by sorting hashes: no run is compared with every other."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt64
from numpy.lib.stride_tricks import sliding_window_view

from jaxfault.data.dataset import Run, blocks, stretches

MIX = np.uint64(0x9E3779B97F4A7C15)  # odd, so multiplying by it loses nothing
COPY_ROWS, MOST_COPIES = 24, 20
SEEN_ROWS = 5
NOISE_SENSORS = 10
NOISE_STEPS = 48  # this many rises and falls in a row do not agree by chance
LONG_RUN, LASTING_STEPS = 5000, 1000
MEMORY = 8  # steps from which the next is predicted, enough for a few oscillations


class Link(NamedTuple):
    """Two runs that have something in common, from these rows on."""

    what: Literal["rows", "noise"]
    first: int
    second: int
    first_row: int
    second_row: int


def row_hashes(values: Float[np.ndarray, "row sensor"]) -> UInt64[np.ndarray, " row"]:
    weights = _weights(values.shape[1])
    # Adding 0 makes -0.0 and 0.0 one value.
    bits = (np.add(block, 0.0, dtype=np.float64).view(np.uint64) for block in blocks(values))
    return np.concatenate([np.einsum("rs,s->r", own ^ (own >> np.uint64(32)), weights) for own in bits])


def copied_rows(hashes: UInt64[np.ndarray, " row"]) -> Bool[np.ndarray, " row"]:
    """The rows of one recording that repeat an earlier stretch of it."""
    copied = np.zeros(len(hashes), bool)
    if (np.diff(np.sort(hashes)) == 0).sum() >= COPY_ROWS:
        _, which, counts = np.unique(hashes, return_inverse=True, return_counts=True)
        _, first, same = np.unique(_sequences(hashes, COPY_ROWS), return_index=True, return_inverse=True)
        # The rows of a switch, or of an idle or cyclic sensor, recur many times without being copies.
        is_telling = 2 * np.convolve(counts[which] <= MOST_COPIES, np.ones(COPY_ROWS), "valid") > COPY_ROWS
        starts = is_telling & (first[same] + COPY_ROWS <= np.arange(len(same)))
        copied = np.convolve(starts, np.ones(COPY_ROWS)) > 0
    return copied


def rows_copied_from(
    known: UInt64[np.ndarray, " other"], hashes: UInt64[np.ndarray, " row"]
) -> Bool[np.ndarray, " row"]:
    """The rows that repeat a stretch of `known`. Rows that recur many times there are no copies."""
    values, counts = np.unique(known, return_counts=True)
    place = np.searchsorted(values, hashes).clip(max=len(values) - 1)
    is_known = values[place] == hashes
    copied = np.zeros(len(hashes), bool)
    for start, stop in stretches(is_known):
        copied[start:stop] = is_known[start] and (counts[place[start:stop]] <= MOST_COPIES).sum() >= min(
            SEEN_ROWS, len(hashes)
        )
    return copied


def shared_rows(runs: Sequence[UInt64[np.ndarray, " row"]], sensors: int) -> list[Link]:
    """Runs whose `row_hashes` agree for several consecutive rows. Each is linked to the earliest such run."""
    keys, rows = [], []
    for hashes in runs:
        # Rows that recur within a run, as those of a coarse or idle sensor do, recur elsewhere by chance.
        fresh = np.sort(np.unique(hashes, return_index=True)[1])
        keys.append(_sequences(hashes[fresh], max(5, -(-24 // sensors))))
        rows.append(fresh[: len(keys[-1])].astype(np.int32))
    return [Link("rows", *match) for match, _ in _matches(keys, rows)]


def shared_noise(runs: Sequence[Run], groups: Sequence[int], lasting: bool) -> list[Link]:
    """Runs of different groups whose sensors rise and fall alike, as when simulations share a seed.

    Two knocks of one machine ring alike for a while too, so in long runs the likeness must be `lasting`.
    """
    sensors = _noisiest(runs)
    keys, starts = zip(*(_noise_keys(run.values[:, sensors]) for run in runs), strict=True)
    links = []
    tried: Counter[int] = Counter()
    for match, _ in sorted(_matches(keys, starts), key=lambda item: -item[1]):
        first, second, first_row, second_row = match
        # Signals that oscillate alike match nearly everywhere, so each run gets only its best few tries.
        if groups[first] != groups[second] and tried[second] < 3:
            tried[second] += 1
            pair = runs[first].values[first_row:], runs[second].values[second_row:]
            is_long = lasting and min(len(runs[first].values), len(runs[second].values)) > LONG_RUN
            rows = min(*map(len, pair), LASTING_STEPS if is_long else 2 * NOISE_STEPS)
            if (rows == LASTING_STEPS or not is_long) and _same_noise(*(own[:rows, sensors] for own in pair)):
                links.append(Link("noise", *match))
    return sorted(links)


@cache
def _weights(sensors: int) -> UInt64[np.ndarray, " sensor"]:
    return np.array(np.random.default_rng(0).integers(1 << 63, size=sensors) | 1, np.uint64)


def _sequences(hashes: UInt64[np.ndarray, " row"], length: int) -> UInt64[np.ndarray, " start"]:
    """One hash for each stretch of so many rows."""
    keys = np.zeros(max(len(hashes) - length + 1, 0), np.uint64)
    for shift in range(length):
        keys = keys * MIX + hashes[shift : shift + len(keys)]
    return keys


def _matches(
    keys: Sequence[np.ndarray], rows: Sequence[np.ndarray]
) -> Iterator[tuple[tuple[int, int, int, int], int]]:
    """For each pair of runs with keys in common: the runs, the rows of their first match, and the count."""
    run = np.repeat(np.arange(len(keys), dtype=np.int32), [len(key) for key in keys])
    key, row = np.concatenate(keys), np.concatenate(rows)
    order = np.argsort(key)
    key = key[order]
    same = key[1:] == key[:-1]
    repeated = np.append(same, False) | np.append(False, same)
    if not same.any():
        return
    order, starts = order[repeated], np.flatnonzero(np.append(True, ~same)[repeated])
    earliest = np.repeat(np.minimum.reduceat(order, starts), np.diff(starts, append=len(order)))
    later = np.flatnonzero(run[order] != run[earliest])
    later = later[np.lexsort((order[later], row[order[later]]))]
    first, second = earliest[later], order[later]
    pairs = run[first].astype(np.int64) * len(keys) + run[second]
    for i, count in zip(*np.unique(pairs, return_index=True, return_counts=True)[1:], strict=True):
        yield (int(run[first[i]]), int(run[second[i]]), int(row[first[i]]), int(row[second[i]])), int(count)


def _noisiest(runs: Sequence[Run]) -> Int[np.ndarray, " sensor"]:
    """The sensors that change direction most often, where noise and not the process sets the next step."""
    turns = np.zeros(runs[0].values.shape[1])
    for run in runs[:50]:
        steps = np.sign(np.diff(run.values[:500].astype(float), axis=0))
        turns += (steps[1:] * steps[:-1] < 0).sum(axis=0)
    return np.argsort(-turns, kind="stable")[:NOISE_SENSORS]


def _noise_keys(values: Float[np.ndarray, "row sensor"]) -> tuple[UInt64[np.ndarray, " key"], np.ndarray]:
    """Patterns of rises and falls, kept where they open a certain way, so all runs keep the same ones."""
    pattern = (values[1:] > values[:-1]).astype(np.uint8)
    for width in (1, 2, 4):  # each byte comes to hold eight steps
        pattern = pattern[:-width] * np.uint8(1 << width) + pattern[width:]
    starts = pattern[: max(len(pattern) - NOISE_STEPS + 8, 0)]
    row, sensor = np.divmod(np.flatnonzero(starts >> 4 == 0b0110), values.shape[1])
    key = sensor.astype(np.uint64)
    for shift in range(0, NOISE_STEPS, 8):
        key = key << np.uint64(8) | pattern[row + shift, sensor]
    return key, row.astype(np.int32)


def _same_noise(first: Float[np.ndarray, "row sensor"], second: Float[np.ndarray, "row sensor"]) -> bool:
    """Whether what earlier steps cannot predict of each step agrees, in half of the noisy sensors."""
    steps = np.diff(np.array([first, second], float), axis=1).transpose(0, 2, 1)
    steps -= steps.mean(axis=-1, keepdims=True)
    lagged = sliding_window_view(steps, MEMORY + 1, axis=-1)
    past, now = lagged[..., :-1], lagged[..., -1:]
    surprise = (now - past @ (np.linalg.pinv(past) @ now))[..., 0]
    noisy = (surprise.var(axis=-1) > 0.05 * steps.var(axis=-1)).all(axis=0)
    # Signs, because one jump that both runs make, such as a fault's onset, would carry a correlation.
    agreement = (np.sign(surprise[0]) == np.sign(surprise[1])).mean(axis=-1)
    return bool(noisy.any() and np.median(agreement[noisy]) > 0.7)

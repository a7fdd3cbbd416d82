"""Rankings of sensors, and their two tests: do the seeds agree, and does the network need the top sensors?"""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float, Int
from scipy.stats import rankdata

from jaxfault.explain.probe import Member, Probe
from jaxfault.explain.sampling import Pairs, Purpose, Sampler
from jaxfault.explain.tables import ALL, Tables, long_table, over_seeds, ratio

Scores = Float[np.ndarray, "seed row sensor"]  # a row is a class, or all of them; higher ranks first

HELD = (0, 1, 2, 3, 5, 10)
TESTED_WINDOWS, FEWEST_TESTED = 256, 8  # for each seed, and of each class


def top_size(sensors: int) -> int:
    """How many sensors count as the top: three, or fewer where that would be much of the plant."""
    return min(max(sensors // 3, 1), 3)


def ranks(scores: Float[np.ndarray, "... sensor"]) -> Int[np.ndarray, "... sensor"]:
    """1 is the highest. Ties all take their worst rank, so that equal scores put no sensor first."""
    return rankdata(-scores, "max", axis=-1).astype(int)


def standing(scores: Scores) -> dict[str, np.ndarray]:
    """Columns for each sensor's rank in the mean, and the share of seeds that put it first or in the top."""
    own = ranks(scores)
    return {
        "rank": rankdata(-scores.mean(0), "ordinal", axis=-1).astype(int),
        "seeds_first": (own == 1).mean(0),
        "seeds_top": (own <= top_size(scores.shape[-1])).mean(0),
    }


def in_rank_order(table: pd.DataFrame) -> pd.DataFrame:
    """Class after class, each with its first sensor first."""
    return table.iloc[np.lexsort([table["rank"], table.label.factorize()[0]])].reset_index(drop=True)


def rank_directions(scores: Float[np.ndarray, "... sensor"]) -> Float[np.ndarray, "... sensor"]:
    """Unit vectors whose dot product is Spearman's correlation. Equal scores correlate with nothing."""
    centred = rankdata(scores, axis=-1) - (scores.shape[-1] + 1) / 2
    return ratio(centred, np.linalg.norm(centred, axis=-1, keepdims=True))


def ranking_checks(name: str, probe: Probe, sampler: Sampler, scores: Scores, labels: list[str]) -> Tables:
    """Every ranking comes with both."""
    return {
        f"{name}_agreement": agreement(scores, labels),
        f"{name}_faithfulness": faithfulness(probe, sampler, scores),
    }


def agreement(scores: Scores, labels: list[str]) -> pd.DataFrame:
    """Means over all pairs of seeds: the same first sensor, the top in common, and Spearman's rho."""
    seeds, _, sensors = scores.shape
    own, top = ranks(scores), top_size(sensors)

    def over_pairs(vectors: np.ndarray) -> np.ndarray:
        products = (vectors.sum(0) ** 2 - (vectors**2).sum(0)).sum(-1)
        return products / (seeds * (seeds - 1) or np.nan)

    return long_table(
        {"label": labels},
        same_first=over_pairs(own == 1),
        top_overlap=over_pairs(own <= top) / top,
        spearman=over_pairs(rank_directions(scores)),
        top=top,
        overlap_by_chance=top / sensors,
        seeds=seeds,
    )


def _held_counts(sensors: int) -> list[int]:
    return [count for count in HELD if count < max(sensors, 2)]


def _tested(sampler: Sampler) -> tuple[list[int], int]:
    """The faults, and how many windows of each. To hold a normal window at normal would test nothing."""
    faults = [label for label in sampler.classes if label != sampler.windows.dataset.normal]
    return faults, max(TESTED_WINDOWS // len(faults), FEWEST_TESTED)


def faithfulness_passes(sampler: Sampler) -> int:
    faults, each = _tested(sampler)
    return len(faults) * each * 2 * len(_held_counts(len(sampler.windows.dataset.sensors)))


def faithfulness(probe: Probe, sampler: Sampler, scores: Scores) -> pd.DataFrame:
    """The probability of the true fault when the top sensors of the mean ranking read as in a normal window.

    `fall` is what that costs, `fall_random` what as many random sensors cost, and `margin` the difference.
    """
    dataset, (faults, each) = sampler.windows.dataset, _tested(sampler)
    pairs, counts = sampler.pairs(each, Purpose.FAITHFULNESS, faults), _held_counts(len(dataset.sensors))
    by_class = np.broadcast_to(standing(scores)["rank"], (len(sampler.classes), len(dataset.sensors)))
    ranked = by_class[np.searchsorted(sampler.classes, pairs.labels)]
    shuffled = [
        random.permuted(np.sort(ranked[0]), axis=1) for random in sampler.randoms(Purpose.RANDOM_SENSORS)
    ]
    orders = np.stack([ranked, np.stack(shuffled)], axis=2).astype(np.int32)
    batches = probe.batches(_hold_sensors, (pairs, orders), 2 * len(counts), counts=tuple(counts))
    found = np.concatenate([part for _, part in batches], axis=1).astype(float)
    found = found.reshape(probe.seeds, len(faults), each, 2, len(counts)).mean(2)
    top, random = np.moveaxis(np.concatenate([found.mean(1, keepdims=True), found], axis=1), 2, 0)
    return long_table(
        {"label": [ALL, *(dataset.classes[label] for label in faults)], "held": counts},
        **over_seeds("probability", top),
        **over_seeds("probability_random", random),
        fall=(top[..., :1] - top).mean(0),
        fall_random=(random[..., :1] - random).mean(0),
        **over_seeds("margin", random - top),
    )


def _hold_sensors(
    member: Member, items: tuple[Pairs, Int[Array, "batch order sensor"]], counts: tuple[int, ...]
) -> Float[Array, "batch case"]:
    pairs, orders = items
    windows, normal = member.windows(pairs.ends), member.windows(pairs.baselines)

    def probability(held: Array) -> Float[Array, " batch"]:
        probabilities = jax.nn.softmax(member(jnp.where(held[:, None], normal, windows)).logits)
        return jnp.take_along_axis(probabilities, pairs.labels[:, None], axis=1)[:, 0]

    cases = jnp.stack([order <= count for order in orders.swapaxes(0, 1) for count in counts])
    return jax.lax.map(probability, cases).T

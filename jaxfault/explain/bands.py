"""Which frequency bands a class is recognised by."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxfault.data.time_units import in_seconds
from jaxfault.explain.attribution import log_odds
from jaxfault.explain.probe import Member, Probe
from jaxfault.explain.sampling import Pairs, Purpose, Sampler
from jaxfault.explain.tables import Tables, class_sums, long_table, over_seeds

BANDS, SHORTEST_WINDOW = 16, 128


def band_tables(probe: Probe, sampler: Sampler, each: int) -> Tables:
    """The fall in each class's log-odds when one band is given its strength in a normal window."""
    dataset, classes = sampler.windows.dataset, sampler.classes
    pairs, falls = sampler.pairs(each, Purpose.CLASSES, classes), np.zeros((probe.seeds, len(classes), BANDS))
    for place, found in probe.batches(_falls, pairs, BANDS + 1):
        falls += class_sums(found, pairs.labels[0, place], classes) / each
    seconds = in_seconds(dataset.period, dataset.time_unit)
    edges = np.linspace(0, 0.5 / (seconds or 1), BANDS + 1)
    table = long_table(
        {"label": [dataset.classes[label] for label in classes], "band": range(BANDS)},
        **over_seeds("fall", falls),
    )
    return {
        "bands": table.assign(
            low=edges[table.band], high=edges[table.band + 1], unit="Hz" if seconds else "cycles a row"
        )
    }


def _falls(member: Member, pairs: Pairs) -> Float[Array, "batch band"]:
    ours, theirs = (jnp.fft.rfft(member.windows(ends), axis=1) for ends in (pairs.ends, pairs.baselines))
    band = np.ceil(np.arange(ours.shape[1]) * 2 * BANDS / member.length).clip(max=BANDS)[
        None, :, None
    ]  # 0 is the mean
    swapped = jnp.abs(theirs) * jnp.exp(1j * jnp.angle(ours))

    def odds(number: Array) -> Array:
        windows = jnp.fft.irfft(
            jnp.where((band == number) & (number > 0), swapped, ours), member.length, axis=1
        )
        return log_odds(member(windows).logits, pairs.labels)[:, 0]

    found = jax.lax.map(odds, jnp.arange(BANDS + 1))
    return (found[:1] - found[1:]).T

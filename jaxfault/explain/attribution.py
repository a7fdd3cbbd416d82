"""Which sensors drive each class, and each of the KAN's most nonlinear channels."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxfault.errors import InputError
from jaxfault.explain.gradients import Attributions
from jaxfault.explain.inside import Inside, look_inside
from jaxfault.explain.probe import Member, Probe
from jaxfault.explain.ranking import in_rank_order, ranking_checks, ranks, standing
from jaxfault.explain.sampling import Pairs, Purpose, Sampler
from jaxfault.explain.tables import ALL, Tables, class_sums, long_table, over_seeds, ratio
from jaxfault.explain.tracing import trace_to_sensors
from jaxfault.models.own import users_mistake

LEADERS, WORST_GAP = 3, 0.5
WITHOUT_GRADIENTS = "--only kan,attention,features"


def check_differentiable(probe: Probe, name: str) -> None:
    """Training needs gradients of the weights alone, so a network can train and have none for its inputs."""
    try:
        probe.shapes_of(jax.grad(lambda *given: look_inside(probe.network, *given).logits.sum(), argnums=1))
    except Exception as error:  # whatever the user's code raises
        raise InputError(
            f"{name} has no gradient for its inputs. {users_mistake(error)}. Use {WITHOUT_GRADIENTS}."
        ) from None


def class_tables(probe: Probe, sampler: Sampler, each: int, steps: int) -> Tables:
    """Mean attributions of each class's log-odds, from real normal windows to `each` of its own."""
    dataset, classes = sampler.windows.dataset, sampler.classes
    pairs = sampler.pairs(each, Purpose.CLASSES, classes)
    scores = np.zeros((probe.seeds, len(classes), len(dataset.sensors)))
    checks = np.zeros((probe.seeds, len(classes), 2))
    for place, found in probe.batches(_attribute_classes, pairs, 2 * steps, steps=steps):
        labels = pairs.labels[0, place]
        scores += class_sums(found.by_sensor[:, :, 0], labels, classes) / each
        checks += class_sums(_gap_and_change(found)[:, :, 0], labels, classes)
    names = [dataset.classes[label] for label in classes]
    table = long_table(
        {"label": names, "sensor": dataset.sensors},
        **over_seeds("attribution", scores),
        share=_shares(scores.mean(0)),
        **standing(scores),
        gap=_checked_gaps(checks.sum(0), steps)[:, None],
    )
    table = in_rank_order(table)
    return {
        "sensors": table,
        "sensors_top": table[table["rank"] <= LEADERS].reset_index(drop=True),
        **ranking_checks("sensors", probe, sampler, scores, names),
    }


def log_odds(
    logits: Float[Array, "batch class"], labels: Int[Array | np.ndarray, " batch"]
) -> Float[Array, "batch 1"]:
    """Unlike a logit, it ignores what moves all classes alike. Unlike a probability, it does not saturate."""
    is_own = jax.nn.one_hot(labels, logits.shape[1], dtype=bool)
    rest = jax.nn.logsumexp(jnp.where(is_own, -jnp.inf, logits), axis=1, keepdims=True)
    return jnp.where(is_own, logits, 0).sum(1, keepdims=True) - rest


def _attribute_classes(member: Member, pairs: Pairs, steps: int) -> Attributions:
    windows, baselines = member.windows(pairs.ends), member.windows(pairs.baselines)
    return trace_to_sensors(
        member, lambda inside: log_odds(inside.logits, pairs.labels), windows, baselines, steps
    )


def channel_magnitudes(
    probe: Probe, ends: Int[np.ndarray, "seed window"], channels: Int[np.ndarray, "seed channel"], steps: int
) -> tuple[Float[np.ndarray, "seed channel sensor"], Float[np.ndarray, "seed channel"]]:
    """The CTKAN paper's measure, and its completeness gap, for inputs of the first KAN layer.

    From a baseline of zeros, attributions are summed over time, and their magnitudes averaged over windows.
    """
    items = ends, np.broadcast_to(channels[:, None], (*ends.shape, channels.shape[1]))
    magnitudes, checks = np.zeros((*channels.shape, probe.series.shape[1])), np.zeros((*channels.shape, 2))
    for _, found in probe.batches(_attribute_channels, items, steps * (1 + channels.shape[1]), steps=steps):
        magnitudes += abs(found.by_sensor).sum(1) / ends.shape[1]
        checks += _gap_and_change(found).sum(1)
    return magnitudes, _checked_gaps(checks, steps)


def _attribute_channels(member: Member, items: tuple[Array, Array], steps: int) -> Attributions:
    ends, channels = items

    def chosen(inside: Inside) -> Float[Array, "batch channel"]:
        return jnp.take_along_axis(inside.kan[0].inputs, channels, axis=1).astype(jnp.float32)

    windows = member.windows(ends)
    return trace_to_sensors(member, chosen, windows, jnp.zeros_like(windows), steps)


def channel_tables(
    probe: Probe, sampler: Sampler, channels: Int[np.ndarray, "seed channel"], count: int, steps: int
) -> Tables:
    """The paper's Figure 12 for each seed, and its Table 10 over all seeds, whose channels do not line up."""
    sensors = sampler.windows.dataset.sensors
    magnitudes, gaps = channel_magnitudes(probe, sampler.test_windows(count), channels, steps)
    shares = _shares(magnitudes)
    by_channel = long_table(
        {"seed": sampler.seeds, "channel": range(channels.shape[1]), "sensor": sensors},
        attribution=magnitudes,
        share=shares,
        gap=gaps[..., None],
    ).assign(channel=np.repeat(channels, len(sensors)))
    scores = shares.mean(1, keepdims=True)
    overall = long_table(
        {"label": [ALL], "sensor": sensors},
        **over_seeds("share", scores),
        **standing(scores),
        channels_in_top_5=(ranks(shares) <= 5).sum(1).mean(0),
    )
    return {
        "channels": by_channel,
        "channels_top": in_rank_order(overall),
        **ranking_checks("channels_top", probe, sampler, scores, [ALL]),
    }


def _shares(attributions: Float[np.ndarray, "... sensor"]) -> Float[np.ndarray, "... sensor"]:
    return ratio(attributions, abs(attributions).sum(-1, keepdims=True))


def _gap_and_change(found: Attributions) -> Float[np.ndarray, "seed window output 2"]:
    change = found.end - found.start
    return abs(np.stack([found.by_sensor.sum(-1) - change, change], axis=-1))


def _checked_gaps(sums: Float[np.ndarray, "... 2"], steps: int) -> np.ndarray:
    """How far each window's attributions are from summing to its change, as a share of the change."""
    gap, change = np.moveaxis(sums, -1, 0)
    if not gap.sum() <= WORST_GAP * change.sum():
        raise InputError(
            f"The network's gradients miss {ratio(gap.sum(), change.sum()):.0%} of the change in its output, "
            f"so they cannot say which sensors it uses. Try more --steps than {steps}. "
            f"If it rounds its inputs or stops their gradient, use {WITHOUT_GRADIENTS}."
        )
    return ratio(gap, change)

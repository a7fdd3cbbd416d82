"""Attributions, agreement and faithfulness, on a linear network whose answers are known."""

from dataclasses import replace
from itertools import combinations

import flax.linen as nn
import jax
import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from jaxfault import InputError, load, make_windows
from jaxfault.explain.attribution import channel_magnitudes, check_differentiable, class_tables
from jaxfault.explain.probe import Probe
from jaxfault.explain.ranking import agreement, faithfulness
from jaxfault.explain.sampling import Purpose, Sampler
from jaxfault.explain.survey import time_bins
from jaxfault.explain.tables import over_seeds
from jaxfault.layers import KAN
from tests.plants import SENSORS, plant

LENGTH = 200  # so long that a batch holds only eight windows
SLOPES = np.float32(
    [[0.5, -3, 0, 0.1], [0.2, -2, 0, 0.4], [-0.3, -4, 0, 0.2]]
)  # of each seed's log-odds of a leak


class Linear(nn.Module):
    blind: bool = False

    @nn.compact
    def __call__(self, windows, train):
        parts = windows.mean(1) * self.param("slopes", nn.initializers.zeros, (4,))[None]
        if self.has_variable("params", "KAN_0"):
            KAN(1)(parts.cumsum(1).T)
        total = parts.sum(1, keepdims=True)
        return (jax.lax.stop_gradient(total) if self.blind else total) * np.float32([[0, 1]])


@pytest.fixture(scope="module")
def windows():
    table = plant(rows=260, onset=0).query("label != 'fouling'")
    return make_windows(load(table), LENGTH)


def means(windows, ends):
    return windows.series[ends[..., None] + np.arange(1 - LENGTH, 1)].mean(-2)


def probe_of(windows, blind=False, **params):
    return Probe(Linear(blind), {"params": {"slopes": SLOPES, **params}}, windows.series, LENGTH)


def test_a_class_is_attributed_its_slopes_times_its_distance_from_normal(windows):
    sampler = Sampler(windows, [0, 1, 2])
    table = class_tables(probe_of(windows), sampler, 10, 4)["sensors"].set_index(["label", "sensor"])
    pairs = sampler.pairs(10, Purpose.CLASSES, [0, 1])
    assert np.isin(pairs.ends, windows.test).all() and np.isin(pairs.baselines, windows.train).all()
    assert (windows.labels[pairs.baselines] != pairs.labels).all()
    parts = (means(windows, pairs.ends) - means(windows, pairs.baselines)) * SLOPES[:, None]
    np.testing.assert_allclose(table.attribution["leak"][SENSORS], parts[:, 10:].mean((0, 1)), atol=1e-5)
    np.testing.assert_allclose(table.attribution["normal"][SENSORS], -parts[:, :10].mean((0, 1)), atol=1e-5)
    assert table.seeds_first["leak"].to_dict() == {"level": 1, "flow": 0, "pressure": 0, "temperature": 0}
    assert table.gap.max() < 1e-5


def test_each_seed_traces_its_own_channels_from_zero(windows):
    layer = {
        "spline": np.zeros((3, 8, 4, 1)),
        "base": {"kernel": np.zeros((3, 4, 1)), "bias": np.zeros((3, 1))},
    }
    ends, channels = Sampler(windows, [0, 1, 2]).test_windows(13), np.array([[0, 3], [1, 0], [3, 2]])
    found, _ = channel_magnitudes(probe_of(windows, KAN_0=layer), ends, channels, 4)
    parts = abs(means(windows, ends) * SLOPES[:, None]).mean(1)
    np.testing.assert_allclose(found, parts[:, None] * (np.arange(4) <= channels[..., None]), atol=1e-5)


def test_only_a_right_ranking_is_faithful(windows):
    sampler, probe = Sampler(windows, [0, 1, 2]), probe_of(windows)
    right, wrong = (
        faithfulness(probe, sampler, np.tile(np.eye(4)[first], (3, 1, 1)))
        .set_index(["label", "held"])
        .loc["leak", 1]
        for first in (1, 2)
    )
    pairs = sampler.pairs(256, Purpose.FAITHFULNESS, [1])
    held = np.where(np.arange(4) == 1, means(windows, pairs.baselines), means(windows, pairs.ends))
    assert right.probability == pytest.approx(expit((held * SLOPES[:, None]).sum(-1)).mean(), abs=1e-5)
    assert right.fall_random == pytest.approx(right.fall / 4, rel=0.2)  # one draw in four is the level
    assert right.margin_low > 0 and wrong.fall == 0 and wrong.margin_high < 0


def test_gradients_that_miss_the_change_are_refused(windows):
    with pytest.raises(InputError, match="miss 100% of the change"):
        class_tables(probe_of(windows, blind=True), Sampler(windows, [0, 1, 2]), 4, 4)


def test_a_network_without_an_input_gradient_is_refused(windows):
    class Looping(Linear):
        def __call__(self, windows, train):
            return super().__call__(
                jax.lax.while_loop(lambda x: x.max() > 9, lambda x: x / 2, windows), train
            )

    with pytest.raises(InputError, match=r"no gradient for its inputs.*--only"):
        check_differentiable(Probe(Looping(), {"params": {"slopes": SLOPES}}, windows.series, LENGTH), "mine")
    check_differentiable(probe_of(windows), "mine")


@pytest.mark.parametrize("length", [1, 32, 33, 70, 200])
def test_a_long_window_is_cut_into_even_blocks(length):
    blocks = time_bins(length)
    assert np.concatenate(blocks).tolist() == list(range(length))
    assert len(blocks) <= 32 and len(blocks[0]) and len({len(block) for block in blocks[1:]}) <= 1


def test_a_seeds_windows_depend_on_its_number_alone(windows):
    alone, among = (Sampler(windows, seeds).pairs(9, Purpose.CLASSES, [0, 1]) for seeds in ([7], [3, 7]))
    np.testing.assert_array_equal(np.array(alone)[:, 0], np.array(among)[:, 1])
    assert (among.ends[0] != among.ends[1]).any()


@pytest.mark.cpu("it counts on two devices with small batches")
def test_one_seed_shares_its_windows_among_the_devices_and_gets_them_back_in_order(windows):
    probe, ends = (
        Probe(Linear(), {"params": {"slopes": SLOPES[:1]}}, windows.series, LENGTH),
        windows.test[:37],
    )
    batches = probe.batches(lambda member, ends: member(member.windows(ends)).logits[:, 1], ends[None], 1)
    places, parts = zip(*batches, strict=True)
    assert places == (slice(0, 16), slice(16, 32), slice(32, 37))  # eight for each of two devices
    np.testing.assert_allclose(np.concatenate(parts, 1)[0], means(windows, ends) @ SLOPES[0], atol=1e-5)


def test_rows_before_an_onset_stand_for_normal_where_no_run_is_normal(windows):
    is_normal = windows.labels[windows.train] == 0
    odd = replace(windows, train=windows.train[~is_normal], train_pre_onset=windows.train[is_normal])
    assert np.isin(Sampler(odd, [0]).pairs(5, Purpose.CLASSES, [1]).baselines, odd.train_pre_onset).all()


def test_a_class_without_test_windows_and_a_plant_without_normal_ones(windows):
    test = windows.test[windows.labels[windows.test] == 0]
    odd = replace(windows, test=test, dataset=replace(windows.dataset, normal=None))
    pairs = Sampler(odd, [0]).pairs(5, Purpose.CLASSES, [1])
    assert np.isin(pairs.ends, windows.validation).all() and not windows.labels[pairs.baselines].any()


def test_agreement_is_the_mean_over_pairs_of_seeds():
    scores = np.random.default_rng(0).normal(size=(5, 1, 12)) + np.arange(12) / 4
    (found,) = agreement(scores, ["leak"]).itertuples()
    pairs = list(combinations(scores[:, 0], 2))
    assert found.spearman == pytest.approx(np.mean([stats.spearmanr(*pair).statistic for pair in pairs]))
    assert found.same_first == pytest.approx(np.mean([a.argmax() == b.argmax() for a, b in pairs]))
    shared = [len(set(a.argsort()[-3:]) & set(b.argsort()[-3:])) / 3 for a, b in pairs]
    assert found.top_overlap == pytest.approx(np.mean(shared))


def test_equal_scores_agree_on_nothing_and_one_seed_cannot_say():
    measures = ["same_first", "top_overlap", "spearman"]
    assert (agreement(np.zeros((3, 1, 9)), ["leak"])[measures] == 0).all(axis=None)
    assert agreement(np.arange(9.0)[None, None], ["leak"])[measures].isna().all(axis=None)


def test_intervals_over_seeds_are_students():
    values = np.array([0.3, 0.5, 0.45, 0.9])
    _, *found = over_seeds("x", values).values()
    np.testing.assert_allclose(found, stats.ttest_1samp(values, 0).confidence_interval())

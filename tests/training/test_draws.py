"""Random numbers, shuffles, the sampler and the schedules."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jaxfault import Recipe, get_model
from jaxfault.training.batches import favouring_rare_classes, gather, shuffled
from jaxfault.training.optimizers import make_plan, make_schedule
from jaxfault.training.random import Stream, seed_key


def test_draws_follow_their_distributions():
    key, size = seed_key(0, Stream.STEP), 200_000
    assert stats.kstest(jax.random.uniform(key, (size,)), "uniform").pvalue > 1e-3
    assert stats.kstest(jax.random.normal(key, (size,)), "norm").pvalue > 1e-3
    assert stats.chisquare(np.bincount(jax.random.randint(key, (size,), 0, 37))).pvalue > 1e-3
    low_bytes = np.asarray(jax.random.bits(key, (size,), jnp.uint8)).astype(int)
    assert stats.chisquare(np.bincount(low_bytes[::2] % 16 * 16 + low_bytes[1::2] % 16)).pvalue > 1e-3


def test_masks_are_unrelated_across_positions_steps_seeds_and_splits():
    keys = [seed_key(seed, Stream.STEP, step) for seed in range(4) for step in range(4)]
    keys += [*jax.random.split(keys[0], 4), jax.random.fold_in(keys[0], 0), seed_key(0, Stream.INIT)]
    size, lags = 100_000, (1, 2, 3, 128, 2560)
    masks = [np.asarray(jax.random.bernoulli(key, 0.1, (size + max(lags),))) for key in keys]
    correlations = np.corrcoef([mask[:size] for mask in masks] + [masks[0][lag : lag + size] for lag in lags])
    assert np.abs(np.triu(correlations, 1)).max() < 4.5 / size**0.5


@pytest.mark.parametrize("size", [1, 2, 5, 64, 65, 1000, 104_501])
def test_a_shuffle_is_a_permutation(size):
    order = shuffled(seed_key(1, Stream.SHUFFLE), jnp.arange(size), size)
    np.testing.assert_array_equal(np.sort(order), np.arange(size))


def test_batches_mix_the_classes_as_a_true_shuffle_does():
    orders = jax.vmap(lambda epoch: shuffled(seed_key(0, Stream.SHUFFLE, epoch), jnp.arange(6400), 6400))(
        jnp.arange(8)
    )
    counts = np.array([np.bincount(batch // 640, minlength=10) for batch in np.reshape(orders, (-1, 128))])
    assert counts.var() == pytest.approx(stats.hypergeom(6400, 640, 128).var(), rel=0.1)
    assert np.abs(np.triu(np.corrcoef(orders), 1)).max() < 0.05


def test_the_sampler_favours_rare_classes_and_skips_empty_ones():
    places = favouring_rare_classes(seed_key(0, Stream.STEP), jnp.array([900, 0, 100]), 40_000, 0.5)
    assert np.mean(places >= 900) == pytest.approx(10 / (10 + 30), abs=0.01)
    assert set(np.asarray(places)) == set(range(1000))


def test_a_window_ends_on_its_row():
    series = jnp.arange(20.0).reshape(10, 2)
    np.testing.assert_array_equal(gather(series, jnp.array([2, 9]), 3), [series[:3], series[7:]])
    assert gather(series.at[0, 0].set(1e38), jnp.array([2]), 3).max() == 1e4


@pytest.mark.parametrize("steps", [81_700, 300])
def test_ctkans_cosine_is_stepped_once_an_epoch_at_any_length(steps):
    rates = jax.vmap(make_schedule(Recipe(), make_plan(Recipe(steps=steps), 1000)))(jnp.arange(steps))
    epochs = np.arange(steps) // (steps // 100)
    np.testing.assert_allclose(rates, 0.5e-3 * (1 + np.cos(epochs * np.pi / 100)), atol=1e-9)


def test_sau_pga_warms_up_for_six_of_48_epochs():
    recipe = get_model("sau-pga").with_settings(steps=480).recipe
    rates = np.asarray(jax.vmap(make_schedule(recipe, make_plan(recipe, 1000)))(jnp.arange(480)))
    assert (rates.argmax(), rates.max()) == (60, pytest.approx(1e-3))
    assert 0 < rates[0] < 2e-5
    assert rates[270] == pytest.approx(0.5e-3)


def test_a_plan_checks_after_each_epoch_or_evenly_over_fixed_steps():
    assert make_plan(Recipe(epochs=3), 300).checks.tolist() == [3, 6, 9]
    assert make_plan(Recipe(steps=100), 300).checks.tolist() == [33, 66, 100]
    assert make_plan(Recipe(steps=2), 50).checks.tolist() == [1, 2]

"""The model of normal behaviour, and networks behind it."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import sqrtm
from sklearn.linear_model import LinearRegression

from jaxfault import Model, Recipe, get_model, load, make_windows, run_sweep
from jaxfault.experiment.choices import choose_models
from jaxfault.layers.activations import arcsinh
from jaxfault.models.departure import window_statistics
from jaxfault.models.front_end import FrontEnd
from jaxfault.training.fitting import fitted_constants
from jaxfault.training.loop import SeedGroup
from tests.plants import TINY, plant

LINEAR = 1e3  # a knee that no departure here reaches


def wandering(rows, seed=0, sensors=4):
    """Correlated sensors with memory."""
    noise = np.random.default_rng(seed).normal(size=(rows, sensors)) @ np.triu(np.ones((sensors, sensors)))
    return pd.DataFrame(noise).ewm(alpha=0.3).mean().to_numpy(np.float32) + 5


def windows_of(series, length=6):
    return sliding_window_view(series, length, axis=0).swapaxes(1, 2)


def test_departures_are_the_whitened_residuals_of_a_regression():
    windows = windows_of(wandering(20_000), 2)
    past, now = windows[:, 0].astype(float), windows[:, 1].astype(float)
    residuals = (now - LinearRegression().fit(past, now).predict(past)) / now.std(0)
    expected = residuals @ np.linalg.inv(sqrtm(np.cov(residuals.T)))
    np.testing.assert_allclose(FrontEnd(windows, LINEAR)(windows)[:, 1], expected, atol=0.02)


def test_fresh_normal_windows_become_white_noise_in_every_row():
    front_end = FrontEnd(windows_of(wandering(20_000)), LINEAR)
    departures = front_end(windows_of(wandering(20_000, seed=1))).reshape(-1, 24)
    np.testing.assert_allclose(np.cov(departures.T), np.eye(24), atol=0.08)


@pytest.mark.parametrize(("count", "length"), [(1, 6), (3, 1), (12, 6), (60, 2), (3000, 6)])
def test_constant_and_copied_sensors_and_little_data_give_moderate_departures(count, length):
    def awkward(rows, seed):
        series = wandering(rows, seed)
        return windows_of(np.c_[series, np.zeros(rows), 2 * series[:, 0]].astype(np.float32), length)

    departures = FrontEnd(awkward(count + length + 19, 0)[20:], 1.0)(fresh := awkward(200, 1))
    assert departures.shape == fresh.shape
    assert np.median(np.abs(departures)) < (3 if count < 60 else 1)
    assert np.abs(departures[..., 4]).max() < 1e-3


def test_a_sensor_that_never_moved_is_seen_when_it_does():
    normal = windows_of(np.c_[wandering(500), np.zeros(500)].astype(np.float32))
    moved = normal[:1] + np.eye(5, dtype=np.float32)[None, None, 4]
    assert FrontEnd(normal, 1.0)(moved)[0, :, 4].min() > 5


def test_error_codes_among_normal_rows_do_not_blunt_it():
    clean = wandering(3000)
    dirty = clean.copy()
    dirty[[100, 2900], 1], dirty[700, 2] = 1e4, -60
    with_codes, without = (FrontEnd(windows_of(x), 1.0)(windows_of(clean)) for x in (dirty, clean))
    np.testing.assert_allclose(with_codes, without, atol=0.15)


@pytest.mark.parametrize("pre_onset", ["train", "history"])
def test_only_normal_training_rows_are_fitted(pre_onset):
    windows, model = make_windows(load(plant(), pre_onset=pre_onset), 5), get_model("departure")
    before = fitted_constants(model, windows)["departures"]
    others = ~np.isin(windows.run, windows.run[windows.train]) | (windows.labels != windows.dataset.normal)
    windows.series[others] += 3
    for name, value in fitted_constants(model, windows)["departures"].items():
        np.testing.assert_array_equal(value, before[name])


def test_any_model_finds_a_faint_fault_behind_it(tmp_path):
    """Two sensors that move together part by a tenth of their spread, which large faults then dwarf."""
    table, random = plant(rows=120), np.random.default_rng(1)
    table["level"] = table.flow + 0.03 * random.normal(size=len(table)) + 0.1 * (table.label == "leak")
    table.loc[table.label == "fouling", "flow"] += 50
    behind = [
        {"model": m, "name": f"behind-{i}", "front_end": "departures"} for i, m in enumerate([TINY, "qda"])
    ]
    ours = {"model": "departure", "steps": 100, "channels": 4, "precision": "bfloat16"}
    results = run_sweep(
        [TINY, *behind, ours], table, seeds=1, window=5, out=tmp_path, progress=False, report=False
    )
    plain, *others = results.metrics.macro_f1
    assert plain < 0.75
    assert min(others) > 0.9


def test_a_network_fits_its_own_constants_to_what_it_will_read():
    model = get_model("sau-pga").with_settings(window=5, front_end="departures")
    windows = make_windows(load(plant().assign(flow=lambda t: t.flow + 1e3 * (t.label == "leak"))), 5)
    fitted = fitted_constants(model, windows)
    assert windows.series[:, 0].max() < 3 < fitted["highest"][0]
    variables = jax.eval_shape(
        lambda: model.build(3).init(jax.random.key(0), windows.series[None, :5], False)
    )
    assert jax.tree.map(np.shape, variables["fitted"]) == jax.tree.map(np.shape, fitted)


def test_a_sown_penalty_is_trained_on():
    class Pulled(nn.Module):
        classes: int

        @nn.compact
        def __call__(self, windows, train):
            self.sow("losses", "pull", (self.param("unused", nn.initializers.zeros, ()) - 1) ** 2)
            return nn.Dense(self.classes)(windows.mean(1))

    model = Model("pulled", Pulled, Recipe(window=5, learning_rate=0.05))
    group = SeedGroup(model, make_windows(load(plant()), 5), [0])
    state = group.advance(group.placement.scatter(group.start({})), group.data, np.int32(150))
    variables = group.placement.collect(state).learner.variables
    assert list(variables) == ["params"]
    assert variables["params"]["unused"] == pytest.approx(1, abs=0.02)


def test_epochs_replace_a_recipes_steps():
    (longer,), (quick,) = (choose_models("departure", *how) for how in (({"epochs": 3}, False), ({}, True)))
    assert (longer.recipe.steps, longer.recipe.epochs, quick.recipe.steps) == (0, 3, 1000)


def test_window_statistics_are_numpys():
    x = np.random.default_rng(0).normal(size=(2, 21, 3)).astype(np.float32)
    spans, slow = (x[:, 3:], x[:, -8:]), x[:, 3:].reshape(2, 6, 3, 3).mean(2)
    expected = [
        *(np.arcsinh(4 * span.mean(1)) for span in spans),
        *np.arcsinh(2 * slow).swapaxes(0, 1),
        x[:, 0],
        x[:, -1],
        *(np.log(span.var(1) + 1e-3) for span in (*spans, slow)),
    ]
    np.testing.assert_allclose(jax.jit(window_statistics)(x), np.stack(expected, 1).reshape(-1, 3), atol=1e-5)


def test_arcsinh_and_its_slope_are_jaxs():
    x = jnp.array([-1e9, -3, -1e-3, 0, 0.5, 1e9])
    ours, theirs = (jax.vmap(jax.value_and_grad(f))(x) for f in (arcsinh, jnp.arcsinh))
    np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6)

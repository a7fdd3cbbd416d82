import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from jaxfault import InputError, get_model
from jaxfault.models import TrainingSample
from jaxfault.models.prior_table import read_priors
from jaxfault.models.priors import fit_priors, is_trusted
from jaxfault.models.sau_pga import rolling_moments
from jaxfault.training.forward import predict

SENSORS = ["signal", "twin a", "twin b", "erratic", "constant"]


@pytest.fixture(scope="module")
def sample():
    random = np.random.default_rng(0)
    labels = np.arange(900) % 3
    windows = random.normal(size=(900, 20, 5)).astype(np.float32)
    windows[..., 0] += 3 * (labels == 1)[:, None]
    windows[labels == 2, :, 0] *= 5  # a fault whose signature is raised variance
    windows[..., 2] = windows[..., 1] + 0.1 * windows[..., 2]
    windows[..., 3] *= random.lognormal(size=(900, 1))
    windows[..., 4] = 0
    return TrainingSample(windows, labels, 0, SENSORS, windows[labels == 0])


def test_priors_find_the_informative_the_central_and_the_erratic_sensor(sample):
    priors = fit_priors(sample, {})
    rows = pd.DataFrame(sample.windows[:, -1])
    mean_correlation = ((rows.corr().abs().sum() - 1) / 4).clip(lower=0)
    np.testing.assert_allclose(priors["centrality"], mean_correlation / mean_correlation.max(), atol=1e-6)
    assert SENSORS[priors["reliability"].argmax()] == "signal"
    assert SENSORS[priors["uncertainty"].argmax()] == "erratic"
    assert all((priors[name].min(), priors[name].max()) == (0, 1) for name in ("reliability", "uncertainty"))


def test_only_behaviour_unseen_in_training_loses_trust(sample):
    limits = fit_priors(sample, {})
    assert np.asarray(is_trusted(sample.windows.T, limits)).all()
    broken = sample.windows[:3].copy()
    broken[0, :, 1] = 0.3
    broken[1, :, 1] *= 10
    broken[2, 5, 1] = 1e3
    np.testing.assert_array_equal(is_trusted(broken.T, limits), np.tile(np.arange(5)[:, None] != 1, 3))


def test_attention_leaves_a_frozen_or_missing_sensor_unless_self_awareness_is_off(sample):
    network = get_model("sau-pga").with_settings(hidden=4).build(3)
    windows = np.repeat(sample.windows[:1], 3, axis=0)
    windows[1, :, 0], windows[2, 3, 0] = 0.1, np.nan
    variables = jax.jit(network.init, static_argnums=2)(jax.random.key(0), windows, False)
    variables |= {"fitted": fit_priors(sample, {})}
    variables["params"]["sensor_attention"]["query"] *= 0  # leave only the priors

    def attention(network):
        _, sown = jax.jit(lambda: network.apply(variables, windows, False, mutable="intermediates"))()
        return np.asarray(sown["intermediates"]["sensor_attention"]["attention"][0][0])

    aware, unaware = attention(network), attention(network.clone(self_aware=False))
    odds = aware / (1 - aware)
    np.testing.assert_allclose(odds[1:] / odds[0], np.exp(-1), rtol=1e-4)
    np.testing.assert_allclose(unaware, unaware[0], rtol=1e-6)


def test_monte_carlo_passes_share_everything_before_the_dropout(sample):
    network, windows, key = get_model("sau-pga").build(3), sample.windows[:8], jax.random.key(0)
    variables = jax.eval_shape(lambda: network.init(key, windows, False))

    def flops(passes):
        run = jax.jit(lambda variables: predict(network, variables, windows, "float32", key, passes))
        return run.lower(variables).cost_analysis()["flops"]

    assert flops(20) < 1.1 * flops(0)


def test_rolling_features_are_causal_and_match_scipy():
    x = np.random.default_rng(0).normal(size=(2, 12, 3)).astype(np.float32)
    moments = np.asarray(rolling_moments(x, 5))
    assert np.isfinite(moments).all()
    for step in (2, 4, 11):
        past = x[:, max(0, step - 4) : step + 1]
        expected = past.mean(1), past.std(1), stats.skew(past, 1), stats.kurtosis(past, 1)
        np.testing.assert_allclose(moments[:, :, step], expected, atol=1e-3)


@pytest.mark.parametrize(
    "text",
    [
        "sensor,reliability,remarks\nb,0.25,old\na,1,new\n",
        "From the P&ID\n\nSensor ; RELIABILITY\n A ;1\n\nspare;0,5\nB;0,25\n",
    ],
)
def test_a_users_priors_are_matched_by_name(tmp_path, text):
    (tmp_path / "priors.csv").write_text(text)
    priors = read_priors(tmp_path / "priors.csv", ["a", "b"])
    assert {name: list(values) for name, values in priors.items()} == {"reliability": [1, 0.25]}


def test_a_users_priors_replace_the_computed_ones_and_count_by_content(tmp_path, sample):
    path = tmp_path / "priors.csv"
    pd.DataFrame({"sensor": SENSORS, "uncertainty": [0, 0.1, 0.2, 0.3, 1]}).to_csv(path, index=False)
    model = get_model("sau-pga").with_settings(priors=str(path))
    fitted, before = model.build(3).fit(sample), model.identity()
    assert list(fitted["uncertainty"]) == [0, 0.1, 0.2, 0.3, 1]
    np.testing.assert_array_equal(fitted["centrality"], fit_priors(sample, {})["centrality"])
    path.write_text(path.read_text().replace("0.3", "0.4"))
    assert model.identity() != before


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sensor,reliability\na,1\n", "no row for b"),
        ("sensor,reliability\na,1\nb,7\n", "line 3: reliability is 7"),
        ("sensor,reliability\na,1\nb,\n", "reliability is empty"),
        ("sensor,reliability\na,1\na,0\nb,1\n", "listed twice"),
        ("sensor,reliabilty\na,1\nb,1\n", "Did you mean 'reliability'"),
    ],
)
def test_bad_priors_are_refused(tmp_path, text, message):
    (tmp_path / "priors.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_priors(tmp_path / "priors.csv", ["a", "b"])

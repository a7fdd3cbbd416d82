"""SAU-PGA's attention. With its learned scores at zero, the priors alone decide it."""

import jax
import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import spearmanr

from jaxfault import get_model, load, make_windows
from jaxfault.experiment.reopen import Reopened
from jaxfault.explain.explanation import Job, Settings
from jaxfault.report.exhibit import save_figure
from jaxfault.report.explanations.summary import describe
from jaxfault.report.explanations.write import exhibits
from tests.plants import SENSORS, plant

PRIORS = {
    "centrality": [0.1, 0.9, 0.5, 0.3],
    "reliability": [1, 0.6, 0, 0.2],
    "uncertainty": [0.4, 0, 1, 0.8],
}
LIMITS = {"least_change": 0, "most_change": 99, "lowest": -99, "highest": 99}
EXPECTED = softmax(np.log(2) * np.array([1, 1, -1]) @ np.array(list(PRIORS.values())))  # softplus(0) is log 2


@pytest.fixture(scope="module")
def explanation():
    model = get_model("sau-pga").with_settings(window=5, hidden=4, sequence="none", convolutions=False)
    windows, random = make_windows(load(plant(runs=10)), 5), np.random.default_rng(0)
    shapes = jax.eval_shape(lambda: model.build(3).init(jax.random.key(0), windows.series[None, :5], False))
    params = jax.tree.map(lambda x: random.normal(size=(1, *x.shape)).astype(np.float32), shapes["params"])
    params["sensor_attention"] = jax.tree.map(np.zeros_like, params["sensor_attention"])
    fitted = {name: np.full((1, 4), value, np.float32) for name, value in (PRIORS | LIMITS).items()}
    trained = Reopened(None, model, windows, [0], {"params": params, "fitted": fitted})
    return Job(trained, Settings(only="attention")).run(progress=False)


def test_sensor_attention_by_class_by_window_and_overall(explanation):
    for name, rows in (("attention_sensors", "label"), ("attention_sensor_samples", "window")):
        wide = explanation.tables[name].pivot(index=rows, columns="sensor", values="attention")[SENSORS]
        np.testing.assert_allclose(wide, np.broadcast_to(EXPECTED, wide.shape), atol=1e-6)
    top = explanation.tables["attention_top"]
    assert top.sensor.tolist() == ["level", "flow", "temperature", "pressure"]
    np.testing.assert_allclose([top.runs_low, top.runs_high], [top.attention] * 2, atol=1e-5)
    assert top.attention_low.isna().all()  # one seed has no interval
    assert "Most sensor attention: level." in describe(explanation)


def test_rank_correlation_with_each_prior(explanation):
    found = explanation.tables["attention_priors"].groupby("prior").spearman.first()
    assert found.to_dict() == pytest.approx({k: spearmanr(v, EXPECTED).statistic for k, v in PRIORS.items()})


def test_time_attention_is_a_distribution_over_the_rows_of_named_windows(explanation):
    by_class, by_window = (explanation.tables[f"attention_time{kind}"] for kind in ("", "_samples"))
    assert by_class.row.unique().tolist() == [-4, -3, -2, -1, 0] and by_window.attention.std() > 0.05
    np.testing.assert_allclose(by_class.groupby("label").attention.sum(), 1, atol=1e-5)
    np.testing.assert_allclose(by_window.groupby(["run", "time"]).attention.sum(), 1, atol=1e-5)
    labels = plant(runs=10).set_index(["run", "time"]).label
    assert by_window.label.tolist() == labels[list(zip(by_window.run, by_window.time, strict=True))].tolist()


def test_each_table_has_a_figure_with_real_names(explanation, tmp_path):
    for exhibit in exhibits(explanation):
        save_figure(exhibit, [file := tmp_path / f"{exhibit.name}.svg"])
        assert any(name in file.read_text() for name in ("fouling", "pressure", "uncertainty", "All classes"))

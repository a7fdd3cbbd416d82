"""Whole sweeps of a tiny network on a made-up plant."""

import json
import shutil
from dataclasses import replace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from scipy.special import softmax
from sklearn import metrics as sklearn

from jaxfault import InputError, SweepFolder, load, make_windows, run_sweep, summary
from jaxfault.results.files import csv_text
from jaxfault.results.predictions import make_truth
from jaxfault.stats import detection_scores
from jaxfault.training.random import Stream, seed_key
from tests.plants import TINY, Tiny, plant


def sweep(out, models=TINY, data=None, **options):
    return run_sweep(
        models,
        plant() if data is None else data,
        out=out,
        progress=False,
        report=False,
        **{"seeds": 3} | options,
    )


def contents(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file() and file.name != ".lock"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return sweep(tmp_path_factory.mktemp("sweep"))


@pytest.fixture
def copy(folder, tmp_path):
    return shutil.copytree(folder.path, tmp_path / "copy")


def test_the_table_is_what_scikit_learn_makes_of_the_saved_predictions(folder):
    table, labels = pd.read_csv(folder.path / "metrics.csv"), folder.truth("tiny").test_labels
    assert list(table.columns[:4]) == ["model", "seed", "status", "params"]
    assert list(table.seed) == [0, 1, 2]
    assert table.macro_f1.min() > 0.85
    for row in table.itertuples():
        logits = folder.predictions("tiny", row.seed)["logits"].astype(float)
        expected = sklearn.precision_recall_fscore_support(labels, logits.argmax(1), average="macro")[:3]
        assert (row.precision, row.recall, row.macro_f1) == pytest.approx(expected)
        assert row.nll == pytest.approx(
            sklearn.log_loss(labels, softmax(logits / row.temperature, 1)), rel=1e-4
        )
        assert row.nll_raw == pytest.approx(sklearn.log_loss(labels, softmax(logits, 1)), rel=1e-4)
        assert row.delay_time == pytest.approx(row.delay_samples * 0.5)
    assert f"{table.macro_f1.mean():.4f} ± {table.macro_f1.std():.4f}" in summary(folder)


def test_the_kept_weights_are_those_of_the_best_validation(folder):
    labels = folder.truth("tiny").validation_labels
    for seed, history in folder.history.groupby("seed"):
        predicted = folder.predictions("tiny", seed, "validation")["logits"].argmax(1)
        best = history.loc[history.validation_macro_f1.idxmax()]
        assert sklearn.f1_score(labels, predicted, average="macro") == pytest.approx(best.validation_macro_f1)
        assert folder.metrics.best_step[seed] == best.step
    assert (folder.metrics.best_step < folder.metrics.steps).any()


def test_the_ensemble_is_the_mean_of_the_seeds_and_has_a_row_of_its_own(folder):
    members = [softmax(folder.predictions("tiny", seed)["logits"], 1) for seed in range(3)]
    pooled = folder.predictions("tiny", "ensemble")
    np.testing.assert_allclose(softmax(pooled["logits"], 1), np.mean(members, 0), atol=1e-6)
    np.testing.assert_allclose(pooled["variance_raw"], np.var(members, 0).sum(1), atol=1e-6)
    assert pd.read_csv(folder.path / "ensembles.csv")[["model", "members"]].values.tolist() == [["tiny", 3]]


def test_scrambled_test_data_changes_no_weight_scale_or_temperature(folder, tmp_path):
    dataset = load(plant())
    windows, random = make_windows(dataset, 5), np.random.default_rng(1)
    tested = set(windows.run[windows.test])
    runs = [
        replace(run, values=random.normal(50, 9, run.values.shape)) if i in tested else run
        for i, run in enumerate(dataset.runs)
    ]
    other = sweep(tmp_path, data=replace(dataset, runs=tuple(runs)))
    np.testing.assert_equal(other.scaling("tiny"), folder.scaling("tiny"))
    np.testing.assert_equal(*([side.weights("tiny", seed) for seed in range(3)] for side in (other, folder)))
    assert list(other.metrics.temperature) == list(folder.metrics.temperature)
    assert other.metrics.macro_f1.max() < 0.5


def test_more_seeds_and_models_extend_a_folder_and_leave_the_rest(folder, copy):
    before = contents(copy / "models/tiny/seed-1")
    extended = sweep(copy, [TINY, replace(TINY, name="=1+1/../x").with_settings(width=4)], seeds=4)
    assert contents(copy / "models/tiny/seed-1") == before
    assert list(extended.metrics.seed) == [0, 1, 2, 3] * 2
    assert list(extended.ensembles.members) == [4, 4]
    assert len(list((copy / "models").iterdir())) == 2
    assert set(pd.read_csv(copy / "metrics.csv").model) == {"tiny", "'=1+1/../x"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": 5}, "epochs 4, not 5"),
        ({"settings": {"width": 8}}, "tiny's width 16, not 8"),
        ({"quick": True}, "quick False, not True"),
        ({"data": plant(seed=1)}, "other data"),
        ({"split": "shuffled-windows"}, "split runs, not shuffled-windows"),
        ({"window": 500}, "500"),
    ],
)
def test_other_settings_or_data_are_refused_and_nothing_is_touched(copy, options, message):
    before = contents(copy)
    with pytest.raises(InputError, match=message):
        sweep(copy, **options)
    assert contents(copy) == before


def test_naming_a_default_outright_is_the_same_sweep(folder, copy):
    pd.testing.assert_frame_equal(sweep(copy, epochs=4, window=5).metrics, folder.metrics)


def test_two_sweeps_cannot_write_one_folder(copy):
    with FileLock(copy / ".lock"), pytest.raises(InputError, match="Another sweep"):
        sweep(copy)


def test_a_folder_of_other_files_or_a_newer_format_is_refused(copy, tmp_path):
    with pytest.raises(InputError, match="not a sweep's"):
        sweep(tmp_path)
    (copy / "sweep.json").write_text(json.dumps(SweepFolder(copy).manifest | {"format": 99}))
    with pytest.raises(InputError, match="Upgrade"):
        sweep(copy)


class Cursed(Tiny):
    """Blows up in training for the seed that draws `curse` at the start."""

    curse: float = 0.0

    @nn.compact
    def __call__(self, windows, train):
        lot = self.variable("lots", "lot", lambda: jax.random.uniform(self.scope.rngs["params"].rng)).value
        return super().__call__(windows, train) * jnp.where(train & (lot == self.curse), jnp.nan, 1)


@pytest.mark.parametrize("mapping", ["loop", "vmap"])
def test_a_diverged_seed_is_named_and_harms_no_other(folder, tmp_path, mapping):
    curse = float(jax.random.uniform(seed_key(1, Stream.INIT)))
    cursed = sweep(tmp_path, replace(TINY, network=Cursed, options={"curse": curse}), mapping=mapping)
    assert list(cursed.metrics.status) == ["ok", "diverged", "ok"]
    assert np.isnan(cursed.metrics.macro_f1[1])
    np.testing.assert_allclose(cursed.metrics.nll_raw[::2], folder.metrics.nll_raw[::2], rtol=2e-2)
    assert "2 of 3" in summary(cursed)
    assert "diverged and left out of the means: seed 1" in summary(cursed)
    assert list(cursed.ensembles.members) == [2]


def test_a_sweep_whose_every_seed_diverges_still_has_its_table(tmp_path):
    ruined = sweep(tmp_path, seeds=2, settings={"learning_rate": 1e30})
    assert pd.read_csv(tmp_path / "metrics.csv")[["accuracy", "macro_f1", "nll", "ece"]].isna().all(axis=None)
    assert ruined.metrics.macro_f1.dtype == float
    assert "0 of 2" in summary(ruined)


def test_results_written_inside_the_data_folder_are_not_read_as_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, run in plant().groupby("run"):
        run.to_csv(f"{name}.csv", index=False)
    first = sweep(None, data=".", seeds=1)
    assert first.path.parts == ("runs", tmp_path.name)
    pd.testing.assert_frame_equal(sweep(None, data=".", seeds=1).metrics, first.metrics)


@pytest.mark.parametrize("gap", [(25, 35), (18, 22)], ids=["after the onset", "around the onset"])
def test_delay_counts_from_the_onset_across_gaps_in_an_event(gap):
    table = plant(runs=5, onset=15)
    row = table.time * 2
    table = table[~row.between(*gap) & ~row.between(10, 14)]
    windows = make_windows(load(table, fill_limit=0), 5)
    truth = make_truth(windows, 1)
    predicted = truth.test_labels * (truth.times[truth.at] >= 25)
    found = detection_scores(truth.labels, predicted, truth.stretches, at=truth.at, times=truth.times).overall
    assert (found.events, found.missed_events, found.delay_time) == (2, 0, 25 - 7.5)


def test_each_seed_stops_by_its_own_patience(tmp_path):
    stopped = sweep(tmp_path, epochs=40, seeds=4, settings={"monitor": "loss", "patience": 2})
    for seed, history in stopped.history.groupby("seed"):
        assert len(history) - 1 - history.validation_loss.argmin() == 2
        assert stopped.metrics.steps[seed] == history.step.max()
    assert stopped.metrics.steps.nunique() > 1


def test_quick_and_leaky_runs_say_so_and_stock_dropout_gives_monte_carlo_variance(tmp_path):
    stamped = sweep(tmp_path, seeds=1, quick=True, split="shuffled-windows", settings={"mc_passes": 8})
    row = pd.read_csv(tmp_path / "metrics.csv").iloc[0]
    assert (row.quick, row.leaky, row.steps) == (True, True, 30)
    assert "Quick run" in summary(stamped)
    assert "Leak" in summary(stamped)
    assert row.variance_raw > 0
    for table in ("classes", "history"):
        assert pd.read_csv(tmp_path / f"{table}.csv")[["quick", "leaky"]].all(axis=None)


def test_no_sa_is_the_same_weights_and_temperature_with_other_answers(tmp_path):
    settings = {"hidden": 8, "mc_passes": 4, "learning_rate": 0.02}
    both = sweep(tmp_path, "sau-pga-no-sa", seeds=1, epochs=10, window=5, settings=settings)
    np.testing.assert_equal(both.weights("sau-pga", 0), both.weights("sau-pga-no-sa", 0))
    aware, unaware = both.metrics.itertuples()
    assert aware.temperature == unaware.temperature
    assert aware.nll != unaware.nll
    assert aware.macro_f1 > 0.8
    assert aware.detection_rate > 0.8
    assert min(aware.variance, aware.detection_variance, aware.detection_entropy) > 0


def test_text_that_looks_like_a_formula_stays_text_in_csv():
    table = pd.DataFrame({"label": ["=1+1", "-1", "@x", "-2+3", "plain"], "score": [-1.0] * 5})
    assert [line.split(",")[0] for line in csv_text(table).split()[1:]] == [
        "'=1+1",
        "-1",
        "'@x",
        "'-2+3",
        "plain",
    ]

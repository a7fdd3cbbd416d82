"""Trained models on other data, and with damaged sensors."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from jaxfault import (
    InputError,
    compare,
    evaluate,
    export_bundle,
    load,
    make_windows,
    run_sweep,
    summary,
    write_report,
)
from jaxfault.evaluation.damage import damaged
from jaxfault.results.predictions import make_truth
from tests.plants import SENSORS, TINY, plant

QUIET = {"progress": False, "report": False}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    place = tmp_path_factory.mktemp("trained")
    plant().to_csv(place / "plant.csv", index=False)
    models = [TINY, {"model": "random-forest", "trees": 5, "front_end": "departures"}, "qda"]
    return run_sweep(models, place / "plant.csv", seeds=2, window=5, out=place / "sweep", **QUIET)


def test_undamaged_scores_are_the_sweeps_and_damage_lowers_them(folder, tmp_path):
    models = [TINY, "random-forest", "qda"]
    found = evaluate(folder, out=tmp_path, models=models, damage={"noise": [1, 10], "Missing": [1]}, **QUIET)
    same = ["model", "seed", "macro_f1", "nll", "detection_rate", "validation_macro_f1", "train_seconds"]
    pd.testing.assert_frame_equal(found.metrics[same], folder.metrics[same], rtol=1e-5)
    curves = pd.read_csv(tmp_path / "robustness.csv").query("damage == 'noise'")
    assert (
        curves.pivot(index=["model", "seed"], columns="level", values="macro_f1").diff(axis=1)[[1, 10]] < 0
    ).all(axis=None)
    assert found.metrics.macro_f1_missing_1.max() < 0.25  # one class is answered throughout
    assert len(compare(found, metric="macro_f1_noise_10").tests) == 2
    assert re.findall(r"^noise +(\S+)", summary(found), re.MULTILINE) == ["0", "1", "10"]
    assert "Robustness curves" in write_report(found).read_text(encoding="utf-8")
    with pytest.raises(InputError, match="holds an evaluation"):
        export_bundle(found, tmp_path / "bundle", TINY)


@pytest.mark.parametrize("kind", ["noise", "missing", "frozen", "drift"])
def test_damage_is_what_its_name_says_and_touches_test_rows_alone(kind):
    windows = make_windows(load(plant(rows=400)), 5)
    truth = make_truth(windows, 1)
    series = damaged(windows, truth, kind, 0.5)
    assert set(np.flatnonzero((series != windows.series).any(1))) <= set(truth.rows)
    for run in np.unique(truth.runs):
        before, after = windows.series[windows.run == run], series[windows.run == run]
        broken = (before != after).any(0)
        change, after = (after - before)[:, broken], after[:, broken]
        assert broken.sum() == {"noise": 4, "drift": 1}.get(kind, 2)
        assert {
            "noise": abs(change.std() - 0.5) < 0.03,
            "missing": (after == 0).all(),
            "frozen": (after == before[:1, broken]).all(),
            "drift": np.allclose(abs(change[:, 0]), np.linspace(0, 0.5, 400), atol=1e-5),
        }[kind]


def test_other_data_is_matched_by_name_and_its_unseen_class_is_called_unknown(folder, tmp_path):
    other = plant(seed=5, runs=3)
    surge = (
        plant(seed=6, runs=1)
        .query("run == 'leak-0'")
        .assign(run="surge")
        .replace({"label": {"leak": "a surge"}})
    )
    surge.loc[surge.label != "normal", "pressure"] += 12
    both = pd.concat([surge, other]).replace({"label": {"leak": "Leak"}}).assign(extra=1.0)
    found = evaluate(
        folder,
        both[both.columns[::-1]].rename(columns={"flow": "FLOW"}),
        out=tmp_path / "a",
        models=[TINY, "qda"],
        **QUIET,
    )
    metrics = found.metrics
    assert (metrics.macro_f1 > 0.8).all()
    assert (metrics.unseen_auroc > 0.95).all()
    assert (metrics.unseen_called_unknown > 0.95).all()
    assert (metrics.known_called_unknown < 0.2).all()
    truth, logits = found.truth("tiny"), found.predictions("tiny", 0)["logits"]
    known = truth.test_labels < 3
    assert (~known).sum() == 45
    assert metrics.macro_f1[0] == pytest.approx(
        f1_score(truth.test_labels[known], logits.argmax(1)[known], average="macro")
    )
    assert "unseen AUROC" in summary(found)
    assert "a surge" in write_report(found).read_text(encoding="utf-8")


def test_rows_that_training_saw_are_not_scored(folder, tmp_path):
    found = evaluate(folder, folder.manifest["data"]["source"], out=tmp_path, models="qda", **QUIET)
    assert found.metrics.macro_f1.tolist() == folder.metrics.query("model == 'qda'").macro_f1.tolist()


def test_a_cross_validation_is_evaluated_fold_by_fold(tmp_path):
    folds = run_sweep("qda", plant(), seeds=1, window=5, folds=2, out=tmp_path / "folds", **QUIET)
    found = evaluate(folds, plant(seed=3), trained_on=plant(), **QUIET)
    assert (found.path.name, found.metrics.fold.tolist()) == ("folds-on-other-data", [0, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": plant(seed=2).drop(columns=SENSORS[1])}, "lacks 1 sensor.*level"),
        ({"data": plant(seed=2).drop(columns="label")}, "no labels"),
        ({"data": plant(seed=2).eval("time = 4 * time")}, "sampling period"),
        ({"damage": {"nois": None}}, "noise"),
        ({"damage": {"frozen": [3]}}, "shares of the sensors"),
        ({"models": "tiny"}, "your own network"),
    ],
)
def test_what_cannot_be_evaluated_is_refused_before_anything_is_written(folder, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(folder, out=tmp_path / "out", **options, **QUIET)
    assert not (tmp_path / "out").exists()

"""Bundles of trained networks, and the scikit-learn estimator."""

import json
import pickle
import shutil
from dataclasses import replace

import flax.linen as nn
import jax
import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import stats
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import f1_score
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from jaxfault import Diagnoser, FaultClassifier, InputError, Model, export_bundle, get_model, run_sweep
from jaxfault.layers import Conv, Dense, Dropout
from jaxfault.models import Outputs
from jaxfault.monitor.bundle import load_bundle
from jaxfault.monitor.estimator import _held_out
from jaxfault.monitor.export import _enough
from tests.plants import SENSORS, TINY, plant


class TwoHeads(nn.Module):
    """With all that makes prediction intricate: Winograd kernels, Monte Carlo passes and a detection head."""

    classes: int

    @nn.compact
    def __call__(self, windows, train):
        x = Dropout(0.2)(nn.relu(Conv(16)(windows.T)).mean(1))
        return Outputs(Dense(self.classes)(x).T, Dense(1)(x)[0])


MODEL = Model("two-heads", TwoHeads, replace(TINY.recipe, mc_passes=4))
DATA = plant(rows=100, onset=40)
DATA.insert(1, "tally", np.arange(len(DATA)))  # muted in training


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return run_sweep(MODEL, DATA, seeds=3, out=tmp_path_factory.mktemp("sweep"), progress=False, report=False)


def export(folder, out, **options):
    return export_bundle(folder, out, MODEL, data=DATA, progress=False, **options)


@pytest.fixture(scope="module")
def diagnoser(folder, tmp_path_factory):
    return Diagnoser(export(folder, tmp_path_factory.mktemp("bundle")).path, MODEL)


def of_the_test(folder, answers):
    """The answers that belong to the sweep's test windows."""
    truth = folder.truth(MODEL.name)
    return answers.sort_values(["run", "time"]).iloc[truth.rows[truth.at]]


def test_answers_are_the_ensemble_s_saved_predictions(folder, diagnoser):
    answers = of_the_test(folder, diagnoser.diagnose(DATA.drop(columns="tally")))
    saved, temperature = folder.predictions(MODEL.name, "ensemble"), folder.ensembles["temperature"][0]
    probabilities = softmax(saved["logits"] / temperature, 1)
    assert list(answers["likeliest"]) == list(np.array(diagnoser.manifest.classes)[probabilities.argmax(1)])
    assert (answers["diagnosis"] == answers["likeliest"]).mean() > 0.95
    expected = {
        "confidence": probabilities.max(1),
        "entropy": stats.entropy(probabilities, axis=1),
        "variance": saved["variance"],
        "fault_probability": expit(saved["detection"] / temperature),
    }
    np.testing.assert_allclose(answers[list(expected)], pd.DataFrame(expected), atol=1e-4)


def test_rows_one_by_one_equal_the_file_and_compile_once(diagnoser):
    run = DATA[DATA["run"] == "leak-5"]
    diagnoser.prepare()
    expected = diagnoser.diagnose(run)
    with jax.no_tracing():
        pushed = pd.DataFrame([diagnoser.push(row) for _, row in run.iterrows()])
    pd.testing.assert_frame_equal(pushed, expected, atol=1e-4, check_dtype=False)
    assert list(pushed["diagnosis"][:4]) == ["warming up"] * 4
    assert not pushed["alarm"][:40].any()
    assert pushed["alarm"][60:].all()
    assert pushed["top_sensors"][60:].str.startswith("level").mean() > 0.8


def test_an_untrained_fault_is_unknown_and_not_a_confident_name(diagnoser):
    run = plant(seed=1, runs=1, rows=100).query("run == 'normal-0'")
    answers = diagnoser.diagnose(run.assign(pressure=run["pressure"] + 8 * (run.index >= 50)))
    assert (answers["diagnosis"][:50] == "unknown").mean() < 0.05
    late = answers[60:]
    assert set(late["diagnosis"]) == {"unknown"}
    assert late["alarm"].all()
    assert late["review"].all()
    assert late["top_sensors"].str.startswith("pressure").all()


def test_a_single_seed_and_its_review_threshold_come_from_validation(folder, tmp_path):
    copy = shutil.copytree(folder.path, tmp_path / "sweep")
    for file in copy.rglob("test.npy"):
        file.unlink()
    bundle = export(copy, tmp_path / "bundle", single=True, max_error=0.02)
    (seed,), labels = bundle.manifest.model.seeds, folder.truth(MODEL.name).validation_labels
    logits = {own: folder.predictions(MODEL.name, own, "validation")["logits"] for own in range(3)}
    scores = {own: f1_score(labels, logits[own].argmax(1), average="macro") for own in logits}
    assert scores[seed] == max(scores.values())

    temperature = folder.metrics["temperature"][seed]
    confidence = softmax(logits[seed].astype(float) / temperature, 1).max(1)
    answered, wrong = confidence >= bundle.manifest.model.review_below, logits[seed].argmax(1) != labels
    assert wrong[answered].mean() <= 0.02 < wrong.mean()
    one_more = confidence >= confidence[~answered].max()
    assert wrong[one_more].mean() > 0.02
    answers, saved = (
        of_the_test(folder, Diagnoser(bundle, MODEL).diagnose(DATA)),
        folder.predictions(MODEL.name, seed),
    )
    for name in ("entropy", "variance"):
        np.testing.assert_allclose(answers[name], saved[name], atol=1e-4)
    assert answers["review"][answers["confidence"] < bundle.manifest.model.review_below].all()


def test_more_normal_data_allows_a_budget(folder, tmp_path):
    with pytest.raises(InputError, match="held-out normal data"):
        export(folder, tmp_path, false_alarms=5)
    with pytest.raises(InputError, match="repeats the sweep's own data"):
        export(folder, tmp_path, normal=DATA[DATA["time"] < 30])
    seen, fresh = (plant(seed, runs=1, rows=6000).query("run == 'normal-0'") for seed in (1, 2))
    on = Diagnoser(export(folder, tmp_path, false_alarms=5, normal=seen), MODEL).diagnose(fresh)["alarm"]
    assert 15 <= (on > on.shift(fill_value=False)).sum() <= 60


def test_ample_normal_data_is_thinned_evenly():
    pieces = [("short", np.arange(50))] * 21 + [("long", np.arange(100_000))]
    kept = _enough(pieces, 2000)
    assert sum(len(ends) for _, ends in kept) == pytest.approx(2000, rel=0.1)
    assert np.concatenate([ends for name, ends in kept if name == "long"]).mean() == pytest.approx(
        5e4, rel=0.1
    )


def test_a_front_end_travels_in_the_bundle_and_a_faint_fault_names_its_sensor(tmp_path):
    def drifting(seed, runs):
        frame = plant(seed, runs, rows=150, onset=60)
        common = np.random.default_rng(seed).normal(scale=30, size=len(frame))
        return frame.assign(**{name: frame[name] + common for name in SENSORS})

    model, data = get_model("departure").with_settings(window=8, steps=150, checks=1), drifting(0, 6)
    folder = run_sweep(model, data, seeds=1, out=tmp_path / "sweep", progress=False, report=False)
    diagnoser = Diagnoser(export_bundle(folder, tmp_path / "bundle", data=data, progress=False).path)
    truth, saved = folder.truth("departure"), folder.predictions("departure", 0)["logits"]
    answers = diagnoser.diagnose(data).sort_values(["run", "time"]).iloc[truth.rows[truth.at]]
    expected = softmax(saved / folder.metrics["temperature"][0], 1).max(1)
    np.testing.assert_allclose(answers["confidence"], expected, atol=1e-3)

    new = drifting(1, 1).query("run == 'normal-0'")
    late = diagnoser.diagnose(new.assign(pressure=new["pressure"] + 6 * (new.index >= 50)))[70:]
    assert set(late["diagnosis"]) == {"unknown"}
    assert late["top_sensors"].str.startswith("pressure").all()


def test_a_bundle_holds_no_code_and_notices_other_code(diagnoser):
    path = diagnoser.bundle.path
    assert sorted(file.name for file in path.iterdir()) == ["arrays.npz", "bundle.json"]
    with pytest.raises(InputError, match=r"--model my_file\.py:TwoHeads"):
        Diagnoser(path)

    class Edited(TwoHeads):
        def __call__(self, windows, train):
            return super().__call__(2 * windows, train)

    Edited.__name__ = "TwoHeads"
    with pytest.raises(InputError, match="It gives other answers"):
        Diagnoser(path, replace(MODEL, network=Edited))


def test_damaged_and_newer_bundles_are_refused(diagnoser, tmp_path):
    path = shutil.copytree(diagnoser.bundle.path, tmp_path / "bundle")
    manifest = json.loads((path / "bundle.json").read_text())
    for change, message in (
        ({"format": 3}, "Upgrade"),
        ({"alarm": 3}, "damaged"),
        ({"arrays_sha256": ""}, "damaged"),
    ):
        (path / "bundle.json").write_text(json.dumps(manifest | change))
        with pytest.raises(InputError, match=message):
            load_bundle(path)


def test_the_estimator_in_a_pipeline_under_grouped_cross_validation():
    ends = DATA[DATA["time"] >= 2]
    X = sliding_window_view(DATA[SENSORS].to_numpy(), 5, axis=0).swapaxes(1, 2)[ends.index - 4]
    y, groups = ends["label"].to_numpy(), ends["run"].str[-1].to_numpy()
    estimator = FaultClassifier(TINY, seeds=2, window=5, epochs=6)
    assert clone(estimator).get_params() == estimator.get_params()
    with pytest.raises(NotFittedError):
        estimator.predict(X)
    pipeline, flat = make_pipeline(StandardScaler(), estimator), X.reshape(len(X), -1)
    found = cross_validate(pipeline, flat, y, groups=groups, cv=GroupKFold(2), return_estimator=True)
    assert found["test_score"].min() > 0.9

    fitted = found["estimator"][0][-1]
    probabilities = fitted.predict_proba(X)
    np.testing.assert_allclose(probabilities.sum(1), 1)
    assert list(fitted.classes_) == ["fouling", "leak", "normal"]
    np.testing.assert_allclose(pickle.loads(pickle.dumps(fitted)).predict_proba(flat), probabilities)
    with pytest.raises(InputError, match="those fitted were"):
        fitted.predict(X[:, :, :3])


def test_the_estimator_holds_out_whole_groups():
    labels, groups = DATA["label"].factorize()[0], DATA["run"].to_numpy()
    held_out = _held_out(labels, groups)
    assert not set(groups[held_out]) & set(groups[~held_out])
    assert set(labels[held_out]) == set(labels[~held_out]) == {0, 1, 2}

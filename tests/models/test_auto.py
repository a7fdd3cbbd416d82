"""`auto`, from its features to a stream, on a made-up machine whose two faults differ only in frequency."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier

import jaxfault
from jaxfault.models.auto import experts
from jaxfault.models.auto.blend import fit_weights
from jaxfault.models.auto.features import window_features
from tests.plants import plant

QUIET = {"progress": False, "report": False}
RATE, TONES = 8000, {"normal": 0, "whine": 2870, "rumble": 1120}


def machine(seed=0, runs=5, rows=3000, tones=TONES):
    random, times, frames = np.random.default_rng(seed), np.arange(rows) / RATE, []
    for label, run in ((label, run) for label in tones for run in range(runs)):
        tone = 2 * np.sin(2 * np.pi * tones[label] * (times + random.uniform()))
        readings = {"fan": random.normal(size=rows), "drive": tone + random.normal(size=rows)}
        frames.append(pd.DataFrame({"time (s)": times, "run": f"{label}{run}", "label": label} | readings))
    return pd.concat(frames, ignore_index=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    place = tmp_path_factory.mktemp("auto")
    machine().to_parquet(place / "machine.parquet")
    settings = {"steps": 20, "checks": 1, "channels": 2}
    return jaxfault.run_sweep(
        "auto", place / "machine.parquet", seeds=2, settings=settings, out=place / "out", **QUIET
    )


@pytest.mark.parametrize("rows", [24, 160])
def test_features_hold_scipys_moments_and_spectrum(rows):
    x = np.random.default_rng(0).gamma(2, size=(1, rows, 16)).astype(np.float32)
    found = np.asarray(jax.jit(window_features)(x, x))
    taper = np.hanning(rows + 2)[1:-1]
    power = signal.periodogram(x[0], window=taper, axis=0, return_onesided=False)[1] * (taper**2).sum() / rows
    for expected in (
        np.arcsinh(stats.skew(x[0])),
        np.log(stats.kurtosis(x[0], fisher=False) + 0.1),
        np.log(power[5:9].mean(0)),
    ):
        assert np.abs(found - expected).max(1).min() < 1e-3


def test_the_experts_answer_as_scikit_learns_do(monkeypatch):
    random, forests, fit = np.random.default_rng(0), [], ExtraTreesClassifier.fit
    monkeypatch.setattr(ExtraTreesClassifier, "fit", lambda *given: forests.append(given[0]) or fit(*given))
    monkeypatch.setattr(experts, "SHRINKAGE", 0)
    labels = np.resize([0, 1, 3], 900)  # class 2 has no window
    features = (random.normal(size=(900, 12)) + labels[:, None] * random.normal(0, 0.3, 12)).astype(
        np.float32
    )
    constants = experts.fit_experts(features[:600], labels[:600], 4)
    linear, forest = np.asarray(jax.jit(experts.opinions)(constants, features[600:]))
    x = np.arcsinh((features - constants["centre"]) / constants["spread"])
    assert not linear[:, 2].any()
    np.testing.assert_allclose(forest[:, [0, 1, 3]], forests[0].predict_proba(x[600:]), atol=0.02)
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(x[:600], labels[:600]).predict_proba(x[600:])
    np.testing.assert_allclose(linear[:, [0, 1, 3]], expected, atol=1e-3)


def test_a_member_that_guesses_gets_almost_no_weight():
    random = np.random.default_rng(0)
    labels = random.integers(3, size=2000)
    members = np.exp(random.normal(size=(2, 2000, 3)) + np.array([1.5, 0])[:, None, None] * np.eye(3)[labels])
    skilled, guessing = fit_weights(members / members.sum(2, keepdims=True), labels, 50)
    assert skilled > 8 * guessing


@pytest.mark.parametrize(
    ("data", "window"),
    [
        (machine(), 256),  # about 40 ms
        (machine(tones={"normal": 500, "whine": 500}, rows=20_000).drop(columns=["time (s)", "fan"]), 2048),
        (plant(rows=415), 40),
        (plant(rows=12, onset=0), 12),
    ],
)
def test_the_window_is_many_periods_of_a_wave_or_a_part_of_an_event(data, window):
    assert jaxfault.check(jaxfault.load(data)).auto_window == window


def test_it_chooses_its_window_and_hop_and_tells_tones_apart(folder):
    settings, truth = folder.manifest["models"]["auto"], folder.truth("auto")
    assert (settings["window"], settings["hop"], np.median(np.diff(truth.at))) == (256, 32, 32)
    assert (folder.metrics.macro_f1 > 0.98).all()
    weights = folder.weights("auto", 0)
    assert not np.array_equal(weights["fitted/experts/centre"], weights["fitted/held_out/centre"])


def test_evaluation_gives_the_sweeps_answers(folder, tmp_path):
    again = jaxfault.evaluate(folder, out=tmp_path, damage={}, **QUIET)
    np.testing.assert_allclose(*(own.predictions("auto", 1)["logits"] for own in (again, folder)), atol=1e-3)


def test_a_bundle_judges_every_hop_alike_from_a_file_and_a_stream(folder, tmp_path):
    bundle = jaxfault.export_bundle(folder, tmp_path / "bundle", progress=False)
    assert not any("held_out" in name for name in bundle.arrays)
    rows = machine(seed=1, runs=1).query("label == 'whine'").head(500).drop(columns="label")
    diagnoser = jaxfault.Diagnoser(bundle)
    answers = diagnoser.diagnose(rows)
    assert set(answers.likeliest[255:]) == {"whine"}
    assert set(np.flatnonzero(answers.distance.diff().fillna(0)) % 32) == {255 % 32}
    assert answers.alarm.iloc[-1]
    assert answers.top_sensors.iloc[-1].startswith("drive")
    pushed = pd.DataFrame([diagnoser.push(row) for row in rows.to_dict("records")])
    columns = ["diagnosis", "alarm", "top_sensors", "distance"]
    pd.testing.assert_frame_equal(pushed[columns], answers[columns], rtol=1e-3, check_dtype=False)


def test_explanations_name_the_sensor_and_the_band(folder):
    tables = jaxfault.explain_model(folder, only="sensors,bands", class_windows=24, progress=False).tables
    assert set(tables["sensors"].query("rank == 1").sensor) == {"drive"}
    assert tables["sensors"].gap.max() < 1e-3
    for label, own in tables["bands"].query("label != 'normal'").groupby("label"):
        band = own.loc[own.fall.idxmax()]
        assert (band.unit, band.low <= TONES[label] <= band.high) == ("Hz", True)


def test_a_model_that_learns_nothing_is_said_to_guess(folder, tmp_path):
    noise = plant().assign(level=0.0, temperature=0.0)
    guessing = jaxfault.run_sweep("qda", noise, seeds=1, window=5, out=tmp_path, **QUIET)
    assert "no better than guessing" in jaxfault.summary(guessing)
    assert "guessing" not in jaxfault.summary(folder)

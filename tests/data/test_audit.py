"""The audit finds what was planted, and nothing in honest data."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from jaxfault.cli import main
from jaxfault.data import check, from_arrays, make_windows

LABELS = [0] * 5 + [1] * 5  # runs 4 and 9 are the test, 3 and 8 the validation
ROWS = np.arange(300)


@pytest.fixture
def noise():
    return np.random.default_rng(0).normal(size=(10, 300, 6))


def side_of(windows, run):
    (side,) = (name for name in ("train", "validation", "test") if run in windows.run[getattr(windows, name)])
    return side


def test_runs_that_share_rows_stay_together(noise, said):
    noise[9, 5:15] = noise[0, 200:210]
    windows = make_windows(from_arrays(noise, LABELS), 10)
    assert side_of(windows, 9) == side_of(windows, 0)
    assert "0 and 9 (from rows 200 and 5)" in said(windows, "shared-rows")
    assert "0 and 9 (10 rows)" in said(windows, "label-conflict")


@pytest.mark.parametrize("shift", [0, 20, 170])
@pytest.mark.parametrize("walk", [False, True])
def test_runs_that_share_noise_stay_together(shift, walk, noise, said):
    noise[9, : 300 - shift] = 0.05 * noise[9, shift:] + 1.5 * noise[0, shift:]
    values = noise.cumsum(axis=1) if walk else noise
    values[9] += 3 + np.sin(ROWS / 40)[:, None]
    windows = make_windows(from_arrays(values, LABELS), 10)
    assert side_of(windows, 9) == side_of(windows, 0)
    assert "0 and 9" in said(windows, "shared-noise")


def test_an_official_split_that_leaks_is_kept_and_named(noise, said):
    noise[9] = noise[5] + 1
    dataset = from_arrays(noise, LABELS)
    runs = tuple(replace(run, split="test" if i in (4, 9) else "train") for i, run in enumerate(dataset.runs))
    windows = make_windows(replace(dataset, runs=runs), 10)
    assert (side_of(windows, 5), side_of(windows, 9)) == ("train", "test")
    assert "5 and 9" in said(windows, "leak")


HONEST = {
    "noise": lambda noise: noise,
    "walks": lambda noise: noise.cumsum(axis=1),
    "one oscillation": lambda noise: 0.05 * noise + np.sin(1.1 * ROWS)[:, None],
    "one square wave": lambda noise: 0.1 * noise + (ROWS % 14 < 7)[:, None],
    "one jump": lambda noise: noise + 1e3 * (ROWS > 100)[:, None],
    "one start": lambda noise: np.where(ROWS[:, None] == 0, 0, noise),
    "coarse": lambda noise: noise[..., :2].round(),
    "held by analysers": lambda noise: noise[:, ROWS // 5],
    "one common input": lambda noise: np.dstack([noise, np.tile(noise[0, ::-1, :1], (10, 1, 1))]),
}


@pytest.mark.parametrize("kind", HONEST)
def test_honest_runs_raise_no_alarm(kind, noise):
    kinds = {finding.kind for finding in check(from_arrays(HONEST[kind](noise), LABELS)).findings}
    assert kinds == {"few-events"}


def test_frozen_stretches(noise, said):
    noise[5, 200:, :4] = noise[5, 200, :4]
    noise[6, 50:100] = noise[6, 50]
    noise[7, 100:130, 2] = 0
    kept, skipped = (make_windows(from_arrays(noise, LABELS, frozen=how), 10) for how in ("keep", "skip"))
    assert "5 from row 200 to its end, 6 from row 50 to 99" in said(kept, "frozen")
    assert "sensor 3 (29 rows)" in said(kept, "stuck-sensor")
    np.testing.assert_array_equal(np.setdiff1d(kept.train, skipped.train), np.arange(1701, 1800))


FAULTY = np.array(LABELS)[:, None] * (ROWS >= 100)
GIVEAWAYS = {
    "a copy of the label": ("label-sensor", 5 - 2 * FAULTY),
    "the run's fault": ("label-sensor", np.array(LABELS)[:, None] + 0 * ROWS),
    "a change point": ("label-sensor", np.diff(FAULTY, prepend=0)),
    "a row number": ("counter", np.arange(3000).reshape(10, 300)),
    "a minute hand": ("counter", np.tile(ROWS // 2 % 60, (10, 1))),
}


@pytest.mark.parametrize("name", GIVEAWAYS)
def test_a_giveaway_is_muted_unless_kept(name, noise, said):
    kind, column = GIVEAWAYS[name]
    values, sensors = np.dstack([noise[..., :1], column]), ["real", "odd"]
    windows = make_windows(from_arrays(values, FAULTY, sensors=sensors), 10)
    assert "'odd'" in said(windows, kind)
    assert windows.series.any(axis=0).tolist() == [True, False]
    assert make_windows(from_arrays(values, FAULTY, sensors=sensors, keep="ODD"), 10).series[:, 1].any()


def test_strong_sensors_switches_and_totalisers_stay(noise, said):
    columns = [
        FAULTY + 1e-3 * noise[..., 0],
        noise[..., 1].cumsum(axis=1) > 0,
        np.abs(noise[..., 2]).cumsum(axis=1),
    ]
    windows = make_windows(from_arrays(np.dstack(columns), FAULTY), 10)
    assert windows.series.any(axis=0).all()
    assert "'sensor 3' only ever moves one way" in said(windows, "counter")


def test_the_command(history, tmp_path):
    history.rename(columns={"label": "state"}).to_csv(tmp_path / "a.csv", index=False)
    arguments = ["check", str(tmp_path / "a.csv"), "--label-column", "state", "--ignore", "level"]
    report = json.loads(CliRunner().invoke(main, [*arguments, "--json"]).stdout)
    assert (report["runs"], report["rows"], report["sensors"]) == (1, 180, ["pressure", "Temp °C"])
    assert report["classes"] == {"normal": 120, "Störung": 60}
    assert report["findings"][-1]["kind"] == "unusable"
    assert report["findings"][-1]["message"] in CliRunner().invoke(main, arguments).stdout
    missing = CliRunner().invoke(main, ["check", "bratz"])
    assert (missing.exit_code, "Did you mean 'braatz'" in missing.stderr) == (2, True)


def test_check_counts_the_windows_that_a_sweep_gets(noise):
    dataset = from_arrays(noise, LABELS)
    splits = check(dataset, 30).splits
    assert splits["train"]["1"] == {"runs": 3, "rows": 900, "windows": 813}
    assert sum(own["windows"] for own in splits["test"].values()) == len(make_windows(dataset, 30).test)


def test_imports_stay_light():
    code = (
        "import sys, jaxfault.cli.check; assert 'numpy' not in sys.modules;"
        "import jaxfault.data; assert 'pandas' not in sys.modules;"
        "import jaxfault.data.public.layouts; assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)

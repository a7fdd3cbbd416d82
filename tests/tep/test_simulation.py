import os
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from jaxfault import runtime
from jaxfault.cli import main
from jaxfault.errors import InputError
from jaxfault.tep import SENSORS, simulate, table, to_table, write_table

both_controls = pytest.mark.parametrize("control", ["ricker", "braatz"])
SHORT = {"hours": 1, "onset": 0.5}


def column(run, sensor):
    return run.values[:, run.sensors.index(sensor)]


@both_controls
def test_a_run_depends_on_neither_its_neighbours_nor_its_length(control):
    (alone,) = simulate(control, faults=[11], hours=2.5, onset=0)
    among = {run.name: run for run in simulate(control, runs=9, hours=1.35, onset=0)}
    assert len(among) == 189
    np.testing.assert_array_equal(among["fault11-run1"].values, alone.values[:27])


def test_a_run_has_the_same_bits_on_one_core_as_on_several(tmp_path):
    command = ["simulate", "--control=braatz", "--faults=8", "--hours=4", "--onset=1", "--out"]
    one_core = os.environ | {"LOKY_MAX_CPU_COUNT": "1"}
    subprocess.run(
        [sys.executable, "-m", "jaxfault", *command, tmp_path / "a.parquet"], env=one_core, check=True
    )
    (here,) = simulate("braatz", faults=[8], hours=4, onset=1)
    np.testing.assert_array_equal(pd.read_parquet(tmp_path / "a.parquet")[list(here.sensors)], here.values)


def test_no_two_runs_share_noise():
    settings = [("ricker", 0), ("ricker", 1), ("braatz", 0)]
    runs = [
        run for control, seed in settings for run in simulate(control, runs=2, hours=8, onset=7.95, seed=seed)
    ]
    levels = [np.diff(column(run, "xmeas_15")) for run in runs]  # nearly all noise
    assert abs(np.corrcoef(levels) - np.eye(len(runs))).max() < 0.6


@both_controls
def test_a_fault_starts_between_the_last_normal_sample_and_the_next(control):
    (run,) = simulate(control, faults=[6], hours=2, onset=1)
    assert run.labels.tolist() == [0] * 20 + [6] * 20
    assert run.times[[0, 19, -1]].tolist() == [0.05, 1, 2]
    assert (column(run, "xmeas_1") > 0.1).tolist() == [True] * 20 + [False] * 20


@both_controls
@pytest.mark.parametrize("fault", [9, 15, 19])
def test_a_faint_fault_acts_only_after_its_onset(control, fault):
    early, late = (next(simulate(control, faults=[fault], hours=4, onset=onset)).values for onset in (1, 3))
    np.testing.assert_array_equal(early[:20], late[:20])
    assert (early[20:60] != late[20:60]).any()


@pytest.mark.parametrize(
    ("control", "product_changes"), [("ricker", [5, 10, 15, 20]), ("braatz", [6, 11, 16])]
)
def test_analysers_hold_their_readings(control, product_changes):
    (run,) = simulate(control, faults=[0], hours=1)
    assert (np.flatnonzero(np.diff(column(run, "xmeas_23"))) + 2).tolist() == list(range(3, 21, 2))
    assert (np.flatnonzero(np.diff(column(run, "xmeas_40"))) + 2).tolist() == product_changes


def test_double_precision_mode_changes_nothing():
    with jax.enable_x64(True):
        (double,) = simulate(faults=[8], **SHORT)
    np.testing.assert_array_equal(double.values, next(simulate(faults=[8], **SHORT)).values)


def test_names_and_settings_need_no_jax():
    code = "import sys, jaxfault.data.public.simulated as s; s.simulate(); print('jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"control": "bratz"}, "Did you mean 'braatz'"),
        ({"faults": []}, "No fault was chosen"),
        ({"faults": [1.5]}, "no fault 1.5"),
        ({"runs": 2.5}, "whole number"),
    ],
)
def test_settings_are_checked_before_any_run_is_asked_for(settings, message):
    with pytest.raises(InputError, match=message):
        simulate(**settings)


@pytest.fixture
def command(monkeypatch, tmp_path):
    monkeypatch.setattr(runtime, "configure", lambda: None)  # the tests have set JAX up
    monkeypatch.chdir(tmp_path)
    return lambda arguments: CliRunner().invoke(main, ["simulate", *arguments.split()])


@pytest.mark.parametrize(("name", "read"), [("runs.csv", pd.read_csv), ("runs.parquet", pd.read_parquet)])
def test_the_command_writes_what_the_library_returns(command, monkeypatch, tmp_path, name, read):
    monkeypatch.setattr(table, "ROWS_PER_WRITE", 500)
    result = command(f"--control braatz --faults 5-6,0 --runs 2 --hours 8 --onset 0.5 --seed 3 --out {name}")
    written = read(name)
    assert result.stdout == f"Wrote {name}: 6 runs, {len(written)} rows. A shutdown ended 2 early.\n"
    assert [file.name for file in tmp_path.iterdir()] == [name]
    assert list(written) == ["run", "time", "label", *list(SENSORS)[:52]]
    expected = to_table(simulate("braatz", faults=[0, 5, 6], runs=2, hours=8, onset=0.5, seed=3))
    pd.testing.assert_frame_equal(written.astype(expected.dtypes), expected, check_exact=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--faults 21", "no fault 21"),
        ("--faults 0-99999999999999", "no fault 21"),
        ("--faults 5-2", "rising ranges"),
        ("--faults 1,,two", "rising ranges"),
        ("--runs 0", "from 1 to 100,000"),
        ("--runs 50000", "limit is 10,000,000"),
        ("--hours 4", "Lower --onset"),
        ("--hours nan", "length is nan"),
        ("--hours 1e9", "to 10,000"),
        ("--onset 0.07", "multiple of 0.05"),
        ("--onset -1", "onset is -1"),
        ("--seed -1", "seed is -1"),
        ("--out runs.xlsx", ".csv or .parquet"),
        ("--out missing/runs.csv", "no folder missing"),
        ("--out mine.csv", "already exists"),
    ],
)
def test_bad_input_is_explained_and_touches_nothing(command, tmp_path, arguments, message):
    (tmp_path / "mine.csv").write_text("precious")
    result = command(f"--out runs.csv {arguments}")
    assert result.exit_code == 2
    assert message in result.stderr
    assert [file.read_text() for file in tmp_path.iterdir()] == ["precious"]


def test_an_interrupted_write_leaves_no_file(monkeypatch, tmp_path):
    def interrupted():
        yield from simulate(**SHORT)
        raise KeyboardInterrupt

    monkeypatch.setattr(table, "ROWS_PER_WRITE", 50)
    with pytest.raises(KeyboardInterrupt):
        write_table(interrupted(), tmp_path / "runs.csv")
    assert not list(tmp_path.iterdir())


def test_runs_that_were_already_read_are_refused(tmp_path):
    runs = simulate(faults=[0], **SHORT)
    to_table(runs)
    for use in to_table, lambda runs: write_table(runs, tmp_path / "runs.csv"):
        with pytest.raises(InputError, match="only once"):
            use(runs)

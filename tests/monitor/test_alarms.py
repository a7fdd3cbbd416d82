"""Alarm rules, PCA and backtests, against independent answers."""

import io
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.signal import lfilter
from sklearn.decomposition import PCA

from jaxfault import Diagnoser, InputError, diagnose, fit_monitor, load, write_history
from jaxfault.cli import main
from jaxfault.monitor import readings
from jaxfault.monitor.alarms import Alarm, fit_alarm_rule
from jaxfault.stats import detection_scores
from jaxfault.tep import SimulatedRun
from tests.plants import SENSORS, plant

TEXT = "=<b>a_1 & 50% $x$"


def by_loop(over, raise_after, clear_after):
    on, states = False, []
    for row in range(len(over)):
        if row + 1 >= raise_after and over[row + 1 - raise_after : row + 1].all():
            on = True
        elif not over[max(row + 1 - clear_after, 0) : row + 1].any():
            on = False
        states.append(on)
    return np.array(states)


@pytest.mark.parametrize("seed", range(5))
def test_the_alarm_follows_its_rule_in_pieces_of_any_size(seed):
    random = np.random.default_rng(seed)
    over, waits = random.random(400) < 0.5, random.integers(1, 5, 2)
    alarm, pieces = Alarm(*waits), np.split(over, np.unique(random.integers(1, 400, 60)))
    states = np.concatenate([alarm.follow(own, ~own, np.zeros(len(own), bool)) for own in pieces])
    np.testing.assert_array_equal(states, by_loop(over, *waits))


def test_a_gap_clears_the_alarm_even_if_the_next_row_is_over():
    over = np.ones(6, bool)
    assert list(Alarm(2, 5).follow(over, ~over, np.arange(6) == 3)) == [0, 1, 1, 0, 1, 1]


def test_new_data_raises_the_budget_and_white_noise_is_waited_out():
    waits = {}
    for memory in (0, 0.98):
        noise = np.random.default_rng(0).normal(size=(2, 20_000, 2))
        seen, fresh = lfilter([1], [1, -memory], noise, axis=1)
        rule = fit_alarm_rule(np.split(seen, 10), 100)
        on = by_loop(rule.exceeded(fresh), rule.raise_after, rule.clear_after)
        assert 65 < (on[1:] > on[:-1]).sum() < 150
        waits[memory] = rule.raise_after
    assert waits[0] > waits[0.98]


def test_too_little_normal_data_is_said(calm, tmp_path):
    with pytest.raises(InputError, match=r"14,400 rows \(10 days\).* only 720 rows.*--false-alarms 6.06"):
        fit_monitor(calm(720), tmp_path, false_alarms=1, progress=False)
    assert not list(tmp_path.iterdir())
    bundle = fit_monitor(calm(720), tmp_path, progress=False)
    assert "Too little normal data" in str(bundle)
    assert not Diagnoser(bundle).diagnose(calm(2000, seed=2))["alarm"].any()
    assert "in 1,000 rows" in str(fit_monitor(plant(), tmp_path, replace=True, progress=False))


@pytest.mark.parametrize("lags", [0, 2])
def test_the_statistics_are_scikit_learn_s(lags, calm, tmp_path):
    seen, new = calm(300)[SENSORS], calm(40, seed=2)[SENSORS]
    answers = Diagnoser(fit_monitor(seen, tmp_path, lags=lags, components=3, progress=False)).diagnose(new)

    def lagged(frame):
        scaled = (frame - seen.mean()) / seen.std()
        return pd.concat([scaled.shift(lag) for lag in range(lags + 1)], axis=1).dropna().to_numpy()

    pca = PCA(3, whiten=True).fit(lagged(seen))
    scores = pca.transform(lagged(new))
    np.testing.assert_allclose(answers["t2"][lags:], (scores**2).sum(1))
    np.testing.assert_allclose(
        answers["spe"][lags:], ((lagged(new) - pca.inverse_transform(scores)) ** 2).sum(1)
    )


def test_faulty_and_test_rows_do_not_touch_a_monitor(calm, tmp_path):
    frame = calm(600).assign(label=["normal"] * 400 + ["leak"] * 200)
    for name, shift in (("a", 0), ("b", 30)):
        for side in ("train", "test"):
            (tmp_path / name / side).mkdir(parents=True)
            moved = shift * ((frame["label"] == "leak") | (side == "test"))
            frame.assign(flow=frame["flow"] + moved).drop(columns="time").to_csv(
                tmp_path / name / side / "1.csv"
            )
    first, second = (fit_monitor(tmp_path / name, tmp_path / f"{name}2", progress=False) for name in "ab")
    assert first.manifest == second.manifest


def test_the_calm_start_of_a_benchmark_s_runs_sets_no_limit(tmp_path):
    def limits(calmness):
        frame = plant(rows=200, onset=100)
        frame.loc[(frame["time"] < 25) & ~frame["run"].str.startswith("normal"), SENSORS] *= calmness
        return fit_monitor(frame, tmp_path, pre_onset="history", replace=True, progress=False).manifest.alarm

    assert limits(0.1) == limits(1)


def test_yin_2012(public_data, tmp_path):
    analysers = [f"xmeas_{number}" for number in range(23, 42)]
    folder = public_data / "braatz"
    bundle = fit_monitor(
        folder / "d00.dat", tmp_path, components=9, textbook=0.99, ignore=analysers, progress=False
    )
    assert bundle.manifest.alarm.limits == pytest.approx((22.3948, 23.4063), abs=5e-5)
    alarms = [Diagnoser(bundle).diagnose(folder / f"d{fault:02}_te.dat")["alarm"] for fault in range(6)]
    shares = [100 * own[160:].mean() for own in alarms]
    assert shares == pytest.approx([6.125, 99.88, 98.75, 12.88, 100, 33.63], abs=0.0051)


@pytest.fixture
def week(calm):
    """A plain event and a harmless one."""
    frame = calm(9000, seed=3).assign(label="normal")
    frame.loc[1000:1199, "label"], frame.loc[2000:2019, "label"] = TEXT, "harmless"
    frame.loc[1010:1199, "pressure"] += 70
    return frame


def test_a_backtest_counts_as_detection_scores_does(monitor, week, monkeypatch):
    monkeypatch.setattr(readings, "PIECE_CELLS", 4 * 101)
    backtest, answers = diagnose(monitor, week, io.StringIO(), progress=False), monitor.diagnose(week)
    on, labels = answers["alarm"].to_numpy(), week["label"].factorize()[0]
    scores = detection_scores(labels, on * 1, np.zeros(len(on)))
    assert list(backtest.events["outcome"]) == ["caught", "missed"]
    assert backtest.events["delay_rows"][0] == scores.by_fault[1].delay_samples >= 10
    assert backtest.events["alarmed"][0] == scores.by_fault[1].detection_rate
    raised = ((on[1:] > on[:-1]) & (labels[1:] == 0)).sum()
    assert backtest.false_alarm_rate == pytest.approx(raised / ((labels == 0).sum() - 2) * 1440)
    assert 0.3 < backtest.false_alarm_rate < 2
    assert answers["top_sensors"][1100].startswith("pressure")
    assert len(backtest.sample) < 5000


def test_the_command_backtests_an_event_log(monitor, week, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    week.drop(columns="label").assign(run=TEXT).to_csv("week.csv", index=False)
    log = week[week["label"] != "normal"].groupby("label")["time"].agg(start="min", end="max")
    log.to_csv("events.csv")
    command = ["diagnose", str(monitor.bundle.path), "week.csv", "--events", "events.csv", "--out", "out.csv"]
    result = CliRunner().invoke(main, command)
    assert "2 events: 1 caught, 1 missed." in result.stdout
    assert TEXT in result.stdout
    written = pd.read_csv("out.csv")
    assert list(written.columns[:9]) == [
        *("time", "diagnosis", "confidence", "fault_probability", "entropy", "variance"),
        *("review", "alarm", "top_sensors"),
    ]
    assert list(written["alarm"]) == list(monitor.diagnose(week)["alarm"])
    assert set(written["run"]) == {f"'{TEXT}"}
    assert TEXT in "".join(ElementTree.parse("out.timeline.svg").getroot().itertext())

    before = (tmp_path / "out.csv").read_bytes()
    (tmp_path / "new.timeline.svg").write_text("mine")
    week[::2].to_csv("slow.csv", index=False)
    for arguments, message in (
        (command, "give --replace"),
        ([*command[:-1], "new.csv"], "new.timeline.svg already exists"),
        ([*command[:-1], "week.csv", "--replace"], "remove it first"),
        ([*command[:2], "slow.csv", "--out", "out.csv", "--replace"], "sampling period"),
        (["diagnose", ".", "week.csv"], "is not a bundle"),
        (["monitor", "week.csv", "--out", ".", "--replace"], "already exists"),
    ):
        result = CliRunner().invoke(main, arguments)
        assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
    assert (tmp_path / "out.csv").read_bytes() == before


def test_a_pipe_is_answered_line_by_line_without_jax(monitor, calm):
    script = "import sys; sys.modules['jax'] = None; from jaxfault.cli import main; main()"
    command = [sys.executable, "-c", script, "diagnose", monitor.bundle.path, "-"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
    ) as process:
        header, *lines = calm(4).to_csv(index=False).splitlines(keepends=True)
        process.stdin.write(header + lines[0])
        answers = [process.stdout.readline(), process.stdout.readline()]
        for line in ["oops\n", *lines[1:]]:
            process.stdin.write(line)
            answers.append(process.stdout.readline())
    expected = ["diagnosis", "warming up", "bad data", "warming up", "normal", "normal"]
    assert [answer.split(",")[1] for answer in answers] == expected
    assert process.returncode == 0


@pytest.mark.parametrize("name", ["plant.csv", "plant.parquet"])
def test_a_history_and_its_log_load_as_the_runs_were(name, tmp_path):
    values = np.random.default_rng(0).normal(size=(3, 40, 2)).astype(np.float32)
    runs = [
        SimulatedRun(fault, 1, own, ("xmeas_1", "xmv_1"), 10)
        for fault, own in zip((0, 4, 7), values, strict=True)
    ]
    write_history(runs, tmp_path / name, tmp_path / "events.csv")
    dataset = load(tmp_path / name, events=tmp_path / "events.csv")
    assert (dataset.period, dataset.classes) == (180, ("normal", "4", "7"))
    for label, (made, read) in enumerate(zip(runs, dataset.runs, strict=True)):
        np.testing.assert_allclose(read.values, made.values, rtol=1e-6)
        np.testing.assert_array_equal(read.labels, label * (made.labels > 0))

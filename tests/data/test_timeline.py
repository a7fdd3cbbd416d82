"""Dated files and runs: one event never stands in training and in the test."""

import numpy as np
import pandas as pd
import pytest

from jaxfault.data import check, load, make_windows
from jaxfault.errors import InputError

SIDES = ("train", "validation", "test")


def plant(*events, rows=5000, seed=0):
    frame = pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, 2)), columns=["x", "y"])
    frame = frame.assign(time=pd.date_range("2024-01-15", periods=rows, freq="min"), label="normal")
    for start, stop in events:
        frame.loc[start : stop - 1, "label"] = "leak"
    return frame


def log_of(frame, *events):
    spans = [(frame.time[start], frame.time[stop - 1], "leak") for start, stop in events]
    return pd.DataFrame(spans, columns=["start", "end", "label"])


def saved(folder, files):
    for name, frame in files.items():
        (folder / f"{name}.csv").parent.mkdir(exist_ok=True)
        frame.to_csv(folder / f"{name}.csv", index=False)
    return folder


def assert_one_event(dataset):
    with pytest.raises(InputError, match="no fault to test on"):
        make_windows(dataset, 20)


@pytest.mark.parametrize("rows", [1000, 1003, 985, 1400])
@pytest.mark.parametrize("logged", [False, True])
def test_an_event_across_files(rows, logged, tmp_path, said):
    frame = plant((3700, 4600))
    files = {i: frame[i * 1000 : i * 1000 + rows] for i in range(5)}
    dataset = load(saved(tmp_path, files), events=log_of(frame, (3700, 4600)) if logged else None)
    assert_one_event(dataset)
    assert bool(said(dataset, "overlap") or "Merged" in said(dataset, "dropped")) == (rows > 1000)


def test_a_logged_event_across_a_long_outage(tmp_path):
    frame = plant()
    files = {i: frame[i * 1000 : i * 1000 + 500] for i in range(5)}
    assert_one_event(load(saved(tmp_path, files), events=log_of(frame, (3200, 4300))))


def test_an_event_in_chunks_of_a_subfolder(tmp_path):
    frame = plant(rows=2000).drop(columns="label")
    files = {f"{'normal' if i < 5 else 'leak'}/{i}": frame[i * 200 : i * 200 + 200] for i in range(10)}
    assert_one_event(load(saved(tmp_path, files)))


def test_an_event_across_named_runs():
    dataset = load(plant((3700, 4300)).assign(run=np.arange(5000) // 1000))
    assert [run.recording for run in dataset.runs] == ["0", "1", "2", "3 to 4"]
    assert_one_event(dataset)


@pytest.mark.parametrize("logged", [False, True])
def test_loggers_of_the_same_days(logged, tmp_path):
    files = {seed: plant((1000, 1200), seed=seed) for seed in range(3)}
    dataset = load(saved(tmp_path, files), events=log_of(plant(), (1000, 1200)) if logged else None)
    with pytest.raises(InputError, match=r"no fault to test on.*overlap in time.*made-up start"):
        make_windows(dataset, 20)


def test_independent_runs_with_a_made_up_start(said):
    runs = [plant(*[(50, 200)] * (i > 4), rows=200, seed=i).assign(run=i) for i in range(10)]
    windows = make_windows(load(pd.concat(runs)), 20)
    assert [len(set(windows.run[getattr(windows, side)]) - set(range(5))) for side in SIDES] == [3, 1, 1]
    assert "a clock of its own" in said(windows, "assumed")


def test_runs_of_one_fault_on_different_days_stay_apart():
    frame = plant((0, 5000)).assign(run=np.arange(5000) // 1000)
    assert len(load(frame[frame.index % 1000 < 200]).recordings()) == 5


@pytest.mark.parametrize("repeated", [0, 1])
def test_files_that_follow_each_other_are_one_history(repeated, tmp_path):
    frame = plant(*((start, start + 100) for start in (500, 1200, 1950, 2800, 3500, 4300)))
    files = {"jan": frame[: 2000 + repeated], "feb": frame[2000 : 4000 + repeated], "mar": frame[4000:]}
    found, expected = (make_windows(load(source), 20) for source in (saved(tmp_path, files), frame))
    for name in ("times", "labels", *SIDES):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))
    np.testing.assert_allclose(found.series, expected.series)


def test_long_outages_do_not_leave_a_history_whole(tmp_path):
    frame = plant(*((start, start + 100) for start in range(200, 12000, 500)), rows=12000)
    files = {i: frame[i * 500 : i * 500 + 500] for i in (0, 2, *range(4, 24))}
    windows = make_windows(load(saved(tmp_path, files)), 20)
    assert [windows.labels[getattr(windows, side)].sum() for side in SIDES] == [1400, 400, 400]


def test_an_official_split_that_parts_an_event_is_a_leak(tmp_path, said):
    frame = plant((1000, 1200), (3700, 4300))
    dataset = load(saved(tmp_path, {"train/a": frame[:4000], "test/b": frame[4000:]}))
    assert "belong together" in said(check(dataset), "leak")

"""Data that would flatter or wrong a model under a careless split or mean."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from jaxfault import InputError, check, load, make_windows, run_sweep
from jaxfault.data.split.sharing import copied_rows, row_hashes

SIDES = ("train", "validation", "test")


def history(*events, rows=3000, sensors=3):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, sensors)).round(4)).add_prefix("x")
    frame["label"] = "normal"
    for start, stop, label in events:
        frame.loc[start : stop - 1, "label"] = label
        frame.loc[start : stop - 1, "x0"] += 3
    return frame


def sides_of(windows, start, stop):
    return {side for side in SIDES if np.isin(getattr(windows, side), range(start, stop)).any()}


@pytest.mark.parametrize(("gap", "window"), [(1, 5), (10, 5), (20, 20), (80, 100)])
def test_close_entries_of_one_fault_stay_on_one_side(gap, window):
    events = [(300, 600, "a"), (1200, 1500, "a"), (2000, 2300, "a"), (2300 + gap, 2700, "a")]
    assert sides_of(make_windows(load(history(*events)), window), 2000, 2700) == {"test"}


def test_models_of_one_sweep_share_the_split_of_its_longest_window(tmp_path):
    data = history((300, 600, "a"), (1200, 1500, "a"), (2000, 2300, "a"), (2330, 2700, "a"))
    models = [{"model": "qda", "name": f"w{window}", "window": window} for window in (5, 40)]
    folder = run_sweep(models, data, seeds=1, out=tmp_path / "both", report=False)
    assert list(folder.metrics.events) == [2, 2]
    run_sweep(models[:1], data, seeds=2, out=folder.path, report=False)
    run_sweep(models[:1], data, seeds=1, out=tmp_path / "short", report=False)
    with pytest.raises(InputError, match="windows of 40 rows may need another split"):
        run_sweep(models, data, seeds=1, out=tmp_path / "short", report=False)


def test_a_table_that_was_pasted_twice_is_split_as_if_once():
    once = history((300, 600, "a"), (1200, 1500, "a"), (2000, 2300, "a"))
    expected, found = (make_windows(load(pd.concat([once] * times)), 20) for times in (1, 2))
    np.testing.assert_equal(*([getattr(own, side) for side in SIDES] for own in (found, expected)))
    assert "3,000 rows from row 3000" in str(check(found.dataset))


def test_only_copies_count_as_copies():
    random = np.random.default_rng(0)
    noise = random.normal(size=(2000, 1))
    for values in noise.round(1), noise > 2, np.sin(np.arange(2000)[:, None] % 50), noise.cumsum(0).round():
        assert not copied_rows(row_hashes(values.astype(float))).any()
    noise[1500:1600] = noise[200:300]
    assert np.flatnonzero(copied_rows(row_hashes(noise))).tolist() == list(range(1500, 1600))


def test_a_stride_skips_no_event(tmp_path):
    data = history(*((start, start + 2, "trip") for start in range(203, 3000, 200)))
    folder = run_sweep("qda", data, seeds=1, quick=True, out=tmp_path)
    truth = folder.truth("qda")
    starts = np.flatnonzero(np.diff(truth.labels, prepend=0) == 1)
    assert len(starts) > 1
    assert all(np.isin(truth.at, [start, start + 1]).any() for start in starts)


def test_means_cover_the_classes_that_the_test_holds_in_old_folders_too(tmp_path):
    data = history((300, 600, "a"), (900, 1200, "once"), (1500, 1800, "a"), (2400, 2700, "a"))
    folder = run_sweep("qda", data, seeds=1, window=5, out=tmp_path, report=False)
    labels, predicted = folder.truth("qda").test_labels, folder.predictions("qda", 0)["logits"].argmax(1)
    assert set(predicted) > set(labels)
    expected = f1_score(labels, predicted, labels=np.unique(labels), average="macro")
    assert folder.metrics.macro_f1[0] == pytest.approx(expected)
    result = folder.result("qda", 0)
    result["metrics"]["macro_f1"] = f1_score(labels, predicted, average="macro")
    (tmp_path / "models/qda/seed-0/result.json").write_text(json.dumps(result))
    assert folder.metrics.macro_f1[0] == pytest.approx(expected)


def test_a_folder_of_format_1_keeps_the_split_that_it_was_trained_on(tmp_path):
    data = history((300, 600, "a"), (1200, 1500, "a"), (2000, 2300, "a"), (2305, 2700, "a"))
    data.loc[50, "x1"] = -9999
    old = run_sweep("qda", load(data, rules=1), seeds=1, out=tmp_path / "old", report=False)
    (old.path / "sweep.json").write_text(json.dumps(old.manifest | {"format": 1}))
    new = run_sweep("qda", data, seeds=2, out=tmp_path / "new", report=False)
    run_sweep("qda", data, seeds=2, out=old.path, report=False)
    assert (list(old.metrics.events), list(new.metrics.events)) == ([1, 1], [2, 2])
    assert old.metrics.fingerprint[0] != new.metrics.fingerprint[0]


def test_a_class_is_tested_untrained_only_if_that_is_asked_for(tmp_path):
    for name, labels in {"train/1": "aa", "train/2": "aa", "test/1": "ab"}.items():
        table = history((100, 200, labels[0]), (300, 400, labels[1]), rows=500)
        (tmp_path / name).parent.mkdir(exist_ok=True)
        table.assign(x1=table.x1 + len(list(tmp_path.rglob("*.csv")))).to_csv(
            tmp_path / f"{name}.csv", index=False
        )
    for asked, tested in (None, {0, 1}), ("test", {0, 1, 2}):
        windows = make_windows(load(tmp_path, untrained=asked), 10)
        assert set(windows.labels[windows.test]) == tested


def test_a_report_with_many_faults_that_are_never_detected(tmp_path):
    events = [(40 + 60 * i, 65 + 60 * i, f"fault {i % 60}") for i in range(180)]
    data = history(*events, rows=10_900).assign(x0=history(rows=10_900).x0)
    run_sweep([{"model": "random-forest", "window": 2}], data, seeds=1, out=tmp_path)
    assert "hardest classes" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_separate_recordings_of_one_bearing_share_no_noise(public_data):
    assert "shared-noise" not in dict(check(load(public_data / "real/cwru-load")).findings)

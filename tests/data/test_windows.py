"""Splits, scaling and windows: what must hold for a score to be trusted."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from jaxfault.data import Dataset, Run, from_arrays, make_windows
from jaxfault.data.split import plan
from jaxfault.errors import InputError

SIDES = ("train", "validation", "test")


def plant(seed=0, runs=5, rows=120, onset=30, **options):
    """Independent runs of normal operation and of two faults."""
    random = np.random.default_rng(seed)
    labels = [fault * (np.arange(rows) >= onset) for fault in range(3) for _ in range(runs)]
    return from_arrays([random.normal(size=(rows, 4)) for _ in labels], labels, **options)


def long_history(seed):
    """One recording with gaps, and its events' numbers: four to six of each of two faults."""
    random = np.random.default_rng(seed)
    faults = random.permutation(np.repeat([1, 2], random.integers(4, 7, 2)))
    lengths = random.integers([100, 60], [900, 200], (len(faults), 2)).ravel()
    labels = np.repeat(np.column_stack([0 * faults, faults]).ravel(), lengths)
    times = np.cumsum(np.where(random.random(len(labels)) < 0.001, 500, 1))
    event = np.repeat(np.arange(len(lengths)), lengths)
    return from_arrays(random.normal(size=(len(labels), 3)), labels, times=times), np.where(labels, event, -1)


def covered(windows, side):
    return np.unique(getattr(windows, side)[:, None] - np.arange(windows.length))


def test_windows_are_the_scaled_rows_of_one_run():
    dataset = plant()
    windows = make_windows(dataset, 20)
    values = np.concatenate([run.values for run in dataset.runs])
    training = values[covered(windows, "train")]
    np.testing.assert_allclose(windows.series, (values - training.mean(0)) / training.std(0), atol=1e-6)
    assert windows.series.dtype == np.float32
    assert windows.series.ctypes.data % 64 == 0
    ends = np.sort(np.concatenate([getattr(windows, side) for side in SIDES]))
    np.testing.assert_array_equal(ends, np.flatnonzero(np.arange(1800) % 120 >= 19))
    assert [len(set(windows.run[getattr(windows, side)])) for side in SIDES] == [9, 3, 3]


def test_normal_rows_in_every_run_cost_no_fault_its_training():
    windows = make_windows(plant(runs=10), 20)
    for side, runs in zip(SIDES, (6, 2, 2), strict=True):
        assert np.bincount(np.unique(windows.run[getattr(windows, side)]) // 10).tolist() == [runs] * 3


def test_history_rows_serve_detection_only():
    windows = make_windows(plant(pre_onset="history"), 20)
    early = (windows.times < 30) & (windows.run >= 5)
    assert not any(early[getattr(windows, side)].any() for side in SIDES)
    tested = np.isin(windows.run, windows.run[windows.test])
    np.testing.assert_array_equal(
        windows.test_pre_onset, np.flatnonzero(early & tested & (windows.times >= 19))
    )


@pytest.mark.parametrize("seed", range(12))
def test_a_long_history_splits_in_blocks_with_whole_events(seed):
    dataset, event = long_history(seed)
    short, long = make_windows(dataset, 20), make_windows(dataset, 50)
    assert short.fingerprint == long.fingerprint
    rows = [np.union1d(covered(short, side), covered(long, side)) for side in SIDES]
    assert len(np.unique(np.concatenate(rows))) == sum(map(len, rows))
    for first, second in combinations(rows, 2):
        assert not set(event[first]) & set(event[second]) - {-1}
    for first, second in combinations([short.times[covered(short, side)] for side in SIDES], 2):
        assert not np.isin(first[:, None] + np.arange(-20, 21), second).any()
    for windows in short, long:
        for side in SIDES:
            ends = getattr(windows, side)
            assert set(windows.labels[ends]) == {0, 1, 2}
            assert (
                windows.times[ends] - windows.times[ends - windows.length + 1] == windows.length - 1
            ).all()


def test_short_events_in_quick_succession_can_be_tested():
    labels = np.tile(np.repeat([0, 1, 0, 2], 15), 30)
    windows = make_windows(from_arrays(np.random.default_rng(0).normal(size=(1800, 2)), labels), 10)
    assert all(set(windows.labels[getattr(windows, side)]) == {0, 1, 2} for side in SIDES)


def test_a_window_lies_between_the_blocks_of_a_lone_training_run():
    dataset = plant(runs=2, rows=500, onset=0)
    windows = make_windows(dataset, 20)
    train, validation = (own[windows.run[own] == 2] for own in (covered(windows, s) for s in SIDES[:2]))
    assert validation.min() - train.max() - 1 == 20


@pytest.mark.parametrize("make", [plant, lambda: long_history(0)[0], lambda: plant(runs=2, rows=300)])
def test_test_data_touches_nothing(make):
    dataset = make()
    dataset.runs[0].values[:, 0] = 7  # constant in one run, at least
    before = make_windows(dataset, 10)
    values = np.concatenate([run.values for run in dataset.runs])
    values[covered(before, "test")] = np.random.default_rng(1).normal(
        1e6, 1e3, values[covered(before, "test")].shape
    )
    runs = tuple(replace(run, values=values[before.run == i]) for i, run in enumerate(dataset.runs))
    after = make_windows(replace(dataset, runs=runs), 10)
    for name in ("mean", "scale", *SIDES):
        np.testing.assert_array_equal(getattr(after, name), getattr(before, name))
    assert after.fingerprint != before.fingerprint


def test_random_walks_score_at_chance_unless_a_leak_is_asked_for(said):
    random = np.random.default_rng(0)
    dataset = from_arrays(random.normal(size=(300, 100, 8)).cumsum(axis=1), random.integers(4, size=300))

    def accuracy(windows):
        model = KNeighborsClassifier(1).fit(windows.series[windows.train], windows.labels[windows.train])
        return model.score(windows.series[windows.test], windows.labels[windows.test])

    honest, shuffled = make_windows(dataset, 10), make_windows(dataset, 10, split="shuffled-windows")
    assert accuracy(honest) == pytest.approx(0.25, abs=0.1)
    assert accuracy(shuffled) > 0.9
    assert (honest.leaky, said(honest, "leak")) == (False, "")
    assert shuffled.leaky and "LEAKY" in said(shuffled, "leak")


def test_one_event_a_fault_is_no_test(said):
    dataset = plant(runs=1, rows=400)
    with pytest.raises(InputError, match=r"no fault to test on.*time-blocks"):
        make_windows(dataset, 20)
    windows = make_windows(dataset, 20, split="time-blocks")
    assert windows.leaky and said(windows, "leak")
    assert all(set(windows.labels[getattr(windows, side)]) == {0, 1, 2} for side in SIDES)


@pytest.mark.parametrize(("rows", "length"), [(40, 20), (100, 50), (30, 10)])
def test_two_short_events_train_and_test(rows, length):
    labels = np.repeat([0, 1, 0, 1, 0], [800, rows, 1400, rows, 700])
    windows = make_windows(
        from_arrays(np.random.default_rng(0).normal(size=(len(labels), 2)), labels), length
    )
    assert windows.labels[windows.train].sum() >= min(length, rows // 2)
    assert windows.labels[windows.test].sum() == rows


def test_a_fault_that_cannot_be_trained_is_refused():
    labels = np.repeat([1, 0, 1, 0], [60, 1400, 60, 700])
    with pytest.raises(InputError, match="no training window of 50 rows that ends in a fault"):
        make_windows(from_arrays(np.random.default_rng(0).normal(size=(len(labels), 2)), labels), 50)


def test_a_scrap_of_a_run_is_not_taken_for_the_test(said):
    random = np.random.default_rng(0)
    dataset = from_arrays(
        [random.normal(size=(rows, 2)) for rows in [100, 100, 100, 5] * 2], [0] * 4 + [1] * 4
    )
    windows = make_windows(dataset, 20)
    assert set(windows.labels[windows.test]) == {0, 1}
    assert "2 runs with 10 rows" in said(windows, "short-run")


def test_a_large_reading_keeps_its_signal_and_a_constant_stays_finite(read):
    signal = np.random.default_rng(0).integers(2, size=600)
    rows = "".join(f"{i // 100},{i // 300},{10**9 + bit},0.1\n" for i, bit in enumerate(signal))
    series = make_windows(read(f"run,label,large,constant\n{rows}"), 10).series
    assert np.corrcoef(series[:, 0], signal)[0, 1] == pytest.approx(1)
    assert not series[:, 1].any()


def test_the_fingerprint_follows_content_and_not_place():
    dataset = plant()
    first = dataset.runs[0]

    def fingerprint(split="runs", run=first, **changes):
        return make_windows(
            replace(dataset, runs=(run, *dataset.runs[1:]), **changes), 10, split=split
        ).fingerprint

    assert fingerprint() == fingerprint(name="elsewhere")
    changed = [
        fingerprint(),
        fingerprint("shuffled-windows"),
        fingerprint(sensors=tuple("abcd")),
        fingerprint(classes=tuple("abc")),
        fingerprint(pre_onset="history"),
        fingerprint(run=replace(first, split="test")),
        fingerprint(run=replace(first, labels=np.append(first.labels[1:], np.int32(1)))),
        fingerprint(run=replace(first, values=np.nextafter(first.values, 9))),
    ]
    assert len(set(changed)) == len(changed)


def test_a_second_length_reuses_the_audit_unless_the_data_changed(monkeypatch):
    audits, audit = [], plan.audit
    monkeypatch.setattr(plan, "audit", lambda dataset: audits.append(1) or audit(dataset))
    dataset = plant()
    assert make_windows(dataset, 10).series is make_windows(dataset, 20).series
    assert len(audits) == 1
    dataset.runs[-1].values[0, 0] = 1e3
    assert make_windows(dataset, 10).series.max() > 100


def test_messages():
    with pytest.raises(InputError, match=r"121 rows is longer than every run.*120"):
        make_windows(plant(), 121)
    with pytest.raises(InputError, match="Did you mean 'shuffled-windows'"):
        make_windows(plant(), 10, split="shuffled")
    with pytest.raises(InputError, match="only the class 'normal'"):
        make_windows(from_arrays(np.random.default_rng(0).normal(size=(500, 2))), 10)
    for values, labels, message in (
        ([[np.nan]], [0], "NaN"),
        ([[1.0]], [2], "positions"),
        ([1.0], [0], "shaped"),
    ):
        run = Run("r", np.array(values), np.array(labels), np.zeros(1))
        with pytest.raises(InputError, match=f"Run 'r'.*{message}"):
            make_windows(Dataset("by hand", (run,), ("x",), ("0", "1")), 1)

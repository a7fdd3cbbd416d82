from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from jaxfault.data import check
from jaxfault.data.public import simulated
from jaxfault.data.public.simulated import simulated_dataset
from jaxfault.errors import InputError


def splits_of_each_class(dataset):
    counts = Counter((run.labels[-1], run.split) for run in dataset.runs)
    return {
        tuple(counts[label, split] for split in ("train", "validation", "test"))
        for label in range(len(dataset.classes))
    }


def test_sim_ricker_has_the_shape_of_the_ctkan_data():
    dataset = simulated_dataset("sim-ricker")
    assert dataset.classes == tuple(str(fault) for fault in range(21))
    assert (len(dataset.sensors), dataset.pre_onset) == (50, "history")
    assert dataset.descriptions[dataset.sensors.index("xmeas_8")] == "Reactor level (%)"
    assert splits_of_each_class(dataset) == {(6, 2, 2)}
    assert all(np.isfinite(run.values).all() and np.ptp(run.values, axis=0).all() for run in dataset.runs)

    ends = [(run, 19 + np.flatnonzero(run.labels[19:] == run.labels[-1])) for run in dataset.runs]
    windows = Counter(label for run, rows in ends for label in run.labels[rows])
    assert (windows[0], windows[1]) == (10_000, 8_000)
    assert windows.total() == pytest.approx(163_400, abs=50)
    assert {run.times[rows[0]] for run, rows in ends} == {10.05}


def test_chosen_faults_keep_their_names_and_their_runs():
    dataset = simulated_dataset("sim-braatz", faults=[7, 4])
    assert (dataset.classes, dataset.normal, len(dataset.sensors)) == (("0", "4", "7"), 0, 52)
    assert splits_of_each_class(dataset) == {(6, 2, 4)}
    assert dataset.runs[-1].labels.tolist() == [0] * 160 + [2] * 800

    fewer = simulated_dataset("sim-braatz", faults=[7], runs=3)
    assert splits_of_each_class(fewer) == {(1, 1, 1)}
    np.testing.assert_array_equal(fewer.runs[3].values, dataset.runs[24].values)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("sim-riker", {}, "Did you mean 'sim-ricker'"),
        ("sim-ricker", {"runs": 2}, "one each for training"),
        ("sim-ricker", {"runs": 501}, "to 500"),
        ("sim-braatz", {"faults": [21]}, "no fault 21"),
    ],
)
def test_impossible_requests_are_refused(name, settings, message):
    with pytest.raises(InputError, match=message):
        simulated_dataset(name, **settings)


@pytest.fixture
def simulations(monkeypatch, tmp_path):
    """An empty cache, and a list that grows with each simulation, which is cut short to save time."""
    calls, simulate = [], simulated.simulate

    def counting(control, **settings):
        calls.append(control)
        return simulate(control, **settings | {"hours": 2, "onset": 1})

    monkeypatch.setenv("JAXFAULT_CACHE", str(tmp_path))
    monkeypatch.setattr(simulated, "simulate", counting)
    return calls


def small():
    return np.concatenate([run.values for run in simulated_dataset("sim-braatz", faults=[1], runs=3).runs])


def test_readers_at_once_share_one_simulation(simulations):
    with ThreadPoolExecutor() as pool:
        first, second = (job.result() for job in [pool.submit(small), pool.submit(small)])
    np.testing.assert_array_equal(first, second)
    assert len(simulations) == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[:5000],
        lambda content: content[:5000] + bytes([content[5000] ^ 1]) + content[5001:],
    ],
    ids=["empty", "cut short", "one bit"],
)
def test_a_damaged_cache_is_rebuilt(simulations, tmp_path, damage):
    fresh = small()
    (file,) = tmp_path.rglob("*.npz")
    file.write_bytes(damage(file.read_bytes()))
    np.testing.assert_array_equal(small(), fresh)
    np.testing.assert_array_equal(small(), fresh)
    assert len(simulations) == 2


def test_a_changed_simulator_replaces_its_old_runs(simulations, monkeypatch, tmp_path):
    assert "flowsheet.py" in [source.name for source in simulated.SOURCES]
    small()
    (patch := tmp_path / "patch.py").write_text("# changed")
    monkeypatch.setattr(simulated, "SOURCES", (*simulated.SOURCES, patch))
    small()
    assert len(simulations) == 2
    assert len(list(tmp_path.rglob("*.npz"))) == 1


def test_check_shows_the_sensors_real_names():
    summary = check(simulated_dataset("sim-ricker", faults=[1], runs=3))
    assert "xmeas_8 [Reactor level (%)]" in summary.sensor_titles
    assert "Reactor" in str(summary)

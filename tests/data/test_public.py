"""The public layouts, on generated files and, where they are at hand, on the real ones."""

import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pandas as pd
import pytest
import rdata

from benchmarks.loading import write_rieth
from jaxfault.data import check, load, make_windows
from jaxfault.data.public import download, rieth
from jaxfault.errors import InputError

COLUMNS = [f"xmeas_{i}" for i in range(1, 42)] + [f"xmv_{i}" for i in range(1, 12)]
SIDES = ("train", "validation", "test")


@pytest.fixture
def braatz(tmp_path):
    """Normal operation and fault 2."""
    folder = tmp_path / "braatz"
    folder.mkdir()
    random = np.random.default_rng(0)
    for name, shape in {"d00": (52, 500), "d00_te": (960, 52), "d02": (480, 52), "d02_te": (960, 52)}.items():
        np.savetxt(folder / f"{name}.dat", random.normal(size=shape), "%15.7e")
    return folder


def test_braatz(braatz):
    dataset = load(braatz, faults="2")
    assert (dataset.classes, dataset.sensors) == (("0", "2"), tuple(COLUMNS))
    np.testing.assert_array_equal(dataset.runs[0].values, np.loadtxt(braatz / "d00.dat").T)
    assert [(run.split, int(run.labels.sum())) for run in dataset.runs[2:]] == [("train", 480), ("test", 800)]
    assert dataset.descriptions[7] == "Reactor level (%)"
    with pytest.raises(InputError, match=r"lacks d01\.dat"):
        load(braatz)
    with pytest.raises(InputError, match="--events does not apply"):
        load(braatz, events="log.csv")


@pytest.mark.parametrize("lost", [2, 5, 100, 832, 832 * 480])
def test_a_cut_off_braatz_file(lost, braatz):
    (braatz / "d02.dat").write_bytes((braatz / "d02.dat").read_bytes()[:-lost])
    with pytest.raises(InputError, match=r"d02\.dat.*cut off"):
        load(braatz, faults=[2])


def rieth_frame(samples, seed):
    keys = pd.MultiIndex.from_product([[0, 3], [1.0, 2.0, 3.0], range(1, samples + 1)], names=rieth.KEYS)
    values = np.random.default_rng(seed).normal(size=(len(keys), 52)).round(3)
    return pd.DataFrame(values, keys, COLUMNS).reset_index()


@pytest.mark.parametrize("suffix", [".RData", ".csv"])
def test_rieth(suffix, tmp_path):
    frames = {"Training": rieth_frame(60, 0), "Testing": rieth_frame(200, 1)}
    for part, frame in frames.items():
        shuffled = frame.sample(frac=1, random_state=0).reset_index(drop=True)
        path = tmp_path / f"TEP_{part}{suffix}"
        if suffix == ".csv":
            shuffled.to_csv(path)
        else:
            rdata.write_rda(path, {"frame": shuffled.astype({"faultNumber": "int32", "sample": "int32"})})
    dataset = load(tmp_path)
    expected = pd.concat(frames.values())[COLUMNS].astype(np.float32)
    np.testing.assert_array_equal(np.concatenate([run.values for run in dataset.runs]), expected)
    assert dataset.classes == ("0", "3")
    assert [int(run.labels.argmax()) for run in dataset.runs] == [0] * 3 + [20] * 3 + [0] * 3 + [160] * 3
    windows = make_windows(dataset, 10)
    names = [{dataset.runs[i].name for i in windows.run[getattr(windows, side)]} for side in SIDES]
    assert names[1] == {"fault 0 train run 3", "fault 3 train run 3"}
    assert names[2] == {run.name for run in dataset.runs[6:]}
    assert len(load(tmp_path, runs=2).runs) == 8


def test_rieth_is_cached_until_it_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(rieth, "CACHE_FROM", 0)
    reads, read = [], rieth._sorted
    monkeypatch.setattr(rieth, "_sorted", lambda *arguments: reads.append(1) or read(*arguments))
    for seed, expected_reads in (0, 1), (None, 1), (1, 2):
        if seed is not None:
            frame = rieth_frame(30, seed)
            frame.to_csv(tmp_path / "a.csv", index=False)
        dataset = load(tmp_path / "a.csv")
        assert (len(reads), dataset.runs[0].values[0, 0]) == (expected_reads, np.float32(frame.xmeas_1[0]))
        dataset.runs[0].values[:] = 0  # must not reach the cache


def test_the_benchmark_writes_what_r_readers_read_and_a_cut_is_noticed(tmp_path):
    write_rieth(tmp_path, runs=1)
    path = tmp_path / "TEP_FaultFree_Training.RData"
    frame = rdata.read_rda(path)["fault_free_training"]
    np.testing.assert_allclose(load(path).runs[0].values, frame[COLUMNS], rtol=1e-7)
    for lost in 4, 2000:
        path.write_bytes(path.read_bytes()[:-lost])
        with pytest.raises(InputError, match="cut off"):
            load(path)


def test_fddbenchmark(tmp_path, said):
    keys = pd.MultiIndex.from_product([[7, 10, 11], range(1, 101)], names=["run_id", "sample"]).to_frame()
    values = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), keys.index, ["a", "b"])
    values.to_csv(tmp_path / "dataset.csv")
    (5 * (keys["sample"] > 20)).rename("labels")[::-1].to_csv(tmp_path / "labels.csv")
    test = (keys.run_id == 7) | ((keys.run_id == 10) & (keys["sample"] > 60))
    test.rename("test_mask").to_csv(tmp_path / "test_mask.csv")
    (~test & (keys["sample"] <= 90)).rename("train_mask").to_csv(tmp_path / "train_mask.csv")
    dataset = load(tmp_path)
    found = [(run.name, run.split, len(run.labels), int(run.labels.sum())) for run in dataset.runs]
    assert found == [
        ("7", "test", 100, 80),
        ("10 (train)", "train", 60, 40),
        ("10 (test)", "test", 40, 40),
        ("11", "train", 90, 70),
    ]
    np.testing.assert_array_equal(dataset.runs[3].values, values.loc[11][:90])
    assert "10 rows that neither mask holds" in said(dataset, "dropped")
    assert "10 (train) and 10 (test)" in said(check(dataset, 5), "leak")


class Dataverse(SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.headers["User-Agent"].lower().startswith("python"):
            return self.send_error(403)
        return super().do_GET()


@pytest.fixture
def server(braatz, tmp_path, monkeypatch):
    """The generated Braatz files on this machine, in place of the real address."""
    httpd = HTTPServer(("127.0.0.1", 0), partial(Dataverse, directory=braatz))
    threading.Thread(target=httpd.serve_forever, args=[0.01], daemon=True).start()
    checksums = {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in braatz.iterdir()}
    address = f"http://127.0.0.1:{httpd.server_port}"
    monkeypatch.setattr(
        download,
        "braatz_remotes",
        lambda names: [download.Remote(n, f"{address}/{n}", checksums[n]) for n in names],
    )
    monkeypatch.setenv("JAXFAULT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def stop():
        httpd.shutdown()
        httpd.server_close()

    yield stop
    stop()


def test_a_download_happens_once(server, braatz, capsys):
    load("braatz", faults="2")
    assert "Downloading d02_te.dat 100%" in capsys.readouterr().err
    server()
    np.testing.assert_array_equal(load("braatz", faults="2").runs[2].values, np.loadtxt(braatz / "d02.dat"))


def test_a_wrong_download_is_not_kept(server, braatz, tmp_path):
    (braatz / "d02.dat").write_text("<html>Please sign in</html>")
    with pytest.raises(InputError, match=r"d02\.dat \(wrong checksum\)"):
        load("braatz", faults="2")
    assert {file.name for file in (tmp_path / "cache/braatz").iterdir()} == {"d00.dat", "d00_te.dat"}


def test_offline_the_message_says_what_to_put_where(server, braatz, tmp_path):
    server()
    with pytest.raises(InputError) as error:
        load("braatz", faults="2")
    assert str(tmp_path / "cache/braatz") in str(error.value)
    for file in braatz.iterdir():
        assert f"{file.name}  from http://127.0.0.1" in str(error.value)
        file.rename(tmp_path / "cache/braatz" / file.name)
    assert len(load("braatz", faults="2").runs) == 4


def test_real_braatz(public_data, said):
    dataset = load(public_data / "braatz")
    for length in 20, 50:
        windows = make_windows(dataset, length)
        assert all(len(set(windows.labels[getattr(windows, side)])) == 21 for side in SIDES)
    frozen = "d06 from row 117, d06_te from row 278, d18 from row 264, d18_te from row 389."
    assert frozen in said(windows, "frozen")
    assert "d04_te and d05_te" in said(windows, "shared-rows")
    assert all(f"{run} and {run}_te" in said(windows, "leak") for run in ("d06", "d19"))
    for remote in download.braatz_remotes([file.name for file in (public_data / "braatz").glob("*.dat")]):
        assert (
            hashlib.sha256((public_data / "braatz" / remote.name).read_bytes()).hexdigest() == remote.checksum
        )


def test_real_skab(public_data, said):
    dataset = load(public_data / "skab")
    assert (dataset.classes, len(dataset.sensors)) == (("0", "other", "valve1", "valve2"), 8)
    windows = make_windows(dataset, 20)
    sides = [{dataset.runs[i].recording for i in windows.run[getattr(windows, side)]} for side in SIDES]
    pairs = [(f"other/{a}", f"other/{a + 1}") for a in (2, 3, 10, 12)] + [
        ("other/5", "anomaly-free/anomaly-free")
    ]
    assert all(any(own.issuperset(pair) for own in sides) for pair in pairs)
    assert sum(map(len, sides)) == 35
    assert said(windows, "label-conflict").count("rows)") == 2


def test_real_files_named_after_their_fault(public_data, said):
    first = check(load(public_data / "rieth_run1"))
    assert first.classes == {"0": 900} | {str(fault): 480 for fault in range(1, 21)}
    assert "share no rows or noise" in said(first, "unusable")
    revised = load(public_data / "revised_xlsx")
    assert [int(run.labels.argmax()) for run in revised.runs] == [601, 601, 601, 0]
    assert (revised.classes, revised.sensors) == (("0", "1", "6"), tuple(COLUMNS[:41]))
    assert "mode1_1_3 and mode1_normal_50" in said(check(revised), "shared-rows")

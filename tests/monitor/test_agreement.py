"""One pipeline reads a file, a folder, a DataFrame and a pipe, so they agree at any chunk size."""

import io

import numpy as np
import pandas as pd
import pytest

from jaxfault import load
from jaxfault.data.files import delimited, formats
from jaxfault.monitor import readings
from tests.plants import SENSORS

ANSWERS = ["diagnosis", "review", "alarm", "top_sensors", "t2", "spe"]


class Dribble(io.BufferedIOBase):
    """A pipe that gives a few bytes at a time, wherever in a line that falls."""

    def __init__(self, text, most, random):
        self.data, self.most, self.random = io.BytesIO(text.encode()), most, random

    def read1(self, size=-1):
        return self.data.read(int(self.random.integers(1, self.most)))


def messy(frame, random, long):
    """With a fault, holes, outages, error codes, garbled cells, flagged zeros, absent rows and repeats."""
    frame.loc[60:90, "pressure"] += 80
    frame = frame.astype(dict.fromkeys(SENSORS, object))
    for cell in [None, None, None, "Bad Input", "I/O Timeout", -9999, "1.2.3", "NaN"]:
        start = random.integers(22, 140)
        frame.loc[start : start + random.integers(5), random.choice(SENSORS)] = cell
    for start in random.integers(25, 140, 3):
        frame = frame.drop(range(start, start + random.integers(1, 7)), errors="ignore")
    frame = frame.assign(label=np.where(frame.index < 100, "normal", ""))
    if long:
        frame = frame.melt(["time", "label"], var_name="tag").sort_values(["time", "tag"]).assign(quality=192)
        frame.loc[random.choice(frame.index, 6), ["value", "quality"]] = 0
    repeats = frame[25:].sample(4, random_state=random)
    if not long:
        repeats.iloc[:2, 1] = 99.5
    return pd.concat([frame, repeats]).sort_values("time", kind="stable", ignore_index=True)


def assert_agree(found, expected):
    pd.testing.assert_frame_equal(found[ANSWERS], expected[ANSWERS], rtol=1e-6, check_dtype=False)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("long", [False, True])
def test_every_source_and_chunk_size_agrees_on_messy_input(seed, long, monitor, calm, tmp_path, monkeypatch):
    random = np.random.default_rng(seed)
    frame = messy(calm(150, seed, "2024-03-14 23:00"), random, long)
    dialect = {
        "index": False,
        "sep": ",;\t"[seed % 3],
        "lineterminator": ["\n", "\r\n"][seed % 2],
        "date_format": ["%F %T", "%d.%m.%Y %H:%M", "%m/%d/%y %I:%M %p"][seed // 2 % 3],
    }
    cut = int(random.integers(30, len(frame) - 30))
    parts = frame[:cut].to_csv(**dialect), frame[cut:][frame.columns[::-1]].to_csv(**dialect)
    (tmp_path / "folder").mkdir()
    for name, text in {"file": "".join(parts), "folder/1": parts[0], "folder/2": parts[1]}.items():
        (tmp_path / f"{name}.csv").write_bytes(text.encode())
    expected, trained_on = monitor.diagnose(tmp_path / "file.csv"), load(tmp_path / "file.csv")
    assert expected.alarm.any()

    for module, name in (delimited, "FIRST_BYTES"), (delimited, "BATCH_BYTES"), (readings, "PIECE_CELLS"):
        monkeypatch.setattr(module, name, int(random.integers(20, 900)))
    monkeypatch.setattr(delimited, "BATCH_ROWS", 1)
    monkeypatch.setattr(formats, "BATCH_ROWS", int(random.integers(1, 40)))
    for source in tmp_path / "file.csv", tmp_path / "folder", frame:
        assert_agree(monitor.diagnose(source), expected)
        np.testing.assert_equal(*([run.values for run in own.runs] for own in (load(source), trained_on)))

    # A pipe has answered a row before it learns that the next one disputes it.
    settled = np.ones(len(expected), bool) if long else ~frame.time.duplicated(keep=False).to_numpy()
    for most in 40, 100_000:
        assert_agree(monitor.diagnose(Dribble("".join(parts), most, random))[settled], expected[settled])


def in_alarm(calm):
    frame = calm(60)
    frame.loc[20:, "pressure"] += 80
    return frame


@pytest.mark.parametrize("stray", ["2062-01-01", "2024-03-06", "1970-01-01"])
def test_one_stray_time_costs_a_stream_only_its_row(stray, monitor, calm, trickle):
    frame = in_alarm(calm)
    frame.loc[40, "time"] = pd.Timestamp(stray)
    answers = monitor.diagnose(trickle(frame.to_csv(index=False))).drop(40).reset_index(drop=True)
    assert_agree(answers, monitor.diagnose(frame.drop(40)))
    assert answers.alarm[30:].all()


def test_a_late_row_takes_its_place_for_the_rows_after_it(monitor, calm, trickle):
    frame = calm(30)
    answers = monitor.diagnose(trickle(frame.iloc[np.r_[:10, 11, 10, 12:30]].to_csv(index=False)))
    assert_agree(answers[12:], monitor.diagnose(frame)[12:])


def test_a_stream_is_read_as_its_file(monitor, calm, trickle):
    frame = in_alarm(calm)
    long = frame.melt("time", var_name="tag")
    late = long.iloc[
        np.argsort(long.time + pd.Timedelta("70s") * (long.tag == "flow").astype(int), kind="stable")
    ]
    flagged = late.sort_values("time").assign(quality=[0] * 8 + [192] * 232)
    for text in (
        late.to_csv(index=False),
        flagged.to_csv(index=False),
        frame.to_csv(index=False, date_format="%y/%m/%d %H:%M"),
        frame.assign(remark=["", "checked,\nall well"] * 30).to_csv(index=False),
    ):
        table = pd.read_csv(io.StringIO(text))
        assert_agree(monitor.diagnose(trickle(text)), monitor.diagnose(table))
        assert len(monitor.diagnose(table)) == 60


def test_from_and_to_choose_the_rows_to_answer(monitor, calm, trickle):
    frame, span = calm(60), {"from_time": "2024-03-04 23:40", "to_time": "2024-03-04"}
    for source in frame, trickle(frame.to_csv(index=False)):
        assert_agree(monitor.diagnose(source, **span), monitor.diagnose(frame[10:30]))

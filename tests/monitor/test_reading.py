"""New rows are treated as training's were, from a file, a stream or a program."""

import io

import numpy as np
import pandas as pd
import pytest

from jaxfault import Diagnoser, InputError, diagnose, fit_monitor, load
from jaxfault.data.files import delimited
from jaxfault.monitor import readings
from tests.plants import SENSORS

NUMBERS = ["t2", "spe"]


def same(first, second):
    columns = ["diagnosis", "review", "alarm", "top_sensors", *NUMBERS]
    pd.testing.assert_frame_equal(first[columns], second[columns], rtol=1e-6, check_dtype=False)


def as_training_reads(monitor, frame, **options):
    """The statistics of every window that `load` would give, by its time."""
    dataset, sensors = load(frame, **options), monitor.manifest.intake.sensors
    mean, scale = np.array([(sensor.mean, sensor.scale) for sensor in sensors]).T
    found = {}
    for run in dataset.runs:
        scaled = (run.values[:, [dataset.sensors.index(sensor.name) for sensor in sensors]] - mean) / scale
        for end in range(2, len(scaled)):
            found[pd.Timestamp(run.times[end], unit="s")] = monitor.detector.judge(
                scaled[None, end - 2 : end + 1]
            ).statistics[0]
    return pd.DataFrame.from_dict(found, "index", columns=NUMBERS)


@pytest.mark.parametrize("seed", range(5))
def test_a_file_a_stream_and_pushed_rows_agree_with_training(
    seed, monitor, calm, from_text, trickle, monkeypatch
):
    random, frame = np.random.default_rng(seed), calm(200, seed)
    frame.loc[120:150, "pressure"] += 80
    for _ in range(12):
        start = random.integers(200)
        frame.loc[start : start + random.integers(6), random.choice(SENSORS)] = np.nan
    for start in random.integers(25, 190, 5):
        frame = frame.drop(range(start, start + random.integers(1, 7)), errors="ignore")
    answers, expected = from_text(frame.to_csv(index=False)), as_training_reads(monitor, frame)

    judged = answers.set_index(pd.to_datetime(answers["time"]))[NUMBERS].dropna()
    assert list(judged.index) == [time for time in frame["time"] if time in expected.index]
    np.testing.assert_allclose(judged, expected.loc[judged.index], rtol=1e-6)
    assert answers["alarm"].any()
    assert {"warming up", "bad data", "normal", "unknown"} == set(answers["diagnosis"])

    same(answers, monitor.diagnose(trickle(frame.to_csv(index=False))))
    monitor.reset()
    pushed = pd.DataFrame(map(monitor.push, frame.to_dict("records")))
    same(answers, pushed)
    assert list(pushed["note"]) == list(answers["note"])
    monkeypatch.setattr(readings, "PIECE_CELLS", 4 * int(random.integers(2, 9)))
    same(answers, monitor.diagnose(frame))


def test_missing_readings_are_filled_and_flagged_and_then_bad(monitor, calm):
    frame = calm(20)
    frame.loc[5:9, "level"] = np.nan
    answers = monitor.diagnose(frame)
    expected = ["warming up"] * 2 + ["judged"] * 6 + ["bad data"] * 2 + ["warming up"] * 2 + ["judged"] * 8
    assert list(answers["diagnosis"].replace(["normal", "unknown"], "judged")) == expected
    assert list(answers["note"][4:11]) == ["", *["filled: level"] * 3, *["missing: level"] * 2, ""]
    assert answers["review"][8:10].all()


@pytest.mark.parametrize("cell", ["inf", "-Infinity", "3.4e38", "1e12", "12.3.4", "5x"])
def test_a_broken_reading_is_bad_data_and_spoils_no_later_row(cell, monitor, calm, from_text, trickle):
    frame = calm(12).astype({"pressure": object})
    frame.loc[6, "pressure"] = cell
    for answers in from_text(frame.to_csv(index=False)), monitor.diagnose(trickle(frame.to_csv(index=False))):
        assert list(answers["diagnosis"][5:9]) == ["normal", "bad data", "normal", "normal"]
        assert answers["note"][6] == "broken: pressure"


def test_an_error_code_is_missing_and_a_stuck_sensor_is_never_normal(monitor, calm):
    frame = calm(90)
    frame.loc[6, "pressure"] = -9999
    frame.loc[20:59, "temperature"] = 50.0
    answers = monitor.diagnose(frame)
    assert answers["note"][6] == "error code: pressure; filled: pressure"
    same(answers, monitor.diagnose(frame.replace(-9999, np.nan)))
    assert monitor.diagnose(frame, missing="none")["diagnosis"][6] == "unknown"
    assert "normal" not in set(answers["diagnosis"][40:60])
    assert set(answers["note"][40:60]) == {"stuck: temperature"}
    assert answers["diagnosis"][80] == "normal"


@pytest.mark.parametrize(
    "line",
    [
        "%%% garbage",
        "2024-03-04 23:40:00,1,2",
        "2024-03-04 23:40:00,1,2,3,4,5",
        "2024-13-45 99:00,1,2,3,4",
        ",1,2,3,4",
        "7,1,2,3,4",
        "2024-03-04 23:40:00+01:00,1,2,3,4",
    ],
)
def test_a_bad_line_costs_one_row(line, monitor, calm, from_text, trickle):
    lines = calm(30).to_csv(index=False).splitlines()
    absent = from_text("\n".join(lines[:11] + lines[12:]))
    lines[11] = line
    for answers in from_text("\n".join(lines)), monitor.diagnose(trickle("\n".join(lines))):
        assert answers["diagnosis"][10] == "bad data"
        assert "line 12" in answers["note"][10]
        same(answers.drop(10).reset_index(drop=True), absent)


@pytest.mark.parametrize("line", ["7,1,2,3,4", "23:30,1,2,3,4", "2024-03-04 23:30Z,1,2,3,4", '",1,2,3,4'])
def test_a_stream_recovers_from_a_bad_first_line(line, monitor, calm, trickle):
    lines = calm(30).to_csv(index=False).splitlines()
    answers = monitor.diagnose(trickle("\n".join([lines[0], line, *lines[2:]])))
    same(answers[6:], monitor.diagnose(calm(30))[6:])


def test_what_refuses_a_file_costs_a_stream_one_row(monitor, calm, from_text, trickle):
    frame = calm(20).astype(dict.fromkeys(SENSORS, int)).astype(str)
    frame["stamp"] = frame["time"]
    frame.loc[8, "flow"], frame.loc[14, "stamp"] = "1,125", "2024-03-04 11:11:00"
    table = frame.to_csv(index=False)
    with pytest.raises(InputError, match="--decimal"):
        from_text(table)
    for stream in trickle(table), io.BytesIO(table.encode()):
        answers = monitor.diagnose(stream)
        assert list(answers.index[answers["diagnosis"] == "bad data"]) == [8, 14]
        assert "line 10: '1,125' in column 'flow'" in answers["note"][8]


def test_a_stream_survives_stray_bytes_quotes_and_late_rows(monitor, calm, trickle):
    lines = calm(30).to_csv(index=False).splitlines()
    lines[8:8] = ["\xff\xfe\0", '2024,"1,2', lines[3], lines[7], "", lines[0], "# a comment"]
    answers = monitor.diagnose(trickle("\n".join(lines), "latin-1"))
    assert list(answers["diagnosis"][7:11]) == ["bad data"] * 4
    same(answers.drop(range(7, 11)).reset_index(drop=True), monitor.diagnose(calm(30)))


def test_a_row_is_answered_before_the_next_is_read(monitor, calm, trickle):
    stream = trickle("Plant export\n\n" + calm(5).to_csv(index=False))
    next(monitor.follow(monitor.open(stream)))
    assert len(list(stream.lines)) == 4


def test_forms_of_one_table(monitor, calm, from_text, trickle, tmp_path):
    frame = calm(60)
    expected = monitor.diagnose(frame)
    shuffled = frame[frame.columns[::-1]].rename(columns=str.upper).assign(operator="Ann")
    german = frame.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M")
    long = frame.melt("time", var_name="tag")
    for table in (
        shuffled.to_csv(index=False),
        german,
        frame.to_csv(index=False, date_format="%m/%d/%Y %I:%M %p"),
        frame.to_csv(index=False, date_format="%H:%M"),
        frame.drop(columns="time").to_csv(index=False),
        long.sort_values("time").to_csv(index=False),
    ):
        same(from_text(table), expected)
        same(monitor.diagnose(trickle(table)), expected)
    same(monitor.diagnose(io.BytesIO(german.encode("utf-16"))), expected)
    for table in frame[::-1].to_csv(index=False), long.to_csv(index=False), german + "End of report\n":
        same(from_text(table), expected)
    frame.to_parquet(tmp_path / "new.parquet")
    frame.to_excel(tmp_path / "new.xlsx", index=False)
    (tmp_path / "folder").mkdir()
    frame.to_csv(tmp_path / "folder" / "monday.csv", index=False)
    for name in ("new.parquet", "new.xlsx", "folder"):
        same(monitor.diagnose(tmp_path / name), expected)


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_the_repeated_autumn_hour_is_no_gap(zone, monitor, calm, from_text, trickle):
    frame = calm(200, start="2024-10-26 23:30")
    wall = frame["time"].dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin").dt.tz_localize(None)
    table = frame.assign(time=wall).to_csv(index=False)
    same(from_text(table, timezone=zone), monitor.diagnose(frame))
    same(monitor.diagnose(trickle(table), timezone=zone), monitor.diagnose(frame))


def test_runs_do_not_share_history_even_if_they_take_turns(monitor, calm, trickle):
    runs = pd.concat([calm(10, seed).assign(run=f"unit {seed}") for seed in (1, 2)])
    expected = monitor.diagnose(runs)
    assert list(expected.index[expected["diagnosis"] == "warming up"]) == [0, 1, 10, 11]
    mixed = monitor.diagnose(trickle(runs.sort_values(["time", "run"]).to_csv(index=False)))
    same(mixed.sort_values(["run", "time"], ignore_index=True), expected)
    with pytest.raises(InputError, match="--run-column"):
        monitor.diagnose(runs.drop(columns="run"))


@pytest.mark.parametrize("form", ["wide", "long", "clockless"])
def test_runs_that_take_turns_give_the_backtest_of_runs_that_do_not(form, monitor, calm, trickle):
    runs = pd.concat([calm(20, seed).assign(run=f"unit {seed}") for seed in (1, 2)])
    runs["label"] = np.where((runs["run"] == "unit 1") & (runs.index > 8), "leak", "normal")
    runs["pressure"] += 200 * (runs.index > 10)
    expected, mixed = (
        diagnose(monitor, runs, io.StringIO(), progress=False),
        runs.sort_values(["time", "run"]),
    )
    if form == "long":
        mixed = mixed.melt(["time", "run", "label"], var_name="tag").sort_values(["time", "tag"])
    elif form == "clockless":
        mixed = mixed.drop(columns="time")
    for source in mixed, trickle(mixed.to_csv(index=False)):
        found = diagnose(monitor, source, io.StringIO(), progress=False)
        assert found.events.drop(columns="start").equals(expected.events.drop(columns="start"))
        assert (found.rows, found.normal_rows, len(found.false)) == (40, expected.normal_rows, 1)


def test_a_folder_has_the_gaps_of_its_file_and_none_from_other_columns(monitor, calm, tmp_path):
    frame = calm(60).assign(spare=calm(60, seed=2)["flow"])
    frame.loc[10:14, "level"] = frame.loc[30:45, "spare"] = np.nan
    frame.to_csv(tmp_path / "monday.csv", index=False)
    same(monitor.diagnose(tmp_path), monitor.diagnose(frame.drop(columns="spare")))


@pytest.mark.parametrize("cell", ["inf", "1.2.3", "3.4e38"])
def test_a_broken_reading_in_a_folder_is_bad_data_as_in_its_file(cell, monitor, calm, tmp_path):
    frame = calm(30).astype({"level": object})
    frame.loc[12, "level"] = cell
    frame.to_csv(tmp_path / "monday.csv", index=False)
    answers = monitor.diagnose(tmp_path)
    assert (answers["diagnosis"][12], answers["note"][12]) == ("bad data", "broken: level")
    same(answers, monitor.diagnose(tmp_path / "monday.csv"))


def test_an_event_log_in_memory_serves_a_model_whose_normal_label_was_blank(monitor, calm):
    log = pd.DataFrame({"start": ["2024-03-04 23:40"], "end": ["2024-03-04 23:49"], "label": ["leak"]})
    backtest = diagnose(monitor, calm(30), io.StringIO(), events=log, normal_label="", progress=False)
    assert (list(backtest.events["label"]), backtest.normal_rows) == (["leak"], 18)


def test_a_database_s_last_date_costs_a_stream_one_row(monitor, calm, trickle):
    lines = calm(12).to_csv(index=False).splitlines()
    lines[6] = "9999-12-31 23:59:59,1,2,3,4"
    for zone in "Europe/Berlin", "America/New_York":
        answers = monitor.diagnose(trickle("\n".join(lines)), timezone=zone, period="1min")
        assert list(answers["diagnosis"][-3:]) == ["normal", "normal", "warming up"]
        assert len(answers) == 12


def test_pushed_times_may_be_durations(monitor, calm):
    frame = calm(8).assign(time=pd.timedelta_range("23:56:00", periods=8, freq="min"))
    monitor.reset()
    same(pd.DataFrame(map(monitor.push, frame.to_dict("records"))), monitor.diagnose(frame))


def test_uneven_times_go_on_the_grid_that_training_used(calm, trickle, tmp_path):
    def uneven(rows, seed):
        seconds = np.cumsum(np.random.default_rng(seed).integers(5, 50, rows))
        return calm(rows, seed).assign(time=pd.Timestamp("2024-03-04") + pd.to_timedelta(seconds, "s"))

    monitor = Diagnoser(fit_monitor(uneven(900, 0), tmp_path, lags=2, period="1min", progress=False))
    answers, expected = (
        monitor.diagnose(uneven(90, 1)),
        as_training_reads(monitor, uneven(90, 1), period="1min"),
    )
    np.testing.assert_allclose(answers[NUMBERS][2:], expected, rtol=1e-6)
    assert list(answers["time"][2:]) == list(expected.index)
    same(monitor.diagnose(trickle(uneven(90, 1).to_csv(index=False))), answers)


def test_a_missing_sensor_and_another_period_are_refused(monitor, calm, trickle):
    for source in (lambda frame: frame, lambda frame: trickle(frame.to_csv(index=False))):
        with pytest.raises(InputError, match="lacks 1 sensor that the model needs: level"):
            monitor.diagnose(source(calm(30).drop(columns="level")))
        with pytest.raises(InputError, match="a row every 120 s, but the model's sampling period is 60 s"):
            monitor.diagnose(source(calm(60)[::2]))
    with pytest.raises(InputError, match="needs: level"):
        monitor.diagnose(calm(30).drop(columns="level").melt("time", var_name="tag"))
    with pytest.raises(InputError, match="no reading of the model's sensors"):
        monitor.diagnose(trickle("time,tag,value\n2024-03-04 10:00,speed,3\n"))
    fast = calm(60).assign(time=pd.date_range("2024-03-04", periods=60, freq="30s"))
    with pytest.raises(InputError, match="--period 60s"):
        monitor.diagnose(fast)
    same(monitor.diagnose(fast[:-1], period="60s"), monitor.diagnose(fast[::2]))


def test_a_period_that_changes_later_is_bad_data(monitor, calm):
    answers = monitor.diagnose(calm(120).iloc[np.r_[:30, 30:120:2]])
    assert set(answers["diagnosis"][-15:]) == {"bad data"}
    assert "period" in answers["note"].iloc[-1]


def test_a_long_file_is_never_held_whole(monitor, calm, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BATCH_BYTES", 1)
    monkeypatch.setattr(delimited, "FIRST_BYTES", 4000)
    calm(3000).to_csv(tmp_path / "long.csv", index=False)
    pieces = [answers for _, answers in monitor.follow(monitor.open(tmp_path / "long.csv"))]
    assert max(len(answers["time"]) for answers in pieces) < 600
    same(pd.concat(map(pd.DataFrame, pieces), ignore_index=True), monitor.diagnose(calm(3000)))


def test_switches_and_counters(calm, tmp_path):
    def plant(rows, seed):
        return calm(rows, seed).assign(
            pump=np.random.default_rng(seed).integers(2, size=rows), count=range(rows)
        )

    monitor, new = Diagnoser(fit_monitor(plant(500, 0), tmp_path, progress=False)), plant(20, 1)
    worded = new.drop(columns="count").assign(pump=new["pump"].map({0: "Off", 1: "ON"}))
    same(monitor.diagnose(worded), monitor.diagnose(new))

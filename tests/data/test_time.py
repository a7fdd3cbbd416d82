"""Clocks, grids, the fill rule and event logs."""

import numpy as np
import pandas as pd
import pytest

from jaxfault.data import load
from jaxfault.errors import InputError


def timed(times, **columns):
    return pd.DataFrame({"time": times, "x": np.arange(len(times)) * 1.5, **columns})


@pytest.mark.parametrize(
    ("zone", "night"), [("Europe/Berlin", "2024-10-26"), ("America/Chicago", "2024-11-02")]
)
@pytest.mark.parametrize("step", ["10min", "1h"])
@pytest.mark.parametrize("form", ["oldest first", "newest first", "long", "named zone"])
def test_the_repeated_autumn_hour(zone, night, step, form):
    instants = pd.date_range(f"{night} 22:00", periods=48, freq=step, tz=zone)
    frame = timed(instants.tz_localize(None), y=0.5)
    frame = {"newest first": frame[::-1], "long": frame.melt("time", var_name="tag")}.get(form, frame)
    (run,) = load(frame, timezone=zone if form == "named zone" else None).runs
    np.testing.assert_array_equal(run.values[:, 0], np.arange(48) * 1.5)
    assert set(np.diff(run.times)) == {pd.Timedelta(step).total_seconds()}
    assert form != "named zone" or run.times[0] == instants[0].timestamp()


def test_an_autumn_hour_sorted_by_the_wall_clock_is_refused():
    wall = pd.date_range("2024-10-27", periods=40, freq="10min", tz="Europe/Berlin").tz_localize(None)
    with pytest.raises(InputError, match="clocks went back"):
        load(timed(wall).sort_values("time", kind="stable"))


def test_spring_is_a_gap_unless_the_zone_is_named():
    frame = timed(pd.date_range("2024-03-31", periods=40, freq="10min", tz="Europe/Berlin").tz_localize(None))
    assert [len(load(frame, timezone=zone).runs) for zone in (None, "Europe/Berlin")] == [2, 1]


def test_dates_that_read_both_ways_need_a_choice():
    frame = timed(["01/02/2024", "01/03/2024", "01/04/2024"])
    with pytest.raises(InputError, match=r"'01/02/2024'.*--date-order"):
        load(frame)
    assert load(frame, date_order="mdy").period == 86400


def test_times_of_day_pass_midnight():
    np.testing.assert_array_equal(load(timed(["23:59", "0:00", "0:01"])).runs[0].times, [86340, 86400, 86460])


@pytest.mark.parametrize("start", ["00:00", "23:00"])
@pytest.mark.parametrize("form", ["wide", "newest first", "by tag", "by time"])
def test_times_of_day_with_tags_and_events(start, form):
    frame = timed(pd.date_range(f"2024-01-01 {start}", periods=1440, freq="min").strftime("%H:%M"), y=0.5)
    long = frame.melt("time", var_name="tag", ignore_index=False)
    forms = {"newest first": frame[::-1], "by tag": long, "by time": long.sort_index(kind="stable")}
    log = events(("02:00", "03:00", "a"), ("10:00", "11:00", "a"), ("20:00", "21:00", "a"))
    (run,) = load(forms.get(form, frame), events=log).runs
    np.testing.assert_array_equal(run.values[:, 0], frame.x)
    assert (run.labels.sum(), frame.time[run.labels.argmax()]) == (183, "02:00")


def test_events_by_time_of_day_pass_midnight_but_not_twice():
    frame = timed(pd.date_range("2024-01-01 20:00", periods=48, freq="h").strftime("%H:%M"))
    log = events(("23:00", "01:00", "a"))
    assert np.flatnonzero(load(frame[:10], events=log).runs[0].labels).tolist() == [3, 4, 5]
    with pytest.raises(InputError, match="this time of day on 2 days"):
        load(frame, events=log)


def test_short_holes_are_filled_from_the_past_and_long_ones_end_the_run(read, said):
    cells = ["1", "Bad Input", "3", "", "", "NaN", "inf", "I/O Timeout", "9", "10"]
    dataset = read("time,x,y\n" + "".join(f"{i},{cell},{i}\n" for i, cell in enumerate(cells)))
    assert [run.values[:, 0].tolist() for run in dataset.runs] == [[1, 1, 3, 3, 3, 3], [9, 10]]
    assert "Filled 4 missing readings from the past, for up to 3 rows" in said(dataset, "filled")
    assert "2 rows" in said(dataset, "dropped")
    assert "'Bad Input' (1)" in said(dataset, "text")


def test_absent_rows_follow_the_same_rule(said):
    dataset = load(timed([0, 1, 2, 6, 7, 8, 13, 14]))
    assert [run.times.tolist() for run in dataset.runs] == [list(range(9)), [13, 14]]
    assert dataset.runs[0].values[:, 0].tolist() == [0, 1.5, 3, 3, 3, 3, 4.5, 6, 7.5]
    assert "Added 3 rows" in said(dataset, "filled")
    assert len(load(timed([0, 1, 2, 4, 5]), fill_limit=0).runs) == 2


def test_nothing_is_filled_from_another_run():
    frame = pd.DataFrame({"run": list("aaabbb"), "x": [1, 2, 3, None, 5, 6]})
    assert [run.values[:, 0].tolist() for run in load(frame).runs] == [[1, 2, 3], [5, 6]]


def test_a_dead_sensor_costs_no_rows(said):
    dataset = load(timed(range(40), dead=[1, 2, 3] + [None] * 37))
    assert (dataset.sensors, len(dataset.runs[0].times)) == (("x",), 40)
    assert "dead (85% missing)" in said(dataset, "dropped")


def test_rows_that_disagree_at_one_time_are_missing():
    assert load(timed([0, 1, 1, 2, 3])).runs[0].values[:, 0].tolist() == [0, 0, 4.5, 6]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("long", [True, False])
def test_mixed_rates_match_an_as_of_join(seed, long):
    random = np.random.default_rng(seed)
    series = {
        tag: pd.Series(
            random.normal(size=3000 // step), np.arange(3000 // step) * step + random.integers(step)
        )
        for tag, step in {"a": 10, "b": 25, "c": 300}.items()
    }
    wide = pd.DataFrame(series).rename_axis("time").reset_index()
    (run,) = load(
        wide.melt("time", var_name="tag").dropna() if long else wide, period=None if long else 10
    ).runs
    assert set(np.diff(run.times)) == {10}
    assert len(run.times) >= 269
    np.testing.assert_array_equal(run.values.T, [readings.asof(run.times) for readings in series.values()])


def test_a_tag_that_is_logged_on_change_points_to_the_fill_limit(said):
    frame = timed(range(100), setpoint=[1, 2] + [None] * 98).melt("time", var_name="tag").dropna()
    assert "--fill-limit" in said(load(frame), "dropped")
    assert "setpoint" in load(frame, fill_limit=100).sensors


def test_jitter_changes_no_reading():
    times = np.arange(200) * 60 + np.random.default_rng(0).uniform(-5, 5, 200)
    np.testing.assert_array_equal(load(timed(times)).runs[0].values[:, 0], np.arange(200) * 1.5)


@pytest.mark.parametrize("long", [False, True])
def test_runs_of_different_rates_need_one_period(long):
    frame = timed([*range(40), *range(0, 40, 2)], run=["fast"] * 40 + ["slow"] * 20)
    frame = frame.melt(["time", "run"], var_name="tag") if long else frame
    with pytest.raises(InputError, match=r"'slow'.*--period 2"):
        load(frame)
    assert [run.values[1, 0] for run in load(frame, period=2).runs] == [3, 61.5]


def test_a_grid_past_the_limit_is_refused_before_it_is_built():
    with pytest.raises(InputError, match="longer --period"):
        load(timed(pd.date_range("2024-01-01", periods=5000, freq="D")), period="1ms")


def events(*rows):
    return pd.DataFrame(rows, columns=["Start", "End", "Label"])


def test_events_label_by_time(history, tmp_path, said):
    log = events(
        ("04/03/2024 23:30", "05/03/2024 00:29", "Störung"),
        ("05/03/2024 00:29", "", "störung"),
        ("25/01/2020 10:00", "25/01/2020 11:00", "wear"),
    )
    log.to_csv(tmp_path / "events.csv", sep=";", index=False)
    history.drop(columns="label").to_csv(tmp_path / "plant.csv", index=False)
    dataset = load(tmp_path, events=tmp_path / "events.csv")
    assert dataset.classes == ("normal", "Störung")
    assert dataset.runs[0].labels.tolist() == [0] * 60 + [1] * 120
    assert "1 event matched no row: line 4" in said(dataset, "dropped")


def test_an_event_covers_its_end_and_a_date_its_whole_day(history):
    for end, rows in ("2024-03-04T22:40:00", 11), ("2024-03-04", 90):
        assert load(history, events=events(("2024-03-04 22:30", end, "leak"))).runs[0].labels.sum() == rows


def test_what_is_assumed_of_an_end_is_reported(history, said):
    for end, note in ("2024-03-04", "all that day"), ("20240304", "all that day"), (None, "without an end"):
        assert note in said(load(history, events=events(("2024-03-04 22:30", end, "leak"))), "assumed")


def test_midnight_in_a_workbook_is_not_a_whole_day(history, tmp_path):
    log = events((pd.Timestamp("2024-03-04 23:00"), pd.Timestamp("2024-03-05"), "leak"))
    log.to_excel(tmp_path / "log.xlsx", index=False)
    assert load(history, events=tmp_path / "log.xlsx").runs[0].labels.sum() == 61


@pytest.mark.parametrize(
    "log",
    [
        {"Start Date": "2024-03-04", "Start Time": "23:30", "End Date": "2024-03-05", "End Time": "00:29"},
        {"Date": "2024-03-04", "Start": "23:30", "End": "00:29"},
    ],
)
def test_a_log_with_dates_and_times_apart(log, history):
    (run,) = load(history, events=pd.DataFrame([log | {"Fault": "leak"}])).runs
    np.testing.assert_array_equal(run.labels, history.label != "normal")


def test_a_log_inherits_the_date_order_only_with_the_spelling(history):
    history["time"] = history.time.dt.strftime("%d/%m/%Y %H:%M")
    assert (
        load(history, events=events(("04/03/2024 23:00", "04/03/2024 23:09", "a"))).runs[0].labels.sum() == 10
    )
    with pytest.raises(InputError, match="spells its dates in another way"):
        load(history, events=events(("03/04/2024 11:00 PM", "03/04/2024 11:09 PM", "a")))


def test_spreadsheet_days_take_the_named_zone(history):
    history["time"] = (history.time - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D")
    log = events(("2024-03-04 23:00", "2024-03-04 23:09", "a"))
    (run,) = load(history, events=log, timezone="Europe/Berlin").runs
    assert np.flatnonzero(run.labels).tolist() == list(range(30, 40))


def test_an_event_in_the_repeated_hour_is_reported(said):
    wall = pd.date_range("2024-10-27", periods=40, freq="10min", tz="Europe/Berlin").tz_localize(None)
    dataset = load(timed(wall), events=events(("2024-10-27 02:30", "2024-10-27 04:00", "a")))
    assert "repeated autumn hour as its first pass" in said(dataset, "assumed")


def test_events_in_runs_with_their_own_clocks():
    frame, log = timed([0, 1, 2] * 2, run=list("aaabbb")), events((1, 2, 4))
    with pytest.raises(InputError, match="needs a run column"):
        load(frame, events=log)
    assert [run.labels.tolist() for run in load(frame, events=log.assign(run="b")).runs] == [
        [0, 0, 0],
        [0, 1, 1],
    ]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("2024-03-04 23:00", "2024-03-04 22:00", "a")], "cannot end before it starts"),
        ([("2020-03-04 23:00", "2020-03-04 23:30", "a")], "no event falls within"),
        ([("2024-03-04 23:00Z", "2024-03-04 23:30Z", "a")], "--timezone"),
        ([("04/03/2024 23:00", "04/03/2024 23:30", "a")], "--date-order"),
        ([("2024-03-04 23:00", "unknown", "a")], "the end 'unknown' is not a time"),
        ([(1, 2, "a")], "plain numbers"),
    ],
)
def test_event_messages(rows, message, history):
    with pytest.raises(InputError, match=message):
        load(history, events=events(*rows))

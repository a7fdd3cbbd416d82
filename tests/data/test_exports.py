"""Layouts in which loggers and historians export, each against the clean table that it was written from."""

import gzip
import io
import uuid
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy.io import savemat

from jaxfault.data import check, load
from jaxfault.errors import InputError

SENSORS = ["FT1", "PT2", "TT3"]
CLEAN = pd.DataFrame(np.random.default_rng(0).normal([40, 4, 80], 1, (60, 3)).round(2), columns=SENSORS)
CLEAN.insert(0, "time", pd.date_range("2024-03-14 11:30", periods=60, freq="min"))
LONG = CLEAN.melt("time", var_name="tag").sort_values(["time", "tag"], ignore_index=True)


def csv(frame=CLEAN, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def dated(pattern, **words):
    text = csv(date_format=pattern)
    for old, new in words.items():
        text = text.replace(old, new)
    return text


def assert_clean(dataset, missing=()):
    expected = CLEAN.copy()
    for row, sensor in missing:
        expected.loc[row, sensor] = expected.loc[row - 1, sensor]
    (run,) = dataset.runs
    assert sorted(dataset.sensors) == SENSORS
    np.testing.assert_array_equal(run.values, expected[list(dataset.sensors)])
    np.testing.assert_array_equal(run.times, 1710415800 + 60 * np.arange(60))


def pairs(*header):
    table = pd.concat([CLEAN[["time", name]] for name in SENSORS], axis=1)
    return "\n".join([*header, csv(table, header=False)])


def aligned(*header):
    rows = (f"{tag:<6}{time:%d-%b-%y %H:%M:%S} {value:>8}" for time, tag, value in LONG.to_numpy())
    return "\n".join([*header, *rows, "", "180 rows selected."])


LAYOUTS = {
    "French months": dated("%d-%b-%y %H:%M", Mar="mars"),
    "German months": dated("%d. %b %Y %H:%M", Mar="März"),
    "Russian months": dated("%d %b %Y %H:%M", Mar="марта"),
    "Spanish months": dated("%d de %b de %Y %H:%M", Mar="marzo"),
    "weekdays": dated('"%a, %d %b %Y %H:%M:%S"').replace('"""', '"'),
    "Spanish halves": dated("%d/%m/%Y %I:%M %p", AM="a. m.", PM="p.\u00a0m."),
    "Korean halves": dated("%Y-%m-%d %p %I:%M:%S", AM="오전", PM="오후"),
    "Chinese dates": dated("%Y年%m月%d日 %p%I:%M", AM="上午", PM="下午"),
    "dots in the time": dated("%d.%m.%Y %H.%M.%S"),
    "compact": dated("%Y%m%dT%H%M%S"),
    "zone letters": csv(CLEAN.assign(time=CLEAN.time - pd.Timedelta("5h")), date_format="%F %I:%M %p CDT"),
    "short offset": csv(CLEAN.assign(time=CLEAN.time + pd.Timedelta("2h")), date_format="%F %T GMT+2"),
    "a title with numbers": "Tags,3,Interval,60\n" + csv(),
    "a wider title": "TOA5,Rig,CR1000,4012,a,b,7,c\n"
    + csv().replace("\n", "\nTS,l/s,bar,K\n,Avg,Avg,Avg\n", 1),
    "a header block": "Logger\nDate,2024/03/14\nSamples,60,60,60\nUnit,V,V,V\n***End***\n" + csv(),
    "comments above": "# Site: Hill 1\n#\n# " + csv(),
    "a last name with no cells": csv().replace("TT3", "TT3,Comment"),
    "footers": csv() + "Count,60\nAverage,40.1,4.0,80.2\n(60 rows affected)\n",
    "marker tags": csv(LONG[["tag", "time", "value"]])
    + "$RT_OFF$,2024-03-14 12:29:20,0\n$RT_COUNT$,182,,,\n",
    "a second header": csv(CLEAN[:20]) + csv(CLEAN[20:][["TT3", "time", "FT1", "PT2"]]).upper(),
    "units in cells": csv(
        CLEAN.assign(FT1=CLEAN.FT1.map("{}\u00a0m³/h".format), TT3=CLEAN.TT3.map("{}°C".format))
    ),
    "names over the times": pairs("FT1,,PT2,,TT3,", "Values:,60,Values:,60,Values:,60"),
    "names over each pair": pairs("FT1,,PT2,,TT3,", "Timestamp,Value,Timestamp,Value,Timestamp,Value"),
    "pairs under a title": pairs("Report,", "FT1,,PT2,,TT3,", "Values:,60,Values:,60,Values:,60", ""),
    "a hard space in the first time": dated("%d-%b-%y %H:%M").replace(" ", "\u00a0", 1),
    "a time before each name": pairs("Time,FT1,Time,PT2,Time,TT3"),
    "aligned under dashes": aligned("NAME  TS                    VALUE", "----- ------------------ --------"),
    "aligned": aligned("NAME  TS  VALUE"),
    "a number that is no clock": csv(CLEAN.rename(columns={"time": "TimeString"}).assign(Time_ms="x")),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout, read):
    assert_clean(read(LAYOUTS[layout]))


@pytest.mark.parametrize("separator", [",", ";", "\t", ", "])
def test_a_short_log_under_a_long_title(separator, read, tmp_path):
    title = [f"Turbine {i}, exported 2024-04-02 09:15" for i in range(2)] + ["# From 2024-03-14 00:00"] * 3
    rows = [
        ("start", "end", "label"),
        *((f"2024-03-14 11:{m}", f"2024-03-14 11:{m + 4}", "a") for m in (40, 50)),
    ]
    (log := tmp_path / "log.csv").write_text("\n".join([*title, *map(separator.join, rows)]))
    assert read(csv(), events=log).class_rows().tolist() == [50, 10]


def test_options_for_what_cannot_be_guessed(read):
    odd = dated("%H%M on day %j of %Y")
    with pytest.raises(InputError, match="--date-format"):
        read(odd)
    assert_clean(read(odd, date_format="%H%M on day %j of %Y"))
    assert_clean(read("a,b,c,d,e\n" + csv(), header_row=2))
    assert read(csv(), header_row=0).sensors == ("column 2", "column 3", "column 4")
    central = csv(CLEAN.assign(time=CLEAN.time + pd.Timedelta("8h")), date_format="%F %T CST")
    with pytest.raises(InputError, match="--timezone"):
        read(central)
    assert_clean(read(central, timezone="Asia/Shanghai"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (dated("%d-Qqq-%y %H:%M").replace("time", "Instant"), "'14-Qqq-24 11:30' cannot be read as a time"),
        (csv(CLEAN.assign(time=CLEAN.time + pd.Timedelta("1h")), date_format="%F %I:%M"), "12-hour clock"),
        (csv(CLEAN[:20]) + csv(CLEAN[20:].rename(columns={"PT2": "PT9"})), "line 22 is a second header"),
    ],
    ids=["month", "no PM", "header"],
)
def test_what_would_be_misread_is_refused(text, message, read):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("heading", ["Time, GMT-05:00", "Time (UTC-5)", "Time [America/Lima]"])
def test_a_zone_in_the_header_places_the_events(heading, read):
    log = pd.DataFrame({"start": ["2024-03-14T16:40Z"], "end": ["2024-03-14T16:49Z"], "label": "leak"})
    (run,) = read(csv(CLEAN.rename(columns={"time": heading})), events=log).runs
    assert np.flatnonzero(run.labels).tolist() == list(range(10, 20))
    with pytest.raises(InputError, match="--timezone AREA/CITY") as error:
        read(csv(), events=log)
    assert "UTC" not in str(error.value)


def test_milliseconds_count_only_where_times_repeat(read):
    fast = LONG.assign(
        time=LONG.time[0] + pd.to_timedelta(LONG.index // 12, "s"), ms=LONG.index // 3 % 4 * 250
    )
    assert read(csv(fast)).period == 0.25
    np.testing.assert_array_equal(read(csv(fast)).runs[0].values, CLEAN[SENSORS])
    assert_clean(read(csv(LONG.assign(Millitm=np.random.default_rng(0).integers(100, 400, 180))) + ",,,\n\n"))


@pytest.mark.parametrize(
    ("rate", "form"), [(12_000, "us"), (51_200, "us"), (25_600, "ns"), (6400, 4), (3000, 4)]
)
def test_khz_rates_keep_every_reading(rate, form, read):
    seconds = np.arange(3000) / rate
    stamps = (CLEAN.time[0] + pd.to_timedelta(seconds, "s")).floor(form) if form != 4 else seconds.round(4)
    dataset = read(csv(pd.DataFrame({"time": stamps, "x": np.arange(3000) % 97})))
    np.testing.assert_array_equal(dataset.runs[0].values[:, 0], np.arange(3000) % 97)
    assert dataset.period == pytest.approx(1 / rate, rel=1e-3)


def test_a_few_repeated_times_cost_only_themselves(said):
    times = np.r_[:300, 290:600]
    dataset = load(pd.DataFrame({"time": times, "x": np.random.default_rng(0).normal(size=len(times))}))
    assert [len(run.times) for run in dataset.runs] == [293, 300]
    assert "at 10 times they disagree" in said(dataset, "dropped")


def test_from_and_to(read):
    (run,) = read(csv(), from_time="2024-03-14 11:40", to_time="14.03.2024 11:49").runs
    np.testing.assert_array_equal(run.values, CLEAN[SENSORS][10:20])
    assert_clean(read(csv(), from_time="2024-03-14", to_time="2024-03-14"))
    assert len(read(csv(), timezone="Europe/Berlin", from_time="2024-03-14T11:00Z").runs[0].times) == 30
    for options, message in (
        ({"to_time": "2024-03-13"}, "no row between"),
        ({"to_time": "1/2/2024"}, "one time"),
    ):
        with pytest.raises(InputError, match=message):
            read(csv(), **options)


QUALITIES = [
    ("Quality", "Good", "Bad"),
    ("Quality", "Good (Clamped)", "Uncertain"),
    ("Status", "{ok}", "{down,stale}"),
    ("Status", " ", "E"),
    ("dataintegrity", 192, 0),
    ("quality", 216, 24),
    ("StatusCode", 0, 0x80310000),
    ("StatusCode", "0x00000000", "0x80000000"),
    ("StatusCode", 0, -(2**31)),
    ("Validity", 1, 0),
    ("Confidence", 100, 0),
]


@pytest.mark.parametrize(("name", "good", "bad"), QUALITIES)
@pytest.mark.parametrize("form", ["long", "{sensor}_{name}", "{sensor} ({name})", "{name}"])
def test_a_flagged_zero_is_never_used(name, good, bad, form, read):
    table = LONG.assign(**{name: pd.Series([good] * 180, dtype=object)})
    table.loc[[91, 94], ["value", name]] = 0, bad
    if form != "long":
        own = (table[table.tag == sensor].set_index("time")[["value", name]] for sensor in SENSORS)
        names = [heading for sensor in SENSORS for heading in (sensor, form.format(sensor=sensor, name=name))]
        table = pd.concat(own, axis=1).set_axis(names, axis=1).reset_index()
    assert_clean(read(csv(table)), [(30, "PT2"), (31, "PT2")])


@pytest.mark.parametrize("table", [LONG, CLEAN], ids=["long", "wide"])
def test_unknown_quality_codes_are_refused_until_the_good_ones_are_named(table, read):
    table = table.assign(Quality=np.where(table.time == CLEAN.time[30], 7, 3))
    with pytest.raises(InputError, match=r"'Quality'.*3, 7.*--good-quality"):
        read(csv(table))
    assert_clean(read(csv(table), good_quality="3"), [(30, sensor) for sensor in SENSORS])
    assert_clean(read(csv(table), ignore="quality"))


def test_the_system_of_codes_may_show_late(read):
    table = pd.DataFrame(
        {"time": range(3000), "tag": "a", "value": 1.5, "quality": [0] * 1400 + [192] * 1600}
    )
    assert read(csv(table)).runs[0].times[0] == 1400


def test_switches_and_measurements_are_no_quality(read):
    table = CLEAN.assign(
        Status=["Running", "Stopped"] * 30, Quality=CLEAN.FT1 + 0.005, pump_status=[0, 1] * 30
    )
    assert read(csv(table)).sensors[3:] == ("Status", "Quality", "pump_status")


@pytest.mark.parametrize("code", [-9999, -999.9, -32768, 65535])
@pytest.mark.parametrize("long", [False, True])
def test_error_codes_are_missing(code, long, read, said):
    table = CLEAN.copy()
    table.loc[[30, 31], "PT2"] = code
    dataset = read(csv(table.melt("time", var_name="tag") if long else table))
    assert_clean(dataset, [(30, "PT2"), (31, "PT2")])
    assert f"{code} in PT2 (2)" in said(dataset, "error-code")


def test_other_extremes_are_readings_and_are_pointed_out(said):
    wide = np.random.default_rng(0).integers(-12_000, 12_000, 500)
    table = pd.DataFrame({"wide": [*wide, -9999], "narrow": [*wide / 1e4, -777]})
    assert load(table).runs[0].values[-1].tolist() == [-9999, -777]
    assert "-777 in narrow" in said(check(load(table)), "extreme")
    assert load(table, missing="-777").runs[0].values[-1].tolist() == [-9999, wide[-1] / 1e4]
    assert load(table.replace(-777, -9999), missing=[]).runs[0].values[-1, 1] == -9999


@pytest.mark.parametrize("status", ["I/O Timeout", -9999])
def test_a_stated_outage_is_not_held_like_an_unchanged_tag(status):
    rare = pd.DataFrame({"time": [0, 10, 20, 50], "tag": "b", "value": [5.5, 6.5, status, 7.5]})
    often = pd.DataFrame({"time": range(70), "tag": "a", "value": np.arange(70) / 2})
    runs = load(pd.concat([often, rare]), fill_limit=100).runs
    assert [(run.times[0], run.times[-1]) for run in runs] == [(0, 22), (50, 69)]


@pytest.mark.parametrize("named", [False, True])
def test_a_file_for_each_tag(named, tmp_path, said):
    for sensor in SENSORS:
        table = CLEAN[["time", sensor]].set_axis(["Timestamp", sensor if named else "Value"], axis=1)
        (tmp_path / f"{sensor.lower() * 2 if named else sensor}.csv").write_text(
            csv(table.assign(Status="{ok}"))
        )
    (tmp_path / "description.txt").write_text("Three sensors, read at 1 Hz.\nMade in 2024, on rig 7.\n")
    assert_clean(dataset := load(tmp_path))
    assert "description.txt" in said(dataset, "assumed")


def test_files_of_one_nameless_sensor_at_other_times_are_runs(tmp_path):
    for day in range(3):
        table = pd.DataFrame({"time": CLEAN.time + pd.Timedelta(days=day), "value": CLEAN.FT1})
        table.to_csv(tmp_path / f"{day}.csv", index=False)
    assert (load(tmp_path).sensors, len(load(tmp_path).runs)) == (("value",), 3)


def test_gzip_and_zip(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(packed := gzip.compress(csv().encode()))
    with zipfile.ZipFile(tmp_path / "one.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("export/a.csv", csv())
    with zipfile.ZipFile(tmp_path / "classes.zip", "w") as archive:
        for name in ("set/normal/1.csv", "set/leak/1.csv", "__MACOSX/set/._1.csv"):
            archive.writestr(name, csv(CLEAN[SENSORS]))
    assert_clean(load(tmp_path / "a.csv.gz"))
    assert_clean(load(tmp_path / "one.zip"))
    assert load(tmp_path / "classes.zip").classes == ("normal", "leak")
    (tmp_path / "a.csv.gz").write_bytes(packed[:-30])
    with pytest.raises(InputError, match="cut off"):
        load(tmp_path / "a.csv.gz")


def test_matlab(tmp_path):
    values = CLEAN[SENSORS].to_numpy()
    savemat(tmp_path / "matrix.mat", {"rig": {"data": values.T, "rate": 12_000, "note": "new"}})
    np.testing.assert_array_equal(load(tmp_path / "matrix.mat").runs[0].values, values)
    for number, label in ((97, "normal"), (105, "inner")):
        (tmp_path / "set" / label).mkdir(parents=True)
        variables = {
            f"X{number:03}_DE_time": values[:, :1],
            f"X{number:03}_FE_time": values[:, 1],
            "RPM": 1797,
        }
        savemat(tmp_path / "set" / label / f"{number}.mat", variables)
    dataset = load(tmp_path / "set")
    assert (dataset.sensors, dataset.classes) == (("DE_time", "FE_time"), ("normal", "inner"))
    np.testing.assert_array_equal(dataset.runs[1].values, values[:, :2])


@pytest.mark.parametrize(
    ("start", "name"),
    [(b"\x89HDF\r\n", "HDF5"), (b"TDSm", "TDMS"), (b"MATLAB 7.3", "-v7"), (b"", "binary .bin")],
)
def test_other_binary_files_are_refused_by_their_format(start, name, tmp_path):
    (tmp_path / "a.bin").write_bytes(start + np.arange(500).tobytes())
    with pytest.raises(InputError, match=name):
        load(tmp_path / "a.bin")


def test_merged_and_stray_cells_in_a_workbook(tmp_path):
    CLEAN.assign(run="a", label=["normal"] * 30 + ["leak"] * 30).to_excel(table := io.BytesIO(), index=False)
    book = openpyxl.load_workbook(table)
    for cells in ("E2:E61", "F2:F31", "F32:F61"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "a.xlsx")
    assert_clean(load(tmp_path / "a.xlsx"))
    book.active["XFD5000"] = "x"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="XFD5000"):
        load(tmp_path / "a.xlsx")


@pytest.mark.parametrize("kind", [pa.string_view(), pa.large_binary(), pa.binary_view(), pa.binary(6)])
def test_parquet_text_of_any_storage(kind, tmp_path):
    runs = pa.array([uuid.UUID(int=2**127).bytes] * 60, pa.uuid())
    table = pa.table(CLEAN).append_column("label", pa.array(["normal"] * 60, kind)).append_column("run", runs)
    parquet.write_table(table, tmp_path / "a.parquet")
    assert_clean(dataset := load(tmp_path / "a.parquet"))
    assert (dataset.classes, dataset.runs[0].name) == (("normal",), str(uuid.UUID(int=2**127)))


def test_text_is_utf8_if_it_can_be_and_otherwise_cp1252(read):
    assert read("time,Flow m³/h,O₂ %\n0,1,2\n1,2,3\n").sensors == ("Flow m³/h", "O₂ %")
    assert read("time,x,label\n0,1,“ÄÖÜß” – €½\n", "cp1252").classes == ("“ÄÖÜß” – €½",)


def labelled(log, **options):
    """The first and last row of each stretch of a fault."""
    dataset = load(CLEAN, events=pd.read_csv(io.StringIO(log.replace("@", "2024-03-14 "))), **options)
    rows = pd.concat(pd.Series(run.labels, (run.times - 1710415800) // 60) for run in dataset.runs)
    spans = rows[rows > 0].groupby((rows.diff() != 0).cumsum())
    return [(dataset.classes[own.iloc[0]], own.index[0], own.index[-1]) for _, own in spans]


@pytest.mark.parametrize(
    ("log", "options"),
    [
        ("Timestamp start,Timestamp end,Code,Message\n@11:40,@11:49,7,leak", {}),
        ("Opened,Shut,What\n@11:40,@11:49,leak", {"event_column": ["end=Shut", "label=What"]}),
        ("start,end,Status,label\n@11:40,@11:49,Stop,leak\n@11:45,-,Info,ok", {"event_where": "status=stop"}),
        ("Time,StateAfter,MsgText\n@11:40,1,leak\n@11:42,3,leak\n@11:49,0,leak\n@11:35,0,wear", {}),
        ("Time,Alarm,State\n@11:49,leak,Cleared\n@11:40,leak,Active", {}),
        ("start,Duration (min),fault\n@11:40,9,leak", {}),
        ("start,Duration,fault\n@11:40,0:09:00,leak", {}),
        ("time,event\n@11:40,leak", {"event_duration": "9min"}),
        ("time,label\n@11:40,leak\n@11:50,normal", {}),
        ("start,end,label\n@11:40,@11:46,leak A\n@11:44,@11:49,drip", {"merge_labels": "leak*,Drip=leak"}),
    ],
)
def test_forms_of_an_event_log(log, options):
    assert labelled(log, **options) == [("leak", 10, 19)]


@pytest.mark.parametrize(("rule", "last", "first"), [(None, 14, 20), ("first", 19, 20), ("last", 14, 15)])
def test_events_that_overlap(rule, last, first):
    log = "start,end,label\n@11:40,@11:49,a\n@11:45,@11:59,b"
    assert labelled(log, overlaps=rule) == [("a", 10, last), ("b", first, 29)]


def test_a_log_without_ends_or_labels_says_what_to_give():
    with pytest.raises(InputError, match="--event-duration"):
        labelled("time,event\n@11:40,leak")
    with pytest.raises(InputError, match="--event-column label=NAME"):
        labelled("start,end,What\n@11:40,@11:49,leak")


def test_labels_of_a_column_can_be_merged():
    table = CLEAN.assign(label=["idle", "run", "wear 1", "wear 2"] * 15)
    assert load(table, merge_labels={"idle,run": "normal", "wear*": "wear"}).classes == ("normal", "wear")


def test_published_histories(public_data):
    folder = public_data / "histories"
    attacks = load(folder / "batadal_attacks.csv", label_column="ATT_FLAG")
    assert (attacks.period, attacks.class_rows().tolist()) == (3600, [3685, 492])
    assert load(folder / "nab_machine.csv", events=folder / "nab_events.csv").class_rows()[1] == 2268
    assert [load(folder / f"{name}.csv").period for name in ("transformer", "wind_turbine")] == [3600, 600]

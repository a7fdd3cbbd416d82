"""A file as people save it gives the clean file's result, or a message that names the cause."""

import re

import numpy as np
import pandas as pd
import pytest

from jaxfault.data import from_arrays, load, pipeline
from jaxfault.data.files import delimited
from jaxfault.data.parse.parser import PartParser
from jaxfault.errors import InputError

SENSORS = ["level", "pressure", "Temp °C"]


def assert_is_history(dataset, history):
    (run,) = dataset.runs
    assert [name.lower() for name in dataset.sensors] == [name.lower() for name in SENSORS]
    np.testing.assert_array_equal(run.values, history[SENSORS])
    np.testing.assert_array_equal(run.times, 1709591400 + 60 * np.arange(180))
    assert [dataset.classes[label].lower() for label in run.labels] == history.label.str.lower().tolist()
    assert dataset.normal == 0


def csv(frame, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def inserted(table, at, *lines):
    rows = table.splitlines()
    return "\n".join([*rows[:at], *lines, *rows[at:]]) + "\n"


def grouped(frame, thousands, point):
    marks = str.maketrans(",.", thousands + point)
    return frame.assign(**{name: [f"{x:,}".translate(marks) for x in frame[name]] for name in SENSORS})


SPELLINGS = {
    "clean": csv,
    "tabs": lambda f: csv(f, sep="\t"),
    "decimal commas": lambda f: csv(f, sep=";", decimal=","),
    "quoted decimal commas": lambda f: csv(f, decimal=","),
    "thousands commas": lambda f: csv(grouped(f, ",", ".")),
    "thousands points": lambda f: csv(grouped(f, ".", ","), sep=";"),
    "thousands spaces": lambda f: csv(grouped(f, "\u00a0", ","), sep=";"),
    "typographic minus": lambda f: csv(f).replace(",-", ",−"),
    "trailing minus": lambda f: re.sub(r",-([\d.]+)", r",\1-", csv(f)),
    "aligned": lambda f: (
        csv(f.rename(columns={"Temp °C": '"Temp °C"'}), date_format="%Y-%m-%dT%H:%M")
        .replace('"""', '"')
        .replace(",", "    ")
    ),
    "windows lines": lambda f: csv(f, lineterminator="\r\n"),
    "old mac lines": lambda f: csv(f, lineterminator="\r"),
    "no last newline": lambda f: csv(f).rstrip(),
    "title": lambda f: inserted(csv(f), 0, "Unit 4, March", "Interval,60", "Exported,2024-03-05", ""),
    "units": lambda f: inserted(csv(f), 1, ",%,kPa,°C,"),
    "time named among the units": lambda f: inserted(csv(f).removeprefix("time"), 1, "Timestamp,%,kPa,degC,"),
    "groups above names": lambda f: inserted(csv(f), 0, ",Readings,,,"),
    "blank rows": lambda f: inserted(csv(f), 50, "", ",,,,", "   "),
    "footer": lambda f: csv(f) + "Total,1,2,3,all\nEnd of report\n# 180 rows\n",
    "joined exports": lambda f: csv(f[:100]) + csv(f[90:]),
    "spaces": lambda f: csv(f).replace(",", " , "),
    "capitals": lambda f: csv(f).upper(),
    "labels in mixed case": lambda f: (
        csv(f).replace("Störung", " STÖRUNG ", 7).replace("normal", "Normal", 9)
    ),
    "saved index": lambda f: csv(f, index=True),
    "index saved twice": lambda f: csv(f.reset_index(names="Unnamed: 0"), index=True),
    "row numbers of R": lambda f: csv(f.set_axis(range(1, 181)), index=True).removeprefix(","),
    "nameless time": lambda f: csv(f).removeprefix("time"),
    "trailing separator": lambda f: csv(f).replace("\n", ",\n"),
    "remarks": lambda f: csv(f.assign(remark=["checked,\nall well", *[""] * 179])),
    "newest first": lambda f: csv(f[::-1]),
    "shuffled": lambda f: csv(f.sample(frac=1, random_state=0)),
    "day first": lambda f: csv(f, date_format="%d/%m/%Y %H:%M"),
    "month first": lambda f: csv(f, date_format="%m/%d/%y %I:%M:%S %p"),
    "dots": lambda f: csv(f, date_format="%d.%m.%Y %H:%M:%S,000"),
    "month names": lambda f: csv(f, date_format="%d-%b-%y %H:%M:%S"),
    "date and time apart": lambda f: csv(f.assign(date=f.time.dt.date, time=f.time.dt.time)),
    "year first": lambda f: csv(f, date_format="%y/%m/%d %H:%M"),
    "date in digits": lambda f: csv(f.assign(date=f.time.dt.strftime("%Y%m%d"), time=f.time.dt.time)),
    "the same time twice": lambda f: csv(f.assign(again=f.time)),
    "zone": lambda f: csv(f.assign(time=f.time.dt.tz_localize("UTC").dt.tz_convert("Asia/Kolkata"))),
    "zone, day first": lambda f: csv(
        f.assign(time=f.time + pd.Timedelta("1h")), date_format="%d.%m.%Y %H:%M +0100"
    ),
    "zone by name": lambda f: csv(f.assign(time=f.time + pd.Timedelta("1h")), date_format="%F %T CET"),
    "epoch milliseconds": lambda f: csv(f.assign(time=f.time.astype("datetime64[ms]").astype(int))),
    "digits": lambda f: csv(f, date_format="%Y%m%d%H%M%S"),
    "spreadsheet days": lambda f: csv(
        f.assign(time=(f.time - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D"))
    ),
    "long": lambda f: csv(f.melt(["time", "label"], var_name="Tag").sample(frac=1, random_state=0)),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("in_batches", [False, True])
def test_spellings(spelling, in_batches, history, read, monkeypatch):
    if in_batches:
        monkeypatch.setattr(delimited, "FIRST_BYTES", 700)
        monkeypatch.setattr(delimited, "BATCH_BYTES", 700)
        monkeypatch.setattr(delimited, "BATCH_ROWS", 1)
    assert_is_history(read(SPELLINGS[spelling](history)), history)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(encoding, history, read):
    assert_is_history(read(csv(history), encoding), history)


def test_the_first_accent_may_come_late(read):
    rows = "".join(f"{i},{i % 7}.5,normal\n" for i in range(20_000))
    assert read(f"time,x,label\n{rows}20000,1,Störung\n", "cp1252").classes == ("normal", "Störung")


def test_other_encodings_by_name(read):
    assert read("time,温度\n0,1\n1,3\n", "cp932", encoding="cp932").sensors == ("温度",)


def test_frames_parquet_and_workbooks(history, tmp_path):
    history.set_index("time").to_parquet(tmp_path / "a.parquet")
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"Exported": ["today"]}).to_excel(book, sheet_name="Notes")
        history.to_excel(book, sheet_name="Data", startrow=2, startcol=1)
    before = history.copy()
    frames = [
        history,
        history.set_index("time"),
        history.astype(object),
        history.astype({"label": "category"}),
    ]
    for source in [*frames, history.convert_dtypes(), tmp_path / "a.parquet", tmp_path / "a.xlsx"]:
        assert_is_history(load(source), history)
    pd.testing.assert_frame_equal(history, before)


def test_two_sheets_of_data_need_a_choice(history, tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        history[:100].to_excel(book, sheet_name="Early")
        history.to_excel(book, sheet_name="All")
    with pytest.raises(InputError, match=r"Early, All.*--sheet"):
        load(tmp_path / "a.xlsx")
    assert_is_history(load(tmp_path / "a.xlsx", sheet="all"), history)


def test_arrays():
    values = np.random.default_rng(0).normal(size=(3, 10, 2))
    flat = from_arrays(values.reshape(30, 2), np.repeat([0, 7, 10], 10), run=np.repeat([1, 2, 3], 10))
    for dataset in flat, from_arrays(values, [0, 7, 10]), from_arrays(list(values), [[0] * 10, 7, 10]):
        np.testing.assert_array_equal([run.values for run in dataset.runs], values)
        assert [dataset.classes[run.labels[0]] for run in dataset.runs] == ["0", "7", "10"]
    assert from_arrays(pd.DataFrame(values[0], columns=["p", "q"]), [0] * 10).sensors == ("p", "q")
    with pytest.raises(InputError, match="labels do not fit the 3 runs"):
        from_arrays(values, [0, 1])


def test_names_stay_text(read):
    dataset = read("run,x,label\n007,1,Nah\n7,2,None\n1e3,3,1.10\n1e3,4,1.1\n8.0,5,0.0\n8,6,-1.0\n")
    assert {run.name for run in dataset.runs} == {"007", "7", "1e3", "8"}
    assert set(dataset.classes) == {"0", "Nah", "None", "1.10", "1.1", "-1"}


def test_named_columns(read):
    table = "Batch,Uhr,x,lot,State\n" + "".join(
        f"{i // 3},{i % 3},{i}.5,9,{'ab'[i // 3]}\n" for i in range(6)
    )
    options = {"run_column": "batch", "time_column": "uhr", "label_column": "STATE", "normal_label": "B"}
    dataset = read(table, ignore="lot", **options)
    assert (dataset.sensors, dataset.classes, len(dataset.runs)) == (("x",), ("b", "a"), 2)


def test_two_sensors_do_not_make_a_long_table(read):
    assert read("time,signal,value\n0,1.5,2\n1,2.5,3\n").sensors == ("signal", "value")


def test_switches_are_sensors(read):
    np.testing.assert_array_equal(read("time,pump\n0,ON\n1,off\n2,True\n").runs[0].values.T, [[1, 0, 1]])


@pytest.mark.parametrize("long", [False, True])
def test_off_among_measurements_is_missing(long, said):
    frame = pd.DataFrame({"time": range(4), "flow": [5.5, "Off", "Stopped", 7], "pump": ["on", "off", 0, 1]})
    dataset = load(frame.melt("time", var_name="tag") if long else frame)
    assert dataset.runs[0].values.T.tolist() == [[5.5, 5.5, 5.5, 7], [1, 0, 0, 1]]
    assert "flow (2)" in said(dataset, "text")


def test_a_file_of_off_alone_does_not_make_a_switch(tmp_path):
    write_folder(tmp_path, {"1.csv": "a,b\n1,5.5\n2,6.5\n3,7.5\n", "2.csv": "a,b\n1,Off\n"})
    assert [run.name for run in load(tmp_path).runs] == ["1"]


@pytest.mark.parametrize("tag", ["21-TIC-101", "21-FIC-10", "10-DEC-001", "21-10-101", "TIC 10 1001"])
def test_tags_are_not_dates(tag, read):
    assert read(f"time,{tag},x\n0,1.5,2\n1,2.5,3\n").sensors == (tag, "x")


@pytest.mark.parametrize("blank", ["NA", "NaN", "#N/A", "null"])
def test_a_label_that_means_blank_is_no_class(blank, read, said):
    table = f"x,label\n1,0\n2,{blank}\n3,1\n"
    assert read(table).classes == ("0", "1")
    assert "1 row without a label" in said(read(table), "dropped")
    assert read(table, normal_label=blank).classes == (blank, "0", "1")


def test_parquet_cells_of_other_types(history, tmp_path):
    path = tmp_path / "a.parquet"
    history.assign(unit=b"degC", raw=b"\xff", label=history.label.str.encode("utf-8")).to_parquet(path)
    assert_is_history(load(path), history)
    history.assign(label=[{"a": 1}] * 180).to_parquet(path)
    with pytest.raises(InputError, match="'label' holds lists or records"):
        load(path)


def test_ambiguous_commas_need_a_choice(read):
    table = "time;x\n0;1,125\n1;2,250\n"
    with pytest.raises(InputError, match=r"line 2: '1,125'.*--decimal"):
        read(table)
    assert [read(table, decimal=mark).runs[0].values[0, 0] for mark in ",."] == [1.125, 1125]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ("", {}, "no row with numbers"),
        ("time,x\n", {}, "no row with numbers"),
        ("time,x,y\n0,1,2\n\n1,2,3\n2,3", {}, "line 5: 2 fields where the other rows have 3"),
        ("x\n1,5\n7,5\n", {}, "2 fields but the header has 1"),
        ('time,x,note\n0,1,\n1,2,"oh\n2,3,\n3,4,\n', {}, "line 3: a quote is never closed"),
        ("time,x,X\n0,1,2\n", {}, "more than one column named 'x'"),
        ("time,x\n0,1 W\n1,2 W\n2,3 kW\n", {}, "line 4: '3 kW' in column 'x' has another unit"),
        ("time,x\n0,950\n1,980\n2,1.18 K\n", {}, "'1.18 K' in column 'x' has another unit or suffix"),
        ("time,note\n0,a\n1,b\n", {}, "no column of readings"),
        ("time,x\n2024-01-30,1\n2024-02-30,2\n", {}, "line 3: '2024-02-30' cannot be read as a time"),
        ("time,x\n0,1\n1,2\n0,3\n1,4\n", {}, "line 4 has the same time as .*line 2.*--run-column"),
        ("a t,a,b,b t\n0:00,1,1,0:00\n0:01,2,2,0:05\n", {}, "line 3: 'a t' says 0:01 but 'b t' says 0:05"),
        ("run,x\na,1\n,2\n", {}, "line 3: the run is blank"),
        ("x,label\n1,\n2,leak\n", {}, "--normal-label ''"),
        ("x,label\n1,ok\n2,leak\n", {"normal_label": "fine"}, "no label 'fine'.*leak, ok"),
        ("x,label\n" + "".join(f"1,{i}.5\n" for i in range(1001)), {}, "1,001 different labels"),
        ("time,x\n0,1\n", {"label_column": "state"}, "no column 'state'.*time, x"),
        ("time,flow\n0,1\n", {"ignore": "flwo"}, "Did you mean 'flow'"),
        ("time,x\n0,1\n", {"timezone": "Mars"}, "Unknown time zone"),
        ("time,x\n0,1\n", {"lable_column": "x"}, "Did you mean 'label_column'"),
    ],
)
def test_messages(table, options, message, read):
    with pytest.raises(InputError, match=message):
        read(table, **options)


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet"])
def test_cut_off_binary_files(suffix, history, tmp_path):
    path = tmp_path / f"a{suffix}"
    (history.to_excel if suffix == ".xlsx" else history.to_parquet)(path)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match=path.name):
        load(path)


def test_a_file_past_the_limit_is_refused_from_its_size(read, monkeypatch):
    monkeypatch.setattr(pipeline, "MAX_READINGS", 1000)
    monkeypatch.setattr(PartParser, "parse", None)
    with pytest.raises(InputError, match="the limit is 1,000"):
        read("a,b\n" + "1,2\n" * 2000)


def test_damaged_text_never_gives_a_traceback(history, tmp_path):
    random = np.random.default_rng(0)
    pieces = [
        b"",
        b'"',
        b",",
        b";",
        b"\n",
        b"\0",
        b"\xff",
        b" ",
        b"-",
        b":",
        b"9" * 30,
        b"e999",
        b"nan",
        b"/",
    ]
    outcomes = set()
    for i in range(200):
        data = list(SPELLINGS.values())[i % len(SPELLINGS)](history) if i < len(SPELLINGS) else None
        data = bytearray((data or csv(history[56:64])).encode())
        for at in random.integers(len(data), size=random.integers(1, 4)):
            data[at : at + random.integers(6)] = pieces[random.integers(len(pieces))]
        (tmp_path / "a.csv").write_bytes(data)
        try:
            outcomes.add(all(np.isfinite(run.values).all() for run in load(tmp_path / "a.csv").runs))
        except InputError as error:
            outcomes.add("a.csv" in str(error) and "refused")
    assert outcomes == {True, "refused"}


def write_folder(folder, files):
    for name, table in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(table)
    return folder


def test_a_folder_takes_classes_and_splits_from_subfolders(tmp_path):
    files = {
        "train/Normal/10.csv": "a,b\n1,2\n",
        "train/Normal/9.csv": "B;A\n4,5;3\n",
        "test/leak/1.csv": "a,b\n5,6\n",
    }
    dataset = load(write_folder(tmp_path, files | {"README.txt": "Hello", "train/.hidden.csv": "x"}))
    found = [(run.name, run.split, dataset.classes[run.labels[0]], *run.values[0]) for run in dataset.runs]
    assert found == [
        ("test/leak/1", "test", "leak", 5, 6),
        ("train/Normal/9", "train", "Normal", 3, 4.5),
        ("train/Normal/10", "train", "Normal", 1, 2),
    ]


def test_a_subfolder_can_name_the_fault_that_a_column_marks(tmp_path):
    write_folder(tmp_path, {"leak/1.csv": "a,label\n1,0\n2,1\n", "wear/1.csv": "a,label\n3,0\n4,1\n"})
    assert load(tmp_path).classes == ("0", "1")
    dataset = load(tmp_path, folder_labels=True)
    assert [[dataset.classes[label] for label in run.labels] for run in dataset.runs] == [
        ["0", "leak"],
        ["0", "wear"],
    ]


@pytest.mark.parametrize(
    ("second", "message"),
    [("a,label\n1,0\n", "2.csv has no column 'b'"), ("a,b\n1,2\n", "2.csv has no label")],
)
def test_files_must_agree(second, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load(write_folder(tmp_path, {"1.csv": "a,b,label\n1,2,0\n", "2.csv": second}))


def test_choosing_faults_and_runs(read):
    labels = ["0", "0", "1", "1", "2", "3", "wear"]
    table = "run,x,label\n" + "".join(f"{i},{i},0\n{i},{i}.5,{label}\n" for i, label in enumerate(labels))
    dataset = read(table, faults="1-2,Wear", runs=1)
    assert [(run.name, dataset.classes[run.labels[1]]) for run in dataset.runs] == [
        ("0", "0"),
        ("2", "1"),
        ("4", "2"),
        ("6", "wear"),
    ]
    assert dataset.classes == ("0", "1", "2", "wear")
    with pytest.raises(InputError, match="Unknown fault '4'"):
        read(table, faults="1-99999999999")

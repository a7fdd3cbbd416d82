"""Tennessee Eastman runs that name their fault in the file's name: Braatz's and two smaller sets."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from jaxfault.data.dataset import Dataset, Finding, Run
from jaxfault.data.options import ReadOptions, refuse_table_options
from jaxfault.data.selection import chosen_faults
from jaxfault.errors import InputError
from jaxfault.tep.variables import FAULTS, SENSORS
from jaxfault.text import bare, check_listed, counted, folded, some

COLUMNS = tuple(SENSORS)[:52]  # the agitator's speed never changes, and the public sets leave it out
PERIOD = 0.05  # hours
BRAATZ_FILE = re.compile(r"d(\d\d)(_te)?\.dat", re.IGNORECASE)
REVISED_RUN = re.compile(r"mode\d_(\d+|normal)_\d+")
FAULT_RUN = re.compile(r"fault\d+")
BRAATZ_FAULTS = tuple(map(str, range(22)))
BRAATZ_TEST_ONSET = 160


def described(dataset: Dataset) -> Dataset:
    """Give columns such as xmeas_7 their real names, and the plant's clock its unit."""
    if dataset.descriptions or not any(folded(name) in SENSORS for name in dataset.sensors):
        return dataset
    descriptions = tuple(SENSORS.get(folded(name), name) for name in dataset.sensors)
    unit = "h" if dataset.time_unit == "time units" else dataset.time_unit
    return replace(dataset, descriptions=descriptions, time_unit=unit)


def class_titles(classes: Sequence[str], sensors: Sequence[str]) -> list[str]:
    """Classes as people should read them: on this plant, a fault's number and then what it is."""
    known = {str(number): f"{number}: {name}" for number, name in FAULTS.items()}
    is_tennessee = any(folded(name) in SENSORS for name in sensors)
    return [known.get(name, name) if is_tennessee else name for name in classes]


def braatz_files(options: ReadOptions) -> list[str]:
    """Fault 21 is left out unless asked for, as both papers leave it out."""
    faults = chosen_faults("0-20" if options.faults is None else options.faults, BRAATZ_FAULTS)
    return [
        f"d{int(fault):02}{suffix}.dat" for fault in dict.fromkeys(["0", *faults]) for suffix in ("", "_te")
    ]


def read_braatz(name: str, files: Sequence[Path], options: ReadOptions) -> Dataset:
    refuse_table_options(name, options)
    check_listed(options.ignore, COLUMNS)
    if missing := [file.name for file in files if not file.is_file()]:
        raise InputError(
            f"{files[0].parent} lacks {some(missing)}. Copy them there, or choose other --faults."
        )
    faults = sorted({0, *(int(file.name[1:3]) for file in files)})
    runs, findings = [], tuple[Finding, ...]()
    for file in files:
        fault, test = int(file.name[1:3]), file.stem.lower().endswith("_te")
        values = _braatz_values(file, 960 if test else 480 if fault else 500)
        rows = np.arange(len(values))
        if values.shape[1] > len(COLUMNS):
            values, findings = (
                values[:, :-1].copy(),
                (
                    Finding(
                        "dropped",
                        "Left out xmv_12, the twelfth manipulated variable, which the published files lack.",
                    ),
                ),
            )
        labels = np.where(rows >= BRAATZ_TEST_ONSET * test, faults.index(fault), 0).astype(np.int32)
        runs.append(Run(file.stem, values, labels, PERIOD * (rows + 1), split="test" if test else "train"))
    classes = tuple(map(str, faults))
    return Dataset(
        name,
        tuple(runs),
        COLUMNS,
        classes,
        pre_onset="history",
        findings=findings,
        frozen="skip",
        period=PERIOD,
    )


def _braatz_values(file: Path, rows: int) -> np.ndarray:
    text = file.read_text("utf-8-sig", errors="replace")
    lines = [(number, line.split()) for number, line in enumerate(text.splitlines(), 1) if line.strip()]
    transposed = bool(lines) and len(lines[0][1]) == rows  # d00.dat has a line for each sensor
    sensors = len(COLUMNS) + (bool(lines) and len(lines if transposed else lines[0][1]) == len(COLUMNS) + 1)
    height, width = (sensors, rows) if transposed else (rows, sensors)
    advice = "The file is cut off or changed: copy it again."
    values = np.empty((len(lines), width))
    for row, (number, cells) in zip(values, lines, strict=True):
        if len(cells) != width:
            raise InputError(
                f"{file}, line {number}: {counted(len(cells), 'value')} in place of {width}. {advice}"
            )
        try:
            row[:] = np.asarray_chkfinite(cells, float)
        except ValueError as error:
            raise InputError(f"{file}, line {number}: {error}. {advice}") from None
    if len(lines) != height:
        raise InputError(f"{file} has {counted(len(lines), 'line')} in place of {height}. {advice}")
    # A cut inside the very last number leaves the count right, but not its exponent.
    if "e" in lines[0][1][0] and len(lines[-1][1][-1].lstrip("-")) < len(lines[0][1][0].lstrip("-")):
        raise InputError(f"{file}, line {lines[-1][0]}: the last value is {lines[-1][1][-1]!r}. {advice}")
    return np.ascontiguousarray(values.T) if transposed else values


def names_its_faults(stems: Sequence[str], columns: set[str]) -> bool:
    """Whether tables are of one of the two sets that have a file for each run, named after its fault."""
    patterns = [
        pattern for column, pattern in (("afeed", FAULT_RUN), ("xmv41", REVISED_RUN)) if column in columns
    ]
    return any(all(pattern.fullmatch(stem.lower()) for stem in stems) for pattern in patterns)


def labelled_by_file_name(dataset: Dataset) -> Dataset:
    names = [Path(run.recording or run.name).name.lower() for run in dataset.runs]
    columns = [bare(sensor) for sensor in dataset.sensors]
    if FAULT_RUN.fullmatch(names[0]):
        # Rieth's training runs turn faulty after 1 h, and his longer test runs after 8 h.
        faults = [int(name.removeprefix("fault")) for name in names]
        onset = 8 if max(run.times[-1] for run in dataset.runs) > 25 + PERIOD else 1
        dataset = replace(dataset, pre_onset="history")
    else:
        faults = [int(name.split("_")[1].replace("normal", "0")) for name in names]
        onset = 10
        # The revised simulator's exports head their 41 measurements as if they were valves.
        dataset = replace(dataset, sensors=tuple(column.replace("xmv", "xmeas_") for column in columns))
    classes = sorted({0, *faults})
    runs = [
        replace(run, labels=np.where(run.times > onset + 1e-4, classes.index(fault), 0).astype(np.int32))
        for run, fault in zip(dataset.runs, faults, strict=True)
    ]
    note = Finding(
        "assumed", f"Took each run's Tennessee Eastman fault from its file's name, acting after {onset} h."
    )
    findings = (*(finding for finding in dataset.findings if finding.kind != "no-labels"), note)
    return replace(
        dataset,
        runs=tuple(runs),
        classes=tuple(map(str, classes)),
        time_unit="h",
        frozen="skip",
        findings=findings,
    )

"""Rieth, Amsel, Tran and Cook's Tennessee Eastman runs, as RData or as tables of the same columns."""

import bz2
import gzip
import hashlib
import json
import lzma
import warnings
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from jaxtyping import Float

from jaxfault.cache import cache_folder
from jaxfault.data.align.table import Recording, Table
from jaxfault.data.dataset import Dataset, Finding, Split, stretches
from jaxfault.data.files.formats import open_sheet
from jaxfault.data.options import ReadOptions, refuse_table_options
from jaxfault.data.parse.clock import Clock
from jaxfault.data.parse.numbers import NumberColumn, decimal_marks
from jaxfault.data.parse.rows import Rows
from jaxfault.data.parse.times import TimeFormat
from jaxfault.data.pipeline import to_dataset
from jaxfault.data.public.tennessee import COLUMNS, PERIOD
from jaxfault.errors import InputError
from jaxfault.files import drafted, write_text
from jaxfault.progress import say
from jaxfault.text import bare, check_listed, some

KEYS = ("faultNumber", "simulationRun", "sample")
R_SUFFIXES = (".rdata", ".rda")
ONSET = {"train": 20, "test": 160}  # the last normal sample
TRAINING_SAMPLES = 500
CACHE_FROM = 1 << 23  # bytes; smaller files are read again more quickly than they are worth keeping

Sorted = tuple[np.ndarray, Float[np.ndarray, "row sensor"], list[str]]  # keys (key, row), readings, notes


def read_rieth(name: str, files: Sequence[Path], options: ReadOptions) -> Dataset:
    refuse_table_options(name, options)
    check_listed(options.ignore, COLUMNS)
    arrays = [_cached(file, options) for file in files]
    faults = np.flatnonzero(
        np.bincount(np.concatenate([[0], *(np.unique(keys[0]) for keys, _, _ in arrays)]))
    )
    # Sensors are dropped once for all files, later, so that every file keeps the same ones.
    whole = replace(options, ignore=(), keep=COLUMNS)
    parts = [to_dataset(_table(file, read, faults), whole) for file, read in zip(files, arrays, strict=True)]
    owners: dict[str | None, Path] = {}
    for file, part in zip(files, parts, strict=True):
        if lacking := [column for column in COLUMNS if column not in part.sensors]:
            raise InputError(f"{file} has no readings of {some(lacking)}. Copy it again.")
        for run in part.runs:
            if owners.setdefault(run.recording, file) != file:
                raise InputError(
                    f"{file} and {owners[run.recording]} both hold {run.recording}. Keep only one."
                )
    runs = sorted((run for part in parts for run in part.runs), key=lambda run: run.split == "test")
    if len({run.split for run in runs}) == 1:  # half of the official split is no split
        runs = [replace(run, split=None) for run in runs]
    findings = tuple(dict.fromkeys(finding for part in parts for finding in part.findings))
    return replace(
        parts[0], name=name, runs=tuple(runs), findings=findings, pre_onset="history", frozen="skip"
    )


def _table(file: Path, read: Sorted, faults: np.ndarray) -> Table:
    (fault, number, sample), values, notes = read
    named: list[Split] = [split for split in ("train", "test") if split in file.stem.lower()]
    split: Split = named[0] if len(named) == 1 else "test" if sample.max() > TRAINING_SAMPLES else "train"
    spans = stretches(fault.astype(np.int64) << 32 | number)
    # Runs of one number share their random seed, whatever their fault.
    recordings = [
        Recording(f"fault {fault[row]} {split} run {number[row]}", split, f"{split} run {number[row]}")
        for row, _ in spans
    ]
    recording = np.repeat(np.arange(len(spans), dtype=np.int32), [stop - start for start, stop in spans])
    labels = np.where(sample > ONSET[split], np.searchsorted(faults, fault), 0).astype(np.int32)
    return Table(
        str(file),
        list(COLUMNS),
        Rows.of(recording, PERIOD * sample, values, labels),
        recordings,
        tuple(map(str, faults)),
        0,
        Clock(TimeFormat("h")),
        lambda row: f"{file}, fault {fault[row]}, run {number[row]}, sample {sample[row]}",
        findings=[Finding("assumed", f"{note}.") for note in notes],
    )


def _cached(file: Path, options: ReadOptions) -> Sorted:
    """A large file is sorted once, and from then on mapped from the cache without being read."""
    status = file.stat()
    if status.st_size < CACHE_FROM:
        return _sorted(file, options)
    folder = cache_folder("sorted") / hashlib.sha256(bytes(file.resolve())).hexdigest()[:16]
    folder.mkdir(exist_ok=True)
    keys, values, record = folder / "keys.npy", folder / "values.npy", folder / "source.json"
    stamp = [status.st_size, status.st_mtime_ns, options.decimal, options.encoding, options.sheet]

    def mapped() -> Sorted:
        source = json.loads(record.read_bytes())
        if source["stamp"] != stamp:
            raise ValueError("the file has changed")
        return np.load(keys), np.asarray(np.load(values, mmap_mode="c")), source["notes"]

    with FileLock(folder / "lock"):
        try:
            return mapped()
        except (OSError, ValueError, EOFError):
            say(f"Reading {file.name}, once; it will then come from {folder.parent}.")
        # The record goes first and returns last, so an interrupted copy is never trusted.
        for stale in (record, keys, values):
            stale.unlink(missing_ok=True)
        read = _sorted(file, options)
        for path, array in ((keys, read[0]), (values, read[1])):
            with drafted(path) as draft:
                np.save(draft, array)
        write_text(record, json.dumps({"stamp": stamp, "notes": read[2]}))
        return mapped()


def _sorted(file: Path, options: ReadOptions) -> Sorted:
    notes: list[str] = []
    found = _r_columns(file) if file.suffix.lower() in R_SUFFIXES else _table_columns(file, options)
    columns = {bare(name): column for name, column in found.items()}
    if lacking := [name for name in (*KEYS, *COLUMNS) if bare(name) not in columns]:
        raise InputError(
            f"{file} lacks {some(lacking)}, which Rieth's files have. Save other data as a table."
        )
    if others := [name for name in found if bare(name) not in map(bare, (*KEYS, *COLUMNS))]:
        notes.append(f"Left out columns that Rieth's files do not have: {some(others)}")
    del found

    numbers = np.array([columns[bare(key)] for key in KEYS], float)
    wrong = ~((numbers >= 0) & (numbers < 1 << 24) & (numbers == np.rint(numbers)))
    if wrong.any() or not numbers.size:
        row, key = np.argwhere(wrong.T)[0] if numbers.size else (0, 0)
        raise InputError(
            f"{file}, row {row + 1} of the data: {KEYS[key]} is not a whole number. Mend or remove it."
        )
    order = np.lexsort(numbers[::-1])
    values = np.empty((len(order), len(COLUMNS)), np.float32)  # the files hold five digits
    readings = [columns[bare(name)] for name in COLUMNS]
    for start in range(0, len(order), 1 << 14):  # in blocks that the processor's cache holds
        rows = order[start : start + (1 << 14)]
        block = np.array([column[rows] for column in readings], np.float32)
        values[start : start + len(rows)] = np.where(np.isfinite(block), block, np.nan).T
    return numbers[:, order].astype(np.int32), values, notes


def _table_columns(file: Path, options: ReadOptions) -> dict[str, np.ndarray]:
    sheet = open_sheet(file, options)
    marks = decimal_marks(sheet.head().columns)
    readers = {
        i: NumberColumn(name, options.decimal or marks[i]) for i, name in enumerate(sheet.columns) if name
    }
    sheet.numeric.update(i for i, reader in readers.items() if reader.mark == ".")
    parts = [
        [own.convert(batch.columns[i], lambda _: sheet.name).astype(np.float32) for i, own in readers.items()]
        for batch in sheet.batches()
    ]
    columns = dict(
        zip(
            (own.name for own in readers.values()), map(np.concatenate, zip(*parts, strict=True)), strict=True
        )
    )
    keys = np.array([columns[name] for name in columns if bare(name) in map(bare, KEYS)])
    blank = np.isnan(keys).all(axis=0)
    return {name: column[~blank] for name, column in columns.items()} if blank.any() else columns


def _r_columns(file: Path) -> dict[str, np.ndarray]:
    """The columns of the file's data frame.

    `rdata.read_rda` holds the unpacked file three times over, 13 GB for the largest,
    so its parser is given the stream instead.
    """
    from rdata.conversion import DEFAULT_CLASS_MAP, convert
    from rdata.parser import DEFAULT_ALTREP_MAP
    from rdata.parser._xdr import ParserXDR

    with file.open("rb") as raw:
        opener: Any = {b"\x1f\x8b": gzip.open, b"BZ": bz2.open, b"\xfd7": lzma.open}.get(raw.read(2), open)
    parser = ParserXDR(memoryview(b""), expand_altrep=True, altrep_constructor_dict=DEFAULT_ALTREP_MAP)
    try:
        with opener(file, "rb") as parser.file, warnings.catch_warnings(action="ignore"):
            if parser.file.read(7) not in (b"RDX2\nX\n", b"RDX3\nX\n"):
                raise ValueError("it does not start as R's save() starts a file")
            parsed = parser.parse_all()
            parser.file.read(1)  # reaching the end makes the stream check its checksum
            objects = convert(parsed, {**DEFAULT_CLASS_MAP, "data.frame": lambda columns, _: columns})
        (columns,) = objects.values()
        return {str(name): np.ma.filled(column, -1) for name, column in columns.items()}
    except (
        OSError,
        EOFError,
        ValueError,
        LookupError,
        AttributeError,
        NotImplementedError,
        zlib.error,
        lzma.LZMAError,
    ) as error:
        raise InputError(f"{file} is cut off, or is not one R data frame: {error}. Copy it again.") from None

"""FDDBenchmark's folders: readings, labels and the two masks of the official split, a file each."""

from dataclasses import replace
from pathlib import Path, PurePath

import numpy as np
import pandas as pd

from jaxfault.data.align.table import Recording, Table
from jaxfault.data.dataset import Dataset, Finding, Split
from jaxfault.data.files.formats import open_sheet
from jaxfault.data.options import ReadOptions
from jaxfault.data.pipeline import Reader, read_table, to_dataset
from jaxfault.errors import InputError
from jaxfault.text import counted

FILES = ("dataset.csv", "labels.csv", "train_mask.csv", "test_mask.csv")
SPLITS: tuple[Split, Split] = ("train", "test")


def read_fddbenchmark(folder: Path, options: ReadOptions) -> Dataset:
    keyed = replace(options, run_column="run_id", time_column="sample")
    plain = replace(keyed, ignore=())
    data, labels, *masks = (
        read_table(Reader(str(folder / name), {PurePath(name): open_sheet(folder / name, own)}, own))
        for name, own in zip(FILES, (keyed, plain, plain, plain), strict=True)
    )
    if any(finding.kind == "no-labels" for finding in labels.findings):
        raise InputError(f"{labels.name} has no column 'labels'. It needs run_id, sample and labels.")
    for mask in masks:
        if len(mask.sensors) != 1 or not np.isin(mask.rows.values, (0, 1, -np.inf, np.inf)).all():
            raise InputError(
                f"{mask.name} needs run_id, sample and one column that is True or False in every row."
            )
    train, test = (mask.rows.values[_rows_of(data, mask), 0] > 0 for mask in masks)
    if (train & test).any():
        raise InputError(
            f"{data.place(data.rows.places[np.argmax(train & test)])} is in both masks. Mend the masks."
        )

    # A run that the masks divide becomes a recording for each side.
    used = train | test
    recording, keys = pd.factorize(np.where(used, 2 * data.rows.runs + test, -1), sort=True)
    sides = np.bincount(keys[keys >= 0] // 2, minlength=len(data.recordings))
    recordings = []
    for run, side in (divmod(key, 2) for key in keys[keys >= 0]):
        name = data.recordings[run].name
        title = f"{name} ({SPLITS[side]})" if sides[run] > 1 else name
        recordings.append(Recording(title, SPLITS[side], group=name))
    findings = [finding for finding in data.findings if finding.kind != "no-labels"]
    table = replace(
        data,
        name=str(folder),
        recordings=recordings,
        rows=data.rows._replace(
            runs=(recording - (not used.all())).astype(np.int32),
            labels=labels.rows.labels[_rows_of(data, labels)],
        ).take(used),
        classes=labels.classes,
        normal=labels.normal,
        findings=findings,
    )
    if not used.all():
        findings.append(
            Finding("dropped", f"Left out {counted((~used).sum(), 'row')} that neither mask holds.")
        )
    return replace(to_dataset(table, options), frozen="skip")


def _rows_of(data: Table, other: Table) -> np.ndarray | slice:
    """Where each row of the readings stands in another file."""
    names = [[run.name for run in table.recordings] for table in (data, other)]
    if names[0] == names[1] and all(
        np.array_equal(getattr(data.rows, key), getattr(other.rows, key)) for key in ("runs", "times")
    ):
        return slice(None)
    runs = pd.Index(names[0]).get_indexer(pd.Index(names[1]))[other.rows.runs]
    index = pd.MultiIndex.from_arrays([runs, other.rows.times])
    if not index.is_unique:
        raise InputError(
            f"{other.place(other.rows.places[np.argmax(index.duplicated())])} repeats a run and sample. "
            "Remove it."
        )
    rows = index.get_indexer(pd.MultiIndex.from_arrays([data.rows.runs, data.rows.times]))
    if (rows < 0).any():
        raise InputError(
            f"{data.place(data.rows.places[np.argmin(rows)])} has no row in {other.name}. Copy the folder "
            "again."
        )
    return rows

"""A table of scores from any framework: a row for each model and seed, and for any fold and data set."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxfault.comparison.metrics import column_key, metric_named
from jaxfault.data.files.formats import open_sheet
from jaxfault.data.options import read_options
from jaxfault.data.parse.numbers import NumberColumn, decimal_marks, is_text
from jaxfault.errors import InputError
from jaxfault.results.files import revived
from jaxfault.text import check_size, class_key, code, folded, some, tidy

MOST_ROWS = 200_000
WORDS = ("model", "seed", "fold", "dataset", "status", "fingerprint", "quick", "leaky")
NO_SCORE = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-", "–", "—")


def read_scores(path: Path, needed: str) -> pd.DataFrame:
    """Columns by their `column_key`. Text in the column `needed` is an error, and elsewhere is NaN."""
    sheet = open_sheet(path, read_options())
    keys = [column_key(name) for name in sheet.columns]
    keys = ["dataset" if key == "data_set" else key for key in keys]
    if "model" not in keys or not {"seed", "fold", "dataset"} & set(keys):
        raise InputError(f"{path} needs the columns model and seed, and has {some(sheet.columns)}.")
    if twice := sorted({key for key in keys if key and keys.count(key) > 1}):
        raise InputError(f"{path} has several columns named {some(twice)}. Keep one of each.")
    batches = []
    for batch in sheet.batches():
        batches.append(batch)
        check_size(
            str(path),
            sum(len(b.lines) for b in batches),
            MOST_ROWS,
            "rows or more",
            "Is it a table of scores?",
        )
    if not (lines := [line for batch in batches for line in batch.lines]):
        raise InputError(f"{path} has no scores under its header.")
    cells = {key: pa.concat_arrays([b.columns[i] for b in batches]) for i, key in enumerate(keys) if key}

    def place(row: int) -> str:
        return f"{path}, {sheet.line_word} {lines[row]}"

    words = {
        key: [tidy(str(x)) if x is not None else "" for x in cells.pop(key).to_pylist()]
        for key in WORDS
        if key in cells
    }
    bare = {key: pc.utf8_rtrim(column, " %") if is_text(column) else column for key, column in cells.items()}
    table = pd.DataFrame(words)
    for (key, column), mark in zip(bare.items(), decimal_marks(list(bare.values())), strict=True):
        written = pd.Series(cells[key].to_pylist(), dtype=object).fillna("").map(lambda x: folded(str(x)))
        # No score is written with a thousands separator, so a comma among them is a decimal mark.
        mark = mark or ("," if key != "params" and written.str.contains(",").any() else ".")
        in_percent = written.str.endswith("%") | _is_small_percentage(sheet.columns[keys.index(key)])
        table[key] = NumberColumn(key, mark).convert(column, place) / np.where(in_percent, 100, 1)
        if key == needed and len(odd := np.flatnonzero(table[key].isna() & ~written.isin(NO_SCORE))):
            raise InputError(
                f"{place(int(odd[0]))}: {key} is {written[odd[0]]!r}. Give a number, or leave it empty."
            )

    table = table[(table.filter(["model", "seed", "fold", "dataset"]) != "").any(axis=1)]  # empty rows
    table = table.assign(seed=table.get("seed", "0"))
    if "fold" in table:
        table["fold"] = table.fold.map(class_key).replace("", None)
    for row in table.index[table.dataset == ""][:1] if "dataset" in table else ():
        raise InputError(f"{place(row)} names no dataset. Every row needs one.")
    seeds = table.seed.map(code)
    for row in table.index[(table.model == "") | ~seeds.str.fullmatch(r"-?\d{1,18}")][:1]:
        found = f"model {table.model[row]!r} and seed {table.seed[row]!r}"
        raise InputError(f"{place(row)} has {found}. Every row needs a model's name and a whole seed number.")
    names = table.model.map(revived)
    table = table.assign(model=names.groupby(names.map(folded)).transform("first"), seed=seeds.astype(int))
    for row in table.index[
        table.duplicated(table.columns.intersection(["model", "seed", "fold", "dataset"]))
    ][:1]:
        raise InputError(f"{place(row)} repeats seed {table.seed[row]} of {table.model[row]}. Keep one row.")
    return table.reset_index(drop=True)


def _is_small_percentage(heading: str) -> bool:
    """A rate of errors may well lie under 1%, so only its heading can tell it from a fraction."""
    metric = metric_named(column_key(heading))
    return "%" in heading and metric.is_share and not metric.higher_is_better

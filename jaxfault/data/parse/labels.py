"""Label cells to classes."""

import re
from collections import Counter
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from jaxtyping import Int, Shaped

from jaxfault.data.options import ReadOptions
from jaxfault.errors import InputError
from jaxfault.text import check_size, class_key, code, natural_order, some

UNLABELLED = -1
MAX_CLASSES = 1000
NORMAL = re.compile(r"0+|normal|false|(anomaly|fault)[-_ ]?free")
UNSTATED = re.compile(r"#?n/a|na|nan|<na>|null")  # as R, pandas, Excel and databases write an empty cell


class Coded(NamedTuple):
    """A column of text, as its distinct cells and each row's position among them."""

    texts: list[str]
    rows: Int[np.ndarray, " row"]

    def cells(self) -> Shaped[np.ndarray, " row"]:
        """Each row's text, as a Python object."""
        return np.array(self.texts, object)[self.rows]


class Labels(NamedTuple):
    rows: Int[np.ndarray, " row"]  # positions in `classes`, or UNLABELLED
    classes: tuple[str, ...]
    normal: int | None


def coded(cells: pa.Array) -> Coded:
    column = cells.dictionary_encode(null_encoding="encode")
    texts = ["" if cell is None or cell != cell else str(cell) for cell in column.dictionary.to_pylist()]
    return Coded([code(text.strip(' \t"')) for text in texts], column.indices.to_numpy())


def label_of(text: str, options: ReadOptions) -> str:
    """The label under `--merge-labels`, or "" for "NA" and the like, unless that means normal."""
    if UNSTATED.fullmatch(text.lower()) and not is_normal(text, options.normal_label):
        return ""
    for olds, _, new in (rule.rpartition("=") for rule in options.merge_labels):
        if text and any(fnmatchcase(class_key(text), class_key(old)) for old in (olds, *olds.split(","))):
            return code(new)
    return text


def is_normal(text: str, normal_label: str | None) -> bool:
    if normal_label is None:
        return bool(NORMAL.fullmatch(class_key(text)))
    return class_key(text) == class_key(normal_label)


def classify(column: Coded, normal_label: str | None, place: str) -> Labels:
    """Normal comes first, then the faults in natural order, each under its commonest spelling."""
    counts = np.bincount(column.rows, minlength=len(column.texts)).tolist()
    keys = ["" if is_normal(text, normal_label) else class_key(text) or None for text in column.texts]
    spellings: dict[str, Counter[str]] = {}
    for key, text, count in zip(keys, column.texts, counts, strict=True):
        if key is not None:
            spellings.setdefault(key, Counter())[text or "normal"] += count
    check_size(place, len(spellings), MAX_CLASSES, "different labels", "Is --label-column the right column?")
    order = sorted(spellings, key=natural_order)
    classes = tuple(min(spellings[key].items(), key=lambda item: (-item[1], item[0]))[0] for key in order)
    if not classes:
        raise InputError(f"{place}: the label column is empty. Fill it, or --ignore it.")
    if "" not in spellings and normal_label is not None:
        raise InputError(
            f"{place} has no label {normal_label!r}. Set --normal-label to one of: {some(classes)}."
        )
    if "" not in spellings and None in keys:
        raise InputError(
            f"{place}: some labels are blank, and none of {some(classes)} means normal. "
            "If blank means normal, give --normal-label ''; if one of those does, give that."
        )
    position = {key: i for i, key in enumerate(order)}
    table = np.array([UNLABELLED if key is None else position[key] for key in keys], np.int32)
    return Labels(table[column.rows], classes, 0 if "" in spellings else None)

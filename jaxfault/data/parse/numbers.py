"""Cells to numbers, whichever way the file's locale writes them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Float

from jaxfault.errors import InputError

FORMS = {
    mark: re.compile(
        rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
# Infinite until the whole sensor has been seen, and is known to be a switch or not.
STATES = dict.fromkeys(("true", "on", "open", "running", "yes"), np.inf)
STATES |= dict.fromkeys(("false", "off", "closed", "stopped", "no"), -np.inf)
HUGE = 1e30  # loggers write the largest float32 for "no reading"
# Until they are filled, two kinds of missing reading stand as numbers that no sensor gives.
BROKEN = HUGE  # infinite or garbled
OUTAGE = 2 * HUGE  # stated to be bad, by a status, a quality or an error code
# What R, pandas, Excel, databases and people write in an empty cell.
BLANK = re.compile(r"(?i)#?n/a|na|nan|<na>|null|none|no ?data|[-?.–—]*")
WITH_UNIT = re.compile(r"([-+−]?\d(?:[\d.,'’ ]*\d)?(?:[eE][-+]?\d+)?)\s*([^\d\s.,:/-].{0,15})")
PREFIXES = ("k", "K", "M", "G", "T", "B", "m", "µ", "μ", "Mil", "Bil")
GARBLED = re.compile(r"(?i)^[^a-z]*\d|^[-+]?inf(inity)?$")  # unlike a status, such as "Error 5"
SAMPLE = 40  # cells of a column that are asked for its decimal mark and its unit


def is_text(cells: pa.Array) -> bool:
    return bool(pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type))


def is_numeric(cells: pa.Array) -> bool:
    """Whether a column starts with plain numbers."""
    with suppress(pa.ArrowException):
        return bool(np.isfinite(_floats(cells[:SAMPLE])).any())
    return False


def has_reading(cells: pa.Array) -> bool:
    return is_numeric(cells) or any(readings_of(text) or text.lower() in STATES for text in _sample(cells))


def readings_of(text: str) -> dict[str, float]:
    """The number that a cell holds under each decimal mark that can read it."""
    text = unicodedata.normalize("NFKC", text).strip(' \t"').lower()
    text = re.sub("−|âˆ’", "-", text)  # the typographic minus, also as it looks after a trip through cp1252
    text = re.sub(r"^\((.+)\)$|^(.+)-$", r"-\1\2", text)
    return {
        mark: float(re.sub(rf"[^-+\de{mark}]", "", text).replace(",", "."))
        for mark, form in FORMS.items()
        if form.fullmatch(text)
    }


def proven_marks(texts: Iterable[str | None]) -> Counter[str]:
    """How many cells can be read with one decimal mark only. `1,125` proves nothing; `1,12` does."""
    cells = (text.strip(' "').lower() for text in texts if text)
    fitting = ([mark for mark, form in FORMS.items() if form.fullmatch(cell)] for cell in cells)
    return Counter(marks[0] for marks in fitting if len(marks) == 1)


def common_unit(cells: pa.Array) -> str:
    """What follows the number in most cells of a column, as in "12.5 bar"."""
    texts = [text for text in _sample(cells) if re.search(r"\d", text)]
    units = Counter(
        match[2] for text in texts if not readings_of(text) and (match := WITH_UNIT.fullmatch(text))
    )
    return next((unit for unit, count in units.most_common(1) if 2 * count > len(texts)), "")


def decimal_marks(columns: list[pa.Array]) -> list[str | None]:
    """Each column's decimal mark: the one that its own cells prove, else the one that the others agree on."""
    proofs = [proven_marks(WITH_UNIT.sub(r"\1", text) for text in _sample(cells)) for cells in columns]
    marks = set().union(*proofs)
    agreed = marks.pop() if len(marks) == 1 else None
    return [proof.most_common(1)[0][0] if proof else agreed for proof in proofs]


def _sample(cells: pa.Array) -> list[str]:
    cells = cells.drop_null() if is_text(cells) else cells[:0]
    return [text.strip(' "') for text in cells[:: len(cells) // SAMPLE + 1].to_pylist()]


class NumberColumn:
    """Converts one column, a batch at a time, and counts the text that it meets."""

    def __init__(
        self, name: str, mark: str | None = None, unit: str = "", *, of_sensor: bool = False
    ) -> None:
        """Only a column `of_sensor` readings has `STATES`, `BROKEN` and `OUTAGE`. Others have NaN."""
        self.name, self.mark, self.unit = name, mark, unit
        self.states, self.broken, self.outage = (
            (STATES, BROKEN, OUTAGE) if of_sensor else ({}, np.nan, np.nan)
        )
        self.texts: Counter[str] = Counter()

    def convert(self, cells: pa.Array, place: Callable[[int], str]) -> Float[np.ndarray, " row"]:
        """NaN stands for an empty cell."""
        if is_text(cells):
            return self._from_text(cells, place)
        try:
            return self.to_floats(cells)
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # dates, lists, bytes and the like
            return np.full(len(cells), np.nan)

    def _from_text(self, cells: pa.Array, place: Callable[[int], str]) -> Float[np.ndarray, " row"]:
        mark = self.mark or "."
        if self.unit:
            cells = pc.replace_substring_regex(cells, rf"(\d)[\s\pZ]*\Q{self.unit}\E\s*$", r"\1")
        with suppress(pa.ArrowInvalid):
            if mark == ".":
                return self.to_floats(cells)
            if not pc.any(pc.match_substring(cells, ".")).as_py():
                return self.to_floats(pc.replace_substring(cells, ",", "."))

        # Only the distinct cells that are not plain numbers go through Python.
        cells = pc.ascii_trim_whitespace(cells)
        plain = pc.match_substring_regex(cells, rf"^-?\d+([{mark}]\d+)?([eE][-+]?\d+)?$").fill_null(True)
        values = self.to_floats(pc.replace_substring(pc.if_else(plain, cells, None), ",", ".")).copy()
        rows = np.flatnonzero(~plain.to_numpy(zero_copy_only=False))
        odd = cells.take(rows).dictionary_encode()
        texts, which = odd.dictionary.to_pylist(), odd.indices.to_numpy()
        if self.mark is None and (proof := proven_marks(texts)):
            self.mark = proof.most_common(1)[0][0]
            return self._from_text(cells, place)

        numbers = np.full(len(texts), np.nan)
        for i, (text, count) in enumerate(zip(texts, np.bincount(which), strict=True)):
            readings = readings_of(text)
            if self.mark is None and len(set(readings.values())) > 1:
                raise InputError(
                    f"{place(int(rows[np.argmax(which == i)]))}: {text!r} in column {self.name!r} may mean "
                    f"{readings[',']:g} or {readings['.']:g}. Say which with --decimal , or --decimal ."
                )
            if readings:
                number = readings.get(mark, next(iter(readings.values())))
                numbers[i] = number if abs(number) < HUGE else self.broken
            elif text.lower() in self.states:
                numbers[i] = self.states[text.lower()]
            elif self.states and self._is_scaled(text):
                raise InputError(
                    f"{place(int(rows[np.argmax(which == i)]))}: {text!r} in column {self.name!r} has "
                    "another unit or suffix than the other cells. Export plain numbers, in one unit."
                )
            elif text:
                blank = BLANK.fullmatch(text.strip('"'))
                numbers[i] = np.nan if blank else self.broken if GARBLED.search(text) else self.outage
                self.texts[text if len(self.texts) < 1000 else "..."] += int(count)
        values[rows] = numbers[which]
        return values

    def to_floats(self, cells: pa.Array) -> Float[np.ndarray, " row"]:
        """Plain numbers alone. Arrow raises for anything else."""
        values = _floats(cells)
        wild = np.abs(values) >= HUGE
        return np.where(wild, self.broken, values) if wild.any() else values

    def _is_scaled(self, text: str) -> bool:
        """As "1.18 K" among plain numbers, or "1.2 kW" among watts."""
        unit = match[2] if (match := WITH_UNIT.fullmatch(text)) else None
        return any(unit == prefix + self.unit or self.unit == f"{prefix}{unit}" for prefix in PREFIXES)


def _floats(cells: pa.Array) -> Float[np.ndarray, " row"]:
    floats = cells if pa.types.is_float64(cells.type) else cells.cast(pa.float64(), safe=False)
    return np.asarray(floats.to_numpy(zero_copy_only=False))

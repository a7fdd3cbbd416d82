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
GARBLED = re.compile(r"(?i)^[^a-z]*\d|^[-+]?inf(inity)?$")  # unlike a status, such as "Error 5"
SAMPLE = 40  # cells of a column that are asked for its decimal mark


def is_text(cells: pa.Array) -> bool:
    return bool(pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type))


def is_numeric(cells: pa.Array) -> bool:
    """Whether a column starts with plain numbers."""
    with suppress(pa.ArrowException):
        return bool(np.isfinite(_floats(cells[:SAMPLE])).any())
    return False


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


def decimal_marks(columns: list[pa.Array]) -> list[str | None]:
    """Each column's decimal mark: the one that its own cells prove, else the one that the others agree on."""
    proofs = [
        proven_marks(cells[:: len(cells) // SAMPLE + 1].to_pylist() if is_text(cells) else ())
        for cells in columns
    ]
    marks = set().union(*proofs)
    agreed = marks.pop() if len(marks) == 1 else None
    return [proof.most_common(1)[0][0] if proof else agreed for proof in proofs]


class NumberColumn:
    """Converts one column, a batch at a time, and counts the text that it meets."""

    def __init__(
        self, name: str, mark: str | None = None, *, states: bool = False, broken: float = np.nan
    ) -> None:
        self.name, self.mark = name, mark
        self.broken = broken  # what stands for a number that is infinite, huge or garbled
        self.states = STATES if states else {}
        self.worded = False  # whether a state was met
        self.texts: Counter[str] = Counter()

    def convert(self, cells: pa.Array, place: Callable[[int], str]) -> Float[np.ndarray, " row"]:
        """NaN stands for whatever is not a reading, and an infinity for one of `states`."""
        if is_text(cells):
            return self._from_text(cells, place)
        try:
            return self.tamed(cells)
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # dates, lists, bytes and the like
            return np.full(len(cells), np.nan)

    def _from_text(self, cells: pa.Array, place: Callable[[int], str]) -> Float[np.ndarray, " row"]:
        mark = self.mark or "."
        with suppress(pa.ArrowInvalid):
            if mark == ".":
                return self.tamed(cells)
            if not pc.any(pc.match_substring(cells, ".")).as_py():
                return self.tamed(pc.replace_substring(cells, ",", "."))

        # Only the distinct cells that are not plain numbers go through Python.
        cells = pc.ascii_trim_whitespace(cells)
        plain = pc.match_substring_regex(cells, rf"^-?\d+([{mark}]\d+)?([eE][-+]?\d+)?$").fill_null(True)
        values = self.tamed(pc.replace_substring(pc.if_else(plain, cells, None), ",", ".")).copy()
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
                    f"{place(rows[np.argmax(which == i)])}: {text!r} in column {self.name!r} may mean "
                    f"{readings[',']:g} or {readings['.']:g}. Say which with --decimal , or --decimal ."
                )
            if readings:
                number = readings.get(mark, next(iter(readings.values())))
                numbers[i] = number if abs(number) < HUGE else self.broken
            elif text.lower() in self.states:
                numbers[i], self.worded = self.states[text.lower()], True
            elif text:
                numbers[i] = self.broken if GARBLED.search(text) else np.nan
                self.texts[text if len(self.texts) < 1000 else "..."] += int(count)
        values[rows] = numbers[which]
        return values

    def tamed(self, cells: pa.Array) -> Float[np.ndarray, " row"]:
        """Plain numbers alone. Arrow raises for anything else."""
        values = _floats(cells)
        wild = np.abs(values) >= HUGE
        return np.where(wild, self.broken, values) if wild.any() else values

    def text_with_unit(self) -> str | None:
        """A cell such as "12.5 bar", if the column's text is mostly of that kind."""
        texts = [text for text in self.texts if re.fullmatch(r"-?[\d.,]+(\s*[%°].*|\s+[^\W\d].*)", text)]
        return texts[0] if 2 * len(texts) > len(self.texts) else None


def _floats(cells: pa.Array) -> Float[np.ndarray, " row"]:
    floats = cells if pa.types.is_float64(cells.type) else cells.cast(pa.float64(), safe=False)
    return np.asarray(floats.to_numpy(zero_copy_only=False))

"""Quality columns: which of their words and codes mark a reading as bad."""

import re
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from jaxtyping import Bool

from jaxfault.data.options import ReadOptions
from jaxfault.data.parse.labels import coded
from jaxfault.errors import InputError
from jaxfault.text import folded, listed, some

# The `bare` name of a quality column, or what is left of it without its sensor's name.
NAME = re.compile(
    r"(data|opc|tag|value|signal)?(quality|qualitaet|qualität|status|validity|confidence|integrity)(code|flag)?"
    r"|(is)?(valid|good)|qual|qc"
)
GOOD = re.compile(r"(good|gut).*|ok|valid|true|g|(unacked)?alarm|overridden|")  # the last two are Niagara's
BAD = re.compile(  # the single letters are FactoryTalk's: error, disabled, stale and uninitialised
    r"(bad|uncertain|questionable|schlecht|invalid|err|fail|comm).*|fault|down|stale|disabled|null|false|nok"
    r"|.*timeout|offline|[bedsu]"
)


class Scheme(NamedTuple):
    """One system's numeric codes."""

    fits: Callable[[str, set[int]], bool]  # a column's name and codes
    is_good: Callable[[int], bool]


SCHEMES = {
    "OPC UA": Scheme(
        lambda _, codes: any(abs(code) >= 1 << 30 for code in codes), lambda code: not code >> 30
    ),
    "OPC DA": Scheme(
        lambda _, codes: any(192 <= code < 256 for code in codes) and min(codes) >= 0,
        lambda code: code & 128 > 0,
    ),
    "validity": Scheme(
        lambda name, codes: bool(re.search("valid|good", name)) and codes <= {0, 1, 2}, (1).__eq__
    ),
    "per cent": Scheme(lambda _, codes: 100 in codes and codes <= {-1, 0, 100}, (100).__eq__),
}


class Quality:
    """The codes of one kind of quality column. They are judged together, since 0 is good only in OPC UA."""

    def __init__(self, name: str, options: ReadOptions) -> None:
        self.name, self.good = name, listed(options.good_quality)
        self.unknown = None if options.rules > 1 else True  # the first rules took unknown codes as good
        self.verdicts: dict[str, bool | None] = {}  # whether each text is good; None if nobody knows
        self.is_settled = bool(self.good)  # more rows would hardly change a verdict
        self.flagged: dict[str, int] = {}

    def learn(self, texts: Collection[str]) -> None:
        if not self.verdicts.keys() >= set(texts):
            texts = [*self.verdicts, *texts]
            codes = {text: code for text in texts if (code := _code(text)) is not None}
            found = set(codes.values())
            scheme = next((own for own in SCHEMES.values() if found and own.fits(self.name, found)), None)
            for text in texts:
                if self.good:
                    self.verdicts[text] = not text or folded(text) in self.good
                elif text in codes:  # one code throughout flags nothing
                    self.verdicts[text] = (
                        scheme.is_good(codes[text]) if scheme else len(found) == 1 or self.unknown
                    )
                else:
                    words = re.split(r"\s*,\s*", folded(text).strip("{} "))
                    is_bad, is_good = any(map(BAD.fullmatch, words)), all(map(GOOD.fullmatch, words))
                    self.verdicts[text] = not is_bad if is_bad or is_good else self.unknown
            self.is_settled = bool(self.good or scheme or (not found and any(self.verdicts)))

    def refuse_unknown(self, place: str, column: str) -> None:
        if None in self.verdicts.values():
            raise InputError(
                f"{place}: {column!r} looks like the readings' quality, but its codes are not known: "
                f"{some(filter(None, self.verdicts))}. Say which are good, as --good-quality CODE. If it is "
                "something else, give it as --label-column, use it as a sensor with --keep, or --ignore it."
            )

    def flags(self, cells: pa.Array) -> Bool[np.ndarray, " row"]:
        """Where the quality is not known to be good."""
        texts, rows = coded(cells)
        self.learn(texts)
        for text, count in zip(texts, np.bincount(rows, minlength=len(texts)), strict=True):
            if not self.verdicts[text]:
                self.flagged[text] = self.flagged.get(text, 0) + int(count)
        return np.array([not self.verdicts[text] for text in texts], bool)[rows]


def _code(text: str) -> int | None:
    return (
        int(text, 16 if "x" in text.lower() else 10) if re.fullmatch(r"(?i)-?\d+|0x[\da-f]+", text) else None
    )

"""Dates and times of day as people spell them, in any common language."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import cache, lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool, Float, Int

from jaxfault.data.time_units import HOUR
from jaxfault.text import bare

Seconds = Float[np.ndarray, " row"]

LOCALES = "de fr es it pt nl sv da nb fi pl cs sk hu ro tr el ru uk id vi ja ko zh".split()  # noqa: SIM905
ENGLISH = "january february march april may june july august september october november december"
OTHER_MONTHS = {"sept": 9, "mrz": 3, "maerz": 3}  # which Windows and people write, and CLDR lacks
HALVES = {"am": 0, "pm": 12, "vorm": 0, "nachm": 12}
# Hours ahead of UTC. Letters that name several zones, such as CST and IST, need --timezone.
ZONES = {"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2}
ZONES |= {"EET": 2, "EEST": 3, "EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
ZONES |= {"JST": 9, "KST": 9, "AWST": 8, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
OFFSET = r"(?:UTC|GMT)? ?([-+])(\d\d?)(?::?(\d\d))?"
STAMP = (
    r"^(?:(?P<day>.*?[\d.日일])[T ,_-]+)??(?P<before>[^\d\s:]+ ?)?(?P<hour>\d+):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-6]?\d(?:[.,:]\d+)?))? ?(?P<after>.*)$"
)
# Times of day that are written without colons.
RESPELLINGS = (
    (r"^(\d{8})[T _-]?(\d\d)(\d\d)(\d\d)", r"\1 \2:\3:\4"),
    (r"^(\S{6,}) (\d\d?)[.](\d\d)[.](\d\d)", r"\1 \2:\3:\4"),
    (r"^(.{6,}) (\d\d?)[.h](\d\d)$", r"\1 \2:\3"),
    (r"^(\d+[-/.]\w+[-/.]\d+)[ T](\d\d?)$", r"\1 \2:00"),
)
# Months by name and years by their width, so that a tag such as 21-TIC-101 is no date.
DATE = re.compile(
    r"(?:[^\W\d]{2,9}\.?,? )?(?:\d{4}|\d\d?)\.?([-/. ]) ?(\d\d?|[^\W\d]{3,12})\.?\1 ?"
    r"(?:\d{4}|\d\d?)(?:$|[T ,_.-])"
    r"|([^\W\d]{3,12})\.? \d\d?,? \d{4}|\d{8}[T _]\d\d|\d{4}[年년] ?\d|\d+:\d\d\b[^,;|\t]*(?:,\d+)?$"
    r"|[^,;|\t]*\d{4}[^,;|\t]* \d\d?:\d\d\b"
)


class Stamps(NamedTuple):
    """A column's distinct cells, taken apart."""

    which: Int[np.ndarray, " row"]
    present: Bool[np.ndarray, " cell"]  # it has a digit
    days: pa.DictionaryArray  # as written; "" for a time of day alone
    clock: Seconds  # since midnight, in UTC if `zoned`; NaN where it cannot be read
    zoned: Bool[np.ndarray, " cell"]
    halved: bool  # some say AM or PM

    def seconds(self, order: str) -> Seconds:
        """Since 1970, with the day, month and year in `order`."""
        midnights = _midnights(tuple(self.days.dictionary.to_pylist()), order)[self.days.indices]
        return midnights + np.where(self.clock > 38 * HOUR, np.nan, self.clock)


def is_stamp(text: str) -> bool:
    """Whether a cell looks like a date or a time of day, unlike a number such as 1.234.567."""
    match = DATE.match(text := re.sub(r"\s+", " ", text).strip(' "'))
    word = match and (match[2] or match[3])
    named = not word or word.isdigit() or bool(_month(word))
    return bool(match and named and not re.fullmatch(r"\d{1,3}([. ]\d{3})+(,\d+)?", text))


def split_stamps(cells: pa.Array, zone: str | None) -> Stamps:
    """`zone` says what letters such as CST mean."""
    coded = pc.utf8_trim(cells, ' \t"').fill_null("").dictionary_encode()
    texts = pc.replace_substring_regex(coded.dictionary, "[\u00a0\u202f]| {2,}", " ")
    if not pc.all(pc.match_substring(texts, ":")).as_py():
        for pattern, replacement in RESPELLINGS:
            texts = pc.replace_substring_regex(texts, pattern, replacement)
    parts = pc.extract_regex(texts, STAMP)

    def each(name: str, convert: Callable[[str], object]) -> np.ndarray:
        distinct = pc.struct_field(parts, name).fill_null("").dictionary_encode()
        return np.array([convert(text) for text in distinct.dictionary.to_pylist()], float)[distinct.indices]

    hour, minute, second = (
        each(name, lambda text: re.sub("[,:]", ".", text) or 0) for name in ("hour", "minute", "second")
    )
    half, offset, unread = each("after", lambda text: _suffix(text, zone)).reshape(-1, 3).T
    half = np.fmin(half, each("before", _half))
    hour = np.where(np.isnan(half), hour, hour % 12 + half)
    present = pc.match_substring_regex(texts, r"\d").to_numpy(zero_copy_only=False)
    clock = np.where(
        present & (unread == 0), hour * HOUR + minute * 60 + second - np.nan_to_num(offset), np.nan
    )
    days = pc.coalesce(pc.struct_field(parts, "day"), pc.if_else(present, texts, "")).dictionary_encode()
    return Stamps(
        coded.indices.to_numpy(), present, days, clock, ~np.isnan(offset), bool(np.isfinite(half).any())
    )


def stated_zone(text: str) -> str | None:
    """The zone in a heading such as "Time, GMT-05:00", or a title such as "Time zone: Europe/Oslo"."""
    if match := re.search(rf"(?:UTC|GMT) ?{OFFSET}", text):
        return f"UTC{match[1]}{int(match[2]):02}:{match[3] or '00'}"
    for area in re.findall(r"(?:Africa|America|Asia|Atlantic|Australia|Europe|Indian|Pacific)/[\w/]+", text):
        return area
    return "UTC" if re.search(r"(?i)(?<![a-z])(utc|gmt)(?![a-z])", text) else None


def as_seconds(stamps: np.ndarray) -> Seconds:
    return np.asarray((stamps - np.datetime64(0, "s")) / np.timedelta64(1, "s"))


@lru_cache(maxsize=8)  # a stream asks for the same day at every row
def _midnights(days: Sequence[str], order: str) -> Seconds:
    def year_first(text: str) -> str:
        parts = re.findall(r"\d+", re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", text))
        if months := len(parts) == 2 and list(filter(None, map(_month, re.findall(r"[^\W\d]+", text)))):
            parts.insert(1, str(months[-1]))
        if len(parts) != 3 or (not months and re.search(r"[a-zA-Z]\d|\d[a-zA-Z]", text)):
            return ""
        own = "ymd" if len(parts[0]) == 4 else "dmy" if months and order == "mdy" else order
        year, month, day = (parts[own.index(letter)] for letter in "ymd")
        century = "" if len(year) > 2 else "20" if int(year) < 70 else "19"
        return f"{century}{year:0>2} {month} {day}"

    return as_seconds(
        pd.to_datetime(list(map(year_first, days)), format="%Y %m %d", errors="coerce").to_numpy()
    )


@cache
def _month(word: str) -> int | None:
    word = bare(word)
    for number, name in enumerate(ENGLISH.split(), 1):
        if word in (name, name[:3]):
            return number
    return OTHER_MONTHS.get(word) or _foreign_words()[0].get(word)


def _half(text: str) -> float:
    word = bare(text)
    return HALVES.get(word, np.nan) if word in HALVES or not word else _foreign_words()[1].get(word, np.nan)


@lru_cache(maxsize=256)
def _suffix(text: str, zone: str | None) -> tuple[float, float, bool]:
    """What follows a time of day: 0 or 12 hours, its zone's offset, and whether anything else does."""
    offset, letters = np.nan, re.search(r"(?i)(?:^|\s|(?<=[AP]M))([A-Z]{1,5})$", text)
    if match := re.search(rf"{OFFSET}(?: ?[\[(]?[A-Z][\w/ ]+[\])]?)?$", text):
        offset = int(match[1] + "1") * (int(match[2]) * HOUR + int(match[3] or 0) * 60)
    elif letters:
        moments = [
            datetime(2024, month, 15, tzinfo=ZoneInfo(zone)) for month in (1, 7) if zone and "/" in zone
        ]
        own = {moment.tzname(): moment.utcoffset().total_seconds() / HOUR for moment in moments}  # type: ignore[union-attr]
        offset = (ZONES | own).get(letters[1].upper(), np.nan) * HOUR
        match = None if np.isnan(offset) else letters
    rest = re.sub(r"(?i)^(uhr|h|hs)$", "", text[: match.start()] if match else text)
    return (half := _half(rest)), offset, bool(bare(rest) and np.isnan(half))


@cache
def _foreign_words() -> tuple[dict[str, int], dict[str, int]]:
    """The months, and the words for AM and PM, from the Unicode CLDR. Earlier languages win."""
    from babel import Locale  # slow to load, and seldom needed

    months, halves = dict[str, int](), dict[str, int]()
    for locale in map(Locale, LOCALES):
        for context in ("format", "stand-alone"):
            for width in ("wide", "abbreviated"):
                names = {bare(name): number for number, name in locale.months[context][width].items()}
                # Exports often cut a name to three letters, which for some months are not enough.
                short = {
                    name[:3]: n for name, n in names.items() if sum(o[:3] == name[:3] for o in names) == 1
                }
                months = short | names | months
                periods = locale.day_periods[context][width]
                halves = {
                    bare(periods[half]): HALVES[half] for half in ("am", "pm") if half in periods
                } | halves
    return months, halves

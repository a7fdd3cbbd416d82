"""Time columns to numbers: dates in any common spelling, zones, and the hour that autumn repeats."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool, Float, Int

from jaxfault.data.names import UNIT, bare, folded
from jaxfault.data.numbers import NumberColumn, is_text, readings_of
from jaxfault.data.options import DateOrder
from jaxfault.data.runs import stretches
from jaxfault.errors import InputError

Seconds = Float[np.ndarray, " row"]
Place = Callable[[int], str]
Series = Int[np.ndarray, " row"] | None

HOUR, DAY = 3600, 86400
LAST_DAY = 253_402_214_400  # 9999-12-31, which databases write for "never"; later times overflow in a zone
SECONDS = {"ms": 1e-3, "s": 1, "sec": 1, "second": 1, "min": 60, "minute": 60, "h": HOUR, "hr": HOUR}
SECONDS |= {"hour": HOUR, "d": DAY, "day": DAY}
# Hours ahead of UTC, for common abbreviations; CST and IST each name several zones.
ZONES = {"Z": 0, "UTC": 0, "GMT": 0, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3}
ZONES |= {"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
STAMP = (
    r"(?i)^(?:(?P<day>.*?\d)[T ,_-]+)??(?P<hour>\d+):(?P<minute>[0-5]\d)(?::(?P<second>[0-6]\d(?:[.,]\d+)?))?"
    rf" ?(?P<half>[AP]M)? ?(?P<zone>(?:UTC|GMT)?[-+]\d\d(?::?\d\d)?|{'|'.join(ZONES)})?$"
)
# One zone for each of the common rules by which clocks go back, with its winter offset in hours.
CLOCK_RULES = {"Europe/Berlin": 1, "Europe/London": 0, "Europe/Helsinki": 2, "America/New_York": -5}
CLOCK_RULES |= {"Australia/Sydney": 10}


def unit_seconds(unit: str) -> float | None:
    return SECONDS.get(unit) or SECONDS.get(unit.removesuffix("s"))


def with_days(days: pa.ChunkedArray, times: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column of dates and one of times of day as one. It is blank where either is."""
    days, times = (pc.utf8_trim_whitespace(cells.cast(pa.string())) for cells in (days, times))
    return pc.binary_join_element_wise(pc.replace_substring_regex(days, r" 00:00:00(\.0+)?$", ""), times, " ")


class BadTime(InputError):
    """One row's time is wrong, where the others may be right."""

    def __init__(self, place: Place, row: int, reason: str) -> None:
        super().__init__(f"{place(row)}: {reason}")
        self.row = row

    def __reduce__(self) -> tuple:
        return InputError, self.args


@dataclass
class Clock:
    """Reads times, and remembers how, so that an event log is read as its data was.

    Dates come out as seconds since 1970, and plain numbers as they are.
    """

    order: DateOrder | None = None
    zone: str | None = None
    unit: str = "time units"
    dated: bool = False
    zoned: bool = False  # whether the times are UTC instants, not readings of an unknown wall clock
    rule: str | None = None  # the zone whose clock changes the data shows, where none was named
    strict: bool = False  # whether the date matters even where all rows share it
    note: str | None = None  # what was assumed
    spelling: str | None = None  # the form of the dates that showed `order`, where none was given
    of_day: bool = False  # times of day without a date, as seconds since the first midnight
    partial: bool = False  # more times will follow, so a single day need not show the order

    def read(
        self,
        cells: pa.ChunkedArray,
        heading: str,
        place: Place,
        series: Series,
        mark: str | None = None,
    ) -> Seconds:
        """NaN where a cell has no digit, as in a totals row.

        The rows of each value of `series` stand in order. None says that the rows' order means nothing.
        """
        if pa.types.is_duration(cells.type):
            self.unit = "s"
            return np.asarray(cells.to_numpy() / np.timedelta64(1, "s"))
        if not pa.types.is_timestamp(cells.type):
            cells = cells.cast(pa.string()) if pa.types.is_temporal(cells.type) else cells
            sample = cells.drop_null()[:50].to_pylist() if is_text(cells) else []
            if all(readings_of(text) or not re.search(r"\d", text) for text in sample):
                return self._numbers(cells, heading, place, series, mark)
            for iso in (pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
                with suppress(pa.ArrowInvalid):
                    cells[:50].cast(iso)  # a failing cast is slow, so ask a few cells first
                    cells = cells.cast(iso)
                    break
        if pa.types.is_timestamp(cells.type):
            seconds = _seconds(cells.cast(pa.timestamp("us", cells.type.tz), safe=False).to_numpy())
            zoned = cells.type.tz is not None
        else:
            seconds, zoned, dated = self._spelled(cells, place)
            if not dated:
                self.unit, self.of_day = "s", not (seconds > DAY).any()  # more is time elapsed
                return _past_midnight(seconds, series) if self.of_day and series is not None else seconds
        self.unit, self.dated, self.zoned = "s", True, zoned
        return seconds if zoned else self._from_wall_clock(seconds, series, place)

    def _numbers(
        self, cells: pa.ChunkedArray, heading: str, place: Place, series: Series, mark: str | None
    ) -> Seconds:
        reader = NumberColumn(heading, mark)
        times = reader.convert(cells.combine_chunks(), place)
        if odd := [text for text in reader.texts if re.search(r"\d", text)]:
            raise _not_a_time(place, pc.index(pc.ascii_trim_whitespace(cells), odd[0]).as_py(), odd[0])
        stated = UNIT.search(folded(heading))
        unit = stated[1] if stated else bare(heading).removeprefix("time")
        self.unit = unit if unit_seconds(unit) else "samples" if unit == "sample" else self.unit
        low, high = np.fmin.reduce(times, initial=np.inf), np.fmax.reduce(times, initial=-np.inf)
        days = 19e6 < low <= high < 21e6 and "date" in bare(heading)
        if days or 19e12 < low <= high < 21e12:  # 20240131 or 20240131235900
            digits = pd.Series(np.floor(times * (1e6 if days else 1))).astype("Int64").astype("str")
            wall = _seconds(pd.to_datetime(digits, format="%Y%m%d%H%M%S", errors="coerce").to_numpy())
            self.unit, self.dated = "s", True
            return self._from_wall_clock(wall, series, place)
        for per_second in (1, 1e3, 1e6, 1e9):
            if 9e8 < low / per_second <= high / per_second < 4e9:
                self.unit, self.dated, self.zoned = "s", True, True
                return times / per_second
        if 3e4 < low <= high < 7e4 and not unit_seconds(unit) and _are_days(times, heading):
            self.unit, self.dated, self.note = "s", True, "Read the times as a spreadsheet's days since 1899"
            wall = np.round((times - 25569) * DAY, 1)
            return self._from_wall_clock(wall, series, place)
        return times

    def _spelled(self, cells: pa.ChunkedArray, place: Place) -> tuple[Seconds, bool, bool]:
        """Seconds, whether they carry a zone, and whether they carry a date."""
        coded = pc.utf8_trim(cells, ' \t"').fill_null("").combine_chunks().dictionary_encode()
        texts, which = coded.dictionary, coded.indices.to_numpy()
        parts = pc.extract_regex(texts, STAMP)
        present = pc.match_substring_regex(texts, r"\d").to_numpy(zero_copy_only=False)

        def each(strings: pa.Array, convert: Callable[[str], float]) -> Seconds:
            distinct = strings.dictionary_encode()
            return np.array([convert(text) for text in distinct.dictionary.to_pylist()])[distinct.indices]

        def part(name: str, convert: Callable[[str], float]) -> Seconds:
            return each(pc.struct_field(parts, name).fill_null(""), convert)

        def fail(wrong: Bool[np.ndarray, " text"]) -> InputError:
            row = int(np.argmax(wrong[which]))
            return _not_a_time(place, row, texts[which[row]].as_py())

        hour, minute, second = (
            part(name, lambda text: float(text.replace(",", ".") or 0))
            for name in ("hour", "minute", "second")
        )
        half = part("half", lambda text: {"AM": 0, "PM": 12}.get(text.upper(), np.nan))
        offset = part("zone", _offset)
        zoned = ~np.isnan(offset)
        if zoned.any() and (present & ~zoned).any():
            row = int(np.argmax((present & ~zoned)[which]))
            raise BadTime(place, row, "this time has no zone, but others have. Write them all alike.")
        hour = np.where(np.isnan(half), hour, hour % 12 + half)
        clock = np.where(present, hour * HOUR + minute * 60 + second - np.nan_to_num(offset), np.nan)
        days = pc.coalesce(pc.struct_field(parts, "day"), texts)
        if not pc.any(pc.match_substring_regex(days, r"\d")).as_py():
            return clock[which], False, False

        first = int(np.argmax(present[which]))
        example = days[which[first]].as_py()
        spelling = re.sub(r"\d\d?", "0", example) + " AM" * bool(np.isfinite(half).any())
        if self.spelling not in (None, spelling):  # an event log that another program wrote
            self.order = None
        orders: list[DateOrder] = [self.order] if self.order else ["dmy", "mdy", "ymd"]
        readings = {
            order: each(days, _day_reader(order)) + np.where(hour > 24, np.nan, clock) for order in orders
        }
        faults = {order: present & np.isnan(seconds) for order, seconds in readings.items()}
        possible = {order: seconds for order, seconds in readings.items() if not faults[order].any()}
        # Nearly any 03/04/24 can be read with the year first, so that reading must make better sense.
        year_first = None if self.order else possible.pop("ymd", None)
        if not possible:
            raise fail(min((faults[order] for order in orders[:2]), key=np.sum))
        if year_first is not None and _jumps(year_first) < min(map(_jumps, possible.values())):
            possible = {"ymd": year_first}
        known = self.order
        order = self._choose_order(possible, example, place(first))
        if self.order != known:
            self.spelling = spelling
        return possible[order][which], bool(zoned.any()), True

    def _choose_order(self, readings: dict[DateOrder, Seconds], example: str, place: str) -> DateOrder:
        if len(readings) == 2 and np.array_equal(readings["dmy"], readings["mdy"], equal_nan=True):
            return "dmy"
        if len(readings) == 2 and "." not in example:  # nobody writes the month first with dots
            steps = {order: np.diff(np.unique(times[~np.isnan(times)])) for order, times in readings.items()}
            close = {order: int((step < DAY / 2).sum()) for order, step in steps.items()}
            one_day = np.ptp(readings["dmy"][~np.isnan(readings["dmy"])] // DAY) == 0
            if one_day and (self.partial or len(steps["dmy"]) > 2) and not self.strict:
                self.note = f"Read {example} with the day first; --date-order mdy would change only the date"
                return "dmy"
            best = min(readings, key=lambda order: _jumps(readings[order]))
            if close[best] <= min(close.values()):
                advice = (
                    "The data spells its dates in another way, so write these as 2024-01-31."
                    if self.spelling
                    else "Say which with --date-order dmy or --date-order mdy."
                )
                raise InputError(f"{place}: {example!r} may have the day or the month first. {advice}")
            readings = {best: readings[best]}
        if not self.order:
            self.order = next(iter(readings))
            leading = {"dmy": "day", "mdy": "month", "ymd": "year"}[self.order]
            self.note = f"Read dates such as {example} with the {leading} first"
        return self.order

    def _from_wall_clock(self, wall: Seconds, series: Series, place: Place) -> Seconds:
        self.zoned = bool(self.zone)
        if not self.zone and not self.rule and series is not None and (wall[1:] <= wall[:-1]).any():
            sunday_night = np.flatnonzero(np.abs((wall - 3 * DAY) % (7 * DAY) - 2.5 * HOUR) <= 1.5 * HOUR)
            for rule in CLOCK_RULES if len(sunday_night) else ():
                summer, winter = _instants(wall[sunday_night], rule)
                repeats = _second_pass(wall, sunday_night[summer < winter], series)
                if repeats.any() and not np.isnan(summer).any():
                    self.rule = rule
                    self.note = "The clocks go back an hour in the data, so all times were put on winter time"
                    break
        zone = self.zone or self.rule
        if not zone:
            return wall
        summer, winter = _instants(wall, zone)
        if (skipped := np.isnan(summer) & ~np.isnan(wall)).any():
            reason = f"the clocks of {zone} skip this time in spring. Check --timezone."
            raise BadTime(place, int(np.argmax(skipped)), reason)
        repeated = np.flatnonzero(summer < winter)
        if series is not None:
            instants = np.where(_second_pass(wall, repeated, series), winter, summer)
        else:
            instants = summer
            if len(repeated):
                self.note = (
                    f"Took a time in the repeated autumn hour as its first pass: {place(repeated[0])}"
                    f"{' and others' * (len(repeated) > 1)}. To choose, write offsets and give --timezone"
                )
        return instants if self.zone else instants + CLOCK_RULES[zone] * HOUR

    def span(self, text: str | float) -> float:
        """A length of time such as "90s" or "1min" in this clock's unit; a bare number is already in it."""
        match = re.fullmatch(r"(\d*\.?\d+(?:e-\d+)?) ?([a-z]*)", folded(str(text)))
        own = unit_seconds(self.unit)
        if match and float(match[1]) > 0:
            if not match[2] and not self.dated:
                return float(match[1])
            if own and (given := unit_seconds(match[2])):
                return float(match[1]) * given / own
        form = "a span such as 30s, 5min or 1h" if own else "a number, in the time column's own unit"
        raise InputError(f"--period {text} cannot be used. Give {form}.")

    def show(self, span: float) -> str:
        return f"{span:g} {self.unit}"


def _not_a_time(place: Place, row: int, text: str) -> InputError:
    return BadTime(
        place,
        row,
        f"{text!r} cannot be read as a time like those of the other rows. "
        "Mend it (2024-01-31 23:59:00 always works), or check --time-column and --date-order.",
    )


def _jumps(times: Seconds) -> int:
    """Read in the wrong order, a history jumps by a month or a year at every midnight."""
    return int((np.diff(np.unique(times[~np.isnan(times)])) > 27 * DAY).sum())


def _past_midnight(seconds: Seconds, series: Int[np.ndarray, " row"]) -> Seconds:
    """Times of day that go on counting after midnight."""
    known = ~np.isnan(seconds)
    times, blocks = seconds[known], stretches(series[known])
    if len(blocks) > len(np.unique(series[known])):  # the series take turns, so the file is in order of time
        blocks = [(0, len(times))]
    direction = -1 if np.sign(np.diff(times)).sum() < 0 else 1
    in_order = [times[start:stop][::direction] for start, stop in blocks]
    for own in in_order:
        own += DAY * np.cumsum(np.diff(own, prepend=in_order[0][0]) < -DAY / 2)
    seconds[known] = times
    return seconds


def _are_days(times: Seconds, heading: str) -> bool:
    """Whether numbers are spreadsheet dates: by their name, or by steps that are round only in seconds."""
    if re.search("date|stamp", bare(heading)):
        return bool((times % 1).any())
    steps = np.abs(np.diff(times[~np.isnan(times)][:100]))
    seconds, thousandths = (np.abs(steps * n - np.rint(steps * n)) < 0.05 for n in (DAY, 1000))
    return bool(seconds.all() and not thousandths.all())


def _seconds(stamps: np.ndarray) -> Seconds:
    return np.asarray((stamps - np.datetime64(0, "s")) / np.timedelta64(1, "s"))


def _offset(zone: str) -> float:
    if not zone or zone.isalpha():
        return ZONES.get(zone.upper(), np.nan) * HOUR
    zone = zone.upper().removeprefix("UTC").removeprefix("GMT")
    return int(zone[0] + "1") * (int(zone[1:3]) * HOUR + int(zone[3:].lstrip(":") or 0) * 60)


def _day_reader(order: DateOrder) -> Callable[[str], float]:
    def midnight(text: str) -> float:
        with suppress(ValueError, OverflowError):
            if match := re.fullmatch(r"(\d{1,4})[-/. ]+(\d\d?)[-/. ]+(\d{1,4})\.?", text):
                part = dict(
                    zip("ymd" if len(match[1]) == 4 else order, map(int, match.groups()), strict=True)
                )
                year = part["y"] + (0 if part["y"] > 99 else 2000 if part["y"] < 70 else 1900)
                return (date(year, part["m"], part["d"]) - date(1970, 1, 1)).days * DAY
            if re.fullmatch(r"\d{8}", text) or len(re.findall(r"\d+", text)) == 2:  # or the month by name
                stamp = pd.to_datetime(text, dayfirst=not text[:4].isdigit() and text[0].isdigit())
                return float(stamp.timestamp())
        return np.nan

    return midnight


def _instants(wall: Seconds, zone: str) -> tuple[Seconds, Seconds]:
    """The earlier and the later instant at which a zone's clocks show each time; NaN if they never do."""
    whole = np.minimum(np.floor(wall), LAST_DAY)
    stamps = pd.DatetimeIndex(whole.astype("datetime64[s]"))
    first, second = (
        _seconds(stamps.tz_localize(zone, np.full(len(wall), flag), "NaT").tz_convert(None).to_numpy())
        for flag in (True, False)
    )
    return np.minimum(first, second) + (wall - whole), np.maximum(first, second) + (wall - whole)


def _second_pass(
    wall: Seconds, doubtful: Int[np.ndarray, " some"], series: Int[np.ndarray, " row"]
) -> Bool[np.ndarray, " row"]:
    """Which rows of a repeated hour come after the clocks went back, by the order of the file."""
    later = np.zeros(len(wall), bool)
    if len(doubtful):
        steps = np.diff(wall)
        doubtful = doubtful[::-1] if (steps < 0).sum() > (steps > 0).sum() else doubtful
        for _, night in pd.Series(doubtful).groupby([series[doubtful], wall[doubtful] // DAY]):
            rows = night.to_numpy()
            back = np.flatnonzero(np.diff(wall[rows]) <= (0 if len(rows) == 2 else -HOUR / 4))
            if len(back) == 1:
                later[rows[back[0] + 1 :]] = True
    return later

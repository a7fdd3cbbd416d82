"""A time column's format, inferred once from a sample of its cells, and its cells read by that format."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool

from jaxfault.data.files.sheet import alike
from jaxfault.data.options import ReadOptions
from jaxfault.data.parse.numbers import NumberColumn, is_text, readings_of
from jaxfault.data.parse.stamps import Seconds, Stamps, as_seconds, split_stamps
from jaxfault.data.time_units import DAY, unit_seconds
from jaxfault.errors import InputError
from jaxfault.text import UNIT, bare, folded

PATIENCE = 3  # times of a stream in a row that do not fit its first, after which that was the wrong one
SPREADSHEET_EPOCH = 25569  # 1970 began this many days after a spreadsheet's day 0


@dataclass(frozen=True)
class TimeFormat:
    """Dates come out as seconds since 1970, and plain numbers as they are."""

    unit: str = "time units"
    dated: bool = False
    zoned: bool = False  # the cells are UTC instants, not readings of a wall clock
    of_day: bool = False  # times of day without a date
    kind: Literal["numbers", "unix", "spreadsheet", "pattern", "spelled"] = "numbers"
    scale: float = 1.0  # numbers to a second, or to a day
    pattern: str = ""  # of `strptime`
    orders: tuple[str, ...] = ("dmy",)  # those that fit the sample, likeliest first
    example: str = ""  # of a day as it is spelled
    mark: str | None = None  # the decimal mark
    zone: str | None = None  # which says what a zone's letters mean

    def read(self, cells: pa.Array) -> tuple[Seconds, Bool[np.ndarray, " row"]]:
        """NaN where there is no time, and whether such a cell looks as if it were meant to be one."""
        if pa.types.is_duration(cells.type):
            seconds = np.asarray(cells.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"))
        elif self.kind == "pattern" and not pa.types.is_timestamp(cells.type):
            texts = pc.utf8_trim(cells.cast(pa.string()), ' \t"').to_pandas()
            try:
                stamps = pd.to_datetime(texts, format=self.pattern, errors="coerce", utc=True)
            except (ValueError, re.error) as error:
                raise InputError(
                    f"--date-format is wrong: {error}. Give one such as '%d/%m/%y %H'."
                ) from None
            seconds = as_seconds(stamps.dt.tz_localize(None).to_numpy()) % (np.inf if self.dated else DAY)
        elif self.kind in ("spelled", "pattern"):
            seconds = self._spelled(cells)
        else:
            seconds = NumberColumn("time", self.mark).convert(cells, str) / self.scale
            if self.kind == "spreadsheet":
                seconds = np.round((seconds - SPREADSHEET_EPOCH) * DAY, 1)
        wrong = np.isnan(seconds)
        if wrong.any():  # unlike "Total" or "120 rows"
            meant = pc.match_substring_regex(
                cells.cast(pa.string()), r'^[\s"]*\d\S*\s*$|\d:\d|^\W*\d+\W\w+\W\d'
            )
            wrong &= meant.fill_null(False).to_numpy(zero_copy_only=False)
        return seconds, wrong

    def span(self, text: str | float, option: str = "--period") -> float:
        """A length of time such as "90s" or "1min" in this format's unit; a bare number is already in it."""
        match = re.fullmatch(r"(\d*\.?\d+(?:e-\d+)?) ?([a-zμ]*)", folded(str(text)))
        own = unit_seconds(self.unit)
        if match and float(match[1]) > 0:
            if not match[2] and not self.dated:
                return float(match[1])
            if own and (given := unit_seconds(match[2])):
                return float(match[1]) * given / own
        form = "a span such as 30s, 5min or 1h" if own else "a number, in the time column's own unit"
        raise InputError(f"{option} {text} cannot be used. Give {form}.")

    def _spelled(self, cells: pa.Array) -> Seconds:
        if self.dated and (stamps := _iso(cells, self.zoned)) is not None:
            return as_seconds(stamps.to_numpy(zero_copy_only=False))
        parts = split_stamps(cells.cast(pa.string()), self.zone)
        seconds = (
            parts.seconds(self.orders[0]) if self.dated else np.where(_has_day(parts), np.nan, parts.clock)
        )
        return np.where(parts.zoned == self.zoned, seconds, np.nan)[parts.which]


@dataclass
class LiveFormat:
    """A stream's format comes from its first rows. Later ones may overturn it, or settle its order."""

    format: TimeFormat
    heading: str
    mark: str | None
    options: ReadOptions
    shift: float = 0.0  # so that times go on from those that were read in another order
    last: pa.Array | None = None  # the last cell that was read
    misfits: int = 0  # cells in a row since then that do not fit

    def read(self, cells: pa.Array) -> tuple[Seconds, Bool[np.ndarray, " row"]]:
        if self.misfits >= PATIENCE:
            self.format, self.shift, self.last = self._inferred(cells), 0.0, None
        elif len(self.format.orders) > 1 and self.last is not None:
            before, fitting = self.format, self._inferred(alike([self.last, cells])).orders
            self.format = replace(
                before, orders=tuple(o for o in before.orders if o in fitting) or before.orders
            )
            self.shift += np.nan_to_num(before.read(self.last)[0] - self.format.read(self.last)[0])[0]
        times, wrong = self.format.read(cells)
        if len(read := np.flatnonzero(~np.isnan(times))):
            self.last, self.misfits = cells[read[-1] : read[-1] + 1], 0
        self.misfits += int(wrong[read[-1] if len(read) else 0 :].sum())
        return times + self.shift, wrong

    def _inferred(self, cells: pa.Array) -> TimeFormat:
        return infer_time_format(cells, self.heading, self.mark, self.options)


def with_days(days: pa.Array, times: pa.Array) -> pa.Array:
    """A column of dates and one of times of day as one. It is blank where either is."""
    days, times = (pc.utf8_trim_whitespace(cells.cast(pa.string())) for cells in (days, times))
    return pc.binary_join_element_wise(pc.replace_substring_regex(days, r" 00:00:00(\.0+)?$", ""), times, " ")


def infer_time_format(cells: pa.Array, heading: str, mark: str | None, options: ReadOptions) -> TimeFormat:
    """Most cells decide, so that a footer or a garbled one does not."""
    if pa.types.is_duration(cells.type):
        return TimeFormat("s")
    if pa.types.is_timestamp(cells.type):
        return TimeFormat("s", True, cells.type.tz is not None, kind="spelled")
    if pattern := options.date_format:
        dated = bool(re.search("%[dbBmjyYxcFD]", pattern))
        return TimeFormat(
            "s", dated, bool(re.search("%[zZ]", pattern)), not dated, "pattern", pattern=pattern
        )
    cells = cells.cast(pa.string()) if pa.types.is_temporal(cells.type) else cells
    texts = (
        [text for text in cells.drop_null()[:50].to_pylist() if re.search(r"\d", text)]
        if is_text(cells)
        else []
    )
    if 2 * sum(bool(readings_of(text)) for text in texts) >= len(texts):
        return _numbers(NumberColumn(heading, mark).convert(cells, lambda _: heading), heading, mark)
    parts = split_stamps(cells, options.timezone)
    zoned = bool(2 * parts.zoned.sum() > parts.present.sum())
    found = TimeFormat("s", zoned=zoned, kind="spelled", zone=options.timezone)
    if 2 * _has_day(parts).sum() < parts.present.sum():
        return replace(found, of_day=not (parts.clock > DAY).any())  # more is time elapsed
    example = parts.days[int(np.argmax(_has_day(parts)))].as_py() + " AM" * parts.halved
    orders = (options.date_order,) if options.date_order else _likeliest_orders(parts, example)
    return replace(found, dated=True, orders=orders, example=example)


def _numbers(times: Seconds, heading: str, mark: str | None) -> TimeFormat:
    stated = UNIT.search(folded(heading))
    unit = stated[1] if stated else bare(heading).removeprefix("time")
    times = times[~np.isnan(times)]
    low, high = np.quantile(times, [0.02, 0.98], method="nearest") if len(times) else (0, 0)
    if (days := 19e6 < low <= high < 21e6 and "date" in bare(heading)) or 19e12 < low <= high < 21e12:
        return TimeFormat("s", True, kind="spelled", example="20240131" if days else "")
    for per_second in (1, 1e3, 1e6, 1e9):
        if 9e8 < low / per_second <= high / per_second < 4e9:
            return TimeFormat("s", True, True, kind="unix", scale=per_second, mark=mark)
    for per_day in (1, 1e6):  # WinCC's Time_ms counts millionths of a spreadsheet's days
        is_named = per_day > 1 or not unit_seconds(unit)
        if 3e4 < low / per_day <= high / per_day < 7e4 and is_named and _are_days(times / per_day, heading):
            return TimeFormat("s", True, kind="spreadsheet", scale=per_day, mark=mark)
    return TimeFormat(
        unit if unit_seconds(unit) else "samples" if unit == "sample" else "time units", mark=mark
    )


def _are_days(times: Seconds, heading: str) -> bool:
    """Whether numbers are spreadsheet dates: by their name, or by steps that are round only in seconds."""
    if re.search("date|stamp", bare(heading)):
        return bool((times % 1).any())
    steps = np.abs(np.diff(times[:100]))
    seconds, thousandths = (np.abs(steps * n - np.rint(steps * n)) < 0.05 for n in (DAY, 1000))
    return bool(seconds.all() and not thousandths.all())


def _likeliest_orders(parts: Stamps, example: str) -> tuple[str, ...]:
    """Read in the wrong order, some dates are impossible, or a history jumps by a month at each midnight."""
    readings: dict[str, Seconds] = {}
    for order in ("dmy", "mdy", "ymd"):
        seconds = parts.seconds(order)
        # 03/03 says nothing of later dates, as 2024-03-03 and 03-Mar do.
        is_open = order == "mdy" and bool(re.fullmatch(r"\D*\d\d?[-/ ]\d\d?[-/ ]\d+( AM)?", example))
        if is_open or not any(np.array_equal(seconds, other, equal_nan=True) for other in readings.values()):
            readings[order] = seconds
    read = {order: np.isfinite(seconds).sum() for order, seconds in readings.items()}
    steps = {
        o: np.diff(np.unique(x[np.isfinite(x)])) for o, x in readings.items() if read[o] == max(read.values())
    }
    if "dmy" in steps and "." in example:  # nobody writes the month first with dots
        steps.pop("mdy", None)
    jumps = {order: (own > 27 * DAY).sum() for order, own in steps.items()}
    close = {order: (own < DAY / 2).sum() for order, own in steps.items()}
    best = min(steps, key=jumps.__getitem__)
    if best == "ymd":
        return (best,)
    # A row a month is as likely as a row a day, so only rows on both sides of a midnight tell those apart.
    return tuple(o for o in steps if jumps[o] == jumps[best] or (o != "ymd" and close[o] >= close[best]))


def _has_day(parts: Stamps) -> Bool[np.ndarray, " cell"]:
    return np.asarray(pc.match_substring_regex(parts.days.dictionary, r"\d"))[parts.days.indices]


def _iso(cells: pa.Array, zoned: bool) -> pa.Array | None:
    """Cells that are typed, or all in ISO 8601, which Arrow reads many times as fast."""
    if pa.types.is_timestamp(cells.type):
        return cells if (cells.type.tz is not None) == zoned else None
    with suppress(pa.ArrowException):
        if is_text(cells):
            cells[:50].cast(iso := pa.timestamp("ns", "UTC" if zoned else None))  # a failing cast is slow
            return cells.cast(iso)
    return None

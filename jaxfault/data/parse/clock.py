"""From a wall clock's readings to times that only go forward: midnights, zones and the hour that repeats."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa
from jaxtyping import Bool, Int

from jaxfault.data.dataset import stretches
from jaxfault.data.options import ReadOptions
from jaxfault.data.parse.stamps import Seconds, as_seconds
from jaxfault.data.parse.times import TimeFormat, infer_time_format
from jaxfault.data.time_units import DAY, HOUR
from jaxfault.errors import InputError

Series = Int[np.ndarray, " row"]

LAST_DAY = 253_402_214_400  # 9999-12-31, which databases write for "never"; later times overflow in a zone
# One zone for each of the common rules by which clocks go back, with its winter offset in hours.
CLOCK_RULES = {"Europe/Berlin": 1, "Europe/London": 0, "Europe/Helsinki": 2, "America/New_York": -5}
CLOCK_RULES |= {"Australia/Sydney": 10}


@dataclass
class Clock:
    """It takes a column piece by piece, and gives what it would have given for the whole."""

    format: TimeFormat
    zone: str | None = None  # of the wall clock, if the user or the file names it
    rule: str | None = None  # otherwise, a zone whose clock changes the data has shown
    notes: list[str] = field(default_factory=list)
    _earlier: np.ndarray = field(default_factory=lambda: np.empty((3, 0)))  # wall times, times and runs

    @property
    def zoned(self) -> bool:
        return self.format.zoned or bool(self.zone and self.format.dated)

    def restart(self, *, rule: bool = True) -> None:
        """For the same rows again, with or without the `rule` that they showed."""
        self._earlier, self.rule = np.empty((3, 0)), self.rule if rule else None

    def push(self, wall: Seconds, runs: Series, tags: Series) -> Seconds:
        """The times of the next rows. NaN for one that the clocks skip in spring."""
        if self.format.zoned or not (self.format.dated or self.format.of_day):
            return wall
        earlier_wall, earlier_times, earlier_runs = self._earlier
        known = len(earlier_wall)
        wall, runs = np.append(earlier_wall, wall), np.append(earlier_runs, runs).astype(np.int64)
        # In a table that is sorted by tag, each tag passes the same hours.
        series = runs << 32 | np.append(np.full(known, tags[0]), tags) + 1
        times = _past_midnight(wall, series) if self.format.of_day else self._instants(wall, series)
        if known:
            times = times + (earlier_times[-1] - times[known - 1])
        # Keep the last row, and one from every ten minutes of the two hours before it.
        if len(rows := np.flatnonzero(~np.isnan(times))):
            rows = rows[(np.abs(times[rows] - times[rows[-1]]) < 2 * HOUR) & (runs[rows] == runs[rows[-1]])]
            rows = rows[np.diff(times[rows] // 600, append=np.inf) != 0][-20:]
            self._earlier = np.array([wall[rows], times[rows], runs[rows]])
        return times[known:]

    def place(self, wall: Seconds, own: TimeFormat, source: str) -> Seconds:
        """Times from elsewhere, such as an event log, on this clock. Their order says nothing."""
        if own.dated != self.format.dated:
            kinds = [
                "dates" if x.dated else "times of day" if x.of_day else "plain numbers"
                for x in (own, self.format)
            ]
            raise InputError(
                f"{source} has {kinds[0]}, but the data's times are {kinds[1]}. Make them alike."
            )
        if not self.zone and own.zoned != self.format.zoned:
            raise InputError(
                f"{source}: only {'its times' if own.zoned else 'the readings'} have a time zone. Say where "
                "the clock of the others stood, as --timezone AREA/CITY. A wrong zone would shift them."
            )
        if own.zoned or not own.dated or not (zone := self.zone or self.rule):
            return wall
        summer, winter = _both_passes(wall, zone)
        if (summer < winter).any():
            self.notes.append(
                f"Took a time of {source} in the repeated autumn hour as its first pass. To choose, write "
                "offsets and give --timezone"
            )
        return summer if self.zone else summer + CLOCK_RULES[zone] * HOUR

    def moment(self, text: str, option: str, options: ReadOptions, *, end: bool = False) -> float:
        """A time that a user typed. As an `end`, a bare date covers that day."""
        cells = pa.array([text])
        own = infer_time_format(
            cells, "date" if self.format.dated else "", ".", replace(options, date_format=None)
        )
        (wall,), _ = own.read(cells)
        if np.isnan(wall) or len(own.orders) > 1:
            raise InputError(f"{option} {text} cannot be read as one time. Write it as 2024-01-31 23:59.")
        wall += (DAY - 1e-6) * (end and own.dated and ":" not in text and own.kind == "spelled")
        # Beside data with offsets and no named zone, a bare time can only be UTC, as `shown` gives them.
        own = replace(own, zoned=True) if self.format.zoned and not self.zone else own
        return float(self.place(np.array([wall]), own, option)[0])

    def shown(self, times: Seconds) -> np.ndarray:
        """Times as people read them, where no cell of the data spells them."""
        if not self.format.dated:
            return np.round(times, 9).astype(object)
        stamps = pd.to_datetime(np.rint(np.minimum(times, LAST_DAY) * 1e6), unit="us", utc=self.zoned)
        return np.asarray(
            (stamps.tz_convert(self.zone) if self.zoned and self.zone else stamps).astype(object)
        )

    def _instants(self, wall: Seconds, series: Series) -> Seconds:
        if not self.zone and not self.rule and (wall[1:] <= wall[:-1]).any():
            sunday_night = np.flatnonzero(np.abs((wall - 3 * DAY) % (7 * DAY) - 2.5 * HOUR) <= 1.5 * HOUR)
            for rule in CLOCK_RULES if len(sunday_night) else ():
                summer, winter = _both_passes(wall[sunday_night], rule)
                if (
                    _second_pass(wall, sunday_night[summer < winter], series).any()
                    and not np.isnan(summer).any()
                ):
                    self.rule = rule
                    self.notes.append(
                        "The clocks go back an hour in the data, so all times were put on winter time"
                    )
                    break
        if not (zone := self.zone or self.rule):
            return wall
        summer, winter = _both_passes(wall, zone)
        instants = np.where(_second_pass(wall, np.flatnonzero(summer < winter), series), winter, summer)
        return instants if self.zone else instants + CLOCK_RULES[zone] * HOUR


def moved(wall: Seconds, zone: str, to: str) -> Seconds:
    """What the clocks of another zone show at the same moments."""
    stamps = pd.to_datetime(np.rint(_both_passes(wall, zone)[0] * 1e6), unit="us", utc=True)
    return as_seconds(stamps.tz_convert(to).tz_localize(None).to_numpy())


def first_noon_without_pm(wall: Seconds) -> int | None:
    """The row at which 12 o'clock is followed by 1 o'clock of the same day, if no hour lies outside those."""
    steps = np.diff(wall)
    for row in np.flatnonzero((np.abs(steps) >= 11 * HOUR) & (np.abs(steps) < 12 * HOUR))[:20]:
        if (wall[row : row + 2] % DAY // HOUR).tolist() == ([12, 1] if steps[row] < 0 else [1, 12]):
            hours, against = wall % DAY // HOUR, np.sign(steps[row]) * np.nansum(np.sign(steps)) < 0
            return int(row) + 1 if against and not ((hours < 1) | (hours > 12)).any() else None
    return None


def _past_midnight(seconds: Seconds, series: Series) -> Seconds:
    """Times of day that go on counting after midnight."""
    seconds, known = seconds.copy(), ~np.isnan(seconds)
    times, blocks = seconds[known], stretches(series[known])
    if len(blocks) > len(np.unique(series[known])):  # the series take turns, so the file is in order of time
        blocks = [(0, len(times))]
    direction = -1 if np.sign(np.diff(times)).sum() < 0 else 1
    in_order = [times[start:stop][::direction] for start, stop in blocks]
    for own in in_order:
        own += DAY * np.cumsum(np.diff(own, prepend=in_order[0][0]) < -DAY / 2)
    seconds[known] = times
    return seconds


def _both_passes(wall: Seconds, zone: str) -> tuple[Seconds, Seconds]:
    """The earlier and the later instant at which a zone's clocks show each time; NaN if they never do."""
    whole = np.minimum(np.floor(wall), LAST_DAY)
    stamps = pd.DatetimeIndex(whole.astype("datetime64[s]"))
    first, second = (
        as_seconds(stamps.tz_localize(zone, np.full(len(wall), flag), "NaT").tz_convert(None).to_numpy())
        for flag in (True, False)
    )
    return np.minimum(first, second) + (wall - whole), np.maximum(first, second) + (wall - whole)


def _second_pass(
    wall: Seconds, doubtful: Int[np.ndarray, " some"], series: Series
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

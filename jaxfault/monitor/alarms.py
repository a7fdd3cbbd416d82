"""When to raise an alarm: limits and persistence, fitted to a budget of false alarms."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from jaxtyping import Bool, Float

from jaxfault.data.dataset import streaks
from jaxfault.data.time_units import DAY
from jaxfault.errors import InputError
from jaxfault.text import counted

Statistics = Float[np.ndarray, "row statistic"]

USUAL_BUDGET = 1.0
CLOCKLESS_ROWS = 1000  # stand for a day where the data has no clock in real units
FEWEST_ALARMS = 3  # that held-out data must allow, for a budget to be fitted
SOUND_ALARMS = 10  # from which the fitted rate is likely within a factor of two
LONGEST_WAIT, CAUTIOUS_WAIT, CLEAR_AFTER = 10, 3, 5
WAIT_COST = 0.25  # each row of waiting must lower the limit by this many standard deviations
MOST_ALARMED = 0.25  # of normal time; a limit so low that the alarm never clears would count as one alarm


@dataclass(frozen=True)
class AlarmRule:
    limits: tuple[float, ...]
    raise_after: int  # rows on end with a statistic over its limit
    clear_after: int  # and with none

    def in_rows(self, hop: int) -> "AlarmRule":
        """A rule that was fitted on every n-th window, for rows that repeat each window's answer."""
        return AlarmRule(self.limits, (self.raise_after - 1) * hop + 1, (self.clear_after - 1) * hop + 1)

    def exceeded(self, statistics: Statistics) -> Bool[np.ndarray, " row"]:
        return np.logical_or.reduce(statistics > np.array([self.limits]), axis=1)


class Alarm:
    """The state of one run's alarm."""

    def __init__(self, raise_after: int, clear_after: int) -> None:
        self.raise_after, self.clear_after = raise_after, clear_after
        self.on, self.rows_over, self.rows_under = False, 0, 0

    def follow(
        self, over: Bool[np.ndarray, " row"], under: Bool[np.ndarray, " row"], reset: Bool[np.ndarray, " row"]
    ) -> Bool[np.ndarray, " row"]:
        """Whether it is on at each row. One that is neither `over` nor `under` a limit leaves it as it is."""
        rows_over, rows_under = streaks(over, self.rows_over), streaks(under, self.rows_under)
        rows_over = np.minimum(rows_over, streaks(~reset, self.rows_over) + 1)  # none from before a gap
        raised = rows_over >= self.raise_after
        undecided = streaks(~raised & ~reset & (rows_under < self.clear_after))
        on = np.append(self.on, raised)[np.arange(1, len(over) + 1) - undecided]
        self.on, self.rows_over, self.rows_under = on[-1], rows_over[-1], rows_under[-1]
        return on


@dataclass(frozen=True)
class Budget:
    """False alarms in a day of `day_rows` rows."""

    rate: float
    day_rows: float
    unit: str
    held_out_rows: int

    @property
    def alarms(self) -> float:
        """How many it allows in the held-out data."""
        return self.rate * self.held_out_rows / self.day_rows

    def __str__(self) -> str:
        return f"{self.rate:.3g} {self.unit}"


def day_of(row_seconds: float | None) -> tuple[float, str]:
    """The rows that a rate of false alarms refers to, and its unit in words."""
    return (DAY / row_seconds, "a day") if row_seconds else (CLOCKLESS_ROWS, f"in {CLOCKLESS_ROWS:,} rows")


def check_budget(false_alarms: float | None) -> None:
    if false_alarms is not None and not 0 < false_alarms < math.inf:
        raise InputError(f"--false-alarms is {false_alarms}. Give a number above 0, such as 0.5.")


def make_budget(false_alarms: float | None, rows: int, row_seconds: float | None) -> tuple[Budget, list[str]]:
    """The budget that `rows` held-out rows can be fitted to, and what a user should know of it."""
    day_rows, unit = day_of(row_seconds)
    budget = Budget(false_alarms or USUAL_BUDGET, day_rows, unit, rows)
    notes = (
        [] if row_seconds else [f"The data has no clock in real units, so false alarms are counted {unit}."]
    )
    if budget.alarms >= SOUND_ALARMS:
        return budget, notes

    def amount(rows: float) -> str:
        return counted(math.ceil(rows), "row") + (f" ({rows / day_rows:.3g} days)" if row_seconds else "")

    found = (
        f"A budget of {budget} takes {amount(SOUND_ALARMS * day_rows / budget.rate)} of held-out normal data"
    )
    found += f", and there are only {amount(rows)}"
    if budget.alarms >= FEWEST_ALARMS:
        return budget, [*notes, f"{found}. The true rate may be off by more than a factor of two."]
    least = 1.01 * FEWEST_ALARMS * day_rows / rows
    if false_alarms is not None:
        raise InputError(
            f"{found}. Add normal data, give --false-alarms {least:.3g} or more, "
            "or leave that option out for the strictest limits that this data shows."
        )
    shown = Budget(day_rows / rows, day_rows, unit, rows)
    advice = f"The limits were set above all of it, so expect up to about {shown}"
    return shown, [*notes, f"Too little normal data. {found}. {advice}. Add normal data."]


def fit_alarm_rule(stretches: Sequence[Statistics], alarms: float) -> AlarmRule:
    """The most sensitive rule that raises fewer than `alarms` in some unbroken stretches of normal data.

    Every statistic gets the same share of rows over its limit. New data then raises about `alarms`.
    """
    ordered = np.sort(np.concatenate(stretches), axis=0)[::-1]
    if alarms < FEWEST_ALARMS:
        return AlarmRule(tuple(ordered[0].tolist()), CAUTIOUS_WAIT, CLEAR_AFTER)
    pause = np.full((1, ordered.shape[1]), np.nan)
    statistics = np.concatenate([part for stretch in stretches for part in (pause, stretch)])
    reset = np.isnan(statistics[:, 0])

    def rule(rank: int, wait: int) -> AlarmRule:
        return AlarmRule(tuple(ordered[rank].tolist()), wait, CLEAR_AFTER)

    def lowest(wait: int) -> int:
        def is_too_low(rank: int) -> bool:
            over = rule(rank, wait).exceeded(statistics)
            on = Alarm(wait, CLEAR_AFTER).follow(over, ~over, reset)
            return bool((on[1:] > on[:-1]).sum() >= alarms or on.mean() > MOST_ALARMED)

        return max(bisect_left(range(len(ordered) // 2), True, key=is_too_low) - 1, 0)

    def cost(wait: int) -> float:
        return NormalDist().inv_cdf(1 - (ranks[wait] + 0.5) / len(ordered)) + WAIT_COST * wait

    ranks = {wait: lowest(wait) for wait in range(1, LONGEST_WAIT + 1)}
    wait = min(ranks, key=cost)
    return rule(ranks[wait], wait)

"""One run's new rows, filled, scaled and cut by training's rules, however few come at a time."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from jaxfault.data.align.fill import Held, fill
from jaxfault.data.align.grid import is_one_period, median, whole_steps
from jaxfault.data.align.order import REPEATED
from jaxfault.data.align.screen import codes_outside, is_code, screen
from jaxfault.data.dataset import streaks
from jaxfault.data.options import ReadOptions
from jaxfault.data.parse.numbers import BROKEN, HUGE, OUTAGE
from jaxfault.data.split.suspects import FROZEN_ROWS
from jaxfault.data.split.windows import FARTHEST
from jaxfault.errors import InputError
from jaxfault.monitor.intake import Intake
from jaxfault.text import counted, some

READY, WARMING_UP, BAD_DATA = range(3)
FEWEST_STEPS, ENOUGH_STEPS = 5, 20  # to tell a run's period, if none of them is right and if some are
Notes = Shaped[np.ndarray, " row"]  # text, as Python objects


class OtherPeriod(InputError):
    def __init__(self, ratio: float) -> None:
        super().__init__(ratio)
        self.ratio = ratio  # the data's period, as a multiple of the model's


class Fed(NamedTuple):
    series: Float[np.ndarray, "slot sensor"]  # scaled, with the rows before these that windows reach back to
    ends: Int[np.ndarray, " ready"]  # the last row in `series` of each window
    status: Int[np.ndarray, " row"]
    stuck: Bool[np.ndarray, " row"]  # a sensor has stopped moving, so the row cannot be called normal
    afresh: Bool[np.ndarray, " row"]  # the first whole row of a run, or after a gap
    notes: Notes


class Feed:
    """It holds one window and each sensor's last reading. No array changes in place, so `copy` keeps it."""

    def __init__(self, intake: Intake, options: ReadOptions, filled: bool) -> None:
        """Rows that are `filled` already have used up the fill rule's span."""
        sensors = intake.sensors
        self.intake, self.names = intake, np.array(intake.names, object)
        self.mean, self.scale = np.array([(sensor.mean, sensor.scale) for sensor in sensors]).T
        self.fill_limits = np.array([sensor.fill_limit for sensor in sensors])
        self.most_absent = 0 if filled else int(self.fill_limits.min())
        self.still_limits = np.array([sensor.still_limit or np.inf for sensor in sensors])
        # On a grid finer than the readings, even the fastest sensor skips steps.
        self.usual_step = (self.fill_limits.min() + 1) // (
            intake.reading.get("fill_limit", ReadOptions.fill_limit) + 1
        )
        self.codes = [codes_outside(*sensor.usual_range, options) for sensor in sensors]
        self.any_code = np.array(list({code for codes in self.codes for code in codes}), float)
        self.position, self.slot, self.held = -np.inf, 0, Held.nothing(len(sensors))
        self.first_steps: np.ndarray | None = np.empty(0)  # until the period is confirmed
        self.odd_steps = self.linked = 0
        self.still = np.zeros(len(sensors), int)
        self.tail = np.full((1, len(sensors)), np.nan)

    def push(
        self,
        positions: Float[np.ndarray, " row"] | None,
        values: Float[np.ndarray, "row sensor"],
        notes: Notes,
    ) -> Fed:
        """`positions` are times in periods, or None for rows that just follow. A row with a note is lost."""
        notes, status = notes.copy(), np.full(len(notes), BAD_DATA)
        stuck, afresh = np.zeros((2, len(notes)), bool)
        taken, slots = self._place(positions, notes)
        if not len(taken):
            return Fed(self.tail, taken, status, stuck, afresh, notes)
        values, coded = values[taken].astype(float), np.zeros((len(taken), len(self.mean)), bool)
        for i in np.flatnonzero((np.isinf(values) | is_code(values, self.any_code)).any(axis=0)):
            coded[:, i] = screen(values[:, i], self.intake.sensors[i].is_switch, self.codes[i])
        broken = (np.abs(values - self.mean) > FARTHEST * self.scale) & (values < OUTAGE)
        values[broken] = BROKEN
        absent, last_slot = ~(values < HUGE), self.held.slot
        self.held, rows = fill(
            self.held, np.diff(slots, prepend=last_slot), values, self.fill_limits, self.most_absent
        )
        grid, own, slots = (
            (rows.values - self.mean) / self.scale,
            np.flatnonzero(rows.late == 0),
            np.append(last_slot, rows.slots),
        )

        series = np.concatenate([self.tail, grid])
        recent = series[-len(grid) - 1 :]
        known = ~np.isnan(recent).any(axis=1)
        links = known[1:] & known[:-1] & (np.diff(slots) == 1)
        linked = streaks(links, self.linked)
        still = streaks((recent[1:] == recent[:-1]) & links[:, None], self.still)
        ends = own + len(self.tail)
        self.tail, self.linked, self.still = series[-self.intake.window :].copy(), linked[-1], still[-1]

        lacking, stopped = np.isnan(grid[own]), still[own] >= self.still_limits[None]
        stuck[taken], afresh[taken] = stopped.any(axis=1), (known[1:] & ~links)[own]
        frozen = stuck[taken] & (still[own].min(axis=1) >= FROZEN_ROWS)
        bad = (broken | lacking).any(axis=1) | frozen | (notes[taken] != "")
        status[taken] = np.where(
            bad, BAD_DATA, np.where(linked[own] + 1 < self.intake.window, WARMING_UP, READY)
        )
        filled = absent & ~lacking & ~broken
        flags = {
            "broken": broken,
            "error code": coded,
            "missing": lacking & ~broken,
            "filled": filled,
            "stuck": stopped,
        }
        self._remark(notes, taken, flags, np.diff(own, prepend=-1) - 1)
        return Fed(series, ends[status[taken] == READY], status, stuck, afresh, notes)

    def _place(self, positions: np.ndarray | None, notes: Notes) -> tuple[np.ndarray, np.ndarray]:
        """The rows that move time on, and their slots."""
        rows = np.flatnonzero(notes == "")
        if positions is None:
            self.slot += len(notes)
            return rows, self.slot - len(notes) + 1 + rows
        if not len(rows):
            return rows, rows
        steps = np.diff(positions[rows], prepend=self.position)
        if self.intake.spacing == "rounded":
            steps[steps == 2] = 1
        odd = self._check_period(steps)
        slots = self.slot + np.cumsum(whole_steps(steps, self.intake.spacing))
        self.position, self.slot = positions[rows[-1]], slots[-1]
        fresh = slots > np.maximum.accumulate(np.append(self.held.slot, slots[:-1]))
        notes[rows[~fresh]] = REPEATED
        notes[rows[odd]] = "the sampling period has changed"
        return rows[fresh], slots[fresh]

    def _check_period(self, steps: Float[np.ndarray, " row"]) -> Bool[np.ndarray, " row"]:
        """Refuse a run that starts at another period, and mark the rows of one that changes to it later."""
        ratios = steps / np.clip(steps, 1, max(self.usual_step, 1))
        if self.first_steps is not None:
            seen = np.append(self.first_steps, ratios[np.isfinite(ratios) & (ratios > 0)])
            enough = len(seen) >= ENOUGH_STEPS
            # A file that starts rightly is answered as its stream would be, whatever follows.
            first = seen[:ENOUGH_STEPS]  # their mean is right even where the times are rounded coarsely
            usual = np.array([median(first), median(seen)] if enough else seen)
            usual = np.append(usual, first.mean() if len(first) and first.max() < 1.5 else np.nan)
            if len(seen) >= FEWEST_STEPS and not is_one_period(usual).any():
                raise OtherPeriod(median(seen))
            self.first_steps = None if enough else seen
        odd = streaks(~is_one_period(ratios), self.odd_steps)
        self.odd_steps = odd[-1]
        return odd >= 2 * FEWEST_STEPS

    def _remark(
        self, notes: Notes, rows: np.ndarray, flags: dict[str, np.ndarray], skipped: Int[np.ndarray, " row"]
    ) -> None:
        for i in np.flatnonzero(np.any(list(flags.values()), axis=(0, 2)) | (skipped > 0)):
            parts = [f"{word}: {some(self.names[own[i]], 5)}" for word, own in flags.items() if own[i].any()]
            absent = f"filled: {counted(skipped[i], 'absent row')}" if skipped[i] else ""
            notes[rows[i]] = "; ".join(filter(None, [notes[rows[i]], *parts, absent]))

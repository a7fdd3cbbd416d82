"""One run's new rows, filled, scaled and cut by training's rules, however few come at a time."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from jaxfault.data.fill import fill_from_past, with_skipped_slots
from jaxfault.data.grid import APART, is_one_period, median
from jaxfault.data.intake import Intake
from jaxfault.data.names import counted, some
from jaxfault.data.options import ReadOptions
from jaxfault.data.runs import streaks
from jaxfault.data.suspects import FROZEN_ROWS
from jaxfault.data.windows import FARTHEST
from jaxfault.errors import InputError

READY, WARMING_UP, BAD_DATA = range(3)
LATE_STEPS = 10  # a row from further back is no latecomer: the clock has started again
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
    """Its memory is one window, and each sensor's last reading."""

    def __init__(self, intake: Intake, filled: bool) -> None:
        """Rows that are `filled` already have used up the fill rule's span."""
        sensors = intake.sensors
        self.intake, self.names = intake, np.array(intake.names, object)
        self.mean, self.scale = np.array([(sensor.mean, sensor.scale) for sensor in sensors]).T
        self.fill_limits = np.array([sensor.fill_limit for sensor in sensors])
        self.most_absent = 0 if filled else self.fill_limits.min()
        self.still_limits = np.array([sensor.still_limit or np.inf for sensor in sensors])
        # On a grid finer than the readings, even the fastest sensor skips steps.
        self.usual_step = (self.fill_limits.min() + 1) // (
            intake.reading.get("fill_limit", ReadOptions.fill_limit) + 1
        )
        self.position, self.slot, self.newest = -np.inf, 0, 0
        self.first_steps: np.ndarray | None = np.empty(0)  # until the period is confirmed
        self.odd_steps = self.linked = 0
        self.last, self.last_slot = np.full(len(sensors), np.nan), np.zeros(len(sensors), int)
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
        scaled = (values[taken] - self.mean) / self.scale
        broken = np.abs(scaled) > FARTHEST
        scaled[broken] = np.nan

        slots = np.append(self.newest, slots)
        rows, late = with_skipped_slots(slots, self.most_absent)
        slots, own = slots[rows] + late, np.flatnonzero(late[1:] == 0)
        grid = np.full((len(rows) - 1, len(self.mean)), np.nan)
        grid[own], self.newest = scaled, slots[-1]
        self._fill(grid, slots[1:])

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
        filled = np.isnan(scaled) & ~lacking & ~broken
        flags = {"broken": broken, "missing": lacking & ~broken, "filled": filled, "stuck": stopped}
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
        steps = np.where((steps < -LATE_STEPS) | (steps > APART), APART, np.rint(steps)).astype(np.int64)
        slots = self.slot + np.cumsum(steps)
        self.position, self.slot = positions[rows[-1]], slots[-1]
        fresh = slots > np.maximum.accumulate(np.append(self.newest, slots[:-1]))
        notes[rows[~fresh]] = "its time is not after the last row's"
        notes[rows[odd]] = "the sampling period has changed"
        return rows[fresh], slots[fresh]

    def _check_period(self, steps: Float[np.ndarray, " row"]) -> Bool[np.ndarray, " row"]:
        """Refuse a run that starts at another period, and mark the rows of one that changes to it later."""
        ratios = steps / np.clip(steps, 1, max(self.usual_step, 1))
        if self.first_steps is not None:
            seen = np.append(self.first_steps, ratios[np.isfinite(ratios) & (ratios > 0)])
            enough = len(seen) >= ENOUGH_STEPS
            # A file that starts rightly is answered as its stream would be, whatever follows.
            usual = np.array([median(seen[:ENOUGH_STEPS]), median(seen)]) if enough else seen
            if len(seen) >= FEWEST_STEPS and not is_one_period(usual).any():
                raise OtherPeriod(median(seen))
            self.first_steps = None if enough else seen
        odd = streaks(~is_one_period(ratios), self.odd_steps)
        self.odd_steps = odd[-1]
        return odd >= 2 * FEWEST_STEPS

    def _fill(self, grid: Float[np.ndarray, "slot sensor"], slots: Int[np.ndarray, " slot"]) -> None:
        gappy = np.isnan(grid).any(axis=0)
        for i in np.flatnonzero(gappy):
            readings, own = np.append(self.last[i], grid[:, i]), np.append(self.last_slot[i], slots)
            latest = len(own) - 1 - np.argmax(~np.isnan(readings[::-1]))
            self.last[i], self.last_slot[i] = readings[latest], own[latest]
            fill_from_past(readings, own, self.fill_limits[i])
            grid[:, i] = readings[1:]
        self.last[~gappy], self.last_slot[~gappy] = grid[-1, ~gappy], slots[-1]

    def _remark(
        self, notes: Notes, rows: np.ndarray, flags: dict[str, np.ndarray], skipped: Int[np.ndarray, " row"]
    ) -> None:
        for i in np.flatnonzero(np.any(list(flags.values()), axis=(0, 2)) | (skipped > 0)):
            parts = [f"{word}: {some(self.names[own[i]], 5)}" for word, own in flags.items() if own[i].any()]
            absent = f"filled: {counted(skipped[i], 'absent row')}" if skipped[i] else ""
            notes[rows[i]] = "; ".join(filter(None, [notes[rows[i]], *parts, absent]))

"""All rows of a source at once. Training infers the period and the limits from them, and runs the stages."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from jaxfault.data.align.extents import Extent, as_histories, following_each_other
from jaxfault.data.align.fill import MAX_READINGS, Held, fill, fill_limits
from jaxfault.data.align.grid import (
    APART,
    Resampler,
    fastest_step,
    is_one_period,
    median,
    steps_of_tags,
    usual_step,
    whole_steps,
)
from jaxfault.data.align.order import in_order, merged, repeats
from jaxfault.data.align.screen import screen_for_training
from jaxfault.data.dataset import RULES, Finding, Spacing, blocks, stretches
from jaxfault.data.options import ReadOptions
from jaxfault.data.parse.clock import Clock
from jaxfault.data.parse.numbers import HUGE
from jaxfault.data.parse.rows import Rows, joined_rows
from jaxfault.errors import InputError
from jaxfault.text import check_size, counted, folded, listed, some

HOLD_LONGER = " If a sensor is logged only when it changes, raise --fill-limit."
MOST_DISPUTED = (
    0.05  # of the times. More are no mishap, but several runs in one or a clock that is too coarse.
)


class Recording(NamedTuple):
    """A run as its source has it, before gaps cut it."""

    name: str
    split: Any = None
    group: str | None = None


@dataclass(eq=False)
class Table:
    """Each method is a stage, which replaces the rows and adds what it did to the findings."""

    name: str
    sensors: list[str]
    rows: Rows
    recordings: list[Recording]
    classes: tuple[str, ...]
    normal: int | None
    clock: Clock
    place: Callable[[int], str]  # the file and line of one of `Rows.places`
    is_long: bool = False
    one_history: bool = False  # the recordings are files, which may follow on from each other
    findings: list[Finding] = field(default_factory=list)
    rules: int = RULES
    histories: dict[int, str] = field(default_factory=dict)  # the names of those that were joined
    period: float = 1.0
    spacing: Spacing = "even"
    steps: Int[np.ndarray, " row"] = field(
        default_factory=lambda: np.zeros(0, int)
    )  # of the grid, before each row
    limits: Int[np.ndarray, " sensor"] = field(default_factory=lambda: np.zeros(0, int))

    def note(self, kind: str, message: str) -> None:
        self.findings.append(Finding(kind, message))

    def order(self) -> None:
        rows, disputed = merged_whole(self.rows, self.place)
        if (repeated := repeats(rows)).any():
            ending = f"; at {counted(disputed, 'time')} they disagree, which counts as missing" * bool(
                disputed
            )
            self.note(
                "dropped", f"Merged {counted(repeated.sum(), 'row')} into another of the same time{ending}."
            )
        self.rows = rows.take(~repeated)

    def put_on_grid(self, period: str | float | None) -> None:
        """Evenly sampled rows keep their times; others go to the first grid time that is not before them."""
        time = self.clock.format
        if period is not None:
            self.period, self.spacing = time.span(period), "resampled"
        elif self.is_long:
            series = steps_of_tags(self.rows)
            self.period, self.spacing = usual_step(np.array([fastest_step(series)]), time.dated), "resampled"
            for run, own in series.groupby("run") if len(self.recordings) > 1 else ():
                if own["tag"].value_counts().max() >= 10:
                    self._check_period(run, fastest_step(own))
        else:
            self._infer_period()
        if self.one_history and time.dated and self.rules > 1:
            self._join_files()
        if self.spacing == "resampled":
            self._resample()
        self.steps = whole_steps(np.diff(self.rows.times, prepend=-np.inf) / self.period, self.spacing)
        self.steps[1:][np.diff(self.rows.runs) != 0] = APART

    def fill(self, options: ReadOptions) -> Bool[np.ndarray, " row"]:
        """Screen and fill the sensors, and drop those that are mostly missing. Returns the complete rows."""
        if not self.sensors:
            raise InputError(f"{self.name} has no column of readings.")
        rows, (lowest, highest, gappy) = self.rows, _extremes(self.rows.values)
        self.findings += (found := screen_for_training(rows.values, lowest, highest, self.sensors, options))
        gappy = _extremes(rows.values)[2] if any(kind != "extreme" for kind, _ in found) else gappy
        for i in (
            np.flatnonzero(gappy).tolist() if self.rules == 1 else ()
        ):  # an outage was filled like any other hole
            rows.values[rows.values[:, i] >= HUGE, i] = np.nan
        self.limits = fill_limits(self.steps, rows.values, gappy, options.fill_limit)
        _, filled = fill(
            Held.nothing(len(gappy)), self.steps, rows.values, self.limits, self.limits.min(), gappy
        )
        if added := len(filled.slots) - len(rows.times):
            self.note("filled", f"Added {counted(added, 'row')} where the times skip a step.")
            times = rows.times[filled.source] + filled.late * self.period
            self.rows = Rows.of(rows.runs[filled.source], times, filled.values, rows.labels[filled.source])
            self.steps = np.diff(filled.slots, prepend=0)

        usable, sparse, lacking = np.ones(len(filled.slots), bool), {}, {}
        for i in np.flatnonzero(gappy | bool(added)).tolist():
            missing = np.isnan(filled.values[:, i])
            # Keeping a sensor that is mostly missing would cost most rows of all the others.
            if missing.all() or (
                missing.mean() > 0.5 and folded(self.sensors[i]) not in listed(options.keep)
            ):
                sparse[i] = "no numbers" if missing.all() else f"{missing.mean():.0%} missing"
            else:
                usable &= ~missing
                lacking[i] = int(missing.sum())
        dropped = some((f"{self.sensors[i]} ({why})" for i, why in sparse.items()), 20)
        if len(sparse) == len(self.sensors):
            raise InputError(f"{self.name} has no column of readings. Left out: {dropped}.")

        def worst(counts: dict[int, int], held: bool = False) -> str:
            slow = {
                i: f", held for up to {self.limits[i]:,} rows"
                * bool(held and self.limits[i] != options.fill_limit)
                for i in counts
            }
            return some(
                (f"{self.sensors[i]} ({n:,}{slow[i]})" for i, n in Counter(counts).most_common() if n), 5
            )

        if sparse:
            advice = HOLD_LONGER * any(why != "no numbers" for why in sparse.values())
            self.note("dropped", f"Left out {counted(len(sparse), 'column')}: {dropped}.{advice}")
        if total := sum((counts := {i: int(filled.counts[i]) for i in lacking}).values()):
            span = f"for up to {counted(options.fill_limit, 'row')}"
            self.note(
                "filled",
                f"Filled {counted(total, 'missing reading')} from the past, {span}: {worst(counts, True)}.",
            )
        if not usable.all():
            self.note(
                "dropped",
                f"Left out {counted((~usable).sum(), 'row')} that could not be filled: "
                f"{worst(lacking)}.{HOLD_LONGER}",
            )
        self.keep_sensors([i for i in range(len(self.sensors)) if i not in sparse])
        return usable

    def keep_sensors(self, kept: list[int]) -> None:
        """Drop the others by closing up in place: a copy would double the memory of a large table."""
        for block in blocks(self.rows.values) if len(kept) < len(self.sensors) else ():
            block[:, : len(kept)] = block[:, kept]
        self.rows = self.rows._replace(values=self.rows.values[:, : len(kept)])
        self.sensors, self.limits = [self.sensors[i] for i in kept], self.limits[kept]

    def _infer_period(self) -> None:
        times, dated = self.rows.times, self.clock.format.dated
        steps = np.diff(times)[np.diff(self.rows.runs) == 0]
        self.period = usual_step(steps, dated)
        ratios = steps / self.period
        if ((whole := np.rint(ratios)) == 1).all():
            return
        for start, stop in stretches(self.rows.runs):
            if stop - start > 10:
                self._check_period(self.rows.runs[start], usual_step(np.diff(times[start:stop]), dated))
        is_uneven = np.mean((np.abs(ratios - whole) > 0.35) & (whole < 4)) > 0.1  # unless only by rounding
        if dated and self.period == 1 and (ratios == whole).all() and np.mean(whole == 2) > 0.02:
            # Stamps in whole seconds cannot show a logger that takes a little longer; no row is missing.
            self.note(
                "assumed",
                f"Took {counted((whole == 2).sum(), 'step')} of 2 s as the rounding of a step of about 1 s.",
            )
            self.spacing = "rounded"
        elif (whole == 0).any() or (is_uneven and np.isclose(self.period, median(steps), rtol=0.01, atol=0)):
            self.spacing = "resampled"

    def _check_period(self, run: Any, own: float) -> None:
        """Filling out a slower run would mark it, and so its class, with repeated rows."""
        if not is_one_period(own / self.period):
            time = self.clock.format
            raise InputError(
                f"{self.name}: run {self.recordings[run].name!r} has a row every {own:g} {time.unit}, but "
                f"most have one every {self.period:g} {time.unit}. Put them on one grid with --period "
                f"{max(own, self.period):g}{'s' * time.dated}."
            )

    def _join_files(self) -> None:
        """Files that follow each other are merged, filled and cut as if they were one."""
        rows, recordings = self.rows, self.recordings
        ends = ((rows.runs[a], rows.times[a], rows.times[b - 1]) for a, b in stretches(rows.runs))
        pairs = following_each_other(sorted(Extent.of(run, a, b, self.period) for run, a, b in ends))
        pairs = [(a, b) for a, b in pairs if recordings[a].split == recordings[b].split]
        into, self.histories = as_histories(pairs, [own.name for own in recordings])
        if self.histories:
            self.note(
                "assumed", f"Took files that follow each other as one: {some(self.histories.values())}."
            )
            firsts, runs = np.unique(into, return_inverse=True)
            self.recordings = [
                recordings[i]._replace(name=self.histories.get(i, recordings[i].name)) for i in firsts
            ]
            self.rows = rows._replace(runs=runs.astype(np.int32)[rows.runs])
            self.order()

    def _resample(self) -> None:
        runs, period = stretches(self.rows.runs), f"{self.period:g} {self.clock.format.unit}"
        ticks = np.ceil((self.rows.times - self.rows.times.min()) / self.period)
        check_size(self.name, int(ticks.max()), APART // 2, f"steps of {period}", "Use a longer --period.")
        readings = int(np.count_nonzero(np.diff(ticks)) + 1) * len(self.sensors)
        check_size(self.name, readings, MAX_READINGS, "readings on its grid", "Use a longer --period.")
        stages = [Resampler(self.period, np.zeros(len(self.sensors), bool), self.is_long) for _ in runs]
        self.rows = joined_rows(
            own.push(self.rows.take(slice(*run)), final=True) for own, run in zip(stages, runs, strict=True)
        )
        surplus = sum(own.surplus for own in stages)
        ending = f", which passed over {counted(surplus, 'earlier reading')}" * bool(surplus)
        self.note(
            "resampled",
            f"Put the readings on a grid of {period}, each step taking the last before it{ending}.",
        )


def merged_whole(rows: Rows, place: Callable[[int], str]) -> tuple[Rows, int]:
    """All rows of a source, ordered and merged, and how many times were disputed. Too many are refused."""
    rows, disputed = merged(in_order(rows))
    if disputed.sum() > max(1, MOST_DISPUTED * (~repeats(rows)).sum()):
        first, second = map(place, rows.places[np.argmax(disputed) :][:2])
        raise InputError(
            f"{second} has the same time as {first} but other readings ({disputed.sum():,} times in all). "
            "If these are different runs, name each in a column, and give it as --run-column. If the clocks "
            "went back, export in UTC or in the order of recording. If the times were rounded, export all "
            "their digits. If the hours run from 1 to 12, export them with AM and PM."
        )
    return rows, int(disputed.sum())


def _extremes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each sensor's least and greatest number, and whether any of its cells is not a reading."""
    size = max(4096 // values.shape[1], 1)  # rows side by side, since NumPy is slow along short rows
    whole = len(values) // size * size if values.flags.c_contiguous else 0
    parts = [
        part for part in (values[:whole].reshape(-1, size * values.shape[1]), values[whole:]) if len(part)
    ]

    def reduced(function: np.ufunc) -> np.ndarray:
        return function.reduce(
            np.concatenate([function.reduce(own).reshape(-1, values.shape[1]) for own in parts])
        )

    lowest, highest = reduced(np.fmin), reduced(np.maximum)
    gappy = ~(highest < HUGE) | np.isinf(lowest)
    return lowest, reduced(np.fmax) if np.isnan(highest).any() else highest, gappy

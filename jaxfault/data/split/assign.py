"""Which rows train, validate and test. Nothing here depends on a seed."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from jaxfault.data.dataset import Dataset, stretches
from jaxfault.errors import InputError
from jaxfault.text import counted

SIDES = ("train", "validation", "test")
TRAIN, VALIDATION, TEST = range(3)
UNUSED = -1
HELD_OUT = 0.2  # of everything for the test, then of the rest for validation: 64 / 16 / 20
USUAL_WINDOW = 50  # blocks leave room for this many rows, or for a longer window
BLOCKS = 20  # normal operation in a long history is cut into about this many


class Span(NamedTuple):
    """Rows `start:stop` of one run."""

    run: int
    start: int
    stop: int


class Fold(NamedTuple):
    """Which part of a cross-validation is tested."""

    number: int
    of: int


@dataclass(eq=False)
class Unit:
    """Rows that go to one side together: a group of runs, or a block of time."""

    spans: list[Span]
    classes: set[int]  # those that it holds windows of
    side: int | None = None  # what is never dealt out trains


def history_lengths(dataset: Dataset) -> list[int]:
    """For each run, the normal rows before a fault's onset, where these only give windows their history."""
    lengths = [0] * len(dataset.runs)
    if dataset.pre_onset == "history" and dataset.normal is not None:
        for pieces in dataset.recordings():
            faulty = np.concatenate([dataset.runs[i].labels for i in pieces]) != dataset.normal
            before = int(np.argmax(faulty))
            for i in pieces:
                lengths[i] = min(before, len(dataset.runs[i].labels))
                before -= lengths[i]
    return lengths


def assign_rows(
    dataset: Dataset, groups: Sequence[Hashable], reach: int, fold: Fold | None = None
) -> list[Int[np.ndarray, " row"]]:
    """The side of each row of each run. Runs with the same entry in `groups` stay together.

    So do entries of one fault with at most `reach` rows between them. Folds divide the training side
    of an official split, and leave its test side unused.
    """
    splitter = _Splitter(dataset, reach)
    members = defaultdict(list)
    for i, run in enumerate(dataset.runs):
        members[groups[i], run.split].append(i)
    official = {split for _, split in members} - ({"test"} if fold else set())
    units = {key: splitter.unit(map(splitter.whole, runs)) for key, runs in members.items()}
    open_sides = [side for side in (TEST, VALIDATION) if SIDES[side] not in official]
    for (_, split), unit in units.items():
        # Official training runs are the pool from which a missing side is drawn.
        if split and (split != "train" or not open_sides):
            unit.side = UNUSED if fold and split == "test" else SIDES.index(split)

    fixed = [unit for unit in units.values() if unit.side is not None]
    pool = [unit for unit in units.values() if unit.side is None]
    pool = splitter.cut_where_scarce(pool, TEST in open_sides, max(len(SIDES), fold.of if fold else 0))
    if fold:
        for unit in _folds(pool, fold.of, dataset)[fold.number]:
            unit.side = TEST
        open_sides.remove(TEST)
    _deal([unit for unit in pool if unit.side is None], open_sides)
    sides = [np.empty(len(run.labels), np.int8) for run in dataset.runs]
    for unit in fixed + pool:
        for run_index, start, stop in unit.spans:
            sides[run_index][start:stop] = TRAIN if unit.side is None else unit.side
    if VALIDATION in open_sides:
        splitter.borrow_validation(pool, sides)
    return sides


def assign_time_blocks(dataset: Dataset) -> list[Int[np.ndarray, " row"]]:
    """Cut every run in three. An event then stands on all sides, which flatters the score."""
    sides = []
    for run, onset in zip(dataset.runs, history_lengths(dataset), strict=True):
        rows = len(run.labels)
        test = rows - _tail(rows - onset, parts=3)
        sides.append(np.digitize(np.arange(rows), [test - _tail(test - onset), test]).astype(np.int8))
    return sides


def assign_shuffled(dataset: Dataset) -> list[Int[np.ndarray, " row"]]:
    """Deal out each row with the window that ends there. Training then sees nearly every test row."""
    random = np.random.default_rng(0)
    edges = [(1 - HELD_OUT) ** 2, 1 - HELD_OUT]
    return [np.digitize(random.random(len(run.labels)), edges).astype(np.int8) for run in dataset.runs]


def _tail(rows: int, parts: int = 2, window: int = USUAL_WINDOW) -> int:
    """How many of the last rows to hold out."""
    return max(round(HELD_OUT * rows), min(window + window // 5, rows // parts))


def _holders(units: Iterable[Unit]) -> dict[int, list[Unit]]:
    """The units that hold each class."""
    holders = defaultdict(list)
    for unit in units:
        for label in sorted(unit.classes):
            holders[label].append(unit)
    return holders


def _folds(units: list[Unit], count: int, dataset: Dataset) -> list[list[Unit]]:
    """Spread each class over the folds, the rarest first. A class's only unit always trains."""
    holders = _holders(units)
    placed = {own[0] for own in holders.values() if len(own) == 1}
    faulty = [unit for unit in units if unit not in placed and unit.classes - {dataset.normal}]
    if len(faulty) < count:
        advice = (
            f"Use --folds {len(faulty)} or fewer" if len(faulty) > 1 else "Add runs, or leave out --folds"
        )
        raise InputError(
            f"{dataset.name} has {counted(len(faulty), 'independent run')} with a fault that can be "
            "tested, too "
            f"few for {count} folds. A class's only run always trains, "
            "and the test side of an official split "
            f"is not used. {advice}."
        )
    folds: list[list[Unit]] = [[] for _ in range(count)]
    held = np.zeros((count, len(dataset.classes)), int)
    faults = np.arange(len(dataset.classes)) != dataset.normal
    by_rarity = sorted(holders, key=lambda label: (label == dataset.normal, len(holders[label])))
    for label, unit in [
        *((own, unit) for own in by_rarity for unit in holders[own]),
        *((0, x) for x in units),
    ]:
        if unit not in placed:
            # Every fold gets a fault before any gets two.
            has_fault = held[:, faults].any(1) & faults[label]
            lightest = np.lexsort((np.array(list(map(len, folds))), held[:, label], has_fault))[0]
            folds[lightest].append(unit)
            held[lightest, list(unit.classes)] += 1
            placed.add(unit)
    return folds


def _deal(units: list[Unit], open_sides: list[int]) -> None:
    """Hold out the last units of each class, serving the rarest class first."""
    by_rarity = sorted(_holders(units).values(), key=len)
    for holders in by_rarity:
        if all(unit.side != TRAIN for unit in holders):
            holders[0].side = TRAIN
    for side in open_sides:
        served: set[Unit] = set()
        for holders in by_rarity:
            sides = [unit.side for unit in holders]
            remaining = len(sides) - (sides.count(TEST) if side == VALIDATION else 0)
            lacking = max(1, round(HELD_OUT * remaining)) - sides.count(side)
            free = [unit for unit in reversed(holders) if unit.side is None]
            # Normal rows stand in most units, and their share must not cost a fault its training events.
            spare = [unit for unit in free if unit not in served] or free[: side not in sides]
            for unit in spare[: max(lacking, 0)]:
                unit.side = side
            served.update(holders)


class _Splitter:
    """Makes the units of one dataset."""

    def __init__(self, dataset: Dataset, reach: int) -> None:
        self.dataset, self.reach, self.window = dataset, reach, max(USUAL_WINDOW, reach)
        self.history = history_lengths(dataset)
        lengths = np.sort([len(run.labels) for run in dataset.runs])
        typical = int(lengths[np.searchsorted(np.cumsum(lengths), lengths.sum() / 2)])
        # A scrap too short for a window must not pass for the test of its class.
        self.warm_up = min(self.window, typical // 2 + 1) - 1

    def whole(self, run: int) -> Span:
        return Span(run, 0, len(self.dataset.runs[run].labels))

    def labels(self, span: Span) -> Int[np.ndarray, " row"]:
        return self.dataset.runs[span.run].labels[span.start : span.stop]

    def unit(self, spans: Iterable[Span]) -> Unit:
        unit = Unit(list(spans), set())
        for run_index, start, stop in unit.spans:
            ends = Span(run_index, max(start + self.warm_up, self.history[run_index]), stop)
            unit.classes.update(np.flatnonzero(np.bincount(self.labels(ends))).tolist())
        return unit

    def cut_where_scarce(self, units: list[Unit], test_normal: bool, parts: int) -> list[Unit]:
        """Cut into blocks of time each history, and each recording of a class too scarce for the `parts`."""
        scarce = {label for label, holders in _holders(units).items() if len(holders) < parts}
        result = []
        for unit in units:
            runs = [self.dataset.runs[span.run] for span in unit.spans]
            # Recordings that share rows or noise would leak from one's block into another's.
            alone = len({run.recording or id(run) for run in runs}) == 1
            history = runs[0].recording in self.dataset.histories
            if alone and (history or unit.classes & scarce):
                result += self.blocks(unit.spans, test_normal and (history or self.dataset.normal in scarce))
            else:
                result.append(unit)
        return result

    def blocks(self, spans: list[Span], cut_normal: bool) -> list[Unit]:
        """Blocks of one recording. An event stays whole, even across a gap, with normal rows around it."""
        labels = np.concatenate([self.labels(span) for span in spans])
        size = max(len(labels) // BLOCKS, min(4 * self.window, len(labels) // len(SIDES)), 1)
        cuts = {0, len(labels)}
        ended: dict[int, int] = {}  # each fault's last entry
        for start, stop in stretches(labels):
            if labels[start] != self.dataset.normal:
                if start and labels[start - 1] != self.dataset.normal:
                    cuts.add(start)
                if start - (before := ended.get(labels[start], 0)) <= self.reach and before:
                    cuts -= set(range(before, start + 1))
                ended[labels[start]] = stop
                continue
            parts = (stop - start) // size if cut_normal else 1
            if parts > 1:
                cuts.update(np.linspace(start, stop, parts + 1)[1:-1].astype(int).tolist())
            elif start and stop < len(labels):
                # The next event needs the rows before it, as the history of its first windows.
                cuts.add(max(start, min((start + stop) // 2, stop - self.window)))

        # Events that follow each other closely share a block, which would otherwise hold no window.
        last = 0
        for cut in sorted(cuts)[1:-1]:
            if cut - last <= self.warm_up + 10:
                cuts.remove(cut)
            else:
                last = cut

        offsets = np.cumsum([0] + [span.stop for span in spans])
        blocks: list[list[Span]] = []
        for start, stop in pairwise(sorted(cuts.union(offsets.tolist()))):
            if start in cuts:
                blocks.append([])
            i = int(np.searchsorted(offsets, start, side="right")) - 1
            blocks[-1].append(Span(spans[i].run, start - int(offsets[i]), stop - int(offsets[i])))
        return [self.unit(block) for block in blocks]

    def borrow_validation(self, units: list[Unit], sides: list[Int[np.ndarray, " row"]]) -> None:
        """Where a class has no unit to spare, validate it on the end of its longest training stretch."""
        for label, holders in _holders(units).items():
            if any(unit.side == VALIDATION for unit in holders):
                continue
            candidates = [
                Span(span.run, span.start + start, span.start + stop)
                for unit in holders
                if unit.side != TEST
                for span in unit.spans
                for start, stop in stretches(self.labels(span))
                if self.labels(span)[start] == label and span.start + start >= self.history[span.run]
            ]
            if candidates:  # unless one fold holds the whole class
                run, start, stop = max(candidates, key=lambda span: span.stop - span.start)
                sides[run][stop - _tail(stop - start, window=self.window) : stop] = VALIDATION

"""The side of every row, and all else that a sweep's models share whatever their windows."""

import hashlib
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Integral
from weakref import WeakKeyDictionary

import numpy as np
from jaxtyping import Bool, Int

from jaxfault.data.dataset import Dataset, Finding, blocks, stretches
from jaxfault.data.split.assign import (
    TRAIN,
    UNUSED,
    Fold,
    assign_rows,
    assign_shuffled,
    assign_time_blocks,
    history_lengths,
)
from jaxfault.data.split.audit import Audit, audit, check_runs
from jaxfault.data.split.suspects import find_suspects
from jaxfault.errors import InputError, unknown_name
from jaxfault.text import some

ONE_EVENT_ROWS = 10  # entries of one fault are one event if they are no further apart than this, or a window
LEAKY_SPLITS = {
    "time-blocks": "LEAKY: each run was cut in three, so the test continues events that training has seen.",
    "shuffled-windows": "LEAKY: overlapping windows were shuffled, so test windows share rows with training.",
}
SPLITS = ("runs", *LEAKY_SPLITS)


@dataclass(eq=False)
class Plan:
    """The arrays hold all runs end to end."""

    split: str
    digest: str  # of the dataset that this was made for
    starts: Int[np.ndarray, " run_and_end"]
    run: Int[np.ndarray, " row"]
    labels: Int[np.ndarray, " row"]
    side: Int[np.ndarray, " row"]  # TRAIN, VALIDATION, TEST or UNUSED
    history: Bool[np.ndarray, " row"]
    audit: Audit
    longest: int  # the window that the split was made for
    fold: Fold | None
    muted: list[int]
    findings: list[Finding]
    fingerprint: str
    scaled: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None  # series, mean and scale, once needed


_plans: WeakKeyDictionary[Dataset, Plan] = WeakKeyDictionary()


def plan_for(dataset: Dataset, split: str, longest: int, fold: Fold | None = None) -> Plan:
    """For windows of up to `longest` rows. It lives as long as its dataset, unless somebody changes that."""
    if split not in SPLITS:
        raise unknown_name("split", split, SPLITS)
    if not isinstance(longest, Integral) or longest < 1:
        raise InputError(f"A window cannot have {longest!r} rows. Give --window a whole number, 1 or more.")
    if fold and split != "runs":
        raise InputError(f"--folds keeps runs whole, which --split {split} does not. Leave one of them out.")
    digest, plan = content_digest(dataset), _plans.get(dataset)
    if plan is None or plan.digest != digest:
        check_runs(dataset)
        plan = _plan(dataset, split, longest, fold, digest, audit(dataset))
    elif (plan.split, plan.longest, plan.fold) != (split, longest, fold):
        fresh = _plan(dataset, split, longest, fold, digest, plan.audit)
        plan = replace(fresh, scaled=plan.scaled) if fresh.fingerprint == plan.fingerprint else fresh
    _plans[dataset] = plan
    return plan


def window_ends(plan: Plan, length: int, normal: int | None) -> tuple[Bool[np.ndarray, " row"], int]:
    """The rows at which a window fits within one run and one side, and how many more the sides cost."""
    ends, lost = np.zeros(len(plan.side), bool), 0
    for start, stop in pairwise(plan.starts.tolist()):
        side = plan.side[start:stop]
        if plan.split == "shuffled-windows":
            ends[start + length - 1 : stop] = side[length - 1 :] != UNUSED
            continue
        parts = [(first, last) for first, last in stretches(side) if side[first] != UNUSED]
        owed = 0
        for i, (first, last) in enumerate(parts):
            # Blocks share no row. A window's gap parts them too, as far as either can spare the rows.
            spare = max(last - first - 3 * length, 0)
            before = after = 0
            if spare and len(parts) > 1:
                head, tail = _clear_of_events(
                    plan.labels[start + first + length - 1 : start + last], length, normal
                )
                before = min(owed, spare, head)
                after = min(length, spare - before, tail) if i + 1 < len(parts) else 0
            owed = length - after
            ends[start + first + before + length - 1 : start + last - after] = True
        if len(parts) > 1:
            lost += max(parts[-1][1] - length + 1, 0) - int(ends[start:stop].sum())
    return ends, lost


def _clear_of_events(labels: Int[np.ndarray, " window"], keep: int, normal: int | None) -> tuple[int, int]:
    """How many first, and how many last, windows may go if every event is to retain `keep` of its own."""
    events = [(start, stop) for start, stop in stretches(labels) if labels[start] != normal]
    if not events:
        return len(labels), len(labels)
    (first_start, first_stop), (last_start, last_stop) = events[0], events[-1]
    return max(first_start, first_stop - keep), len(labels) - min(last_stop, last_start + keep)


def content_digest(dataset: Dataset) -> str:
    """Of the content alone: neither the path nor the names of the files count."""
    digest = hashlib.sha256(repr((dataset.sensors, dataset.classes, dataset.normal)).encode())
    for run in dataset.runs:
        digest.update(repr(run.values.shape).encode())
        for block in blocks(run.values) if run.values.ndim == 2 else ():
            digest.update(np.ascontiguousarray(block).data)
        digest.update(np.ascontiguousarray(run.labels, np.int32).data)
    return digest.hexdigest()


def _plan(dataset: Dataset, split: str, longest: int, fold: Fold | None, digest: str, found: Audit) -> Plan:
    rows: list[slice | np.ndarray] = [slice(stop) for stop in found.stops]  # those to use, of each run
    for i, copied in found.copies.items() if split == "runs" else ():
        rows[i] = np.flatnonzero(~copied[: found.stops[i]])
    runs = (replace(run, labels=run.labels[own]) for run, own in zip(dataset.runs, rows, strict=True))
    used, findings = replace(dataset, runs=tuple(runs)), list(found.findings)  # the split reads only labels
    if split == "runs":
        reach = max(ONE_EVENT_ROWS, longest) if dataset.rules > 1 else -1
        sides = assign_rows(used, found.groups, reach, fold)
    else:
        sides = assign_time_blocks(used) if split == "time-blocks" else assign_shuffled(used)
        # The audit's promises about sides hold for the split by runs only.
        findings = [finding for finding in findings if not finding.kind.startswith(("leak", "shared"))]
        findings.append(Finding("leak", f"{LEAKY_SPLITS[split]} The scores say nothing about new data."))

    lengths = [len(run.labels) for run in dataset.runs]
    starts = np.cumsum([0, *lengths])
    side, history = np.full(starts[-1], UNUSED, np.int8), np.zeros(starts[-1], bool)
    for start, own, its_sides, before in zip(starts, rows, sides, history_lengths(dataset), strict=False):
        side[start:][own] = its_sides
        history[start : start + before] = True
    if split == "shuffled-windows":  # its training rows are scattered, and the others are seen anyway
        training = [(i, 0, stop) for i, stop in enumerate(found.stops)]
    else:
        by_run = enumerate(np.split(side, starts[1:-1]))
        training = [(i, a, b) for i, own in by_run for a, b in stretches(own) if own[a] == TRAIN]
    muted = muted_sensors(dataset, training, findings)
    run = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    labels = np.concatenate([run.labels for run in dataset.runs]).astype(np.int32, copy=False)
    plan = Plan(split, digest, starts, run, labels, side, history, found, longest, fold, muted, findings, "")

    trained = np.zeros(len(dataset.classes), bool)
    trained[labels[window_ends(plan, longest, dataset.normal)[0] & (side == TRAIN) & ~history]] = True
    if dataset.rules > 1 and dataset.untrained == "skip" and trained.sum() > 1:
        side[~trained[labels] & (side != TRAIN) & ~history] = UNUSED
    fingerprint = hashlib.sha256(repr((digest, split, muted)).encode() + side.tobytes() + history.tobytes())
    return replace(plan, fingerprint=fingerprint.hexdigest())


def muted_sensors(
    dataset: Dataset, training: list[tuple[int, int, int]], findings: list[Finding]
) -> list[int]:
    """The sensors that would give the answer away. If all would, the data is a toy and is left as it is."""
    suspects, constant = find_suspects(dataset, training)
    muted = [s.sensor for s in suspects if s.muted and dataset.sensors[s.sensor] not in dataset.keep]
    if len(muted) + len(constant) == len(dataset.sensors):
        muted = []
    for sensor, kind, reason, _ in suspects:
        name = dataset.sensors[sensor]
        outcome = (
            f"Models do not see it; --keep {name!r} lets them" if sensor in muted else "Consider --ignore"
        )
        findings.append(Finding(kind, f"Sensor {name!r} {reason}. {outcome}."))
    if constant:
        names = some(map(dataset.sensor_title, constant))
        findings.append(
            Finding("constant", f"Constant in training, so nothing is learnt from them: {names}.")
        )
    return muted

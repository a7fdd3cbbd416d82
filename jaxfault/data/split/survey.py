"""The windows of one length: where they end, how many each class has, and whether that is enough."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from jaxfault.data.dataset import Dataset, Finding, stretches
from jaxfault.data.split.assign import SIDES, TEST, TRAIN
from jaxfault.data.split.plan import Plan, window_ends
from jaxfault.text import counted, some


class Survey(NamedTuple):
    windows: dict[str, Int[np.ndarray, " window"]]  # last rows, by the fields of `Windows`
    counts: Int[np.ndarray, "side class"]
    findings: tuple[Finding, ...]
    obstacle: str | None  # why no classifier can be trained and tested on these


def survey(dataset: Dataset, plan: Plan, length: int) -> Survey:
    ends, spaced = window_ends(plan, length, dataset.normal)
    rows = {name: ends & ~plan.history & (plan.side == side) for side, name in enumerate(SIDES)}
    for side, name in enumerate(SIDES):
        rows[f"{name}_pre_onset"] = ends & plan.history & (plan.side == side)
    windows = {name: np.flatnonzero(mask).astype(np.int32) for name, mask in rows.items()}
    counts = np.array(
        [np.bincount(plan.labels[windows[name]], minlength=len(dataset.classes)) for name in SIDES]
    )

    findings = [*dataset.findings, *plan.findings]
    if short := [run for run in dataset.runs if len(run.labels) < length]:
        names = some(f"{run.name} ({len(run.labels):,})" for run in short)
        size = f"{counted(len(short), 'run')} with {counted(sum(len(run.labels) for run in short), 'row')}"
        findings.append(
            Finding("short-run", f"Too short for a window of {length}, and not used: {size}: {names}.")
        )
    if spaced:
        findings.append(
            Finding(
                "blocks",
                f"Left out {counted(spaced, 'window')} between blocks of time on different sides.",
            )
        )
    findings += _scarcity(dataset, plan, counts, windows["test"])
    return Survey(windows, counts, tuple(findings), _obstacle(dataset, plan, counts, length))


def _scarcity(
    dataset: Dataset, plan: Plan, counts: np.ndarray, test: Int[np.ndarray, " window"]
) -> list[Finding]:
    """Classes that cannot be learnt, validated or tested, and faults whose test is a single event."""
    findings = []
    consequences = (
        "No training window, so never learnt"
        + ", nor tested without --untrained test" * (dataset.untrained == "skip"),
        "No validation window",
        "Too few independent events to test, or too short, so not in the scores",
    )
    for row, consequence in zip(counts, consequences, strict=True):
        if lacking := [name for name, count in zip(dataset.classes, row, strict=True) if not count]:
            findings.append(Finding("few-events", f"{consequence}: {_classes(lacking)}."))

    events: defaultdict[int, set[tuple[object, int]]] = defaultdict(set)
    tested = np.zeros(len(plan.side), bool)
    tested[test] = True
    for pieces in dataset.recordings():
        rows = [slice(plan.starts[i], plan.starts[i + 1]) for i in pieces]
        labels, marks = (np.concatenate([array[span] for span in rows]) for array in (plan.labels, tested))
        for start, stop in stretches(labels) if marks.any() else ():
            if labels[start] != dataset.normal and marks[start:stop].any():
                events[labels[start]].add((pieces[0], start))
    if single := [dataset.classes[label] for label in sorted(events) if len(events[label]) == 1]:
        findings.append(
            Finding("few-events", f"Tested on one event only, so the score is rough: {_classes(single)}.")
        )
    return findings


def _classes(names: list[str]) -> str:
    return f"class{'es' * (len(names) > 1)} {some(names, 25)}"


def _obstacle(dataset: Dataset, plan: Plan, counts: np.ndarray, length: int) -> str | None:
    longest = max(len(run.labels) for run in dataset.runs)
    if length > longest:
        return (
            f"A window of {length:,} rows is longer than every run of {dataset.name}; "
            f"the longest has {longest:,}. Use a shorter --window."
        )
    if len(dataset.classes) < 2:
        return (
            f"{dataset.name} has only the class {dataset.classes[0]!r}, and diagnosis needs two. "
            "Label it with --label-column, --events, or a subfolder for each class."
        )
    faults = np.arange(len(dataset.classes)) != dataset.normal
    tested = plan.labels[(plan.side == TEST) & ~plan.history]
    if not faults[tested].any() and not any(run.split == "test" for run in dataset.runs):
        shared = len(set(plan.audit.groups)) < len(dataset.recordings())
        overlaps = "".join(f" {message}" for kind, message in dataset.findings if kind == "overlap")
        return (
            f"{dataset.name} leaves no fault to test on: that takes two events of one fault"
            f"{' in runs that share no rows or noise' * shared}. Add runs, or accept scores that are "
            f"stamped as leaky with --split time-blocks.{overlaps}"
        )
    if faults[tested].any():  # a test of normal windows alone would score 100% for doing nothing
        counts = np.array([*counts[:TEST], counts[TEST] * faults])
    if counts[TRAIN].any() and not counts[TRAIN, faults].any():
        return (
            f"{dataset.name} has no training window of {length:,} rows that ends in a fault. "
            "Use a shorter --window or more data; `jaxfault check` shows the split."
        )
    if empty := [name for name, row in zip(SIDES, counts, strict=True) if not row.any()]:
        return (
            f"{dataset.name} has no {' or '.join(empty)} window of {length:,} rows. "
            "Use a shorter --window or more data; `jaxfault check` shows the split."
        )
    return None

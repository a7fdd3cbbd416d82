"""The audit: which runs belong together, which rows are worth using, and what to tell the user."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from jaxfault.data.dataset import Dataset, Finding, Run, blocks
from jaxfault.data.split.sharing import Link, copied_rows, row_hashes, shared_noise, shared_rows
from jaxfault.data.split.suspects import find_frozen
from jaxfault.errors import InputError
from jaxfault.text import counted, some

MOST = 12  # pairs or runs that one finding names


class Audit(NamedTuple):
    groups: list[int]  # for each run; runs of one group must stay on one side
    stops: list[int]  # for each run, the end of the rows to use
    copies: dict[int, np.ndarray]  # for some runs, the rows that repeat earlier ones of their recording
    findings: list[Finding]


def audit(dataset: Dataset) -> Audit:
    # Links lead to the earliest run, so with training runs first, test data cannot change how they group.
    order = sorted(range(len(dataset.runs)), key=lambda i: dataset.runs[i].split == "test")
    runs = [dataset.runs[i] for i in order]
    hashes = [row_hashes(run.values) for run in dataset.runs]
    groups, links = _groups(runs, [hashes[i] for i in order], dataset.rules)
    stops, frozen = _frozen(dataset)
    copies: dict[int, np.ndarray] = {}
    for pieces in dataset.recordings() if dataset.rules > 1 else ():
        if (copied := copied_rows(np.concatenate([hashes[i] for i in pieces]))).any():
            copies |= zip(pieces, np.split(copied, np.cumsum([len(hashes[i]) for i in pieces])), strict=False)
    named = [
        f"{dataset.runs[i].name} ({counted(own.sum(), 'row')} from row {own.argmax()})"
        for i, own in copies.items()
        if own.any()
    ]
    frozen += [
        Finding(
            "shared-rows", f"Stretches that repeat earlier rows of their run are not used: {some(named)}."
        )
    ] * bool(named)
    return Audit([groups[i] for i in np.argsort(order)], stops, copies, _sharing(runs, links) + frozen)


def _groups(runs: Sequence[Run], hashes: Sequence[np.ndarray], rules: int) -> tuple[list[int], list[Link]]:
    """Each run's group within its side of any official split, and the links that nobody had declared."""
    from scipy.cluster.hierarchy import DisjointSet  # takes longer to import than all the rest

    together = DisjointSet(range(len(runs)))
    firsts: dict[tuple[str, str | None], int] = {}
    for i, run in enumerate(runs):
        if name := run.group or run.recording:
            together.merge(i, firsts.setdefault((name, run.split), i))
    declared = [together[i] for i in range(len(runs))]
    links: dict[tuple[int, int], Link] = {}

    def add(found: Iterable[Link]) -> list[int]:
        for link in found:
            if declared[link.first] != declared[link.second]:
                links.setdefault((link.first, link.second), link)
                if runs[link.first].split == runs[link.second].split:
                    together.merge(link.first, link.second)
        return [together[i] for i in range(len(runs))]

    by_rows = add(shared_rows(hashes, runs[0].values.shape[1]))
    return add(shared_noise(runs, by_rows, rules > 1)), list(links.values())


def _sharing(runs: Sequence[Run], links: Sequence[Link]) -> list[Finding]:
    findings = []
    for what in ("rows", "noise"):
        found = [link for link in links if link.what == what]
        if kept := [link for link in found if runs[link.first].split == runs[link.second].split]:
            message = f"Runs share {what}, and stay on one side of the split: {_pairs(runs, kept)}."
            findings.append(Finding(f"shared-{what}", message))
        if leaks := [link for link in found if runs[link.first].split != runs[link.second].split]:
            findings.append(_leak(f"share {what}: {_pairs(runs, leaks)}"))

    firsts: dict[str, Run] = {}
    pairs = [(firsts.setdefault(run.group, run), run) for run in runs if run.group]
    if parted := [f"{first.name} and {run.name}" for first, run in pairs if first.split != run.split]:
        findings.append(_leak(f"belong together: {some(parted, MOST)}"))
    if disputes := _disputes(runs, [link for link in links if link.what == "rows"]):
        message = f"The same rows have different labels in {some(disputes, MOST)}."
        findings.append(Finding("label-conflict", message))
    return findings


def _leak(how: str) -> Finding:
    return Finding(
        "leak",
        f"The official split leaks: runs on different sides {how}. "
        "It is kept, and may flatter the scores of their classes.",
    )


def check_runs(dataset: Dataset) -> None:
    """Hold a dataset that was built by hand to what the readers promise."""
    if not dataset.runs:
        raise InputError(f"{dataset.name} has no runs.")
    classes = len(dataset.classes)
    for run in dataset.runs:
        rows = len(run.labels)
        if not rows or run.values.shape != (rows, len(dataset.sensors)) or len(run.times) != rows:
            problem = (
                f"has values shaped {run.values.shape}, {rows} labels and {len(run.times)} times, "
                f"for {len(dataset.sensors)} sensors"
            )
        elif run.labels.dtype.kind not in "iu" or run.labels.min() < 0 or run.labels.max() >= classes:
            problem = f"has labels that are not positions among the {classes} classes"
        elif not all(np.isfinite(block).all() for block in blocks(run.values)):
            problem = "has readings that are NaN or infinite"
        else:
            continue
        raise InputError(f"Run {run.name!r} {problem}. Mend it, or build the dataset with from_arrays.")


def _pairs(runs: Sequence[Run], links: Sequence[Link]) -> str:
    named: dict[str, str] = {}
    for link in links:
        rows = f"from rows {link.first_row} and {link.second_row}"
        named.setdefault(
            _recordings(runs, link), f"{runs[link.first].name} and {runs[link.second].name} ({rows})"
        )
    return some(named.values(), MOST)


def _recordings(runs: Sequence[Run], link: Link) -> str:
    return " and ".join(runs[i].recording or runs[i].name for i in (link.first, link.second))


def _disputes(runs: Sequence[Run], links: Iterable[Link]) -> list[str]:
    disputes: Counter[str] = Counter()
    for link in links:
        first, second = runs[link.first], runs[link.second]
        rows = min(len(first.labels) - link.first_row, len(second.labels) - link.second_row)
        here, there = (
            slice(link.first_row, link.first_row + rows),
            slice(link.second_row, link.second_row + rows),
        )
        same = (first.values[here] == second.values[there]).all(axis=1)
        disputes[_recordings(runs, link)] += int((same & (first.labels[here] != second.labels[there])).sum())
    return [f"{pair} ({counted(rows, 'row')})" for pair, rows in disputes.items() if rows]


def _frozen(dataset: Dataset) -> tuple[list[int], list[Finding]]:
    stops, tails, others = [], [], []
    sensors: Counter[int] = Counter()
    lively = np.zeros(len(dataset.sensors), int)
    flat: Counter[int] = Counter()
    for run in dataset.runs:
        found = find_frozen(run.values)
        lively += found.lively
        flat.update(dict.fromkeys(found.flat, len(run.labels)))
        sensors.update(found.sensors)
        stops.append(len(run.labels))
        for start, stop in found.plant:
            if stop == len(run.labels) and dataset.frozen == "skip":
                stops[-1] = start + 1
                tails.append(f"{run.name} from row {start}")
            else:
                others.append(
                    f"{run.name} from row {start} to {'its end' if stop == len(run.labels) else stop - 1}"
                )
    sensors.update({sensor: rows for sensor, rows in flat.items() if 2 * lively[sensor] > len(stops)})
    findings = []
    if tails:
        rows = sum(len(run.labels) for run in dataset.runs) - sum(stops)
        message = (
            f"Most sensors are frozen to the end of {counted(len(tails), 'run')}, as after a trip: "
            f"{some(tails, MOST)}. These {rows:,} rows are not used, as a flat line is trivial to diagnose; "
            "--frozen keep uses them."
        )
        findings.append(Finding("frozen", message))
    if others:
        advice = " --frozen skip leaves out frozen tails." if dataset.frozen == "keep" else ""
        findings.append(Finding("frozen", f"Most sensors are frozen in {some(others, MOST)}.{advice}"))
    if sensors:
        names = some(
            f"{dataset.sensor_title(sensor)} ({counted(rows, 'row')})"
            for sensor, rows in sensors.most_common()
        )
        findings.append(
            Finding("stuck-sensor", f"Sensors are frozen or at a limit while the others move: {names}.")
        )
    return stops, findings

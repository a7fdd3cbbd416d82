"""Choosing faults, runs and sensors from a dataset."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jaxfault.data.dataset import Dataset, Finding, Run, stretches
from jaxfault.data.options import ReadOptions
from jaxfault.errors import InputError, unknown_name
from jaxfault.text import check_listed, class_key, counted, folded, listed, number_range


def chosen_faults(faults: str | Iterable[int | str], known: Sequence[str]) -> list[str]:
    """The names that a list such as "0-5,7" or "leak,fouling" stands for, in the order of `known`."""
    names = {class_key(name): name for name in known}
    chosen = set()
    for entry in faults.split(",") if isinstance(faults, str) else map(str, faults):
        numbers = () if class_key(entry) in names else number_range(entry)
        for name in map(str, numbers or [entry.strip()]):
            if class_key(name) not in names:
                raise unknown_name("fault", name, known)
            chosen.add(names[class_key(name)])
    return [name for name in known if name in chosen]


def select(dataset: Dataset, options: ReadOptions) -> Dataset:
    """Apply the options that mean the same for every source."""
    if options.faults is not None or options.runs is not None:
        dataset = _with_chosen_runs(dataset, options)
    kept = [i for i, name in enumerate(dataset.sensors) if folded(name) not in listed(options.ignore)]
    if not kept:
        raise InputError(f"{dataset.name}: --ignore leaves no sensor.")
    if len(kept) < len(dataset.sensors):
        dataset = replace(
            dataset,
            runs=tuple(replace(run, values=run.values.take(kept, axis=1)) for run in dataset.runs),
            sensors=tuple(dataset.sensors[i] for i in kept),
            descriptions=tuple(dataset.descriptions[i] for i in kept if dataset.descriptions),
            fill_limits=tuple(dataset.fill_limits[i] for i in kept if dataset.fill_limits),
        )
    check_listed(options.keep, dataset.sensors)
    keep = tuple(name for name in dataset.sensors if folded(name) in listed(options.keep))
    changes: dict[str, Any] = {
        "pre_onset": options.pre_onset,
        "frozen": options.frozen,
        "keep": keep,
        "untrained": options.untrained,
    }
    changes = {name: value for name, value in changes.items() if value}
    changes |= {"rules": options.rules} if options.rules < dataset.rules else {}
    return replace(dataset, **changes) if changes else dataset


def without_unused_classes(dataset: Dataset) -> Dataset:
    used = dataset.class_rows() > 0
    if used.all():
        return dataset
    position = (np.cumsum(used) - 1).astype(np.int32)
    return replace(
        dataset,
        runs=tuple(replace(run, labels=position[run.labels]) for run in dataset.runs),
        classes=tuple(name for name, use in zip(dataset.classes, used, strict=True) if use),
        normal=int(position[dataset.normal]) if dataset.normal is not None and used[dataset.normal] else None,
    )


def _with_chosen_runs(dataset: Dataset, options: ReadOptions) -> Dataset:
    """Normal operation always stays: it is what the chosen faults are told from."""
    names = dataset.classes if options.faults is None else chosen_faults(options.faults, dataset.classes)
    wanted = np.array([name in names or i == dataset.normal for i, name in enumerate(dataset.classes)])
    taken: Counter[object] = Counter()
    runs: list[Run] = []
    for pieces in dataset.recordings():
        present = np.flatnonzero(np.bincount(np.concatenate([dataset.runs[i].labels for i in pieces])))
        faults = [label for label in present if label != dataset.normal]
        if faults and not wanted[faults].any():
            continue
        kinds = [(label, dataset.runs[pieces[0]].split) for label in faults or present if wanted[label]]
        if options.runs is None or any(taken[kind] < options.runs for kind in kinds):
            taken.update(kinds)
            runs += [part for i in pieces for part in _wanted_parts(dataset.runs[i], wanted)]
    left = sum(len(run.labels) for run in dataset.runs) - sum(len(run.labels) for run in runs)
    finding = Finding(
        "dropped", f"Left out {counted(left, 'row')} of the faults and runs that were not chosen."
    )
    return without_unused_classes(
        replace(dataset, runs=tuple(runs), findings=dataset.findings + (finding,) * bool(left))
    )


def _wanted_parts(run: Run, wanted: np.ndarray) -> list[Run]:
    rows = wanted[run.labels]
    if rows.all():
        return [run]
    recording = run.recording or run.name
    return [
        Run(
            f"{run.name} (from row {a})",
            run.values[a:b],
            run.labels[a:b],
            run.times[a:b],
            run.group,
            run.split,
            recording,
        )
        for a, b in stretches(rows)
        if rows[a]
    ]

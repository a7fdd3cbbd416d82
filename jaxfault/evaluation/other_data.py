"""Other data as the test set of a trained model: with its sensors, its classes and its scaling."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Bool

from jaxfault.data import Dataset, Windows
from jaxfault.data.dataset import Finding, streaks
from jaxfault.data.options import read_options
from jaxfault.data.selection import select
from jaxfault.data.split.assign import history_lengths
from jaxfault.data.split.audit import audit, check_runs
from jaxfault.data.split.plan import content_digest
from jaxfault.data.split.sharing import row_hashes, rows_copied_from
from jaxfault.data.split.windows import scaled_series
from jaxfault.errors import InputError
from jaxfault.monitor.trained import intake_of, load_matching
from jaxfault.text import class_key, counted


class OtherData:
    """Read once for all the models of one split. `own` are the windows of any of them."""

    def __init__(
        self, source: Any, given: Mapping[str, Any], own: Windows, reading: Mapping[str, Any]
    ) -> None:
        found, places = load_matching(source, intake_of(own, reading), given)
        usual = {"pre_onset": own.dataset.pre_onset, "frozen": own.dataset.frozen}
        found = select(
            found, read_options(**usual | {k: given[k] for k in (*usual, "faults", "runs") if k in given})
        )
        check_runs(found)
        self.findings = list(found.findings)
        if any(kind == "no-labels" for kind, _ in found.findings):
            raise InputError(
                f"{found.name} has no labels to score against. Give --label-column or --events, or use "
                "`jaxfault export` and `jaxfault diagnose` for unlabelled data."
            )
        if tested := tuple(run for run in found.runs if run.split == "test"):
            self.findings.append(
                Finding("split", "The data has an official split, and its test side is used.")
            )
            found = replace(found, runs=tested)
        self.dataset = _in_terms_of(own, found, places)
        self.usable = self._usable(own)
        self.digest = content_digest(self.dataset)
        self.fingerprint = hashlib.sha256(self.digest.encode() + self.usable.tobytes()).hexdigest()

    def windows(self, own: Windows) -> Windows:
        """All of them are test windows, scaled as `own` are."""
        dataset, lengths = self.dataset, [len(run.labels) for run in self.dataset.runs]
        run = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
        row = np.arange(len(run)) - np.cumsum([0, *lengths])[run]
        ends = (streaks(self.usable) >= own.length) & (row >= own.length - 1)
        history = row < np.array(history_lengths(dataset))[run]
        if not (ends & ~history).any():
            raise InputError(
                f"{dataset.name} has no window of {own.length} rows to score. Its runs are too short, or "
                "training has seen them."
            )
        none = np.empty(0, np.int32)
        return replace(
            own,
            dataset=dataset,
            series=scaled_series(dataset, own.mean, own.scale),
            labels=np.concatenate([run.labels for run in dataset.runs]),
            run=run,
            times=np.concatenate([run.times for run in dataset.runs], dtype=float),
            train=none,
            validation=none,
            train_pre_onset=none,
            validation_pre_onset=none,
            test=np.flatnonzero(ends & ~history).astype(np.int32),
            test_pre_onset=np.flatnonzero(ends & history).astype(np.int32),
            findings=tuple(self.findings),
            fingerprint=self.fingerprint,
            digest=self.digest,
        )

    def _usable(self, own: Windows) -> Bool[np.ndarray, " row"]:
        """Not the frozen tail of a run, and no row that training or validation has seen."""
        used, runs = np.isfinite(own.scale), self.dataset.runs
        ends = np.concatenate([own.train, own.validation, own.train_pre_onset, own.validation_pre_onset])
        known = np.concatenate([row_hashes(run.values[:, used]) for run in own.dataset.runs])[
            own.covered(ends)
        ]
        seen = rows_copied_from(known, np.concatenate([row_hashes(run.values[:, used]) for run in runs]))
        if seen.any():
            message = f"Left out {counted(seen.sum(), 'row')} that training or validation has seen."
            self.findings.append(Finding("seen", message))
        stops = audit(self.dataset).stops
        return ~seen & np.concatenate(
            [np.arange(len(run.labels)) < stop for run, stop in zip(runs, stops, strict=True)]
        )


def _in_terms_of(own: Windows, found: Dataset, places: list[int]) -> Dataset:
    """With the model's sensors in their order, and the model's classes followed by any others."""
    trained, used = own.dataset, np.isfinite(own.scale)
    names = {class_key(name): name for name in trained.classes}
    keys = [class_key(name) for name in found.classes]
    if found.normal is not None and trained.normal is not None:
        keys[found.normal] = class_key(trained.classes[trained.normal])
    names |= {key: name for key, name in zip(keys, found.classes, strict=True) if key not in names}
    labels = np.array([list(names).index(key) for key in keys], np.int32)

    def readings(values: np.ndarray) -> np.ndarray:
        ordered = np.zeros((len(values), len(used)), values.dtype)  # a muted sensor need not be there
        ordered[:, used] = values[:, places]
        return ordered

    runs = tuple(replace(run, values=readings(run.values), labels=labels[run.labels]) for run in found.runs)
    kept = {name: getattr(trained, name) for name in ("sensors", "descriptions", "normal")}
    return replace(found, runs=runs, classes=tuple(names.values()), **kept)

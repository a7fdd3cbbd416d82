"""`fit_monitor`: a detector from normal data alone."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxfault.data import Dataset, load
from jaxfault.data.dataset import blocks, stretches
from jaxfault.data.sources import whereabouts
from jaxfault.data.split.assign import Span
from jaxfault.data.split.plan import muted_sensors
from jaxfault.data.split.suspects import find_frozen
from jaxfault.data.split.windows import scaling
from jaxfault.errors import InputError
from jaxfault.monitor.alarms import AlarmRule, check_budget, fit_alarm_rule, make_budget
from jaxfault.monitor.bundle import Bundle, Manifest, PcaSettings, bundle_destination, save_bundle
from jaxfault.monitor.detector import Batch, Piece, windows_at
from jaxfault.monitor.intake import make_intake
from jaxfault.monitor.pca import STATISTICS, fit_pca, moments
from jaxfault.progress import say
from jaxfault.text import check_size, counted

FOLDS = 5
MAX_VARIABLES = 5000
FEWEST_WINDOWS = 20
CEILING = 3  # times the most that normal data reached


def fit_monitor(
    data: Any,
    out: str | Path,
    *,
    lags: int = 0,
    components: int | None = None,
    false_alarms: float | None = None,
    textbook: float | None = None,
    replace: bool = False,
    progress: bool = True,
    **reading: Any,
) -> Bundle:
    """Fit PCA, or with `lags` dynamic PCA, on the normal rows of `data`, and write it as a bundle.

    Rows of an official test split are left alone. The alarm is fitted to a budget of `false_alarms` a day on
    held-out blocks of time, unless `textbook` gives the level, such as 0.99, of the textbook limits.
    `data` and the `reading` options are those of `load`.
    """
    _check_settings(lags, false_alarms, textbook)
    destination, dataset = bundle_destination(out, replace), load(data, **reading)
    findings = [finding for finding in dataset.findings if finding.kind != "no-labels"]
    spans = normal_spans(dataset, lags + 1)
    raw = [dataset.runs[run].values[start:stop] for run, start, stop in spans]
    rows = sum(map(len, raw))
    mean, scale = scaling(
        (block for own in raw for block in blocks(own)), muted_sensors(dataset, list(spans), findings)
    )
    scale *= np.sqrt(
        rows / max(rows - 1, 1)
    )  # so that the covariance is the correlation, as in the literature
    for finding in findings if progress else ():
        say(f"  {finding.kind}: {finding.message}")

    used = np.isfinite(scale)
    pieces = [
        ((own[:, used] - mean[None, used]) / scale[None, used], np.arange(lags, len(own))) for own in raw
    ]
    windows = _check_sizes(dataset.name, pieces, lags, components)
    folds = list(_folds(pieces, windows))
    sums = [sum(map(moments, _batches(fold, lags)), np.zeros(())) for fold in folds]
    whole = np.sum(sums, axis=0)
    pca = fit_pca(whole, components)
    kept = pca.loadings.shape[1]

    options = whereabouts(data, {name: value for name, value in reading.items() if name != "events"})[1]
    intake = make_intake(dataset, lags + 1, mean, scale, ((own, True) for own in raw), options)
    if textbook:
        rule, budget = AlarmRule(pca.textbook_limits(windows, textbook), 1, 1), None
        notes = [
            f"Textbook limits promise {1 - textbook:.2%} of normal rows over each, and often give far more."
        ]
    else:
        held_out = []
        for fold, own in zip(folds, sums, strict=True):
            others = fit_pca(whole - own, kept)
            held_out += [
                np.concatenate([others.judge(batch).statistics for batch in _batches([piece], lags)])
                for piece in fold
            ]
        budget, notes = make_budget(false_alarms, windows, intake.row_seconds)
        rule = fit_alarm_rule(held_out, budget.alarms)
        pca = pca._replace(ceilings=CEILING * np.concatenate(held_out).max(0))
    manifest = Manifest(PcaSettings(kept, lags), ("normal",), 0, STATISTICS, rule, budget, notes, intake)
    return save_bundle(destination, manifest, pca._asdict())


def unsettled(rows: int) -> int:
    """How many of the rows before a fault's onset set no limit, where they are a benchmark's history.

    Its runs start from a steady state. They are calmer than a plant is, and there are many of them.
    """
    return rows // 2


def normal_spans(dataset: Dataset, length: int) -> list[Span]:
    """The stretches of normal operation that hold a window, outside any official test split."""
    if dataset.normal is None:
        raise InputError(
            f"{dataset.name} has no row labelled 0 or 'normal'. Name that label with --normal-label."
        )
    spans = []
    for i, run in enumerate(dataset.runs):
        normal = (run.labels == dataset.normal) & (run.split != "test")
        if dataset.pre_onset == "history" and not normal.all():
            normal[: unsettled(int(normal.argmin()))] = False
        for start, stop in find_frozen(run.values).plant if normal.any() else ():
            normal[start:stop] = False  # a logger that repeats itself would pass for a very calm plant
        spans += [Span(i, a, b) for a, b in stretches(normal) if normal[a] and b - a >= length]
    if not spans:
        raise InputError(
            f"{dataset.name} has no {counted(length, 'row')} on end of normal operation, leaving aside "
            "test runs and rows in which most sensors stand still. Add normal data."
        )
    return spans


def _check_settings(lags: int, false_alarms: float | None, textbook: float | None) -> None:
    check_budget(false_alarms)
    if lags < 0:
        raise InputError(f"--lags is {lags}. Give 0 for PCA, or the rows of history for dynamic PCA.")
    if textbook is not None and (false_alarms is not None or not 0.5 <= textbook < 1):
        raise InputError(
            "--textbook takes a level from 0.5 to under 1, such as 0.99, in place of --false-alarms."
        )


def _check_sizes(name: str, pieces: list[Piece], lags: int, components: int | None) -> int:
    windows, variables = sum(len(ends) for _, ends in pieces), pieces[0][0].shape[1] * (lags + 1)
    check_size(
        name, variables, MAX_VARIABLES, "variables, with their lags", "Use fewer --lags, or --ignore sensors."
    )
    if windows < FEWEST_WINDOWS:
        raise InputError(
            f"{name} has only {counted(windows, 'normal row')} to fit on. It takes {FEWEST_WINDOWS} or more."
        )
    if components is not None and not 1 <= components <= (most := min(variables, windows // 2)):
        raise InputError(f"--components is {components}, but this data allows from 1 to {most:,}.")
    return windows


def _folds(pieces: list[Piece], windows: int) -> Iterator[list[Piece]]:
    """Blocks of time. Neighbouring rows are alike, so scattered ones would not really be held out."""
    firsts = np.cumsum([0] + [len(ends) for _, ends in pieces])
    for fold in range(FOLDS):
        start, stop = windows * fold // FOLDS, windows * (fold + 1) // FOLDS
        parts = [
            (rows, ends[max(start - first, 0) : max(stop - first, 0)])
            for (rows, ends), first in zip(pieces, firsts, strict=False)
        ]
        yield [part for part in parts if len(part[1])]


def _batches(pieces: list[Piece], lags: int) -> Iterator[Batch]:
    return (batch for rows, ends in pieces for batch in windows_at(rows, ends, lags + 1))

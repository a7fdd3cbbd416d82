"""`export_bundle`: from a sweep's folder to a bundle. Test data plays no part in it."""

import dataclasses
import math
from itertools import compress
from operator import itemgetter
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict
from scipy.special import softmax

from jaxfault.data import Windows
from jaxfault.data.split.sharing import row_hashes, shared_rows
from jaxfault.errors import InputError
from jaxfault.experiment.reopen import Reopened, reopen
from jaxfault.models import Model
from jaxfault.models.auto import blend
from jaxfault.monitor.alarms import AlarmRule, Statistics, check_budget, day_of, fit_alarm_rule, make_budget
from jaxfault.monitor.bundle import Bundle, Manifest, NetworkSettings, bundle_destination, save_bundle
from jaxfault.monitor.classifier import PROBE, PROFILES, WEIGHTS, Classifier
from jaxfault.monitor.detector import Piece, windows_at
from jaxfault.monitor.ensemble import Ensemble
from jaxfault.monitor.intake import Intake
from jaxfault.monitor.normal import normal_spans, unsettled
from jaxfault.monitor.novelty import fit_profiles
from jaxfault.monitor.trained import intake_of, load_matching, unbroken
from jaxfault.progress import progress_bar
from jaxfault.results.folder import ENSEMBLE, Seed, SweepFolder
from jaxfault.results.guessing import guessing_note
from jaxfault.stats import class_scores, confusion_matrix, selective_risk
from jaxfault.stats.calibration import mean_nll

AMPLE_ALARMS, BLOCKS = 200, 20  # normal data beyond what allows this many would only cost time
LEAST_CONFIDENCE = 0.5  # an answer that is more likely wrong than right always goes to a person


def export_bundle(
    folder: SweepFolder | str | Path,
    out: str | Path,
    model: str | Model | None = None,
    *,
    single: bool = False,
    false_alarms: float | None = None,
    max_error: float = 0.05,
    normal: Any = None,
    from_time: str | None = None,
    to_time: str | None = None,
    data: Any = None,
    replace: bool = False,
    progress: bool = True,
) -> Bundle:
    """Write a model's seeds as one ensemble, or the `single` seed that is best on validation.

    The alarm is fitted to a budget of `false_alarms` a day on the normal windows of validation, and on
    `normal`, more data that training has not seen, between any `from_time` and `to_time`.
    Answers go to review until at most `max_error`
    of the others are wrong on validation. `model` and `data` are those of `reopen`.
    """
    check_budget(false_alarms)
    if any((span := {"from_time": from_time, "to_time": to_time}).values()) and normal is None:
        raise InputError("--from and --to choose rows of --normal. The sweep's own data is used as it was.")
    if not 0 < max_error < 1:
        raise InputError(f"--max-error is {max_error}. Give a share between 0 and 1, such as 0.05.")
    destination, trained = bundle_destination(out, replace), reopen(folder, model, data)
    windows, dataset, record = trained.windows, trained.windows.dataset, trained.folder.manifest
    if record["protocol"]["split"] == "shuffled-windows":
        raise InputError(
            f"{trained.folder.path} was trained on shuffled windows, so it has no held-out data to set "
            "limits on. Train it with the default split."
        )
    settings, variables = _choose(trained, single, max_error)
    intake = intake_of(windows, record["data"]["reading"])
    series = np.delete(windows.series, settings.muted, 1) if settings.muted else windows.series
    profiles = fit_profiles(dataclasses.replace(windows, series=series))
    ensemble = Ensemble(trained.model, len(dataset.classes), settings.seeds, blend.held_out(variables))
    classifier = Classifier(ensemble, settings, profiles, dataset.normal)

    if dataset.normal is None:
        rule, budget = AlarmRule((), 1, 1), None
        notes = [
            "No class is normal operation, so there are no alarms. To have them, train with --normal-label."
        ]
    else:
        ends = windows.validation[windows.labels[windows.validation] == dataset.normal]
        history = [own[unsettled(len(own)) :] for own in unbroken(windows.validation_pre_onset, windows)]
        held_out = [(series, own) for own in (*unbroken(ends, windows), *history)]
        held_out += [] if normal is None else _more_normal(normal, span, intake, windows)
        held_out = _enough(held_out, AMPLE_ALARMS * day_of(intake.row_seconds)[0] / (false_alarms or 1))
        if not held_out:
            raise InputError(
                f"{dataset.name} has no normal window in validation. Give normal data with --normal."
            )
        budget, notes = make_budget(false_alarms, sum(len(own) for _, own in held_out), intake.row_seconds)
        hop = trained.model.recipe.hop
        statistics = _statistics(classifier, [(rows, own[::hop]) for rows, own in held_out], intake, progress)
        rule = fit_alarm_rule(statistics, budget.alarms).in_rows(hop)
    notes += guessing_note(trained.folder, [trained.model.name])
    notes += ["Trained with --quick, not by its full recipe."] * record["protocol"]["quick"]
    notes += ["LEAKY: validation continued the training runs, so limits may be too tight."] * windows.leaky

    arrays = {WEIGHTS + name: x for name, x in flatten_dict(blend.deployed(variables), sep="/").items()}
    arrays |= {PROFILES + name: x for name, x in profiles._asdict().items()}
    if trained.model.is_own:
        probe = np.random.default_rng(0).normal(size=(4, windows.length, series.shape[1])).astype(np.float32)
        arrays |= {f"{PROBE}windows": probe, f"{PROBE}logits": classifier.records(probe)["logits"]}
    manifest = Manifest(
        settings, dataset.classes, dataset.normal, classifier.statistic_names, rule, budget, notes, intake
    )
    return save_bundle(destination, manifest, arrays)


def _choose(trained: Reopened, single: bool, max_error: float) -> tuple[NetworkSettings, Any]:
    """The seeds to keep, their temperature and the threshold of review, all from saved validation logits."""
    folder, model, seeds = trained.folder, trained.model, trained.seeds
    labels = folder.truth(model.name).validation_labels

    def logits(seed: Seed) -> np.ndarray:
        return folder.predictions(model.name, seed, "validation")["logits"]

    def merit(seed: int) -> tuple[float, float]:
        f1 = class_scores(confusion_matrix(labels, logits(seed).argmax(1), logits(seed).shape[1])).macro_f1
        return f1 * (model.recipe.monitor == "macro_f1"), -mean_nll(labels, logits(seed))

    chosen: Seed = ENSEMBLE
    if single or len(seeds) == 1:
        seeds = [chosen := max(seeds, key=merit)]
    elif folder.result(model.name, ENSEMBLE)["seeds"] != seeds:
        raise InputError(f"The sweep of {model.name} in {folder.path} was stopped. Run it again, to its end.")
    temperature = folder.result(model.name, chosen)["metrics"]["temperature"]
    probabilities = softmax(logits(chosen).astype(float) / temperature, axis=1)
    curve = selective_risk(probabilities.argmax(1) == labels, probabilities.max(1))
    threshold = curve.threshold[curve.risk <= max_error].min(initial=1.0)
    # If no answer had to go, the least confidence that validation happened to show is no threshold.
    threshold = LEAST_CONFIDENCE if curve.risk[-1] <= max_error else max(threshold, LEAST_CONFIDENCE)
    muted = np.flatnonzero(np.isinf(trained.windows.scale)).tolist()
    settings = NetworkSettings(
        model.name, folder.manifest["models"][model.name], seeds, temperature, float(threshold), muted
    )
    return settings, jax.tree.map(itemgetter(np.searchsorted(trained.seeds, seeds)), trained.variables)


def _more_normal(source: Any, span: dict[str, Any], intake: Intake, windows: Windows) -> list[Piece]:
    dataset, places = load_matching(source, intake, span)
    used = np.isfinite(windows.scale)
    mean, scale = windows.mean[None, used], windows.scale[None, used]
    raw = [
        dataset.runs[run].values[start:stop, places]
        for run, start, stop in normal_spans(dataset, intake.window)
    ]
    known = [run.values if used.all() else run.values[:, used] for run in windows.dataset.runs]
    if any(
        link.first < len(known) <= link.second
        for link in shared_rows([*map(row_hashes, known + raw)], len(places))
    ):
        raise InputError(
            f"{dataset.name} repeats the sweep's own data. Give --normal data that it has not seen."
        )
    return [((own - mean) / scale, np.arange(intake.window - 1, len(own))) for own in raw]


def _enough(pieces: list[Piece], windows: float) -> list[Piece]:
    """About so many windows, in evenly spaced blocks, so that they are not all of one time."""
    block = math.ceil(windows / BLOCKS)
    parts = [(rows, ends[i : i + block]) for rows, ends in pieces for i in range(0, len(ends), block)]
    stride = int(sum(len(ends) for _, ends in pieces) // windows)
    firsts = np.cumsum([0] + [len(ends) for _, ends in parts])
    return list(compress(parts, firsts // block % stride == 0)) if stride > 1 else pieces


def _statistics(
    classifier: Classifier, pieces: list[Piece], intake: Intake, progress: bool
) -> list[Statistics]:
    found = []
    with progress_bar("Setting alarm limits", sum(len(ends) for _, ends in pieces), show=progress) as bar:
        for series, ends in pieces:
            parts = []
            for batch in windows_at(series, ends, intake.window):
                parts.append(classifier.judge(batch).statistics)
                bar.update(len(batch))
            found.append(np.concatenate(parts))
    return found

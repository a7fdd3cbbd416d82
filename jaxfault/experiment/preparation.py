"""All that can be decided, and refused, before a sweep touches its folder."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxfault.data import Dataset, Windows
from jaxfault.data.dataset import Finding
from jaxfault.data.sources import whereabouts
from jaxfault.data.split.assign import SIDES, TEST, Fold
from jaxfault.data.split.plan import plan_for
from jaxfault.data.split.survey import survey
from jaxfault.data.split.window_choice import WindowChoice, choose_window
from jaxfault.errors import InputError, unknown_name
from jaxfault.experiment.choices import choose_models, choose_seeds
from jaxfault.experiment.data import fingerprint_for, load_for, longest_window, windows_for
from jaxfault.experiment.reopen import check_same_code
from jaxfault.experiment.sizing import sized
from jaxfault.experiment.study import Study
from jaxfault.experiment.tuning.space import Range, plan_searches
from jaxfault.models import Model
from jaxfault.models.model import WINDOW_SETTINGS
from jaxfault.models.own import users_mistake
from jaxfault.results.folder import SweepFolder, path_name
from jaxfault.results.manifest import Manifest
from jaxfault.text import some
from jaxfault.training.fitting import fitted_constants
from jaxfault.training.forward import Variables, check_network
from jaxfault.training.optimizers import make_plan
from jaxfault.training.program import Programs

MOST_FOLDS = 200


@dataclass
class Shared:
    """What the folds of one study have in common."""

    dataset: Dataset
    programs: Programs
    window_choice: WindowChoice | None = None
    search_programs: dict[str, Programs] = field(default_factory=dict)


class Preparation:
    """The configurations that can run on one split, each with its windows, and why the others cannot.

    With folds, `folder` is one fold's and `root` is the study's.
    """

    def __init__(
        self, study: Study, tell: Callable[[str], None] | None, fold: int = 0, shared: Shared | None = None
    ) -> None:
        _check_folds(study)
        self.study, self.tell, self.seeds = study, tell, choose_seeds(study.seeds)
        chosen = choose_models(study.models, study.settings, study.quick, study.grid)
        self.searches = plan_searches(study, chosen)
        self.root = _folder(study)
        self.folder = self.root.fold(fold) if study.folds and study.fold is None else self.root
        self.protocol: dict[str, Any] = {
            "quick": study.quick,
            "split": study.split,
            "folds": study.folds,
            "evaluation": None,
        }
        self.protocol["fold"] = study.fold if self.folder is self.root else fold
        # Each fold's search has its own winner, and tracing what they differ in saves compiling for each.
        varying = [*study.grid, *(k for own in self.searches.values() for k in own.space if study.folds)]
        self.shared = shared or Shared(load_for(self.root, study.data, study.reading), Programs(varying))
        self.dataset = self.shared.dataset
        self.chosen = list(map(self._sized, chosen))
        self.longest = max([longest_window(self.root), *self._window_lengths()])
        self.reference = study.reference and self._reference(study.reference)

        self.failures: dict[str, Exception] = {}
        self._windows: dict[tuple, Windows] = {}
        self._fitted: dict[str, Variables] = {}
        self._code: dict[str, dict[str, str]] = {}
        for model in self.chosen:
            with self.contained(model):
                self._prepare(model)
        if not self.models:
            raise next(iter(self.failures.values()))
        self._of_all_folds = self._survey_folds() if self.folder is not self.root and not fold else []
        self.fingerprint = fingerprint_for(
            self.folder, study.data, study.reading, self.windows(self.models[0])
        )
        self.folder.check_agrees(self.manifest())
        for model in filter(lambda model: model.is_own and self.folder.seeds(model.name), self.models):
            trained = model.with_settings(**self.folder.manifest["models"][model.name].get("tuned", {}))
            check_same_code(self.folder, trained, self.windows(trained))

    def folds(self) -> Iterator["Preparation"]:
        """This first fold, and then each of the others, with one fold's windows in memory at a time."""
        sweep = self
        for fold in range(self.study.folds or 1):
            sweep = Preparation(self.study, self.tell, fold, self.shared) if fold else sweep
            yield sweep
            sweep._windows.clear()

    @property
    def models(self) -> list[Model]:
        return [model for model in self.chosen if model.name not in self.failures]

    def windows(self, model: Model) -> Windows:
        if (key := tuple(model.settings[name] for name in WINDOW_SETTINGS)) not in self._windows:
            self._windows[key] = windows_for(self.dataset, model.settings, self.protocol, self.longest)
        return self._windows[key]

    def fitted(self, model: Model) -> Variables:
        """Configurations share their constants unless they differ in what `fit` can see."""
        seen = (*WINDOW_SETTINGS, "front_end", "knee")
        own = (model.network, model.options) if hasattr(model.network, "fit") else None
        if (key := repr((own, *(model.settings[name] for name in seen)))) not in self._fitted:
            self._fitted[key] = fitted_constants(model, self.windows(model))
        return self._fitted[key]

    def manifest(self) -> Manifest:
        def identity(model: Model) -> dict[str, Any]:
            search = self.searches.get(model.name)
            record = {"origin": model.origin, "search": search and search.identity()}
            return model.identity() | record | self._code.get(model.name, {})

        models = {model.name: identity(model) for model in self.models}
        return {"data": self._data_record(), "protocol": self.protocol, "models": models}

    def missing_seeds(self, model: Model) -> list[int]:
        return sorted(set(self.seeds) - set(self.folder.seeds(model.name)))

    @contextmanager
    def contained(self, model: Model) -> Iterator[None]:
        """Keep one configuration's failure from the others."""
        try:
            yield
        except Exception as error:
            reason = failure_of(error)
            failure = InputError(
                reason if reason.startswith(model.name) else f"{model.name} failed. {reason}"
            )
            failure.__cause__ = error
            self.failures[model.name] = failure
            if self.tell and self.models and len(self._windows):
                self.tell(f"{failure} The sweep goes on without it.")

    def _data_record(self) -> dict[str, Any]:
        windows, dataset = (
            max(self._windows.values(), key=lambda own: (own.length, len(own.train))),
            self.dataset,
        )
        source, reading = whereabouts(self.study.data, self.study.reading)
        return {
            "name": dataset.name,
            "source": source,
            "reading": reading,
            "windows": {"length": windows.length} | {side: len(getattr(windows, side)) for side in SIDES},
            "longest_window": self.longest,
            "fingerprint": self.fingerprint,
            "digest": windows.digest,
            "sensors": dataset.sensors,
            "descriptions": dataset.descriptions,
            "classes": dataset.classes,
            "normal": dataset.normal,
            "time_unit": dataset.time_unit,
            "findings": [finding._asdict() for finding in (*windows.findings, *self._of_all_folds)],
        }

    def introduction(self) -> str:
        data, fold = self._data_record(), self.protocol["fold"]
        counts, part = (
            data["windows"],
            "" if fold is None else f", fold {fold} (of 0 to {self.protocol['folds'] - 1})",
        )
        # What reading found is the same in every fold, so it is said once.
        known = self.dataset.findings if fold and self.folder is not self.root else ()
        findings = [own for own in data["findings"] if tuple(own.values()) not in known]
        return "\n".join(
            [
                f"{data['name']}{part}: {len(data['sensors'])} sensors, {len(data['classes'])} classes; "
                f"{counts['train']:,} training, {counts['validation']:,} validation and "
                f"{counts['test']:,} test windows of {counts['length']} rows",
                *(f"  {finding['kind']}: {finding['message']}" for finding in findings),
                f"Results go to {self.folder.path}, from {jax.device_count()} x "
                f"{jax.devices()[0].device_kind}",
            ]
        )

    def _window_lengths(self) -> list[int]:
        """All models share one split. A window that no run holds fails alone, and has no say in it."""
        lengths = [model.recipe.window for model in self.chosen]
        for own in (search.space.get("window", []) for search in self.searches.values()):
            lengths += own.spaced() if isinstance(own, Range) else own
        longest_run = max(len(run.labels) for run in self.dataset.runs)
        return [length for length in lengths if length <= longest_run]

    def _survey_folds(self) -> list[Finding]:
        """Refuse now what a later fold would, and find the classes that not every fold tests."""
        folds, shortest, tests = self.protocol["folds"], min(m.recipe.window for m in self.models), []
        for fold in range(folds):
            plan = plan_for(self.dataset, self.study.split, self.longest, Fold(fold, folds))
            if (found := survey(self.dataset, plan, shortest)).obstacle:
                raise InputError(f"Fold {fold} cannot be used, so try fewer folds. {found.obstacle}")
            tests.append(found.counts[TEST] > 0)
        counts = zip(self.dataset.classes, np.sum(tests, axis=0), strict=True)
        scarce = [f"{name} ({count})" for name, count in counts if count < folds]
        message = f"Too few runs to be tested in all {folds} folds, so each fold's means cover other classes"
        return [Finding("folds", f"{message}: {some(scarce, 25)}.")] * bool(scarce)

    def _sized(self, model: Model) -> Model:
        def choose() -> WindowChoice:
            if (choice := self.shared.window_choice) is None:
                choice = self.shared.window_choice = choose_window(self.dataset, self.study.split)
                if self.tell:
                    self.tell(
                        f"{model.name} chose windows of {choice.rows:,} rows, since {choice.reason}. "
                        "--window changes that."
                    )
            return choice

        stored = self.root.stored_manifest["models"].get(model.name, {}) if self.root.exists() else {}
        return sized(model, stored, choose)

    def _reference(self, asked: str) -> str:
        """One of this sweep's models, or of those that its folder holds already."""
        held = self.root.models if self.root.exists() else []
        names = {name.casefold(): name for name in (*held, *(model.name for model in self.chosen))}
        if asked.casefold() not in names:
            raise unknown_name("reference", asked, names.values())
        return names[asked.casefold()]

    def _prepare(self, model: Model) -> None:
        length = model.recipe.window
        self.windows(model)
        if not model.is_flax:
            if model.is_own:
                classic = model.build(len(self.dataset.classes))
                self._code[model.name] = {"code": classic.signature(length, len(self.dataset.sensors))}
            return
        make_plan(model.recipe, len(self.windows(model).train))
        if not model.weights_from and self.missing_seeds(model):
            self.fitted(model)
        if model.is_own:
            check_network(model, len(self.dataset.sensors), len(self.dataset.classes))


def failure_of(error: Exception) -> str:
    """Why one configuration failed. A full disk, or a lost host, fails them all, so that is raised again."""
    if isinstance(error, OSError) or jax.process_count() > 1:
        raise error
    return str(error) if isinstance(error, InputError) else f"{users_mistake(error)}."


def _check_folds(study: Study) -> None:
    if study.folds is not None and not (isinstance(study.folds, int) and 2 <= study.folds <= MOST_FOLDS):
        raise InputError(f"--folds takes a whole number from 2 to {MOST_FOLDS}, not {study.folds}.")
    if study.fold is not None and study.fold not in range(study.folds or 0):
        raise InputError(f"fold {study.fold} needs a number of folds above it, since folds count from 0.")


def _folder(study: Study) -> SweepFolder:
    data = study.data
    name = (
        data
        if isinstance(data, str | os.PathLike)
        else data.name
        if isinstance(data, Dataset)
        else "DataFrame"
    )
    default = path_name(Path(name).expanduser().resolve().stem) + f"-{study.folds}-folds" * bool(study.folds)
    default += "-tuned" * study.is_tuned + "-quick" * study.quick
    return SweepFolder(study.out or Path("runs") / default)

"""All that can be decided, and refused, before a sweep touches its folder."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax

from jaxfault.data import Dataset, Windows, make_windows
from jaxfault.data.sources import whereabouts
from jaxfault.data.split.assign import SIDES
from jaxfault.errors import InputError, unknown_name
from jaxfault.experiment.choices import choose_models, choose_seeds
from jaxfault.experiment.data import fingerprint_for, load_for, longest_window
from jaxfault.experiment.reopen import check_same_code
from jaxfault.experiment.study import Study
from jaxfault.models import Model
from jaxfault.models.own import users_mistake
from jaxfault.results.folder import SweepFolder, path_name
from jaxfault.training.fitting import fitted_constants
from jaxfault.training.forward import Variables, check_network
from jaxfault.training.optimizers import make_plan


class Preparation:
    """A study's configurations that can run, each with its windows, and why the others cannot."""

    def __init__(self, study: Study, tell: Callable[[str], None] | None) -> None:
        self.study, self.tell, self.seeds = study, tell, choose_seeds(study.seeds)
        chosen = choose_models(study.models, study.settings, study.quick, study.grid)
        self.folder = _folder(study)
        self.dataset = load_for(self.folder, study.data, study.reading)
        self.chosen = [self._in_its_first_precision(model) for model in chosen]
        # All models share one split. A window that no run holds fails alone, and has no say in it.
        fitting = (
            m.recipe.window
            for m in chosen
            if any(m.recipe.window <= len(run.labels) for run in self.dataset.runs)
        )
        self.longest = max([longest_window(self.folder), *fitting])
        self.reference = study.reference and self._reference(study.reference)
        self.protocol = {"quick": study.quick, "split": study.split}

        self.failures: dict[str, Exception] = {}
        self._windows: dict[int, Windows] = {}
        self._fitted: dict[str, Variables] = {}
        self._code: dict[str, dict[str, str]] = {}
        for model in self.chosen:
            with self.contained(model):
                self._prepare(model)
        if not self.models:
            raise next(iter(self.failures.values()))
        self.fingerprint = fingerprint_for(
            self.folder, study.data, study.reading, self.windows(self.models[0])
        )
        self.folder.check_agrees(self.data_record(), self.protocol, self.identities())
        for model in self.models:
            check_same_code(self.folder, model, self.windows(model))

    @property
    def models(self) -> list[Model]:
        return [model for model in self.chosen if model.name not in self.failures]

    def windows(self, model: Model) -> Windows:
        return self._windows[model.recipe.window]

    def fitted(self, model: Model) -> Variables:
        if model.name not in self._fitted:
            self._fitted[model.name] = fitted_constants(model, self.windows(model))
        return self._fitted[model.name]

    def identities(self) -> dict[str, Any]:
        return {
            model.name: model.identity() | {"origin": model.origin} | self._code.get(model.name, {})
            for model in self.models
        }

    def missing_seeds(self, model: Model) -> list[int]:
        return sorted(set(self.seeds) - set(self.folder.seeds(model.name)))

    @contextmanager
    def contained(self, model: Model) -> Iterator[None]:
        """Keep one configuration's failure from the others. A full disk, or a lost host, fails them all."""
        try:
            yield
        except Exception as error:
            if isinstance(error, OSError) or jax.process_count() > 1:
                raise
            reason = str(error) if isinstance(error, InputError) else f"{users_mistake(error)}."
            failure = InputError(
                reason if reason.startswith(model.name) else f"{model.name} failed. {reason}"
            )
            failure.__cause__ = error
            self.failures[model.name] = failure
            if self.tell and self.models and len(self._windows):
                self.tell(f"{failure} The sweep goes on without it.")

    def data_record(self) -> dict[str, Any]:
        windows, dataset = self._windows[max(self._windows)], self.dataset
        source, reading = whereabouts(self.study.data, self.study.reading)
        return {
            "name": dataset.name,
            "source": source,
            "reading": reading,
            "windows": {"length": windows.length} | {side: len(getattr(windows, side)) for side in SIDES},
            "longest_window": self.longest,
            "fingerprint": self.fingerprint,
            "sensors": dataset.sensors,
            "descriptions": dataset.descriptions,
            "classes": dataset.classes,
            "normal": dataset.normal,
            "time_unit": dataset.time_unit,
            "findings": [finding._asdict() for finding in windows.findings],
        }

    def introduction(self) -> str:
        data = self.data_record()
        counts = data["windows"]
        return "\n".join(
            [
                f"{data['name']}: {len(data['sensors'])} sensors, {len(data['classes'])} classes; "
                f"{counts['train']:,} training, {counts['validation']:,} validation and "
                f"{counts['test']:,} test windows of {counts['length']} rows",
                *(f"  {finding['kind']}: {finding['message']}" for finding in data["findings"]),
                f"Results go to {self.folder.path}, from {jax.device_count()} x "
                f"{jax.devices()[0].device_kind}",
            ]
        )

    def _in_its_first_precision(self, model: Model) -> Model:
        """A model that the folder holds in float32 stays so, even if it now trains in `auto` by default."""
        stored = self.folder.manifest["models"].get(model.name, {}) if self.folder.exists() else {}
        if (model.recipe.precision, stored.get("precision")) == ("auto", "float32"):
            return model.with_settings(precision="float32")
        return model

    def _reference(self, asked: str) -> str:
        """One of this sweep's models, or of those that its folder holds already."""
        held = self.folder.models if self.folder.exists() else []
        names = {name.casefold(): name for name in (*held, *(model.name for model in self.chosen))}
        if asked.casefold() not in names:
            raise unknown_name("reference", asked, names.values())
        return names[asked.casefold()]

    def _prepare(self, model: Model) -> None:
        length = model.recipe.window
        if length not in self._windows:
            self._windows[length] = make_windows(
                self.dataset, length, split=self.study.split, longest=self.longest
            )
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


def _folder(study: Study) -> SweepFolder:
    data = study.data
    name = (
        data
        if isinstance(data, str | os.PathLike)
        else data.name
        if isinstance(data, Dataset)
        else "DataFrame"
    )
    default = path_name(Path(name).expanduser().resolve().stem) + "-quick" * study.quick
    return SweepFolder(study.out or Path("runs") / default)

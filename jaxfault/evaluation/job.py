"""`evaluate`: from a sweep's folder to another folder of the same form."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from jaxfault.data import Windows
from jaxfault.data.sources import whereabouts
from jaxfault.errors import InputError
from jaxfault.evaluation.damage import USUAL_LEVELS, damage_levels
from jaxfault.evaluation.other_data import OtherData
from jaxfault.evaluation.scoring import ModelEvaluation
from jaxfault.experiment.choices import as_choices
from jaxfault.experiment.data import longest_window, reload_windows, windows_for
from jaxfault.experiment.reopen import stored_model
from jaxfault.experiment.sweep import manifest_of_folds
from jaxfault.models import Model
from jaxfault.progress import say
from jaxfault.results.folder import SweepFolder, path_name
from jaxfault.results.manifest import Manifest
from jaxfault.text import some


class Evaluation:
    """The arguments are those of `jaxfault.evaluate`."""

    def __init__(
        self,
        source: SweepFolder,
        data: Any,
        reading: Mapping[str, Any],
        models: str | Model | Iterable[str | Model] | None,
        damage: Mapping[str, Sequence[float] | None] | None,
        trained_on: Any,
        show: bool,
    ) -> None:
        self.source, self.data, self.trained_on, self.show = source, data, trained_on, show
        self.reading = {name: value for name, value in reading.items() if value not in (None, ())}
        if data is None and self.reading:
            raise InputError(
                f"The reading option {some(self.reading)} needs other data. Give it with --data."
            )
        if source.manifest["protocol"]["evaluation"]:
            source.check_holds_models()
        self.levels = damage_levels(
            dict.fromkeys(USUAL_LEVELS if data is None else ()) if damage is None else damage
        )
        self.asked: list[Any] | None = None if models is None else as_choices(models)

    def write(self, out: str | Path | None) -> SweepFolder:
        root = SweepFolder(out or self._default_out())
        if self.source.path.resolve() == root.path.resolve():
            raise InputError(f"{root.path} holds the trained models. Give another folder with --out.")
        with ExitStack() as held:
            for number, (fold, source) in enumerate(self.source.parts().items()):
                models = self._models(source, tell=not number)
                windows = self._windows(source, models)
                own, test = next(windows)
                manifest = self._manifest(source, models, own, test)
                if self.show and not number:
                    lines = [
                        f"  {x['kind']}: {x['message']}"
                        for x in manifest["data"]["findings"]
                        if test is not own
                    ]
                    say(
                        "\n".join(
                            [
                                f"{test.dataset.name}: {len(test.test):,} test windows",
                                *lines,
                                f"Results go to {root.path}",
                            ]
                        )
                    )
                if fold is not None and not number:
                    held.enter_context(root.writing(manifest_of_folds(manifest)))
                part = root if fold is None else root.fold(fold)
                with part.writing(manifest):
                    for place, model in enumerate(models):
                        own, test = next(windows) if place else (own, test)
                        ModelEvaluation(source, part, model, own, test).run(self.levels, self.show)
                        part.write_tables()
            root.write_tables()
        return root

    def _default_out(self) -> Path:
        is_named = isinstance(self.data, str | os.PathLike)
        name = (
            "damaged"
            if self.data is None
            else f"on-{Path(self.data).resolve().stem if is_named else 'other-data'}"
        )
        return Path(f"{self.source.path.resolve()}-{path_name(name)}")

    def _models(self, source: SweepFolder, tell: bool) -> list[Model]:
        """Those asked for, or all whose code is at hand."""
        models = [stored_model(source, model) for model in self.asked or ()]
        reasons = []
        for name in source.models if self.asked is None else ():
            try:
                models.append(stored_model(source, name))
            except InputError as error:
                reasons.append(str(error))
        if not (models := [model for model in models if source.good_seeds(model.name)]):
            raise InputError(
                " ".join(reasons)
                or f"{source.path} has no finished seed to evaluate. Run its sweep to the end."
            )
        for reason in reasons if self.show and tell else ():
            say(f"Left out: {reason}")
        return models

    def _windows(self, source: SweepFolder, models: list[Model]) -> Iterator[tuple[Windows, Windows]]:
        """For each model, those that it was trained with, and those to score it on."""
        manifest = source.manifest
        dataset = reload_windows(source, models[0].name, self.trained_on, "--trained-on").dataset
        whole = {"train_runs": 0, "rare_share": 1}
        shortest = min((model.settings | whole for model in models), key=lambda own: own["window"])
        split = manifest["protocol"], longest_window(source)
        if self.data is not None:
            other = OtherData(
                self.data, self.reading, windows_for(dataset, shortest, *split), manifest["data"]["reading"]
            )
        for model in models:
            own = windows_for(dataset, model.settings, *split)
            yield own, own if self.data is None else other.windows(own)

    def _manifest(self, source: SweepFolder, models: list[Model], own: Windows, test: Windows) -> Manifest:
        manifest = source.stored_manifest
        data = manifest["data"] | {"trained_on": manifest["data"]["name"]}
        if test is not own:
            unseen = [
                test.dataset.classes[label]
                for label in np.setdiff1d(test.labels[test.test], own.labels[own.train])
            ]
            if len(unseen) == len(np.unique(test.labels[test.test])):
                raise InputError(
                    f"{test.dataset.name} has only classes that were never trained: {some(unseen)}. "
                    "Add some runs "
                    f"of {some(own.dataset.classes)} to compare them with, "
                    "or rename its labels with --merge-labels."
                )
            message = f"Never trained, so scored as unseen classes and not in macro-F1: {some(unseen)}."
            findings = [finding._asdict() for finding in test.findings]
            place, reading = whereabouts(self.data, self.reading)
            data |= {
                "name": test.dataset.name,
                "source": place,
                "reading": reading,
                "windows": data["windows"] | {"length": test.length, "test": len(test.test)},
                "fingerprint": test.fingerprint,
                "digest": test.digest,
                "time_unit": test.dataset.time_unit,
                "findings": findings + [{"kind": "unseen", "message": message}] * bool(unseen),
            }
        evaluation = {"of": manifest["data"]["fingerprint"][:16], "damage": self.levels}
        names = [model.name for model in models]
        return {
            "data": data,
            "protocol": manifest["protocol"] | {"evaluation": evaluation},
            "models": {name: manifest["models"][name] for name in names},
            "reference": manifest.get("reference") if manifest.get("reference") in names else None,
        }

"""The sweep folder. docs/results.md lists its files."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout

from jaxfault.data import Dataset
from jaxfault.errors import InputError, unknown_name
from jaxfault.files import DRAFT_PREFIX, naming_failures, remove, write_text
from jaxfault.results.files import (
    read_array,
    read_arrays,
    read_json,
    write_arrays,
    write_csv,
    write_json,
)
from jaxfault.results.manifest import Manifest, disagreements, extended, migrated
from jaxfault.results.predictions import Truth
from jaxfault.results.readings import dataset_arrays, dataset_of
from jaxfault.results.scores import rescored, validation_scores
from jaxfault.results.study_file import study_text
from jaxfault.results.unfinished import Draft, GroupFolder

FORMAT = 2
MOST_SEEDS, MOST_MODELS = 1024, 200
ENSEMBLE = "ensemble"
COUNTS = ("params", "steps", "best_step", "size_bytes")  # which not every model has
OUTCOME = ("status", "steps", "validation_macro_f1", "validation_loss", "best")  # of a trial
Seed = int | str  # a seed's number, or ENSEMBLE


class SweepFolder:
    """The results of a sweep: tables, and each seed's predictions and weights."""

    def __init__(self, path: "SweepFolder | str | Path") -> None:
        self.path: Path = path.path if isinstance(path, SweepFolder) else Path(path).expanduser()

    def __repr__(self) -> str:
        return f"SweepFolder({str(self.path)!r})"

    def exists(self) -> bool:
        """Whether a sweep has begun in it."""
        return (self.path / "sweep.json").is_file()

    @property
    def manifest(self) -> Manifest:
        """The `data`, the `protocol`, and the settings that the `models` were trained with."""
        manifest = self.stored_manifest
        return manifest | {
            "models": {name: own | own.get("tuned", {}) for name, own in manifest["models"].items()}
        }

    @property
    def stored_manifest(self) -> Manifest:
        """With the settings that were asked for. Those that a search chose stand apart, as `tuned`."""
        manifest = read_json(self.path / "sweep.json") if self.exists() else None
        if not isinstance(manifest, dict) or not isinstance(manifest.get("format"), int):
            raise InputError(f"{self.path} is not a sweep folder: it has no sweep.json of jaxfault's.")
        if manifest["format"] > FORMAT:
            raise InputError(
                f"{self.path} has format {manifest['format']}, newer than {FORMAT}. Upgrade jaxfault."
            )
        return migrated(manifest)

    @property
    def has_folds(self) -> bool:
        protocol = self.manifest["protocol"]
        return bool(protocol["folds"]) and protocol["fold"] is None

    def fold(self, number: int) -> "SweepFolder":
        """One fold of a cross-validation, which is a sweep folder of its own."""
        return SweepFolder(self.path / f"fold-{number}")

    def parts(self) -> dict[int | None, "SweepFolder"]:
        """The folders that hold the seeds: the folds that have begun, by number, or else this one."""
        if not self.has_folds:
            return {None: self}
        folds = range(self.manifest["protocol"]["folds"])
        return {number: self.fold(number) for number in folds if self.fold(number).exists()}

    def check_holds_models(self) -> None:
        """Refuse a folder whose trained models are somewhere else."""
        if self.manifest["protocol"]["evaluation"]:
            raise InputError(
                f"{self.path} holds an evaluation. Give the folder that the models were trained in."
            )
        if self.has_folds:
            raise InputError(
                f"{self.path} holds a cross-validation, with other models in each fold. Give one fold, such "
                f"as {self.fold(0).path}, or train without --folds."
            )

    @property
    def models(self) -> list[str]:
        return list(self.manifest["models"])

    def find_model(self, name: str | None) -> str:
        """The folder's spelling of a model's name. None stands for the only model."""
        models = self.models
        if name is None and len(models) != 1:
            raise InputError(
                f"{self.path} holds several models. Choose one with --model: {', '.join(models)}."
            )
        for model in models:
            if name is None or model.casefold() == name.strip().casefold():
                return model
        raise unknown_name(f"model in {self.path}:", str(name), models)

    @property
    def metrics(self) -> pd.DataFrame:
        """A row for each model and seed, and for each fold if there are folds, on the test split."""
        return self._table("metrics").assign(
            fingerprint=f"sha256:{self.manifest['data']['fingerprint'][:16]}"
        )

    @property
    def ensembles(self) -> pd.DataFrame:
        """A row for each model: its finished seeds as one deep ensemble."""
        return self._table("metrics", ensembles=True).drop(columns="seed")

    @property
    def classes(self) -> pd.DataFrame:
        """A row for each model, seed and class."""
        return self._table("classes")

    @property
    def history(self) -> pd.DataFrame:
        """A row for each model, seed and validation check."""
        return self._table("history")

    @property
    def robustness(self) -> pd.DataFrame:
        """A row for each model, seed, kind of damage and level, in a folder that `evaluate` wrote."""
        return self._table("robustness")

    @property
    def trials(self) -> pd.DataFrame:
        """A row for each trial of `tune`, with validation scores alone."""
        rows = [
            {"model": model, "fold": fold, "trial": number} | trial["settings"] | trial["outcome"]
            for fold, part in self.parts().items()
            for model in part.models
            for number, trial in enumerate(part.searched(model))
        ]
        table = pd.DataFrame(rows, columns=None if rows else ["model", "fold", "trial", *OUTCOME])
        table = table[[*table.columns.drop(list(OUTCOME)), *OUTCOME]]
        return table if self.has_folds else table.drop(columns="fold")

    def searched(self, model: str) -> list[dict[str, Any]]:
        """The trials of a finished search, each with its `settings`, `outcome` and validation `curve`."""
        file = self._model(model) / "trials.json"
        return read_json(file) if file.is_file() else []

    def seeds(self, model: str) -> list[int]:
        """The seeds that have ended, well or not."""
        numbers = (path.name.removeprefix("seed-") for path in self._model(model).glob("seed-*"))
        return sorted(int(number) for number in numbers if number.isdecimal())  # not a user's "seed-3.old"

    def good_seeds(self, model: str) -> list[int]:
        return [seed for seed in self.seeds(model) if self.result(model, seed)["metrics"]["status"] == "ok"]

    def has(self, model: str, seed: Seed) -> bool:
        return (self._seed(model, seed) / "result.json").is_file()

    def result(self, model: str, seed: Seed) -> dict[str, Any]:
        result = read_json(self._existing(model, seed) / "result.json")
        return rescored(result) if any(row["support"] == 0 for row in result.get("classes", ())) else result

    def predictions(self, model: str, seed: Seed, split: str = "test") -> np.ndarray:
        """A record for each window, with its `logits` before temperature scaling, mapped from disk."""
        return read_array(self._existing(model, seed) / f"{split}.npy")

    def weights(self, model: str, seed: int) -> dict[str, np.ndarray]:
        """The kept variables, by paths such as `params/KAN_0/spline`."""
        advice = "Delete its folder, and the sweep trains that seed again."
        return read_arrays(self._existing(model, seed) / "weights.npz", advice)

    def has_windows(self, model: str) -> bool:
        return (self._model(model) / "windows.npz").is_file()

    def truth(self, model: str) -> Truth:
        arrays = self._windows(model)
        return Truth(**{name: arrays[name] for name in Truth._fields})

    def scaling(self, model: str) -> tuple[np.ndarray, np.ndarray]:
        """The mean and scale of each sensor, from training rows."""
        arrays = self._windows(model)
        return arrays["mean"], arrays["scale"]

    def keeps_readings(self) -> bool:
        return self._readings().is_file()

    def readings(self) -> Dataset:
        """The simulated data that the sweep was trained on."""
        return dataset_of(read_arrays(self._readings(), "Delete it, and it is simulated again."))

    def explanation_folder(self, model: str | None = None) -> Path:
        """Where a model's explanations go, or those that span models."""
        return self.path / "explain" / (path_name(model) if model else "")

    # Writing

    def check_agrees(self, asked: Manifest) -> None:
        """Refuse a folder that is not a sweep's, or was made with other data or settings."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Give a folder for the results.")
        if not self.exists():
            if any(not path.name.startswith(".") for path in self.path.glob("*")):
                raise InputError(
                    f"{self.path} holds files that are not a sweep's. Give a new or empty folder."
                )
            return
        if differences := disagreements(self.stored_manifest, asked):
            raise InputError(
                f"{self.path} was made with {'; '.join(differences)}. "
                "Repeat its settings and data to go on with it, or choose another folder with --out."
            )

    @contextmanager
    def writing(self, asked: Manifest) -> Iterator[None]:
        """Hold the folder for one sweep that agrees with it, and add that sweep's models."""
        self.check_agrees(asked)
        with naming_failures(self.path), self._lock():
            self.check_agrees(asked)  # another command may have ended meanwhile
            manifest = extended(self.stored_manifest, asked) if self.exists() else asked | {"format": FORMAT}
            write_json(self.path / "sweep.json", manifest)
            self._remove_drafts()  # those that a kill left
            try:
                yield
            finally:
                self._remove_drafts()

    def keep_readings(self, dataset: Dataset) -> None:
        if not self.keeps_readings():
            write_arrays(self._readings(), dataset_arrays(dataset))

    def save_windows(self, model: str, truth: Truth, mean: np.ndarray, scale: np.ndarray) -> None:
        if not self.has_windows(model):
            write_arrays(self._model(model) / "windows.npz", {"mean": mean, "scale": scale} | truth._asdict())

    def draft(self, model: str, seed: Seed) -> Draft:
        return Draft(self._seed(model, seed))

    def unfinished_groups(self, model: str) -> list[list[int]]:
        """The seeds that began training together, and so share a checkpoint."""
        return [read_json(file) for file in sorted(self._model(model).glob("checkpoints-*/seeds.json"))]

    def group(self, model: str, seeds: Sequence[int]) -> GroupFolder:
        return GroupFolder(self._model(model), seeds)

    def search_checkpoint(self, model: str) -> Path:
        return self._model(model) / "search.npz"

    def save_search(self, model: str, trials: list[dict[str, Any]]) -> None:
        write_json(self._model(model) / "trials.json", trials)
        remove(self.search_checkpoint(model))

    def settle(self, model: str, tuned: dict[str, Any]) -> None:
        """Record the settings that a search chose."""
        manifest = self.stored_manifest
        manifest["models"][model]["tuned"] = tuned
        write_json(self.path / "sweep.json", manifest)

    def write_tables(self) -> None:
        for name in ("metrics", "ensembles", "classes", "history", "trials", "robustness"):
            if len(table := getattr(self, name)) or name not in ("trials", "robustness"):
                write_csv(self.path / f"{name}.csv", table)

    def write_best(self, seeds: list[int]) -> None:
        """The settings that the searches chose, as a study that searches no more."""
        manifest = self.manifest
        if chosen := {
            name: own | {"search": None} for name, own in manifest["models"].items() if "tuned" in own
        }:
            write_text(self.path / "best.toml", study_text(manifest | {"models": chosen}, seeds, "best.toml"))

    def conclude(self, tried: Sequence[str], failures: Mapping[str, str], reference: str | None) -> None:
        """Note what failed. A failed model with nothing saved is forgotten, so that it can be put right."""
        manifest = self.stored_manifest
        for model in failures.keys() & manifest["models"].keys():
            checkpoints = [path for path in self._model(model).glob("checkpoints-*/*") if path.name.isdigit()]
            if not checkpoints and not any(part.seeds(model) for part in self.parts().values()):
                shutil.rmtree(self._model(model), ignore_errors=True)
                del manifest["models"][model]
        earlier = {model: why for model, why in manifest.get("failures", {}).items() if model not in tried}
        manifest |= {
            "failures": earlier | dict(failures),
            "reference": reference or manifest.get("reference"),
        }
        write_json(self.path / "sweep.json", manifest)

    def _lock(self) -> AbstractContextManager:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            return FileLock(self.path / ".lock").acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"Another sweep is writing to {self.path}. Wait for it, or use another folder."
            ) from None

    def _remove_drafts(self) -> None:
        """Not those of a report, which may be written while a sweep runs."""
        for pattern in (f"{DRAFT_PREFIX}*.npz", f"models/*/{DRAFT_PREFIX}*"):
            for draft in list(self.path.glob(pattern)):
                remove(draft)

    def _windows(self, model: str) -> dict[str, np.ndarray]:
        return read_arrays(self._model(model) / "windows.npz", "Delete it, and the sweep makes it again.")

    def _readings(self) -> Path:
        """Folds share the readings of the folder above them."""
        above = SweepFolder(self.path.absolute().parent)
        is_fold = self.path.name.startswith("fold-") and above.exists() and above.has_folds
        return (above if is_fold else self).path / "readings.npz"

    def _rows(self, model: str, seed: Seed, name: str) -> list[dict[str, Any]]:
        result = self.result(model, seed)
        rows = [result[name]] if name == "metrics" else result.get(name, [])
        if name == "metrics" and rows[0]["status"] == "ok" and "validation_loss" not in rows[0]:  # format 1
            rows[0] |= validation_scores(
                self.truth(model).validation_labels, self.predictions(model, seed, "validation")["logits"]
            )
        return [row | result["stamps"] for row in rows]

    def _table(self, name: str, *, ensembles: bool = False) -> pd.DataFrame:
        rows, parts = [], self.parts()
        for model in self.models:
            for fold, part in parts.items():
                head = {"model": model} | ({} if fold is None else {"fold": fold})
                seeds: Sequence[Seed] = (
                    [ENSEMBLE] * part.has(model, ENSEMBLE) if ensembles else part.seeds(model)
                )
                rows += [
                    head | {"seed": seed} | row for seed in seeds for row in part._rows(model, seed, name)
                ]
        table = pd.DataFrame(rows, columns=None if rows else ["model", "seed"])
        table = table.where(table.notna(), np.nan).infer_objects()  # a column of nulls is numeric too
        return table.astype(dict.fromkeys(table.columns.intersection(COUNTS), "Int64"))

    def _model(self, model: str) -> Path:
        return self.path / "models" / path_name(model)

    def _seed(self, model: str, seed: Seed) -> Path:
        return self._model(model) / (ENSEMBLE if seed == ENSEMBLE else f"seed-{seed}")

    def _existing(self, model: str, seed: Seed) -> Path:
        if self.has(model, seed):
            return self._seed(model, seed)
        if model not in self.models:
            raise unknown_name(f"model in {self.path}:", model, self.models)
        raise InputError(
            f"{self._seed(model, seed)} has no result. Run the sweep again; delete that folder if it exists."
        )


def path_name(name: str) -> str:
    """Any text as one harmless part of a path."""
    escaped = quote(name, safe="=,")
    return f"%2E{escaped[1:]}" if escaped.startswith(".") else escaped

"""The sweep folder. This is the only module that knows its files, which docs/results.md lists."""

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
from jaxfault.files import DRAFT_PREFIX, naming_failures, new_draft, publish, remove
from jaxfault.results.files import (
    append_rows,
    read_array,
    read_arrays,
    read_json,
    write_arrays,
    write_csv,
    write_json,
)
from jaxfault.results.predictions import Truth
from jaxfault.results.readings import dataset_arrays, dataset_of
from jaxfault.results.scores import rescored

FORMAT = 2
MOST_SEEDS, MOST_MODELS = 1024, 200
ENSEMBLE = "ensemble"
COUNTS = ("params", "steps", "best_step")  # which only a network has
Seed = int | str  # a seed's number, or ENSEMBLE


class Draft:
    """One seed's files while they are written. They take their real name together, or not at all."""

    def __init__(self, destination: Path) -> None:
        self.destination, self.path = destination, new_draft(destination)
        self.path.mkdir()

    def append(self, split: str, records: np.ndarray, total: int) -> None:
        append_rows(self.path / f"{split}.npy", records, total)

    def predictions(self, split: str) -> np.ndarray:
        return read_array(self.path / f"{split}.npy")

    def save_weights(self, weights: Mapping[str, Any]) -> None:
        write_arrays(self.path / "weights.npz", weights)

    def finish(self, result: Mapping[str, Any]) -> None:
        write_json(self.path / "result.json", result)
        publish(self.path, self.destination)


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
    def manifest(self) -> dict[str, Any]:
        """The `data`, the `protocol`, and the settings of the `models`."""
        manifest = read_json(self.path / "sweep.json") if self.exists() else None
        if not isinstance(manifest, dict) or not isinstance(manifest.get("format"), int):
            raise InputError(f"{self.path} is not a sweep folder: it has no sweep.json of jaxfault's.")
        if manifest["format"] > FORMAT:
            raise InputError(
                f"{self.path} has format {manifest['format']}, newer than {FORMAT}. Upgrade jaxfault."
            )
        return manifest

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
        """A row for each model and seed, on the test split."""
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
        return (self.path / "readings.npz").is_file()

    def readings(self) -> Dataset:
        """The simulated data that the sweep was trained on."""
        return dataset_of(read_arrays(self.path / "readings.npz", "Delete it, and it is simulated again."))

    def explanation_folder(self, model: str | None = None) -> Path:
        """Where a model's explanations go, or those that span models."""
        return self.path / "explain" / (path_name(model) if model else "")

    # Writing

    def check_agrees(self, data: dict[str, Any], protocol: dict[str, Any], models: dict[str, Any]) -> None:
        """Refuse a folder that is not a sweep's, or was made with other data or settings."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Give a folder for the results.")
        if not self.exists():
            if any(not path.name.startswith(".") for path in self.path.glob("*")):
                raise InputError(
                    f"{self.path} holds files that are not a sweep's. Give a new or empty folder."
                )
            return
        found = self.manifest
        differences = _differences(found["protocol"], protocol)
        for name, settings in found["models"].items():
            for asked in (asked for asked in models if asked.casefold() == name.casefold()):
                differences = differences or _differences(
                    settings | {"name": name}, models[asked] | {"name": asked}, f"{name}'s "
                )
        if not differences and found["data"]["fingerprint"] != data["fingerprint"]:
            was, now = (own.get("longest_window", np.inf) for own in (found["data"], data))
            longer = f"; windows of {now} rows may need another split than its {was}" * (now > was)
            differences = [
                f"other data ({found['data']['name']}, whose readings, labels or split differ from "
                f"these{longer})"
            ]
        if differences:
            raise InputError(
                f"{self.path} was made with {'; '.join(differences)}. "
                "Repeat its settings and data to go on with it, or choose another folder with --out."
            )

    @contextmanager
    def writing(
        self, data: dict[str, Any], protocol: dict[str, Any], models: dict[str, Any]
    ) -> Iterator[None]:
        """Hold the folder for one sweep that agrees with it, and add that sweep's models."""
        self.check_agrees(data, protocol, models)
        with naming_failures(self.path), self._lock():
            self.check_agrees(data, protocol, models)  # another command may have ended meanwhile
            manifest = {"format": FORMAT, "data": data, "protocol": protocol, "models": models}
            if self.exists():
                found = self.manifest
                # The data may have moved since.
                manifest = found | {
                    "data": data if data["source"] else found["data"],
                    "models": found["models"] | models,
                }
            write_json(self.path / "sweep.json", manifest)
            self._remove_drafts()  # those that a kill left
            try:
                yield
            finally:
                self._remove_drafts()

    def keep_readings(self, dataset: Dataset) -> None:
        if not self.keeps_readings():
            write_arrays(self.path / "readings.npz", dataset_arrays(dataset))

    def save_windows(self, model: str, truth: Truth, mean: np.ndarray, scale: np.ndarray) -> None:
        if not self.has_windows(model):
            write_arrays(self._model(model) / "windows.npz", {"mean": mean, "scale": scale} | truth._asdict())

    def draft(self, model: str, seed: Seed) -> Draft:
        return Draft(self._seed(model, seed))

    def unfinished_groups(self, model: str) -> list[list[int]]:
        """The seeds that began training together, and so share a checkpoint."""
        return [read_json(file) for file in sorted(self._model(model).glob("checkpoints-*/seeds.json"))]

    def group_folder(self, model: str, seeds: Sequence[int]) -> Path:
        return self._model(model) / f"checkpoints-{seeds[0]}"

    def begin_group(self, model: str, seeds: Sequence[int]) -> None:
        folder = self.group_folder(model, seeds)
        if not (folder / "seeds.json").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            write_json(folder / "seeds.json", list(seeds))

    def note_precision(self, model: str, seeds: Sequence[int], precision: str) -> None:
        """Add to the precisions that a group has trained in, since it may resume on another device."""
        used = dict.fromkeys([*self.precisions(model, seeds), precision])
        write_json(self.group_folder(model, seeds) / "precisions.json", list(used))

    def precisions(self, model: str, seeds: Sequence[int]) -> list[str]:
        file = self.group_folder(model, seeds) / "precisions.json"
        return read_json(file) if file.exists() else []

    def end_group(self, model: str, seeds: Sequence[int]) -> None:
        folder = self.group_folder(model, seeds)
        (folder / "seeds.json").unlink()  # first, so that a half-deleted checkpoint is never taken up
        shutil.rmtree(folder)

    def write_tables(self) -> None:
        for name in ("metrics", "ensembles", "classes", "history"):
            write_csv(self.path / f"{name}.csv", getattr(self, name))

    def conclude(self, tried: Sequence[str], failures: Mapping[str, str], reference: str | None) -> None:
        """Note what failed. A failed model with nothing saved is forgotten, so that it can be put right."""
        manifest = self.manifest
        for model in failures.keys() & manifest["models"].keys():
            checkpoints = [path for path in self._model(model).glob("checkpoints-*/*") if path.name.isdigit()]
            if not self.seeds(model) and not checkpoints:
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

    def _table(self, part: str, *, ensembles: bool = False) -> pd.DataFrame:
        rows = []
        for model in self.models:
            seeds: Sequence[Seed] = [ENSEMBLE] * self.has(model, ENSEMBLE) if ensembles else self.seeds(model)
            for seed in seeds:
                result = self.result(model, seed)
                found = result.get(part, [])
                rows += [
                    {"model": model, "seed": seed} | row | result["stamps"]
                    for row in ([found] if part == "metrics" else found)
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


def _differences(found: dict[str, Any], asked: dict[str, Any], owner: str = "") -> list[str]:
    def shown(value: Any) -> str:
        return "unset" if value is None else str(value)

    return [
        f"{owner}{name} {shown(found[name])}, not {shown(value)}"
        for name, value in asked.items()
        if name in found and name != "origin" and found[name] != value
    ]

"""What a sweep folder holds of unfinished work: drafts of seeds, and seeds that share a checkpoint."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxfault.files import new_draft, publish, remove
from jaxfault.results.files import append_rows, read_array, read_json, write_arrays, write_json


class Draft:
    """One seed's files while they are written. They take their real name together, or not at all."""

    def __init__(self, destination: Path) -> None:
        self.destination, self.path = destination, new_draft(destination)
        self.path.mkdir()

    def append(self, split: str, records: np.ndarray, total: int) -> None:
        append_rows(self.path / f"{split}.npy", records, total)

    def predictions(self, split: str) -> np.ndarray:
        return read_array(self.path / f"{split}.npy")

    def discard(self, split: str) -> None:
        remove(self.path / f"{split}.npy")

    def save_weights(self, weights: Mapping[str, Any]) -> None:
        write_arrays(self.path / "weights.npz", weights)

    def finish(self, result: Mapping[str, Any]) -> None:
        write_json(self.path / "result.json", result)
        publish(self.path, self.destination)


class GroupFolder:
    """The checkpoints of seeds that began training together."""

    def __init__(self, model_folder: Path, seeds: Sequence[int]) -> None:
        self.seeds, self.path = list(seeds), model_folder / f"checkpoints-{seeds[0]}"

    def begin(self, precision: str) -> None:
        """Start or go on, and add to the precisions used, since a group may resume on another device."""
        if not (self.path / "seeds.json").exists():
            shutil.rmtree(self.path, ignore_errors=True)
            self.path.mkdir(parents=True)
            write_json(self.path / "seeds.json", self.seeds)
        write_json(self.path / "precisions.json", list(dict.fromkeys([*self.precisions(), precision])))

    def precisions(self) -> list[str]:
        file = self.path / "precisions.json"
        return read_json(file) if file.exists() else []

    def end(self) -> None:
        (self.path / "seeds.json").unlink()  # first, so that a half-deleted checkpoint is never taken up
        shutil.rmtree(self.path)

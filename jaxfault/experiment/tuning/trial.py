"""One trial of a search, and what a killed search needs in order to go on."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from jaxfault.results.files import read_arrays, write_arrays

TIE_BREAK = 1e-6  # of the loss, so that it decides between equal macro-F1s and nothing else
Check = dict[str, float]  # its `step`, `validation_macro_f1` and `validation_loss`


@dataclass(eq=False)
class Trial:
    settings: dict[str, Any]
    checks: int = 1  # that it has if it runs to its end
    status: str = "running"  # then complete, pruned, diverged or failed
    reason: str = ""  # why it failed
    curve: list[Check] = field(default_factory=list)
    kept: list[int] = field(default_factory=list)  # at each check, the one whose weights training would keep
    state: list[np.ndarray] = field(default_factory=list)  # the leaves of its `SeedState`, while it runs

    def objective(self, check: int = -1) -> float:
        best = self.curve[self.kept[check]]
        return best["validation_macro_f1"] - TIE_BREAK * min(best["validation_loss"], 10)

    def end(self, status: str, reason: str = "") -> None:
        self.status, self.reason, self.state = status, reason, []

    def record(self, is_best: bool) -> dict[str, Any]:
        """As `SweepFolder.searched` gives it."""
        best = self.curve[self.kept[-1]] if self.curve and self.status != "diverged" else {}
        outcome = {"status": self.status, "steps": self.curve[-1]["step"] if self.curve else None}
        outcome |= {name: best.get(name) for name in ("validation_macro_f1", "validation_loss")}
        return {"settings": self.settings, "outcome": outcome | {"best": is_best}, "curve": self.curve}


def save_trials(file: Path, trials: list[Trial]) -> None:
    """In one file, so that the scores and the states always belong together."""
    states = {f"{i}/{j}": leaf for i, trial in enumerate(trials) for j, leaf in enumerate(trial.state)}
    fields = [vars(trial) | {"state": len(trial.state)} for trial in trials]
    write_arrays(file, states | {"trials": np.array(json.dumps(fields).encode())})


def load_trials(file: Path) -> list[Trial]:
    if not file.is_file():
        return []
    arrays = read_arrays(file, "Delete it, and the search starts again.")
    return [
        Trial(**own | {"state": [arrays[f"{i}/{j}"] for j in range(own["state"])]})
        for i, own in enumerate(json.loads(arrays["trials"].item()))
    ]

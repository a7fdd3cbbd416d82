"""Calibrating, scoring and saving one model's predictions, whatever made them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxfault.results.folder import ENSEMBLE, SweepFolder
from jaxfault.results.predictions import Truth, as_records, pool_members
from jaxfault.results.scores import PROMISED, score_predictions, validation_scores
from jaxfault.results.unfinished import Draft
from jaxfault.stats import fit_temperature

ENSEMBLE_BLOCK = 4096
Logits = Float[np.ndarray, "window class"]


class Ledger:
    """Where one model's results go, and what they are scored against."""

    def __init__(self, folder: SweepFolder, model: str, truth: Truth, environment: Mapping[str, str]) -> None:
        self.folder, self.model, self.truth, self.environment = folder, model, truth, environment
        self.data, self.protocol = (folder.manifest[part] for part in ("data", "protocol"))

    def score(self, draft: Draft, split: str, temperature: float) -> dict[str, Any]:
        """Of predictions for the test windows."""
        classes, normal = self.data["classes"], self.data["normal"]
        return score_predictions(self.truth, draft.predictions(split), temperature, classes, normal)

    def temperature(self, draft: Draft) -> float:
        return fit_temperature(self.truth.validation_labels, draft.predictions("validation")["logits"])

    def finish(self, draft: Draft, facts: dict[str, Any], temperature: float | None, **more: Any) -> None:
        """Score a draft's test predictions and make it final. A diverged seed has no temperature."""
        result: dict[str, Any] = {"metrics": dict.fromkeys(PROMISED)}
        if temperature is not None:
            result = self.score(draft, "test", temperature)
            records = draft.predictions("validation")
            result["metrics"] |= validation_scores(self.truth.validation_labels, records["logits"])
            del records  # Windows cannot rename a folder that holds a mapped file
        head = {"status": "diverged" if temperature is None else "ok", "params": facts["params"]}
        metrics = head | result["metrics"] | {name: facts[name] for name in facts if name not in head}
        stamps = {"quick": self.protocol["quick"], "leaky": self.protocol["split"] != "runs"}
        draft.finish(result | {"metrics": metrics, "stamps": stamps, "environment": self.environment} | more)

    def record(self, seed: int, validation: Logits, test: Logits, facts: dict[str, Any]) -> None:
        """Save a seed of which only the logits are kept."""
        draft = self.folder.draft(self.model, seed)
        for split, logits in (("validation", validation), ("test", test)):
            draft.append(split, as_records(logits=logits), len(logits))
        self.finish(draft, facts, self.temperature(draft))

    def pool_seeds(self) -> None:
        """Pool the saved predictions of every good seed into the ensemble, and then calibrate that."""
        folder, model = self.folder, self.model
        seeds = folder.good_seeds(model)
        if len(seeds) < 2 or (
            folder.has(model, ENSEMBLE) and folder.result(model, ENSEMBLE)["seeds"] == seeds
        ):
            return
        draft, temperature = folder.draft(model, ENSEMBLE), None
        for split, total in (("validation", len(self.truth.validation_labels)), ("test", len(self.truth.at))):
            for start in range(0, total, ENSEMBLE_BLOCK):
                # Copied, so that a thousand seeds do not hold a thousand files open.
                members = [
                    np.array(folder.predictions(model, seed, split)[start : start + ENSEMBLE_BLOCK])
                    for seed in seeds
                ]
                draft.append(split, pool_members(members, temperature), total)
            temperature = temperature or self.temperature(draft)
        params = folder.result(model, seeds[0])["metrics"]["params"]
        self.finish(
            draft, {"params": params and params * len(seeds), "members": len(seeds)}, temperature, seeds=seeds
        )

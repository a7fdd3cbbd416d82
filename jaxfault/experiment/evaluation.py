"""From trained seeds to their saved predictions and scores."""

from collections.abc import Mapping
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from jaxfault.data import Dataset
from jaxfault.results.folder import ENSEMBLE, Draft, SweepFolder
from jaxfault.results.predictions import Truth, as_records, pool_members, summarise_passes
from jaxfault.results.scores import PROMISED, score_predictions
from jaxfault.runtime import environment
from jaxfault.stats import fit_temperature
from jaxfault.training.loop import SeedGroup
from jaxfault.training.prediction import Member
from jaxfault.training.progress import Progress

ENSEMBLE_BLOCK = 4096


@dataclass
class Ledger:
    """Where one model's results go, and what they are scored against."""

    folder: SweepFolder
    model: str
    dataset: Dataset
    truth: Truth
    stamps: Mapping[str, Any]  # what every row says of itself, such as being quick or leaky

    def finish(self, draft: Draft, facts: dict[str, Any], temperature: float | None, **more: Any) -> None:
        """Score a draft's test predictions and make it final. A diverged seed has no temperature."""
        result: dict[str, Any] = {"metrics": dict.fromkeys(PROMISED)}
        if temperature is not None:
            records = draft.predictions("test")
            result = score_predictions(
                self.truth, records, temperature, self.dataset.classes, self.dataset.normal
            )
            del records  # Windows cannot rename a folder that holds a mapped file
        head = {"status": "diverged" if temperature is None else "ok", "params": facts["params"]}
        metrics = head | result["metrics"] | {name: facts[name] for name in facts if name not in head}
        draft.finish(
            result | {"metrics": metrics, "stamps": self.stamps, "environment": environment()} | more
        )


@dataclass
class Trained:
    """One seed that has its weights, and waits for its predictions."""

    seed: int
    weights: dict[str, np.ndarray]
    diverged: bool
    facts: dict[str, Any]
    history: list[dict[str, Any]]
    temperature: float | None = None  # fitted on validation unless it is given


def evaluate(
    group: SeedGroup, members: Member, seeds: list[Trained], ledger: Ledger, progress: Progress
) -> None:
    """Predict the validation split, fit the temperatures, predict the test split, and save each seed."""
    truth, writes = ledger.truth, jax.process_index() == 0
    pending = {
        place: seed
        for place, seed in enumerate(seeds)
        if writes and not ledger.folder.has(ledger.model, seed.seed)
    }
    drafts = {place: ledger.folder.draft(ledger.model, seed.seed) for place, seed in pending.items()}
    for split, ends in (("validation", group.validation), ("test", truth.rows[truth.at])):
        for chunk, outputs in group.predict(members, ends, group.recipe.mc_passes):
            for place, seed in pending.items():
                logits, detection, _ = jax.tree.map(itemgetter(place), outputs)
                seed.diverged |= not np.isfinite(logits).all()
                if not seed.diverged:
                    fields = summarise_passes(
                        logits, detection, seed.temperature if split == "test" else None
                    )
                    drafts[place].append(split, as_records(**fields), len(ends))
            progress.advance(group.cost(0, len(chunk)))
        for place, seed in pending.items():
            if seed.temperature is None and not seed.diverged:
                seed.temperature = _temperature(drafts[place], truth)
    for place, seed in pending.items():
        drafts[place].save_weights(seed.weights)
        ledger.finish(
            drafts[place], seed.facts, None if seed.diverged else seed.temperature, history=seed.history
        )


def evaluate_ensemble(ledger: Ledger) -> None:
    """Pool the saved predictions of every good seed, and then calibrate the pool."""
    folder, model = ledger.folder, ledger.model
    seeds = folder.good_seeds(model)
    if len(seeds) < 2 or (folder.has(model, ENSEMBLE) and folder.result(model, ENSEMBLE)["seeds"] == seeds):
        return
    draft, temperature = folder.draft(model, ENSEMBLE), None
    for split, total in (("validation", len(ledger.truth.validation_labels)), ("test", len(ledger.truth.at))):
        for start in range(0, total, ENSEMBLE_BLOCK):
            # Copied, so that a thousand seeds do not hold a thousand files open.
            members = [
                np.array(folder.predictions(model, seed, split)[start : start + ENSEMBLE_BLOCK])
                for seed in seeds
            ]
            draft.append(split, pool_members(members, temperature), total)
        temperature = temperature or _temperature(draft, ledger.truth)
    facts = {
        "params": folder.result(model, seeds[0])["metrics"]["params"] * len(seeds),
        "members": len(seeds),
    }
    ledger.finish(draft, facts, temperature, seeds=seeds)


def _temperature(draft: Draft, truth: Truth) -> float:
    return fit_temperature(truth.validation_labels, draft.predictions("validation")["logits"])

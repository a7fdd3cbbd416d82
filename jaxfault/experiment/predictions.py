"""From trained seeds to their saved predictions and scores."""

import time
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from jaxfault.experiment.ledger import Ledger
from jaxfault.results.predictions import as_records, summarise_passes
from jaxfault.training.blending import Blending, Chunks
from jaxfault.training.loop import SeedGroup
from jaxfault.training.prediction import Member
from jaxfault.training.progress import Progress


@dataclass
class Trained:
    """One seed that has its weights, and waits for its predictions."""

    seed: int
    weights: dict[str, np.ndarray]
    diverged: bool
    facts: dict[str, Any]
    record: dict[str, Any]  # of its training, for result.json
    temperature: float | None = None  # fitted on validation unless it is given


def predict_and_save(
    group: SeedGroup,
    members: Member,
    seeds: list[Trained],
    ledger: Ledger,
    progress: Progress,
    blending: Blending | None = None,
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
        began = time.perf_counter()
        chunks: Chunks = group.predict(members, ends, group.recipe.mc_passes)
        if blending:
            chunks = blending.test(chunks) if split == "test" else blending.validation
        for chunk, outputs in chunks:
            for place, seed in pending.items():
                logits, detection, _ = jax.tree.map(itemgetter(place), outputs)
                seed.diverged |= not np.isfinite(logits).all()
                if not seed.diverged:
                    fields = summarise_passes(
                        logits, detection, seed.temperature if split == "test" else None
                    )
                    drafts[place].append(split, as_records(**fields), len(ends))
            progress.advance(group.cost(0, len(chunk)))
        seconds = time.perf_counter() - began
        for place, seed in pending.items():
            if seed.temperature is None and not seed.diverged:
                seed.temperature = ledger.temperature(drafts[place])
    for place, seed in pending.items():
        drafts[place].save_weights(seed.weights)
        size = sum(array.nbytes for array in seed.weights.values())
        facts = seed.facts | {"predict_seconds": seconds / len(seeds), "size_bytes": size}
        ledger.finish(drafts[place], facts, None if seed.diverged else seed.temperature, **seed.record)

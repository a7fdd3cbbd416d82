"""One trained model on a test set: its predictions, its scores under damage, and those for unseen classes."""

import time
from dataclasses import replace
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from jaxfault.comparison.metrics import column_key
from jaxfault.data import Windows
from jaxfault.errors import InputError
from jaxfault.evaluation.answers import Answerer, answerers
from jaxfault.evaluation.damage import damaged
from jaxfault.evaluation.unseen import UnseenScorer
from jaxfault.experiment.ledger import Ledger
from jaxfault.models import Model
from jaxfault.progress import progress_bar
from jaxfault.results.folder import SweepFolder
from jaxfault.results.predictions import as_records, make_truth, summarise_passes
from jaxfault.results.unfinished import Draft
from jaxfault.runtime import environment

FACTS = ("params", "steps", "best_step", "train_seconds", "size_bytes")  # which training settled
UNDER_DAMAGE = ("accuracy", "macro_f1", "nll", "ece", "detection_rate", "false_alarm_rate")


class ModelEvaluation:
    """`own` are the windows that the model was trained with, and `test` may be the same."""

    def __init__(
        self, source: SweepFolder, out: SweepFolder, model: Model, own: Windows, test: Windows
    ) -> None:
        self.source, self.out, self.model, self.own, self.test = source, out, model, own, test
        truth = make_truth(test, model.recipe.spacing)._replace(
            validation_labels=source.truth(model.name).validation_labels
        )
        self.ends, self.unseen = truth.rows[truth.at], None
        if (
            unseen := ~np.isin(truth.test_labels, own.labels[own.train]) & truth.scored & (test is not own)
        ).any():
            truth = truth._replace(scored=truth.scored & ~unseen)
            self.unseen = UnseenScorer(own, test, self.ends, unseen, truth.scored)
        self.ledger = Ledger(out, model.name, truth, environment())

    def run(self, levels: dict[str, list[float]], show: bool) -> None:
        name, cases = self.model.name, [(kind, level) for kind, own in levels.items() for level in own]
        self.out.save_windows(name, self.ledger.truth, self.own.mean, self.own.scale)
        seeds = [seed for seed in self.source.good_seeds(name) if not self.out.has(name, seed)]
        with progress_bar(name, len(seeds) * (1 + len(cases)), show=show and bool(seeds)) as bar:
            for answerer in answerers(self.source, self.model, self.own, seeds):
                drafts = {seed: self.out.draft(name, seed) for seed in answerer.seeds}
                trained = {seed: self.source.result(name, seed) for seed in drafts}
                temperatures = {seed: own["metrics"]["temperature"] for seed, own in trained.items()}
                seconds = self._predict(answerer, self.test, drafts, temperatures, "test")
                bar.update(len(drafts))
                curves: dict[int, list[dict[str, Any]]] = {seed: [] for seed in drafts}
                for kind, level in cases:
                    broken = replace(self.test, series=damaged(self.test, self.ledger.truth, kind, level))
                    self._predict(answerer, broken, drafts, temperatures, "damaged")
                    for seed, draft in drafts.items():
                        if level == levels[kind][0]:
                            curves[seed].append(self._point(draft, "test", temperatures[seed], kind, 0.0))
                        curves[seed].append(self._point(draft, "damaged", temperatures[seed], kind, level))
                        draft.discard("damaged")
                    bar.update(len(drafts))
                for seed, draft in drafts.items():
                    self._finish(seed, draft, trained[seed], seconds, curves[seed])
        self.ledger.pool_seeds()

    def _predict(
        self,
        answerer: Answerer,
        windows: Windows,
        drafts: dict[int, Draft],
        temperatures: dict[int, float],
        split: str,
    ) -> float:
        """Into the drafts. It returns the seconds that a seed took."""
        chunks = answerer.predict(windows, self.ends)
        began = time.perf_counter()
        for outputs in chunks:
            for place, (seed, draft) in enumerate(drafts.items()):
                logits, detection, _ = jax.tree.map(itemgetter(place), outputs)
                if not np.isfinite(logits).all():
                    raise InputError(
                        f"Seed {seed} of {self.model.name} gives NaN or infinity on these readings."
                    )
                draft.append(
                    split,
                    as_records(**summarise_passes(logits, detection, temperatures[seed])),
                    len(self.ends),
                )
        return (time.perf_counter() - began) / len(drafts)

    def _point(self, draft: Draft, split: str, temperature: float, kind: str, level: float) -> dict[str, Any]:
        metrics = self.ledger.score(draft, split, temperature)["metrics"]
        return {"damage": kind, "level": level} | {
            name: metrics[name] for name in UNDER_DAMAGE if name in metrics
        }

    def _finish(
        self, seed: int, draft: Draft, trained: dict[str, Any], seconds: float, curve: list[dict[str, Any]]
    ) -> None:
        validation = self.source.predictions(self.model.name, seed, "validation")
        draft.append("validation", validation, len(validation))
        metrics = trained["metrics"]
        facts = {name: metrics[name] for name in FACTS if name in metrics} | {"predict_seconds": seconds}
        facts |= {
            column_key(f"macro_f1 {x['damage']} {x['level']:g}"): x["macro_f1"] for x in curve if x["level"]
        }
        if self.unseen:
            facts |= self.unseen(draft.predictions("test"), metrics["temperature"])
        training = {name: trained[name] for name in ("trained_in",) if name in trained}
        self.ledger.finish(draft, facts, metrics["temperature"], robustness=curve, **training)

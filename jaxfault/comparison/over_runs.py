"""How scores would vary with other test runs. Seeds all meet the same ones, so they overstate certainty."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxfault.comparison.scores import Origin, Scores
from jaxfault.data.dataset import stretches
from jaxfault.results.predictions import Truth
from jaxfault.stats import calibration_scores
from jaxfault.stats.classification import scores_from_counts
from jaxfault.stats.resampling import stratified_draws
from jaxfault.text import counted, some

FROM_COUNTS = ("accuracy", "macro_f1", "weighted_f1", "precision", "recall")
FROM_PROBABILITIES = ("nll", "brier", "ece")
Totals = Float[np.ndarray, "run total"]


class RunBootstrap:
    """One set of draws of the test runs, shared by every model so that differences stay paired."""

    def __init__(self, scores: Scores, metric: str) -> None:
        self.scores, self.metric, self.note = scores, metric, ""
        models = {origin[:2]: origin for origin in scores.origins.values() if not scores.folds}
        self._truths = {model: origin.truth() for model, origin in models.items()}
        self._shifts: dict[tuple[str, int], np.ndarray] = {}
        self.draws = np.empty((0, 0))
        if scores.folds:
            self.note = (
                "Seeds are averaged within each fold, and the t-tests use Nadeau and Bengio's correction for "
                "the training data that folds share."
            )
        elif not self._truths:
            self.note = "The spread over test runs needs a sweep folder's predictions."
        elif metric.removesuffix("_raw") not in FROM_COUNTS + FROM_PROBABILITIES:
            self.note = f"The spread over test runs is not computed for {metric}."
        else:
            self._draw()

    def interval(self, estimate: float, weights: dict[str, float], seeds: list[int]) -> tuple[float, float]:
        """A 95% interval around `estimate`, which is the weighted sum of the models' means over `seeds`."""
        rows = [(model, seed) for model in weights for seed in seeds]
        if not self.draws.size or not rows or not all(row in self.scores.origins for row in rows):
            return np.nan, np.nan
        shifts = sum(weights[model] * self._shift(model, seed) for model, seed in rows) / len(seeds)
        low, high = estimate + np.percentile(shifts, [2.5, 97.5])
        return float(low), float(high)

    def _draw(self) -> None:
        (folder, _), truth = max(self._truths.items(), key=lambda item: len(item[1].rows))
        data = folder.manifest["data"]
        # A block of time in a long history counts as a run. Its first row names it, for any window length.
        self.starts = truth.rows[[start for start, _ in stretches(truth.stretches)]]
        windows = pd.DataFrame({"run": self._runs(truth), "label": truth.test_labels[truth.scored]})
        sizes = windows.groupby(["run", "label"]).size().reset_index(name="size")
        sizes["is_fault"] = sizes.label != data["normal"]
        main_label = sizes.sort_values(["is_fault", "size"]).groupby("run").label.last()
        self.starts, strata = self.starts[main_label.index], main_label.to_numpy()
        labels, runs = np.unique(strata, return_counts=True)
        alone = [data["classes"][label] for label in labels[runs == 1]]
        if 2 * len(alone) > len(labels):
            self.note = "Most classes have one test run, so the spread over test runs cannot be estimated."
            return
        self.draws = stratified_draws(strata)
        self.note = f"Intervals over runs resample the {counted(len(strata), 'test run')}, class by class."
        if alone:
            self.note += f" They are too narrow, since these classes have only one: {some(alone)}."

    def _runs(self, truth: Truth) -> Int[np.ndarray, " window"]:
        return (np.searchsorted(self.starts, truth.rows[truth.at][truth.scored], "right") - 1).clip(0)

    def _shift(self, model: str, seed: int) -> Float[np.ndarray, " draw"]:
        """How far each draw moves one seed's score. Centring removes the bootstrap's bias, large for ECE."""
        if (model, seed) not in self._shifts:
            totals, score = self._totals(self.scores.origins[model, seed])
            drawn = score(self.draws @ totals.astype(np.float32)).astype(float)
            self._shifts[model, seed] = drawn - drawn.mean()
        return self._shifts[model, seed]

    def _totals(self, origin: Origin) -> tuple[Totals, Callable[[np.ndarray], np.ndarray]]:
        """What each run adds to the score, and the score of rows of such totals."""
        truth, logits = self._truths[origin[:2]], origin.predictions()["logits"]
        runs, labels, classes = self._runs(truth), truth.test_labels[truth.scored], logits.shape[1]
        if self.metric in FROM_COUNTS:
            predicted, size = logits.argmax(1)[truth.scored], len(self.starts) * classes
            counts = [
                np.bincount(runs * classes + which, weights, size).reshape(-1, classes)
                for which, weights in ((labels, labels == predicted), (labels, None), (predicted, None))
            ]
            position = FROM_COUNTS.index(self.metric)
            return np.hstack(counts), lambda sums: scores_from_counts(*np.hsplit(sums, 3))[0][position]

        name, places, parts = self.metric.removesuffix("_raw"), np.flatnonzero(truth.scored), {}
        metrics = origin.result()["metrics"]
        for start, stop in stretches(runs):
            found = calibration_scores(
                labels[start:stop],
                logits=logits[places[start:stop]],
                temperature=metrics["temperature"] if name == self.metric else 1.0,
            )
            gaps = np.nan_to_num(found.bin_count * (found.bin_confidence - found.bin_accuracy))
            parts[runs[start]] = np.r_[
                stop - start, gaps if name == "ece" else getattr(found, name) * (stop - start)
            ]
        totals = pd.DataFrame(parts).T.reindex(range(len(self.starts)), fill_value=0).to_numpy()
        return totals, lambda sums: np.abs(sums[:, 1:]).sum(1) / sums[:, 0]

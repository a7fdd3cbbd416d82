"""Models side by side on one metric: their means, and the tests of their differences."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jaxfault.comparison.metrics import MARGIN_OF_A_SHARE, MARGIN_OF_THE_MEAN, metric_named
from jaxfault.comparison.over_runs import RunBootstrap
from jaxfault.comparison.scores import Pair, Scores
from jaxfault.comparison.selection import with_choices
from jaxfault.errors import InputError, unknown_name
from jaxfault.stats.paired import PairedTest, holm, paired_test
from jaxfault.text import some

ALPHA = 0.05
SAME_STEPS = 0.02  # the share by which two models' steps may differ without a remark
Contrast = Mapping[str, float]  # the weight of each model in a difference


class Contest:
    """Scores pair up by seed number, and by any fold. All numbers are in the units of the scores."""

    def __init__(
        self,
        scores: Scores,
        metric: str = "macro_f1",
        *,
        reference: str | None = None,
        margin: float | None = None,
        better: str | None = None,
    ) -> None:
        scores = with_choices(scores)
        self.scores, self.key, self.metric = scores, metric, metric_named(metric)
        if better not in (None, "higher", "lower"):
            raise unknown_name("direction", str(better), ("higher", "lower"))
        if better is None and self.metric.higher_is_better is None:
            raise InputError(f"Is a higher or a lower {metric} better? Say so with --better higher or lower.")
        self.sign = 1 if (better == "higher" if better else self.metric.higher_is_better) else -1
        self.by_pair, self.values = scores.by_pair(metric), scores.values(metric)
        self.times = scores.shown_times(metric)
        self.scored = [model for model in scores.models if self.values[model].count()]
        # Not the best by default: choosing it after the fact would flatter its p-values.
        named = [name for name in (scores.reference, *self.scored) if name in self.scored]
        self.reference = scores.find(reference) if reference else (named or scores.models)[0]
        self.margin = self._default_margin() if margin is None else margin
        if not 0 <= self.margin < (1 if self.times == 100 else np.inf):
            raise InputError(
                f"The margin cannot be {margin}. Give it in the scores' units: half a point is 0.005."
            )
        self.runs = RunBootstrap(scores, metric)

    def means(self) -> pd.DataFrame:
        """A row for each model, the best first. Those that validation passed over come last, in its order."""
        rows = []
        for model, column in self.values.items():
            good = column.dropna()
            low, high = self.runs.interval(good.mean(), {str(model): 1}, list(good.index))
            rows.append(
                {
                    "model": model,
                    "seeds": self.by_pair[model].dropna().index.get_level_values("seed").nunique(),
                    "mean": good.mean(),
                    "sd": good.std(),
                    "runs_low": low,
                    "runs_high": high,
                }
            )
        table = pd.DataFrame(rows).sort_values("mean", ascending=self.sign < 0, kind="stable")
        if len(others := table[table.model.isin(self.scores.passed_over)]):
            validation = self.scores.values("validation_macro_f1").mean()
            others = others.sort_values("model", key=lambda names: -names.map(validation), kind="stable")
            table = pd.concat([table.drop(others.index), others])
        return table.reset_index(drop=True)

    def unequal_steps(self, weights: Contrast) -> str:
        """The training steps of the two sides of a difference, in words, if those differ."""
        if "steps" not in self.scores.table:
            return ""
        steps = self._steps[list(weights)]
        ours, theirs = (steps[[weights[model] * side > 0 for model in weights]].mean() for side in (1, -1))
        return f"{ours:,.0f} steps against {theirs:,.0f}" if abs(ours - theirs) > SAME_STEPS * theirs else ""

    @cached_property
    def _steps(self) -> pd.Series:
        return self.scores.values("steps").mean()

    def against(self, reference: str, rivals: list[str] | None = None) -> pd.DataFrame:
        """A row for each rival, whose `difference` is the reference minus it."""
        rivals = [model for model in rivals or self.scores.models if model != reference]
        return self.test({model: {reference: 1, model: -1} for model in rivals}).rename(
            columns={"name": "model"}
        )

    def test(self, contrasts: Mapping[Any, Contrast]) -> pd.DataFrame:
        """A row for each difference. Holm's correction takes them as one family."""
        table = pd.DataFrame(
            [{"name": name} | self._tested(weights) for name, weights in contrasts.items()],
            columns=["name", *PairedTest._fields, "runs_low", "runs_high"],
        )
        table = table.assign(
            p_holm=holm(table.p_t),
            p_wilcoxon_holm=holm(table.p_wilcoxon),
            p_equivalence_holm=holm(table.p_equivalence),
        )
        return table.assign(
            verdict=[self._verdict(row) for row in table.itertuples()],
            unequal_steps=[self.unequal_steps(weights) for weights in contrasts.values()],
        )

    def missing(self) -> dict[str, list[Pair]]:
        """The seeds, or folds and seeds, for which each model has no score, while another has a row."""
        return {str(model): column.index[column.isna()].tolist() for model, column in self.by_pair.items()}

    def notes(self) -> list[str]:
        """What a reader must know before believing the numbers."""
        notes, table = list(self.scores.notes), self.scores.table
        for model, seeds in self.missing().items():
            rows = table[table.model == model]
            status = dict(zip(Scores.pairs_of(rows), rows.status.replace("ok", "no score"), strict=True))
            names = [f"{own[1]} of fold {own[0]}" if self.scores.folds else own for own in seeds]
            reasons = pd.Series(names, dtype=object).groupby(
                np.array([status.get(own, "missing") for own in seeds])
            )
            notes += [
                f"{model}, left out of its pairs: seed {some(which, 20)} ({why})." for why, which in reasons
            ]
        notes += [
            f"{model} is the best of {base}'s grid by validation. The others' test scores choose nothing."
            for base, model in self.scores.chosen.items()
        ]
        counts = self.values.count()
        if not self.scores.folds and len(self.scored) > 1 and (fewest := counts[self.scored].min()) <= 5:
            notes.append(
                f"With {fewest} pairs, Wilcoxon's p cannot go under {2 / 2**fewest:g}. It takes 6 to "
                f"pass {ALPHA}."
                if fewest > 1
                else "One seed allows no test. Train more, with --seeds."
            )
        if fixed := [
            model
            for model in self.scored
            if counts[model] > 1 and self.values[model].nunique() == 1 and not self.scores.folds
        ]:
            notes.append(
                f"Every seed has the same score, so seeds say nothing of the spread of {some(fixed)}."
            )
        origins = {
            model: origin for (model, _), origin in self.scores.origins.items() if model in self.scored
        }
        lengths = {
            model: folder.manifest["models"][name]["window"] for model, (folder, name, _) in origins.items()
        }
        if len(sizes := sorted(set(lengths.values()))) > 1:
            groups = (f"{n} rows for {some(m for m in lengths if lengths[m] == n)}" for n in sizes)
            notes.append(f"The models see different windows of the same test runs: {'; '.join(groups)}.")
        return notes

    def _default_margin(self) -> float:
        if self.metric.is_share:
            return MARGIN_OF_A_SHARE * 100 / self.times
        return float(f"{np.nan_to_num(abs(self.values[self.reference].mean())) * MARGIN_OF_THE_MEAN:.2g}")

    def _tested(self, weights: Contrast) -> dict[str, Any]:
        paired, signed = self.scores.replicates(self.by_pair[list(weights)].dropna()), pd.Series(weights)
        if paired.empty:
            return {"pairs": 0}
        sides, folds = (paired @ signed.clip(lower=0), paired @ -signed.clip(upper=0)), self.scores.folds
        found = paired_test(*sides, margin=self.margin, test_to_train=1 / (folds - 1) if folds > 1 else 0)
        low, high = self.runs.interval(found.difference, dict(weights), list(paired.index))
        return found._asdict() | {"runs_low": low, "runs_high": high}

    def _verdict(self, row: Any) -> str:
        """Of the side with positive weights. A difference holds if it does over seeds and over test runs."""
        if row.pairs < 2:
            return "too few pairs"
        if row.p_holm < ALPHA and not row.runs_low <= 0 <= row.runs_high:
            side = "better" if self.sign * row.difference > 0 else "worse"
            return f"{side}, within margin" if self._is_equivalent(row) else side
        if self._is_equivalent(row):
            return "equivalent"
        if row.p_holm < ALPHA:
            return f"{'better' if self.sign * row.difference > 0 else 'worse'} on these runs only"
        return "equivalent on these runs only" if row.p_equivalence_holm < ALPHA else "undecided"

    def _is_equivalent(self, row: Any) -> bool:
        return row.p_equivalence_holm < ALPHA and not max(-row.runs_low, row.runs_high) > self.margin

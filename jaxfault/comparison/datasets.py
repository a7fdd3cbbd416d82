"""Models over several data sets: mean ranks, Friedman's test, and Wilcoxon tests of every pair."""

from itertools import combinations

import pandas as pd

from jaxfault.comparison.contest import ALPHA, Contest
from jaxfault.errors import InputError, unknown_name
from jaxfault.stats.paired import holm, paired_test
from jaxfault.stats.ranks import friedman_test
from jaxfault.text import folded, some


class Ranking:
    """A data set gives each model one score: its mean over seeds and folds."""

    def __init__(self, contests: dict[str, Contest], reference: str | None, margin: float | None) -> None:
        first = next(iter(contests.values()))
        self.key, self.metric, self.sign, self.times = first.key, first.metric, first.sign, first.times
        self.margin = first.margin if margin is None else margin
        if len({own.times for own in contests.values()}) > 1 and self.sign > 0:
            raise InputError(
                f"{self.key} is in percent for some data sets only. Give all of them as fractions."
            )
        spellings: dict[str, str] = {}
        found = pd.DataFrame.from_dict(
            {
                dataset: {spellings.setdefault(folded(model), model): x for model, x in _means(own).items()}
                for dataset, own in contests.items()
            }
        ).T.reindex(columns=list(spellings.values()))
        self.scores, self.left_out = found.dropna(axis=1), found.loc[:, found.isna().any()].isna()
        if len(self.scores.columns) < 2:
            raise InputError(
                f"The scores of {some(contests)} come from different data or splits, "
                "so they cannot be paired, "
                "and fewer than two models have a score on all of them. Train the same models on each."
            )
        if reference and spellings.get(folded(reference)) not in self.scores:
            raise unknown_name("model that has every data set:", reference, self.scores.columns)
        named = [own for own in (first.reference, *self.scores) if own in self.scores]
        self.reference = spellings[folded(reference)] if reference else named[0]
        self.friedman = friedman_test(self.sign * self.scores)
        self.ranks = pd.Series(self.friedman.mean_ranks, self.scores.columns).sort_values(kind="stable")
        self.pairs, self._contests = self._pairs(), contests

    def groups(self) -> list[list[str]]:
        """The longest stretches of the ranking in which no two models are shown to differ."""
        order, apart = self.ranks.index.tolist(), self.pairs[self.pairs.verdict != "undecided"]
        differ = set(zip(apart.reference, apart.model, strict=True))
        groups: list[list[str]] = []
        for start in range(len(order)):
            group: list[str] = []
            for model in order[start:]:
                if any((model, other) in differ for other in group):
                    break
                group.append(model)
            if len(group) > 1 and not (groups and group[-1] in groups[-1]):
                groups.append(group)
        return groups

    def notes(self) -> list[str]:
        notes = [
            f"{model} is left out, since it has no score on {some(lacks.index[lacks])}."
            for model, lacks in self.left_out.items()
        ]
        if (least := 2 / 2 ** len(self.scores) * len(self.pairs) / 2) >= ALPHA:
            notes.append(
                f"With {len(self.scores)} data sets and {len(self.ranks)} models, "
                "no corrected p can go under "
                f"{min(least, 1):.2g}, so no difference can be shown. Add data sets, or compare fewer models."
            )
        for dataset, contest in self._contests.items():
            notes += [f"{dataset}: {note}" for note in contest.scores.notes]
        return notes

    def _pairs(self) -> pd.DataFrame:
        """A row for each ordered pair. Holm's correction counts every pair once."""
        pairs = list(combinations(self.scores, 2))
        rows = [
            {"reference": a, "model": b}
            | paired_test(self.scores[a], self.scores[b], margin=self.margin)._asdict()
            for a, b in (*pairs, *(pair[::-1] for pair in pairs))
        ]
        table = pd.DataFrame(rows)
        table["p_holm"] = holm(table.p_wilcoxon[: len(pairs)]).tolist() * 2
        leads = [
            self.sign * (self.scores[row.reference] - self.scores[row.model]) for row in table.itertuples()
        ]
        table["wins"], table["losses"] = [(x > 0).sum() for x in leads], [(x < 0).sum() for x in leads]
        sides = [
            "better" if (x.abs().rank() * (2 * (x > 0) - 1))[x != 0].sum() > 0 else "worse" for x in leads
        ]
        holds = (table.p_holm < ALPHA) & (self.friedman.p < ALPHA)
        return table.assign(verdict=pd.Series(sides).where(holds, "undecided"))


def _means(contest: Contest) -> dict[str, float]:
    """A grid enters under its model's name, with the configuration that validation chose."""
    scores = contest.scores
    bases = {model: base for base, model in scores.chosen.items()}
    return {bases.get(m, m): contest.values[m].mean() for m in contest.scored if m not in scores.passed_over}

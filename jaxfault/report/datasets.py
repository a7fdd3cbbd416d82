"""`compare` over several data sets: its tables, and the critical-difference diagram."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from jaxfault.comparison.contest import ALPHA
from jaxfault.comparison.datasets import Ranking
from jaxfault.errors import InputError
from jaxfault.report.numbers import Unit, p_value, stated
from jaxfault.report.table import Best, Table, rendered


@dataclass(frozen=True)
class DatasetComparison:
    """Print it, take `tests`, `means` and `scores` as DataFrames, or `draw` its diagram."""

    ranking: Ranking

    @property
    def scores(self) -> pd.DataFrame:
        """A row for each data set and a column for each model."""
        return self.ranking.scores

    @property
    def means(self) -> pd.DataFrame:
        """A row for each model, the best mean rank first."""
        ranks = self.ranking.ranks
        return pd.DataFrame(
            {"model": ranks.index, "mean_rank": ranks, "mean": self.scores.mean()[ranks.index]}
        ).reset_index(drop=True)

    @property
    def tests(self) -> pd.DataFrame:
        """A row for each rival. `p_holm` is Wilcoxon's p, corrected for every pair of models."""
        ranking = self.ranking
        tests = ranking.pairs[ranking.pairs.reference == ranking.reference].reset_index(drop=True)
        return tests[["model", *tests.columns.drop("model")]].assign(
            metric=ranking.key,
            mean=tests.model.map(self.scores.mean()),
            mean_rank=tests.model.map(ranking.ranks),
            reference_mean_rank=ranking.ranks[ranking.reference],
            friedman_statistic=ranking.friedman.statistic,
            p_friedman=ranking.friedman.p,
        )

    @property
    def notes(self) -> list[str]:
        return self.ranking.notes()

    def __str__(self) -> str:
        return self.render()

    def render(self, format: str = "table") -> str:
        return rendered(format, [self._scores_table(), self._tests_table()], self.tests, self.notes)

    def draw(self, file: str | Path) -> Path:
        """Save the critical-difference diagram, as PDF, SVG or PNG by the file's suffix."""
        from jaxfault.report.exhibit import save_figure  # Matplotlib is slow to import
        from jaxfault.report.figures.ranks import critical_difference

        if (file := Path(file).expanduser()).suffix.lower() not in (".pdf", ".svg", ".png"):
            raise InputError(f"The diagram's file {file} must end in .pdf, .svg or .png.")
        save_figure(critical_difference(self.ranking), [file])
        return file

    @property
    def _unit(self) -> Unit:
        return Unit.sized(self.ranking.metric, self.scores.abs().mean().min(), self.ranking.times)

    def _scores_table(self) -> Table:
        ranking, unit = self.ranking, self._unit
        scores = self.scores[ranking.ranks.index]
        rows = [
            [
                str(name),
                *(
                    (Best if x == ranking.sign * (ranking.sign * row).max() else str)(unit.number(x))
                    for x in row
                ),
            ]
            for name, row in scores.iterrows()
        ]
        rows.append(["Mean", *map(unit.number, scores.mean())])
        rows.append(["Mean rank", *(f"{rank:.2f}" for rank in ranking.ranks)])
        test = (
            f"Friedman's test: chi-squared = {ranking.friedman.statistic:.2f}, "
            f"p {stated(ranking.friedman.p)}."
        )
        groups = [f"Not shown to differ: {', '.join(group)}." for group in ranking.groups()]
        title = f"{unit.heading} on {len(scores)} data sets"
        return Table("data-sets", title, ["Data set", *scores], rows, scores.reset_index(), [test, *groups])

    def _tests_table(self) -> Table:
        reference, unit, tests = self.ranking.reference, self._unit, self.tests
        rows = [
            [
                row.model,
                unit.number(row.difference, "+"),
                f"{row.wins} / {row.pairs - row.wins - row.losses} / {row.losses}",
                *map(p_value, (row.p_wilcoxon, row.p_holm)),
                row.verdict,
            ]
            for row in tests.itertuples()
        ]
        header = [
            "Model",
            f"Δ{unit.points}",
            "Wins / ties /\nlosses",
            "Wilcoxon\np",
            "Holm\np",
            f"{reference} is",
        ]
        method = (
            f"Holm corrects for every pair of models. A verdict needs that p and Friedman's under {ALPHA}. "
            "--diagram FILE draws the critical-difference diagram."
        )
        title = f"Tests over data sets. Δ is {reference} minus the model"
        return Table("data-set-tests", title, header, rows, tests, [method, *self.notes])

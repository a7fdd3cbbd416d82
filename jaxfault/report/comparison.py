"""`compare`: models' scores and the paired tests of their differences, in every output format."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from jaxfault.comparison.contest import ALPHA, Contest
from jaxfault.comparison.datasets import Ranking
from jaxfault.comparison.metrics import column_key, metric_named
from jaxfault.comparison.scores import Source, gather_scores
from jaxfault.errors import InputError
from jaxfault.report.datasets import DatasetComparison
from jaxfault.report.numbers import Unit, count, p_value
from jaxfault.report.table import Best, Table, rendered

HEADLINE = ("accuracy", "macro_f1", "precision", "recall")


def compare(
    sources: Source | Iterable[Source],
    *,
    reference: str | None = None,
    metric: str = "macro_f1",
    margin: float | None = None,
    better: str | None = None,
    models: str | Sequence[str] | None = None,
) -> "Comparison | DatasetComparison":
    """Test each model against a reference, over paired seeds or folds, or over several data sets.

    Args:
        sources: Sweep folders, files of scores, or DataFrames.
        reference: The model to test the others against. By default it is the study's, or else the first.
        metric: A column of the scores.
        margin: The largest difference that counts as equivalent.
        better: "higher" or "lower", for a metric of your own.
        models: Compare these alone.

    Returns:
        A comparison to print, whose `tests` has a row for each rival.

    Example:
        >>> scores = pd.DataFrame({"model": [*"aaabbb"], "seed": [0, 1, 2] * 2})
        >>> compare(scores.assign(macro_f1=[0.90, 0.92, 0.91, 0.70, 0.73, 0.70])).tests.verdict.item()
        'better'
    """
    key = column_key(metric)
    datasets = gather_scores(sources, key)
    if models:
        datasets = {
            name: own.only([*own.named(models), *filter(None, [reference])]) for name, own in datasets.items()
        }
    if len(datasets) > 1:
        contests = {name: Contest(own, key, margin=margin, better=better) for name, own in datasets.items()}
        return DatasetComparison(Ranking(contests, reference, margin))
    (scores,) = datasets.values()
    if len(scores.models) < 2:
        raise InputError(f"There is only {scores.models[0]}, and a comparison takes two models. Add one.")
    contest = Contest(scores, key, reference=reference, margin=margin, better=better)
    comparison = Comparison(contest)
    if not comparison.tests.pairs.any():
        raise InputError(
            f"No model has a {contest.key} for any seed for which {contest.reference} has one, and scores "
            "pair up by seed number. Train the models with the same seeds."
        )
    return comparison


@dataclass(frozen=True)
class Comparison:
    """Print it, or take `tests` and `means` as DataFrames."""

    contest: Contest

    @cached_property
    def means(self) -> pd.DataFrame:
        """A row for each model, the best first."""
        return self.contest.means()

    @cached_property
    def tests(self) -> pd.DataFrame:
        """A row for each rival. `difference` is the reference minus it; `verdict` is the reference's."""
        contest, means, missing = self.contest, self.means.set_index("model"), self.contest.missing()
        tests = contest.against(contest.reference)
        return tests.assign(
            reference=contest.reference,
            metric=contest.key,
            higher_is_better=contest.sign > 0,
            margin=contest.margin,
            mean=tests.model.map(means["mean"]),
            sd=tests.model.map(means.sd),
            reference_mean=means["mean"][contest.reference],
            reference_sd=means.sd[contest.reference],
            missing_seeds=[sorted({*missing[model], *missing[contest.reference]}) for model in tests.model],
        )

    @property
    def notes(self) -> list[str]:
        return self.contest.notes()

    def __str__(self) -> str:
        return self.render()

    def render(self, format: str = "table") -> str:
        return rendered(format, [self.scores_table(), self.paired_table(self.notes)], self.tests, self.notes)

    def scores_table(
        self, keys: Sequence[str] = HEADLINE, name: str = "scores", title: str = "Test scores"
    ) -> Table:
        """In the form of CTKAN's Table 4, with the best first and the spread over runs beside."""
        contest, scores, means = self.contest, self.contest.scores, self.means.set_index("model")
        ranked = name == "scores"
        keys = [*keys, contest.key, "validation_macro_f1"] if ranked else keys
        keys = [key for key in dict.fromkeys(keys) if key in scores.table]
        numbers, columns = means[["seeds"]].copy(), {"Seeds": means.seeds.map(str)}
        if ranked and "params" in scores.table:
            numbers["params"] = scores.table.groupby("model").params.first()
            columns["Params"] = numbers.params.map(count)
        for key in keys:
            unit, values = Unit.of(scores, key), scores.values(key)[means.index]
            numbers[[key, f"{key}_sd"]] = values.agg(["mean", "std"]).T
            higher = contest.sign > 0 if key == contest.key else metric_named(key).higher_is_better
            contenders = numbers[key].drop(list(scores.passed_over))
            is_best = numbers[key].where(numbers.index.isin(contenders.index)) == contenders.agg(
                "max" if higher else "min"
            )
            is_best &= not is_best.all()
            cells = [
                (Best if is_best[model] else str)(unit.mean_and_sd(values[model])) for model in means.index
            ]
            columns[unit.heading.replace(", ", ",\n")] = cells
            if ranked and key == contest.key and means.runs_low.count():
                numbers[["runs_low", "runs_high"]] = means[["runs_low", "runs_high"]]
                columns["95% CI over\ntest runs"] = list(map(unit.interval, means.runs_low, means.runs_high))
        rows = list(zip(means.index, *columns.values(), strict=True))
        return Table(
            name, f"{title}: mean ± SD over {scores.over}", ["Model", *columns], rows, numbers.reset_index()
        )

    def paired_table(self, notes: Sequence[str] = ()) -> Table:
        """In the form of CTKAN's Table 6."""
        contest = self.contest
        way = "higher" if contest.sign > 0 else "lower"
        title = (
            f"Paired tests of {contest.metric.label} ({way} is better). "
            f"Δ is {contest.reference} minus the model, on the same {contest.scores.over}"
        )
        numbers = self.tests.assign(
            missing_seeds=[" ".join(map(str, seeds)) for seeds in self.tests.missing_seeds]
        )
        return tests_table(contest, numbers, "paired-tests", title, "Model", f"{contest.reference} is", notes)


def with_steps(tests: pd.DataFrame) -> list[str]:
    """Each verdict, and beside it the steps that the two sides trained for, if those differ."""
    return [f"{row.verdict} ({row.unequal_steps})".removesuffix(" ()") for row in tests.itertuples()]


def tests_table(
    contest: Contest,
    tests: pd.DataFrame,
    name: str,
    title: str,
    first: str,
    last: str,
    notes: Sequence[str] = (),
) -> Table:
    """The result of `Contest.test`, with headings for its `first` and `last` columns."""
    unit = Unit.of(contest.scores, contest.key)
    signs = ["+"] * len(tests)
    columns = {
        first: tests.iloc[:, 0],
        "Folds" if contest.scores.folds else "Pairs": tests.pairs.map(str),
        f"Δ{unit.points}": map(unit.number, tests.difference, signs),
        f"95% CI over\n{contest.scores.over}": map(unit.interval, tests.ci_low, tests.ci_high, signs),
        "95% CI over\ntest runs": map(unit.interval, tests.runs_low, tests.runs_high, signs),
        "Paired t\np": tests.p_t.map(p_value),
        "Wilcoxon\np": tests.p_wilcoxon.map(p_value),
        "Holm\np": tests.p_holm.map(p_value),
        "TOST\np": tests.p_equivalence.map(p_value),
        last: with_steps(tests),
    }
    if not tests.runs_low.count():
        del columns["95% CI over\ntest runs"]
    method = (
        "Holm corrects the t-tests for their number. TOST tests equivalence within "
        f"{unit.margin(contest.margin)}. A verdict needs its corrected p under {ALPHA}. {contest.runs.note}"
    )
    return Table(
        name, title, list(columns), list(zip(*columns.values(), strict=True)), tests, [method, *notes]
    )

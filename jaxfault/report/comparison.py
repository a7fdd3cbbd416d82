"""`compare`: models' scores and the paired tests of their differences, in every output format."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec
import pandas as pd

from jaxfault.comparison.contest import ALPHA, Contest
from jaxfault.comparison.metrics import column_key, metric_named
from jaxfault.comparison.scores import Source, gather_scores
from jaxfault.errors import InputError, unknown_name
from jaxfault.report.numbers import Unit, count, p_value
from jaxfault.report.table import Best, Table
from jaxfault.results.files import csv_text

FORMATS = ("table", "markdown", "latex", "csv", "json")
HEADLINE = ("accuracy", "macro_f1", "precision", "recall")


def compare(
    sources: Source | Iterable[Source],
    *,
    reference: str | None = None,
    metric: str = "macro_f1",
    margin: float | None = None,
    better: str | None = None,
    models: str | Sequence[str] | None = None,
) -> "Comparison":
    """Test each model in sweep folders, score files or DataFrames against `reference`, seed by seed.

    `margin` is the largest difference that counts as equivalent. `better` is "higher" or "lower", for a
    metric of your own. `models` leaves the others out.
    """
    scores = gather_scores(sources, column_key(metric))
    if models:
        scores = scores.only([*scores.named(models), *filter(None, [reference])])
    if len(scores.models) < 2:
        raise InputError(f"There is only {scores.models[0]}, and a comparison takes two models. Add one.")
    contest = Contest(scores, column_key(metric), reference=reference, margin=margin, better=better)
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
        if format not in FORMATS:
            raise unknown_name("format", format, FORMATS)
        if format == "json":
            records = self.tests.assign(notes=[self.notes] * len(self.tests)).to_dict("records")
            return msgspec.json.format(msgspec.json.encode(records), indent=1).decode()
        if format == "csv":
            return csv_text(self.paired_table().numbers).rstrip()
        tables = self.scores_table(), self.paired_table(self.notes)
        return "\n\n".join(getattr(table, format.replace("table", "text"))() for table in tables)

    def scores_table(
        self, keys: Sequence[str] = HEADLINE, name: str = "scores", title: str = "Test scores"
    ) -> Table:
        """In the form of CTKAN's Table 4, with the best first and the spread over runs beside."""
        contest, scores, means = self.contest, self.contest.scores, self.means.set_index("model")
        ranked = name == "scores"
        keys = [key for key in dict.fromkeys([*keys, *[contest.key] * ranked]) if key in scores.table]
        numbers, columns = means[["seeds"]].copy(), {"Seeds": means.seeds.map(str)}
        if ranked and "params" in scores.table:
            numbers["params"] = scores.table.groupby("model").params.first()
            columns["Params"] = numbers.params.map(count)
        for key in keys:
            unit, values = Unit.of(scores, key), scores.by_seed(key)[means.index]
            numbers[[key, f"{key}_sd"]] = values.agg(["mean", "std"]).T
            higher = contest.sign > 0 if key == contest.key else metric_named(key).higher_is_better
            is_best = numbers[key] == numbers[key].agg("max" if higher else "min")
            is_best &= not is_best.all()
            cells = [
                (Best if is_best[model] else str)(unit.mean_and_sd(values[model])) for model in means.index
            ]
            columns[unit.heading.replace(", ", ",\n")] = cells
            if ranked and key == contest.key and means.runs_low.count():
                numbers[["runs_low", "runs_high"]] = means[["runs_low", "runs_high"]]
                columns["95% CI over\ntest runs"] = list(map(unit.interval, means.runs_low, means.runs_high))
        rows = list(zip(means.index, *columns.values(), strict=True))
        return Table(name, f"{title}: mean ± SD over seeds", ["Model", *columns], rows, numbers.reset_index())

    def paired_table(self, notes: Sequence[str] = ()) -> Table:
        """In the form of CTKAN's Table 6."""
        contest = self.contest
        way = "higher" if contest.sign > 0 else "lower"
        title = (
            f"Paired tests of {contest.metric.label} ({way} is better). "
            f"Δ is {contest.reference} minus the model, on the same seeds"
        )
        numbers = self.tests.assign(
            missing_seeds=[" ".join(map(str, seeds)) for seeds in self.tests.missing_seeds]
        )
        return tests_table(contest, numbers, "paired-tests", title, "Model", f"{contest.reference} is", notes)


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
        "Pairs": tests.pairs.map(str),
        f"Δ{unit.points}": map(unit.number, tests.difference, signs),
        "95% CI over\nseeds": map(unit.interval, tests.ci_low, tests.ci_high, signs),
        "95% CI over\ntest runs": map(unit.interval, tests.runs_low, tests.runs_high, signs),
        "Paired t\np": tests.p_t.map(p_value),
        "Wilcoxon\np": tests.p_wilcoxon.map(p_value),
        "Holm\np": tests.p_holm.map(p_value),
        "TOST\np": tests.p_equivalence.map(p_value),
        last: tests.verdict,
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

"""What each part or setting of a model is worth: ablations and grids, as in CTKAN's Tables 5, 8 and 9."""

import re

import pandas as pd

from jaxfault.report.comparison import tests_table, with_steps
from jaxfault.report.exhibit import Exhibit
from jaxfault.report.figures.ranking import differences
from jaxfault.report.numbers import NOTHING, count, p_value
from jaxfault.report.subject import Family, Subject
from jaxfault.report.table import Table

# Whether each has the Transformer, and the KAN head.
TWO_BY_TWO = {"cnn1d": (0, 0), "cnn-kan": (0, 1), "cnn-transformer-mlp": (1, 0), "ctkan": (1, 1)}
CTKAN_PARTS: dict[str, dict[str, float]] = {
    "Transformer": {model: has - 0.5 for model, (has, _) in TWO_BY_TWO.items()},
    "KAN head": {model: has - 0.5 for model, (_, has) in TWO_BY_TWO.items()},
    "Both together, beyond their sum": {model: 1 if a == b else -1 for model, (a, b) in TWO_BY_TWO.items()},
    "KAN head, against an MLP as large": {"ctkan": 1, "cnn-transformer-mlp-matched": -1},
}


def effects(subject: Subject) -> list[Table | Exhibit]:
    """Those that the folder has the models for."""
    parts: list[Table | Exhibit] = []
    contest, scored = subject.contest, subject.contest.scored
    if set(TWO_BY_TWO) <= set(scored):
        tests = contest.test({name: c for name, c in CTKAN_PARTS.items() if set(c) <= set(scored)})
        title, difference = "The effect of CTKAN's parts", "with the part minus without"
        parts += [
            _two_by_two(subject),
            *_shown(subject, tests, "ctkan-effects", title, difference, "With it is"),
        ]
    if "sau-pga" in scored and (cut := [m for m in scored if re.fullmatch(r"sau-pga-[a-z-]+", m)]):
        tests = contest.test({model: {model: 1, "sau-pga": -1} for model in cut})
        parts += _shown(
            subject, tests, "sau-pga-effects", "SAU-PGA's ablations", "each minus sau-pga", "It is"
        )
    for number, family in enumerate(subject.families, 1):
        parts += _sensitivity(subject, family, f"sensitivity-{number}-{'-'.join(family.keys)}")
    return parts


def _shown(
    subject: Subject, tests: pd.DataFrame, name: str, title: str, difference: str, last: str
) -> list[Table | Exhibit]:
    return [
        differences(subject, tests, name, title, f"Macro-F1, {difference} (pp)"),
        tests_table(subject.contest, tests, name, f"{title}. Δ is macro-F1, {difference}", "Change", last),
    ]


def _rows(subject: Subject, models: list[str]) -> tuple[pd.DataFrame, list[list[str]]]:
    """The size and score of each model, as numbers and as cells."""
    params = subject.scores.table.groupby("model").params.first()
    numbers = (
        subject.comparison.means.set_index("model").loc[models, ["seeds", "mean", "sd"]].assign(params=params)
    )
    return numbers, [[count(params[m]), subject.unit.mean_and_sd(subject.contest.values[m])] for m in models]


def _two_by_two(subject: Subject) -> Table:
    numbers, cells = _rows(subject, list(TWO_BY_TWO))
    numbers[["transformer", "kan"]] = list(TWO_BY_TWO.values())
    rows = [
        [model, *("yes" if has else "no" for has in parts), *scores]
        for (model, parts), scores in zip(TWO_BY_TWO.items(), cells, strict=True)
    ]
    header = ["Configuration", "Transformer", "KAN", "Params", subject.unit.heading]
    return Table(
        "ctkan-ablation",
        f"CTKAN's ablation: mean ± SD over {subject.scores.over}",
        header,
        rows,
        numbers.reset_index(),
    )


def _sensitivity(subject: Subject, family: Family, name: str) -> list[Table | Exhibit]:
    unit, keys, reference = subject.unit, ", ".join(family.keys), family.reference
    values = {
        model: ", ".join(str(subject.settings[model][key]) for key in family.keys) for model in family.members
    }
    tests = subject.contest.test({m: {m: 1, reference: -1} for m in family.members if m != reference})
    numbers, cells = _rows(subject, family.members)
    numbers = numbers.assign(value=pd.Series(values)).join(
        tests.assign(verdict=with_steps(tests)).set_index("name")
    )
    numbers["validation_macro_f1"] = subject.scores.values("validation_macro_f1").mean()
    rows = [
        [
            row.value
            + (" (default)" if reference == family.base else " (reference)") * (row.Index == reference),
            *scores,
            unit.number(row.validation_macro_f1),
            unit.number(row.difference, "+"),
            unit.interval(row.ci_low, row.ci_high, "+"),
            *map(p_value, (row.p_t, row.p_holm, row.p_equivalence)),
            NOTHING if row.Index == reference else row.verdict,
        ]
        for row, scores in zip(numbers.itertuples(), cells, strict=True)
    ]
    title, against = f"Sensitivity of {family.base} to {keys}", f"{keys} = {values[reference]}"
    header = [
        keys,
        "Params",
        unit.heading,
        "Validation\nmacro-F1 (%)",
        "Δ (pp)",
        f"95% CI over\n{subject.scores.over}",
        "Paired t\np",
        "Holm\np",
        "TOST\np",
        "It is",
    ]
    note = (
        f"TOST tests equivalence within {unit.margin(subject.contest.margin)}. Choose a value by its "
        "validation score, not by these tests."
    )
    tests["name"] = [f"{keys} = {values[model]}" for model in tests.name]
    return [
        differences(subject, tests, name, title, f"Macro-F1 minus that at {against} (pp)"),
        Table(name, f"{title}. Δ is each minus {against}", header, rows, numbers.reset_index(), [note]),
    ]

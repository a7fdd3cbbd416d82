"""The ranking in words: who leads, and which of its leads hold."""

from itertools import combinations

from jaxfault.report.numbers import stated
from jaxfault.report.subject import Subject
from jaxfault.text import counted

MEANINGS = {
    "better": ("The lead holds over", "It is significant over {over}{runs}."),
    "better, within margin": ("The lead is real but small over", "It lies within {margin}."),
    "better on these runs only": (
        "The lead holds on these test runs only over",
        "Other runs could reverse it.",
    ),
    "equivalent": ("As good, within {margin}:", ""),
    "equivalent on these runs only": (
        "As good on these test runs, within {margin}:",
        "Other runs could part them.",
    ),
    "undecided": (
        "Undecided against",
        "Neither a difference nor equivalence is shown; more {more} may settle it.",
    ),
    "too few pairs": ("Not tested against", "That takes two {over} in common."),
}


def headline(subject: Subject) -> str:
    best, unit = subject.comparison.means.iloc[0], subject.unit
    score = f"a test macro-F1 of {unit.mean_and_sd(subject.contest.values[best.model].dropna())}%"
    role = (
        f"ranks first of {len(subject.contenders)} models, with" if len(subject.contenders) > 1 else "reaches"
    )
    seeds = f"over {best.seeds} seeds" if best.seeds > 1 else "from one seed"
    if folds := subject.scores.folds:
        seeds = f"over {folds} folds, with {counted(best.seeds, 'seed')} in each"
    runs = (
        f" Its 95% interval over test runs is {unit.number(best.runs_low)} to {unit.number(best.runs_high)}%."
    )
    return f"{best.model} {role} {score} {seeds}." + runs * bool(best.runs_low <= best.runs_high)


def verdicts(subject: Subject) -> list[tuple[str, str, str]]:
    """For each kind of outcome of the leader's tests: its opening words, the rivals, and what it means."""
    leader, unit, contest = subject.ranked[0], subject.unit, subject.contest
    models = [model for model in subject.models if model in subject.contenders]
    # The leader was picked after the fact, so its tests are corrected for every pair that could have been.
    tests = contest.test({pair: {pair[0]: 1, pair[1]: -1} for pair in combinations(models, 2)})
    tests = tests[[first == leader for first, _ in tests.name]]
    words = {
        "margin": unit.margin(contest.margin),
        "over": subject.scores.over,
        "more": "data" if subject.scores.folds else "seeds",
        "runs": " and over test runs" * bool(tests.runs_low.count()),
    }
    lines = []
    for verdict, (opening, meaning) in MEANINGS.items():
        # Where models share only some seeds, the leader may lose on those. That settles nothing.
        rows = tests[tests.verdict.where(tests.verdict.isin(list(MEANINGS)), "undecided") == verdict]
        rivals = [
            f"{row.name[1]} ({unit.number(row.difference, '+')} pp, p {stated(row.p_holm)}"
            + f"; {row.unequal_steps})".replace("; )", ")")
            if row.pairs > 1
            else row.name[1]
            for row in rows.itertuples()
        ]
        if rivals:
            lines.append((opening.format(**words), ", ".join(rivals), meaning.format(**words)))
    return lines

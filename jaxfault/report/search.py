"""What each search tried, and what it chose."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from jaxfault.report.exhibit import COLOURS, Exhibit, fitted
from jaxfault.report.figures.panels import panel_size, panels
from jaxfault.report.subject import Subject
from jaxfault.report.table import Table

SCORE, AXIS = "validation_macro_f1", "Validation macro-F1 (%)"
MARKS: dict[str, dict[str, Any]] = {
    "pruned": {"marker": "x", "color": "#8a8a8a", "markersize": 3.5, "label": "Pruned, when it was stopped"},
    "complete": {"marker": "o", "color": COLOURS[0], "markersize": 3, "label": "Complete"},
    "best": {"marker": "*", "color": COLOURS[1], "markersize": 9, "label": "Chosen"},
}


def search_parts(subject: Subject) -> tuple[list[Table | Exhibit], list[Exhibit]]:
    """What the report shows at once, and what it shows on a click."""
    trials = subject.folder.trials
    if not (models := [model for model in subject.models if model in set(trials.model)]):
        return [], []
    trials = trials[trials.model.isin(models)]
    first, *others = (
        _by_setting(subject, model, i, trials[trials.model == model]) for i, model in enumerate(models, 1)
    )
    return [_winners(subject, trials), _progress(models, trials), first], others


def _shown(value: Any) -> str:
    return (
        f"{value:.3g}"
        if isinstance(value, float) and not value.is_integer()
        else str(value).removesuffix(".0")
    )


def _winners(subject: Subject, trials: pd.DataFrame) -> Table:
    keys, rows = [key for key in ("model", "fold") if key in trials], []
    for names, own in trials.groupby(keys, sort=False):
        best, space = own[own.best].iloc[0], subject.settings[str(names[0])]["search"]["space"]
        counts = [len(own), *(own.status.isin(kinds).sum() for kinds in (["pruned"], ["diverged", "failed"]))]
        chosen = ", ".join(f"{name} {_shown(best[name])}" for name in space)
        rows.append([*map(str, (*names, *counts, best.trial)), subject.unit.number(best[SCORE]), chosen])
    header = [
        *map(str.title, keys),
        "Trials",
        "Pruned",
        "Failed",
        "Chosen\ntrial",
        "Validation\nmacro-F1 (%)",
        "Settings",
    ]
    note = (
        "No trial saw the test data. The best of many validation scores flatters, so judge a model by its "
        "test score. trials.csv has every trial, and best.toml the chosen settings as a study."
    )
    return Table("search", "The settings that each search chose", header, rows, trials[trials.best], [note])


def _mark(axes: Any, trials: pd.DataFrame, x: pd.Series) -> None:
    for kind, style in MARKS.items():
        own = trials.best if kind == "best" else trials.status == kind
        if own.any():
            axes.plot(x[own], 100 * trials[SCORE][own], linestyle="", markeredgewidth=0.7, **style)


def _progress(models: list[str], trials: pd.DataFrame) -> Exhibit:
    def draw(figure: Figure) -> None:
        for model, axes in panels(figure, models, "Trial", AXIS, share_x=False):
            own = trials[trials.model == model]
            for _, fold in own.groupby(own.get("fold", own.model)):
                best = fold[SCORE].where(fold.status == "complete").cummax().ffill()
                axes.step(fold.trial, 100 * best, where="post", color=COLOURS[2], lw=1, label="Best so far")
            _mark(axes, own, own.trial)
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))

    caption = "A line that still rises at the end calls for more trials." + " Each fold has its own line." * (
        "fold" in trials
    )
    return Exhibit(
        "search-progress", "The search, trial by trial", caption, trials, draw, **panel_size(len(models))
    )


def _by_setting(subject: Subject, model: str, number: int, trials: pd.DataFrame) -> Exhibit:
    space = subject.settings[model]["search"]["space"]

    def draw(figure: Figure) -> None:
        for name, axes in panels(figure, list(space), "", AXIS, share_x=False):
            values = trials[name]
            if isinstance(space[name], list):
                places = {_shown(own): place for place, own in enumerate(space[name])}
                # Spread out, so that trials with one value do not hide each other.
                values = values.map(_shown).map(places) + (trials.trial % 7 - 3) / 18
                axes.set_xticks(range(len(places)), fitted(places, 12))
            elif space[name].endswith("log"):
                axes.set_xscale("log")
                axes.xaxis.set(
                    major_formatter=FuncFormatter(lambda x, _: f"{x:g}"), minor_formatter=NullFormatter()
                )
            _mark(axes, trials, values)

    caption = "Where the best trials lie at an end of a range, widen that range."
    title = f"Validation macro-F1 of {model} by hyperparameter"
    return Exhibit(
        f"search-{number}", title, caption, trials.dropna(axis=1, how="all"), draw, **panel_size(len(space))
    )

"""What an evaluation found beyond the usual scores: damaged sensors, and classes that were never trained."""

from matplotlib.figure import Figure

from jaxfault.comparison.metrics import DAMAGE_LEVELS, UNSEEN
from jaxfault.report.exhibit import Exhibit, fitted, line_style
from jaxfault.report.subject import Subject
from jaxfault.report.summary import damage_table
from jaxfault.report.table import Table


def robustness(subject: Subject) -> list[Table | Exhibit]:
    scores = subject.folder.robustness
    if scores.empty:
        return []
    models = [model for model in subject.models if model in set(scores.model)]
    table = (
        scores.groupby(["damage", "model", "level"], sort=False).macro_f1.agg(["mean", "std"]).reset_index()
    )
    kinds = list(table.damage.unique())

    def draw(figure: Figure) -> None:
        for kind, axes in zip(
            kinds, figure.subplots(1, len(kinds), sharey=True, squeeze=False)[0], strict=True
        ):
            levels = sorted(table.level[table.damage == kind].unique())
            for place, (model, label) in enumerate(zip(models, fitted(models, 32), strict=True)):
                own = table[(table.damage == kind) & (table.model == model)]
                x, mean, sd = own.level.map(levels.index), 100 * own["mean"], 100 * own["std"].fillna(0)
                axes.plot(x, mean, **line_style(place), linewidth=1.2, label=label)
                axes.fill_between(
                    x, mean - sd, mean + sd, color=line_style(place)["color"], alpha=0.2, linewidth=0
                )
            axes.set_xticks(range(len(levels)), [f"{level:g}" for level in levels])
            axes.set(title=kind.title(), xlabel=DAMAGE_LEVELS[kind])
            axes.grid()
        figure.supylabel("Macro-F1 (%)", size=8)
        figure.legend(axes.get_lines(), fitted(models, 32), loc="outside lower center", ncols=3)

    caption = "Mean ± SD. Every model and seed meets the same damage, and none was trained again."
    height, width = 2.5 + 0.16 * -(-len(models) // 3), min(7.2, 2 + 2 * len(kinds))
    return [
        Exhibit("robustness", "Robustness curves", caption, table, draw, height, width),
        damage_table(scores),
    ]


def unseen_classes(subject: Subject) -> list[Table]:
    if not set(UNSEEN) & set(subject.scores.table):
        return []
    return [
        subject.comparison.scores_table(UNSEEN, "unseen-classes", "Telling unseen classes from known ones")
    ]

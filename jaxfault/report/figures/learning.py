"""Learning curves, with a band over the seeds."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from jaxfault.report.exhibit import Exhibit, line_style
from jaxfault.report.figures.panels import panel_size, panels
from jaxfault.report.subject import Subject

FEW_POINTS = 15


def learning_curves(subject: Subject) -> list[Exhibit]:
    history = subject.rows(subject.folder.history)
    if subject.scores.folds and len(history):  # folds differ in size, and so in the steps of an epoch
        check = history.groupby(["model", "fold", "seed"]).cumcount()
        history = history.assign(step=history.step.groupby([history.model, check]).transform("mean").round())
    history = history[history.model.isin(subject.models)]
    if history.empty:
        return []
    models = [model for model in subject.models if model in set(history.model)]

    def curves(
        name: str, title: str, caption: str, axis: str, lines: dict[str, str], times: float
    ) -> Exhibit:
        checks = history.groupby(["model", "step"])
        table = checks[list(lines)].agg(["mean", "std"])
        table.columns = [f"{column}_{part}" for column, part in table.columns]

        def draw(figure: Figure) -> None:
            for model, axes in panels(figure, models, "Training step", axis, share_x=False):
                own = table.loc[model]
                for place, (column, label) in enumerate(lines.items()):
                    mean, sd = times * own[f"{column}_mean"], times * own[f"{column}_std"].fillna(0)
                    style: dict[str, Any] = line_style(place) | {"linestyle": ("-", "--")[place]}
                    style["marker"] *= len(own) <= FEW_POINTS
                    axes.plot(mean, **style, label=label)
                    axes.fill_between(
                        own.index, mean - sd, mean + sd, color=style["color"], alpha=0.25, linewidth=0
                    )
                axes.set_xlim(left=0)
                axes.xaxis.set_major_formatter(EngFormatter(sep=""))

        numbers = table.assign(seeds=checks.size(), epoch=checks.epoch.first()).reset_index()
        return Exhibit(name, title, caption, numbers, draw, **panel_size(len(models)))

    return [
        curves(
            "learning-f1",
            "Validation macro-F1 in training",
            "Mean ± SD over the seeds still training. A curve that has not levelled off says little "
            "about the model's best.",
            "Validation macro-F1 (%)",
            {"validation_macro_f1": "Validation, mean ± SD"},
            100,
        ),
        curves(
            "learning-loss",
            "Loss in training",
            "A validation loss that rises while the training loss falls is overfitting. The training "
            "loss is the mean since the last check, with any penalties of the recipe.",
            "Loss",
            {"validation_loss": "Validation", "train_loss": "Training"},
            1,
        ),
    ]

"""The two tests of a ranking of sensors: agreement across seeds, and faithfulness."""

from matplotlib.figure import Figure

from jaxfault.explain.tables import ALL
from jaxfault.report.exhibit import COLOURS, Exhibit, line_style
from jaxfault.report.explanations.drawing import GREY, ROW, View, mark_style, name_rows, rows_height

RANKINGS = {
    "sensors": "class attribution",
    "channels_top": "channel attribution",
    "attention_sensors": "each class's attention",
    "attention_top": "overall attention",
}


def _ranking(view: View) -> str:
    return RANKINGS[view.name.rpartition("_")[0]]


def agreement(view: View) -> Exhibit:
    table, top = view.table, view.top
    sensors = len(view.explanation.dataset.sensors)
    measures = {
        "same_first": ("Same first sensor", 1 / sensors),
        "top_overlap": (f"Top {top} in common", table.overlap_by_chance.iloc[0]),
        "spearman": ("Rank correlation", 0),
    }

    def draw(figure: Figure) -> None:
        grid = figure.subplots(1, len(measures), sharey=True)
        name_rows(grid[0], view.names.classes(table.label), "Class")
        for axes, (column, (name, chance)) in zip(grid, measures.items(), strict=True):
            axes.barh(range(len(table)), table[column], height=0.6)
            axes.axvline(chance, color="black", linestyle=":", linewidth=1)
            axes.set(xticks=[0, 0.5, 1], xticklabels=["0", "0.5", "1"])
            axes.set(xlabel=name, xlim=(min(0, table[column].min() - 0.02), 1))
            axes.grid(axis="x")
            if not view.has_intervals:
                axes.text(
                    0.5,
                    0.5,
                    "Needs two seeds",
                    ha="center",
                    va="center",
                    transform=axes.transAxes,
                    color=GREY,
                )

    caption = (
        f"How alike two seeds rank the sensors, as the mean over all pairs among {view.seeds}; 1 is alike "
        "and the dotted line is chance. The rank correlation is Spearman's, over all sensors, so it stays "
        "low where only a few matter. Seeds share their training data, and can agree on a flaw in it."
    )
    return view.exhibit(f"agreement of the seeds on {_ranking(view)}", caption, draw, len(table) * ROW + 1)


def faithfulness(view: View) -> Exhibit:
    overall, held = view.table[view.table.label == ALL], view.top
    faults = view.table[view.table.label != ALL]
    before, after = faults[faults.held == 0], faults[faults.held == held]
    cases = {"probability": "Top sensors held", "probability_random": "Random sensors held"}

    def draw(figure: Figure) -> None:
        curve, each = figure.subplots(1, 2)
        places = range(len(after))
        each.barh(places, before.probability, color="#dddddd", height=0.7, label="None held")
        for place, (column, name) in enumerate(cases.items()):
            curve.plot(overall.held, overall[column], **line_style(place))
            band = overall[f"{column}_low"], overall[f"{column}_high"]
            curve.fill_between(overall.held, *band, color=COLOURS[place], alpha=0.2, linewidth=0)
            each.plot(
                after[column],
                places,
                **mark_style(place),
                label=name,
                clip_on=False,
                zorder=4 - place,
            )
        curve.set(xlabel="Sensors held at normal", ylabel="Probability of the true fault", ylim=(0, 1.02))
        curve.set(xticks=overall.held, title="Mean of the faults")
        name_rows(each, view.names.classes(after.label))
        each.set(xlabel="Probability of the true fault", xlim=(0, 1), title=f"Each fault, with {held} held")
        figure.legend(loc="outside lower center", ncols=3)

    caption = (
        "On a fresh sample of windows, the top sensors of the ranking take the readings of a normal window, "
        f"and so do as many random ones; the mean of {view.seeds}"
        + ", with 95% intervals"
        * view.has_intervals
        + ". The ranking is faithful where the circles fall well below the squares. "
        "A short grey bar is a fault that the model does not recognise. Probabilities are before calibration."
    )
    return view.exhibit(f"faithfulness of {_ranking(view)}", caption, draw, rows_height(len(after)) + 1.1)

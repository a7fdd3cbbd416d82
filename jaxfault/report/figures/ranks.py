"""The critical-difference diagram."""

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jaxfault.comparison.datasets import Ranking
from jaxfault.report.exhibit import COLOURS, Exhibit, fitted


def critical_difference(ranking: Ranking) -> Exhibit:
    ranks, groups = ranking.ranks, ranking.groups()
    count, left = len(ranks), -(-len(ranks) // 2)
    first_name = 0.5 * len(groups) + 1  # below the axis, in rows

    def draw(figure: Figure) -> None:
        axes, beyond = figure.subplots(), 0.04 * (count - 1)
        axes.set(xlim=(1, count), ylim=(first_name + left - 0.5, 0), yticks=[])
        axes.spines[:].set_visible(False)
        axes.spines["top"].set_visible(True)
        axes.xaxis.tick_top()
        axes.xaxis.set_major_locator(MaxNLocator(12, integer=True))
        axes.set_title(
            f"Mean rank by {ranking.metric.label} on {len(ranking.scores)} data sets (1 is the best)"
        )
        for place, (name, rank) in enumerate(zip(fitted(ranks.index, 32), ranks, strict=True)):
            row, end = (place, 1 - beyond) if place < left else (count - 1 - place, count + beyond)
            axes.plot([rank, rank, end], [0, *[first_name + row] * 2], color="black", lw=0.8, clip_on=False)
            side = "right" if place < left else "left"
            axes.text(end, first_name + row, f" {name} ({rank:.2f}) ", ha=side, va="center")
        for row, group in enumerate(groups, 1):
            ends = ranks[group[0]] - beyond / 3, ranks[group[-1]] + beyond / 3
            axes.plot(ends, [0.5 * row] * 2, color=COLOURS[0], lw=3, clip_on=False)
        figure.supxlabel(caption, size=7)

    caption = "A bar joins models that Wilcoxon's test, under Holm's correction, does not tell apart."
    table = ranks.rename("mean_rank").rename_axis("model").reset_index()
    return Exhibit(
        "critical-difference", "Mean ranks", caption, table, draw, 0.9 + 0.22 * (first_name + left)
    )

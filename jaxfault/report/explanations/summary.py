"""What `jaxfault explain` prints."""

from collections.abc import Iterator

import pandas as pd

from jaxfault.explain.explanation import Explanation
from jaxfault.explain.ranking import top_size
from jaxfault.explain.tables import ALL
from jaxfault.report.explanations.bands import named_bands
from jaxfault.report.explanations.drawing import Names
from jaxfault.report.explanations.features import mean_silhouette
from jaxfault.report.explanations.sensors import completeness
from jaxfault.report.numbers import Unit
from jaxfault.report.table import Table
from jaxfault.text import counted


def describe(explanation: Explanation, stamp: str = "") -> str:
    """Each class's first sensor with its two tests, and a line for each other analysis."""
    names, seeds = Names(explanation.dataset), len(explanation.seeds)
    title = (
        f"{explanation.model} on {explanation.dataset.name}, {counted(seeds, 'seed')}"
        + f". {stamp}" * bool(stamp)
    )
    if "sensors" not in explanation.tables:
        return "\n".join([title, *_remarks(explanation)])
    firsts = explanation.tables["sensors"].query("rank == 1")
    tested = _tested(explanation, "sensors").reindex(firsts.label)
    probabilities = tested.probability + tested.fall, tested.probability, tested.probability_random
    columns = (
        names.classes(firsts.label),
        names.sensors(firsts.sensor),
        [f"{round(share * seeds)}/{seeds}" for share in firsts.seeds_first],
        *(map(Unit("", times=1).number, column) for column in probabilities),
    )
    held = top_size(len(explanation.dataset.sensors))
    header = [
        "class",
        "first sensor",
        "first in\nseeds",
        "P(fault)\nas it is",
        f"top {held}\nheld",
        "random\nheld",
    ]
    notes = [
        "P(fault) is the probability of the true fault: as it is, then with the top sensors or as many "
        "random ones held at normal. "
        "Rely on a ranking only where the seeds agree and holding the top lowers it more.",
        completeness(firsts.gap, explanation.settings.steps),
        *_remarks(explanation),
    ]
    return Table("explanation", title, header, list(zip(*columns, strict=True)), firsts, notes).text()


def _remarks(explanation: Explanation) -> Iterator[str]:
    tables = explanation.tables
    rankings = {"channels_top": "Behind the KAN's curves", "attention_top": "Most sensor attention"}
    for name, words in rankings.items():
        if name in tables:
            tested = _tested(explanation, name).loc[ALL].to_dict()
            leaders = tables[name].sensor[: int(tested["held"])]
            yield (
                f"{words}: {', '.join(leaders)}. Holding these at normal lowers the probability "
                f"by {tested['fall']:z.2f}, against {tested['fall_random']:z.2f} for random ones."
            )
    if "bands" in tables:
        yield from named_bands(tables["bands"])
    if "kan_grid" in tables:
        means = tables["kan_grid"].groupby("layer")[["outside", "curvature"]].mean()
        for layer, outside, curvature in means.itertuples():
            yield f"KAN layer {layer}: {outside:.1%} of inputs outside the grid, curvature {curvature:.3g}."
    if "features" in tables:
        yield f"Silhouette of the features: {mean_silhouette(tables['features_silhouette'])}."


def _tested(explanation: Explanation, ranking: str) -> pd.DataFrame:
    table = explanation.tables[f"{ranking}_faithfulness"]
    return table[table.held == top_size(len(explanation.dataset.sensors))].set_index("label")

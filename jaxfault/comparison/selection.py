"""Choosing among a grid's configurations by validation, since the best test score of many would flatter."""

import re
from collections import defaultdict
from dataclasses import replace

import pandas as pd

from jaxfault.comparison.scores import Scores

CRITERIA = ["validation_macro_f1", "validation_loss"]
GRID_POINT = re.compile(r"(.+?)\[(\w+=.*)\]")


def grids(models: list[str]) -> dict[str, list[str]]:
    """Each model that stands among them with several settings, and the names of those configurations."""
    members = defaultdict(list)
    for model in models:
        members[found[1] if (found := GRID_POINT.fullmatch(model)) else model].append(model)
    return {base: own for base, own in members.items() if len(own) > 1}


def with_choices(scores: Scores) -> Scores:
    """With the winner of each grid marked.

    One fold's validation runs are another's test runs, so each fold chooses for itself. Where folds
    disagree, their winners together are one more model.
    """
    table, origins, chosen = scores.table, dict(scores.origins), dict(scores.chosen)
    if CRITERIA[0] not in table:
        return scores
    for base, members in grids(scores.models).items():
        rows = table[table.model.isin(members) & (table.status == "ok") & table[CRITERIA[0]].notna()]
        if rows.model.nunique() < 2:
            continue
        picked = pd.concat(
            own[own.model == _best(own)] for _, own in rows.groupby(rows.get("fold", 0 * rows.seed))
        )
        chosen[base] = picked.model.iloc[0]
        if picked.model.nunique() > 1:
            chosen[base] = f"{base}[best of each fold]"
            table = pd.concat([table, picked.assign(model=chosen[base])], ignore_index=True)
            pairs = zip(picked.model, scores.pairs_of(picked), strict=True)
            origins |= {(chosen[base], key[1]): origins[key] for key in pairs if key in origins}
    passed_over = {m for base, own in grids(scores.models).items() if base in chosen for m in own}
    return replace(
        scores, table=table, origins=origins, chosen=chosen, passed_over=passed_over - {*chosen.values()}
    )


def _best(rows: pd.DataFrame) -> str:
    means = rows.reindex(columns=["model", *CRITERIA]).groupby("model", sort=False).mean()
    return str(means.sort_values(CRITERIA, ascending=[False, True], kind="stable").index[0])

"""What the report's tables and figures are drawn from, each part read once."""

import re
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxfault.comparison.contest import Contest
from jaxfault.comparison.scores import Origin, gather_scores
from jaxfault.comparison.selection import GRID_POINT
from jaxfault.data.public.tennessee import class_titles
from jaxfault.errors import InputError
from jaxfault.report.comparison import Comparison
from jaxfault.report.numbers import Unit
from jaxfault.results.folder import SweepFolder

MOST_DRAWN_MODELS, MOST_DRAWN_CLASSES = 12, 48


class Family(NamedTuple):
    """Configurations of one model that differ in the same settings."""

    base: str
    keys: tuple[str, ...]
    members: list[str]  # in the order of their values
    reference: str  # the model itself, if the folder has it


class Subject:
    def __init__(
        self, folder: SweepFolder, reference: str | None = None, margin: float | None = None
    ) -> None:
        self.folder, self.manifest = folder, folder.manifest
        (scores,) = gather_scores(folder, "macro_f1").values()
        self.contest = Contest(scores, reference=reference, margin=margin)
        self.scores = self.contest.scores
        if not self.contest.scored:
            raise InputError(f"Every seed in {folder.path} diverged, so there is nothing to report.")
        self.comparison, self.unit = Comparison(self.contest), Unit.of(self.scores, "macro_f1")
        self.ranked = [model for model in self.comparison.means.model if model in self.contest.scored]
        self.contenders = [model for model in self.ranked if model not in self.scores.passed_over]
        self.models = self.ranked[:MOST_DRAWN_MODELS]
        self.data = self.manifest["data"]
        # Those of a model's first fold, where folds differ.
        self.settings = {
            m: own.folder.manifest["models"][own.model]
            for m in self.contest.scored
            for own in self.origins(m)[:1]
        }
        self.titles = class_titles(self.data["classes"], self.data["sensors"])

    def origins(self, model: str) -> list[Origin]:
        """Where the model's good seeds are. The first few are of different folds."""
        pairs = self.contest.by_pair[model].dropna().index
        return sorted((self.scores.origins[model, pair] for pair in pairs), key=lambda own: int(own.seed))

    def rows(self, table: pd.DataFrame) -> pd.DataFrame:
        """The rows of one of the folder's tables that are of good seeds, for each model that is compared."""
        good = [
            (model, self.scores.origins[model, pair].model, *np.atleast_1d(pair))
            for model in self.contest.scored
            for pair in self.contest.by_pair[model].dropna().index
        ]
        keys = ["model", *self.contest.by_pair.index.names]
        joined = pd.DataFrame(good, columns=["shown", *keys]).merge(
            table.reindex(columns=table.columns.union(keys, False)), on=keys
        )
        return joined.drop(columns="model").rename(columns={"shown": "model"})

    @cached_property
    def classes(self) -> pd.DataFrame:
        """`classes.csv`, with each class's title as its label."""
        table = self.rows(self.folder.classes)
        return table.assign(label=table.label.map(dict(zip(self.data["classes"], self.titles, strict=True))))

    def by_class(self, column: str) -> pd.DataFrame:
        """Means over seeds, with a row for each class and a column for each drawn model."""
        means = self.classes.pivot_table(column, "label", "model", dropna=False)
        return means.reindex(index=self.titles, columns=self.models).dropna(how="all")

    @cached_property
    def hardest_first(self) -> list[str]:
        return self.by_class("f1").mean(axis=1).sort_values(kind="stable").index.tolist()

    @cached_property
    def drawn_classes(self) -> list[str]:
        hardest = self.hardest_first[:MOST_DRAWN_CLASSES]
        return [title for title in self.titles if title in hardest]

    def confusion(self, model: str, kind: str = "classes") -> np.ndarray:
        """Test windows, as a mean over seeds, added up over any folds."""
        origins = self.origins(model)
        folds = len({origin.folder.path for origin in origins})
        return folds * np.mean([origin.result()["confusion"][kind] for origin in origins], axis=0)

    @cached_property
    def families(self) -> list[Family]:
        variants = defaultdict(list)
        for model in self.contest.scored:
            if found := GRID_POINT.fullmatch(model):
                keys = tuple(key for key in re.findall(r"(\w+)=", found[2]) if key in self.settings[model])
                variants[found[1], keys].append(model)
        families = []
        for (base, keys), members in variants.items():
            members = [base] * (base in self.contest.scored) + members
            values = pd.DataFrame([self.settings[model] for model in members], index=members)
            if keys and len(members) > 1 and set(keys) <= set(values):
                order = values.sort_values(
                    list(keys), key=lambda x: x if x.dtype != object else x.astype(str)
                )
                families.append(Family(base, keys, order.index.tolist(), members[0]))
        return families

    @property
    def omissions(self) -> str:
        """What the figures leave out in order to stay legible."""
        models = f"the best {len(self.models)} of {len(self.ranked)} models" * (
            len(self.ranked) > len(self.models)
        )
        classes = f"the {MOST_DRAWN_CLASSES} hardest classes" * (len(self.hardest_first) > MOST_DRAWN_CLASSES)
        shown = " and ".join(filter(None, (models, classes)))
        return shown and f"Figures by model or class show {shown}. The folder's CSV files hold them all."

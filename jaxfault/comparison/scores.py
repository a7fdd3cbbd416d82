"""Scores from sweep folders and files, joined only where they may be paired."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxfault.comparison.metrics import METRICS, column_key, metric_named
from jaxfault.errors import InputError, unknown_name
from jaxfault.results.folder import MOST_MODELS, MOST_SEEDS, Seed, SweepFolder
from jaxfault.results.predictions import Truth
from jaxfault.text import check_size, folded, some

type Source = SweepFolder | str | Path | pd.DataFrame
type Pair = Any  # what scores are paired by: a seed, or a fold and a seed

ENDED_WELL = ("", "finished", "completed", "complete", "success", "done")  # as other tools say "ok"


class Origin(NamedTuple):
    """Where a row's predictions are."""

    folder: SweepFolder
    model: str
    seed: Seed

    def result(self) -> dict[str, Any]:
        return self.folder.result(self.model, self.seed)

    def predictions(self) -> np.ndarray:
        return self.folder.predictions(self.model, self.seed)

    def truth(self) -> Truth:
        return self.folder.truth(self.model)


@dataclass
class Scores:
    """Of one data set and split."""

    table: pd.DataFrame  # `model`, `seed`, any `fold`, `status` and metrics, in the units of their source
    origins: dict[tuple[str, Pair], Origin] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    reference: str | None = None  # the one that a study named
    chosen: dict[str, str] = field(default_factory=dict)  # for each grid's model, its best by validation
    passed_over: set[str] = field(default_factory=set)  # the grids' other configurations

    @property
    def models(self) -> list[str]:
        return list(self.table.model.unique())

    @property
    def folds(self) -> int:
        return self.table.fold.nunique() if "fold" in self.table else 0

    @property
    def over(self) -> str:
        """What means, spreads and tests are taken over."""
        return "folds" if self.folds else "seeds"

    @staticmethod
    def pairs_of(rows: pd.DataFrame) -> pd.Index:
        return rows.set_index([key for key in ("fold", "seed") if key in rows]).index

    def find(self, name: str) -> str:
        for model in self.models:
            if folded(model) == folded(name):
                return model
        raise unknown_name("model", name, self.models)

    def named(self, names: str | Iterable[str]) -> list[str]:
        """Each entry is a name, or names with commas between them."""
        whole = set(map(folded, self.models))
        entries = [names] if isinstance(names, str) else names
        return [self.find(name) for x in entries for name in ([x] if folded(x) in whole else x.split(","))]

    def only(self, models: Iterable[str]) -> "Scores":
        order = list(dict.fromkeys(map(self.find, models)))
        return replace(self, table=pd.concat([self.table[self.table.model == model] for model in order]))

    def by_pair(self, metric: str) -> pd.DataFrame:
        """A column for each model and a row for each seed, or fold and seed. NaN is no good score."""
        values = self.table[metric].astype(float)
        good = values.where((self.table.status == "ok") & np.isfinite(values))
        wide = self.table.assign(value=good).pivot(
            index=self.pairs_of(self.table).names, columns="model", values="value"
        )
        return wide[self.models].astype(float)

    def replicates(self, by_pair: pd.DataFrame) -> pd.DataFrame:
        """Each fold's mean, since its seeds meet the same data and are no further evidence; or each seed."""
        return by_pair.groupby("fold").mean() if self.folds else by_pair

    def values(self, metric: str) -> pd.DataFrame:
        return self.replicates(self.by_pair(metric))

    def shown_times(self, metric: str) -> float:
        """The factor that turns a share into percent. A file may hold percentages already."""
        return 100 if metric_named(metric).is_share and not self.table[metric].max() > 1 else 1


class _Part(NamedTuple):
    place: str
    table: pd.DataFrame
    folder: SweepFolder | None


def gather_scores(sources: Source | Iterable[Source], metric: str) -> dict[str, Scores]:
    """The scores of each data set that the sources hold, by its name."""
    given = [sources] if isinstance(sources, SweepFolder | str | Path | pd.DataFrame) else list(sources)
    if not given:
        raise InputError("Give a sweep folder or a table of scores to compare.")
    parts = [_read(source, metric, number) for number, source in enumerate(given, 1)]
    return {name: _joined(own, metric) for name, own in _by_dataset(parts).items()}


def _by_dataset(parts: list[_Part]) -> dict[str, list[_Part]]:
    """Folders hold one data set if they share their readings or their source. A table says which it holds."""
    groups: dict[str, list[_Part]] = {}
    names: dict[str, str] = {}
    for part in parts:
        if part.folder:
            data = part.folder.manifest["data"]
            marks = [f"{key} {data[key]}" for key in ("digest", "fingerprint", "source") if data.get(key)]
            short = Path(data["name"]).stem or data["name"]
            is_taken = any(own.folder for own in groups.get(names.get(folded(short), ""), []))
            fresh = f"{short} ({part.place})" if is_taken else names.setdefault(folded(short), short)
            name = next((names[mark] for mark in marks if mark in names), fresh)
            names |= dict.fromkeys(marks, name)
            groups.setdefault(name, []).append(part)
        elif "dataset" in part.table:
            for key, rows in part.table.groupby(part.table.dataset.map(folded), sort=False):
                rows = _without_lone_fold(rows)
                groups.setdefault(names.setdefault(str(key), rows.dataset.iloc[0]), []).append(
                    part._replace(table=rows)
                )
    if len(groups) < 2:
        return {"": parts}
    for part in parts:
        if not part.folder and "dataset" not in part.table:
            raise InputError(
                f"{part.place} needs a column dataset, since the other scores are of {some(groups)}."
            )
    return groups


def _without_lone_fold(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.drop(columns="fold") if "fold" in rows and rows.fold.nunique(dropna=False) == 1 else rows


def _joined(parts: list[_Part], metric: str) -> Scores:
    """A model that several folders hold with the same settings is one model, with the seeds of them all."""
    scores, tables = Scores(pd.DataFrame()), []
    seen: dict[str, tuple[dict[str, Any], dict[Pair, float]]] = {}
    for place, table, folder in parts:
        manifest = folder.manifest if folder else {}
        names = {}
        for model in table.model.unique():
            rows = table[table.model == model]
            settings = {k: v for k, v in manifest.get("models", {}).get(model, {}).items() if k != "origin"}
            found = dict(zip(Scores.pairs_of(rows), rows[metric].astype(float), strict=True))
            first_settings, first_found = seen.setdefault(folded(model), (settings, {}))
            is_same = first_settings == settings and _is_one_model(settings, first_found, found)
            names[model] = model if is_same else f"{model} ({place})"
            first_found |= found if is_same else {}
        if folder:
            for model, seed, pair in zip(table.model, table.seed, Scores.pairs_of(table), strict=True):
                own = folder.fold(pair[0]) if "fold" in table else folder
                scores.origins.setdefault((names[model], pair), Origin(own, model, seed))
            scores.reference = scores.reference or names.get(manifest.get("reference"))
        tables.append(table.assign(model=table.model.map(names), source=place))

    table = pd.concat(tables, ignore_index=True)
    _check_pairable(table, metric, scores.notes)
    table["model"] = table.model.groupby(table.model.map(folded)).transform("first")
    status = table.get("status", pd.Series("", table.index)).fillna("").astype(str).map(folded)
    status = status.mask(status.isin(ENDED_WELL), "ok")
    keys = ["model", *Scores.pairs_of(table).names]
    scores.table = table.assign(status=status).drop_duplicates(keys, ignore_index=True)
    check_size("The comparison", len(scores.models), MOST_MODELS, "models", "Compare fewer at a time.")
    check_size("The comparison", table.seed.nunique(), MOST_SEEDS, "seeds", "Compare fewer.")
    return scores


def _is_one_model(settings: dict[str, Any], first: dict[Pair, float], second: dict[Pair, float]) -> bool:
    """Only a built-in network is known by its settings. Other code may have changed under one name."""
    shared = first.keys() & second.keys()
    if not settings:  # two files mean one model only if their seeds complement
        return not shared
    return settings["network_kind"] == "built-in" or all(
        np.isclose(first[seed], second[seed], equal_nan=True) for seed in shared
    )


def _read(source: Any, metric: str, number: int) -> _Part:
    folder = None
    if isinstance(source, pd.DataFrame):
        place, table = f"DataFrame {number}", source.rename(columns=lambda name: column_key(str(name)))
        for name in table.columns.intersection(["seed", "params", *METRICS]).difference([metric]):
            table[name] = pd.to_numeric(table[name], errors="coerce")
        keys = [key for key in ("dataset", "fold", "seed") if key in table]
        if (
            "model" not in table
            or not keys
            or table.duplicated(["model", *keys]).any()
            or table[keys].drop(columns=["fold"] * ("dataset" in keys), errors="ignore").isna().any(axis=None)
        ):
            raise InputError(
                f"{place} needs the columns model and seed, with one row for each model and seed number, and "
                "for each fold and dataset if it has those columns."
            )
        table = table.assign(seed=table.get("seed", 0)).astype({"model": str, "seed": int})
        table = table.astype({"dataset": str} if "dataset" in keys else {})
    elif SweepFolder(source).path.is_dir():
        folder = SweepFolder(source)
        place, table = str(folder.path), folder.metrics
    else:
        from jaxfault.comparison.score_file import read_scores  # the file readers are slow to import

        place, table = str(source), read_scores(Path(source).expanduser(), metric)
    if table.empty:
        raise InputError(f"{place} has no finished seed yet. Run its sweep to the end.")
    numeric = [name for name in table.select_dtypes("number") if name not in ("seed", "fold")]
    if metric not in numeric:
        raise unknown_name(f"metric in {place}:", metric, numeric)
    return _Part(place, table if folder else _without_lone_fold(table), folder)


def _check_pairable(table: pd.DataFrame, metric: str, notes: list[str]) -> None:
    def owners(rows: pd.DataFrame) -> str:
        return some(rows.source.unique() if table.source.nunique() > 1 else rows.model.unique(), 4)

    prints = table.get("fingerprint", pd.Series("", table.index)).fillna("")
    groups = [rows for _, rows in table[prints != ""].groupby(prints, sort=False)]
    if len(groups) > 1:
        raise InputError(
            f"The scores of {owners(groups[0])} and of {owners(groups[1])} come from different data or "
            "splits, so they cannot be paired. Train the models on the same data, with the same reading "
            "options and --split."
        )
    if "fold" in table and (unfolded := table.fold.isna()).any():
        raise InputError(
            f"The scores of {owners(table[~unfolded])} have folds and those of "
            f"{owners(table[unfolded])} have "
            "none, so they cannot be paired. Give the same folds for all."
        )
    if table.source.nunique() > 1 and (prints == "").any():
        notes.append(
            f"Nothing shows that {owners(table[prints == ''])} used the same data and split as the rest."
        )

    in_percent = table.groupby("model")[metric].transform("max") > 1
    if metric_named(metric).is_share and metric_named(metric).higher_is_better:
        fractions = table[~in_percent & (table[metric] > 0)]
        if in_percent.any() and len(fractions):
            raise InputError(
                f"{metric} is in percent for {some(table.model[in_percent].unique())}, and a fraction for "
                f"{some(fractions.model.unique())}. Give all of them as fractions."
            )
    for stamp, meaning in (
        (
            "quick",
            "Quick run of {}: a few steps, scored on every tenth window. These are not the full "
            "recipe's results.",
        ),
        (
            "leaky",
            "LEAKY split for {}: training has seen the test runs, so the scores say nothing about new data.",
        ),
    ):
        marked = table.get(stamp, pd.Series("", table.index)).map(
            lambda cell: folded(str(cell)) in ("true", "1")
        )
        if marked.any():
            notes.append(
                meaning.format("every model" if marked.all() else some(table.model[marked].unique()))
            )

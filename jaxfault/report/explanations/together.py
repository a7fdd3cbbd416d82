"""Figures of several models. They read what earlier explanations saved, so no model is run twice."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from jaxfault.report.exhibit import Exhibit, fitted, saved_exhibits
from jaxfault.report.explanations.drawing import SMALL, Names, mark_style, matrix, rows_height, seed_dots
from jaxfault.report.explanations.features import (
    MAP_WORDS,
    SILHOUETTE_WORDS,
    draw_maps,
    maps_height,
    mean_silhouette,
)
from jaxfault.report.explanations.kan import draw_edges, edges_height
from jaxfault.results.files import revived

ByModel = dict[str, pd.DataFrame]


def side_by_side(folders: Mapping[str, Path], names: Names) -> Iterator[Exhibit]:
    """`folders` holds each model's explanation, if it has one."""
    if len(points := _saved(folders, "features")) > 1:
        scores = _saved(folders, "features_silhouette")
        yield _maps(points, scores, names)
        yield _silhouettes(scores)
    if len(grids := _saved(folders, "kan_grid")) > 1:
        yield _curvature(grids)
        yield _curves(_saved(folders, "kan_curves"), grids)


def _saved(folders: Mapping[str, Path], name: str) -> ByModel:
    text = dict.fromkeys(("label", "run"), revived)
    return {
        model: pd.read_csv(file, converters=text)
        for model, folder in folders.items()
        if (file := folder / f"{name}.csv").is_file()
        and any(e["name"] == name for e in saved_exhibits(folder))
    }


def _joined(tables: ByModel) -> pd.DataFrame:
    return pd.concat(tables, names=["model"]).reset_index("model").reset_index(drop=True)


def _titles(tables: ByModel, width: int) -> list[str]:
    """Short names that stay distinct, since they are keys too."""
    short = fitted(tables, width)
    return short if len(set(short)) == len(short) else list(tables)


def _maps(points: ByModel, scores: ByModel, names: Names) -> Exhibit:
    maps = {
        f"{title}\nsilhouette {mean_silhouette(scores[model])}": names.drawn(points[model])
        for title, model in zip(_titles(points, 34), points, strict=True)
    }
    table = _joined(points)
    caption = (
        f"{MAP_WORDS} A map is of one seed; its silhouette is the mean ± SD of all.{names.left_out(table)}"
    )
    title = "t-SNE of each model's features"
    return Exhibit(
        "features", title, caption, table, lambda f: draw_maps(f, maps, names), maps_height(maps, names)
    )


def _silhouettes(scores: ByModel) -> Exhibit:
    table = _joined(scores).groupby(["model", "seed"], sort=False).silhouette.mean().reset_index()

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        seed_dots(axes, matrix(table, "model", "seed", "silhouette"), fitted(scores), "Model")
        axes.set_xlabel("Silhouette")

    caption = f"A dot for each seed. {SILHOUETTE_WORDS}"
    return Exhibit(
        "features_silhouette", "Silhouettes by model", caption, table, draw, rows_height(len(scores)) + 0.6
    )


def _curvature(grids: ByModel) -> Exhibit:
    first_layers = _joined(grids).query("layer == 0").groupby(["model", "grid", "span"], sort=False)
    table = first_layers.curvature.agg(curvature="mean", sd="std", seeds="size").reset_index()
    table = table.sort_values("grid", kind="stable")

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        marks: list[Any] = [
            axes.errorbar(row["grid"], row["curvature"], row["sd"], capsize=2, **mark_style(place))
            for place, row in enumerate(table.to_dict("records"))
        ]
        axes.set(
            xlabel="Cells in the grid", ylabel="Mean absolute curvature", xticks=table.grid.unique(), ylim=0
        )
        figure.legend(marks, fitted(table.model), loc="outside right center", fontsize=SMALL)

    caption = (
        "The size of the second derivative of the first KAN layer's edges, over its grid, as the mean ± SD "
        "over seeds. A finer grid that wiggles more and scores no better is only harder to read. Compare "
        "only grids of one span."
    )
    return Exhibit(
        "kan_curvature", "KAN curvature by grid size", caption, table, draw, max(2.6, 0.16 * len(table))
    )


def _curves(curves: ByModel, grids: ByModel) -> Exhibit:
    ordered = sorted(curves, key=lambda model: grids[model].grid.iloc[0])
    firsts = {
        model: curves[model][curves[model].channel == curves[model].channel.iloc[0]] for model in ordered
    }
    channels = {
        f"{title}\n{grids[model].grid.iloc[0]} cells": rows
        for title, (model, rows) in zip(_titles(firsts, 24), firsts.items(), strict=True)
    }
    caption = "The edges of each model's most nonlinear channel, for one seed, coarsest grid first."
    height = edges_height(len(channels), 4) * 1.1
    return Exhibit(
        "kan_curves",
        "KAN curves by grid size",
        caption,
        _joined(firsts),
        lambda f: draw_edges(f, channels, 4),
        height,
    )

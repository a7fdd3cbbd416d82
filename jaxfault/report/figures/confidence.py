"""What each model's confidence and doubt are worth."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jaxfault.comparison.scores import Origin
from jaxfault.report.exhibit import COLOURS, Exhibit, fitted, line_style
from jaxfault.report.figures.panels import panel_size, panels
from jaxfault.report.subject import Subject
from jaxfault.results.folder import ENSEMBLE
from jaxfault.stats import calibration_scores, selective_risk
from jaxfault.stats.arrays import entropy, log_softmax

MOST_SEEDS, MOST_WINDOWS, SCATTERED = 10, 20_000, 1500
FEWEST_IN_A_BIN = 10  # a seed
COVERAGES = np.linspace(0.02, 1, 50)
OUTCOMES = {True: ("Right", COLOURS[0], "-", "."), False: ("Wrong", COLOURS[1], "--", "x")}
SAMPLE = f"From up to {MOST_SEEDS} seeds and {MOST_WINDOWS:,} evenly spaced test windows."


class Sample(NamedTuple):
    """Some of one seed's scored test windows."""

    labels: np.ndarray
    records: np.ndarray
    temperature: float

    def answers(self) -> pd.DataFrame:
        p = np.exp(log_softmax(np.ascontiguousarray(self.records["logits"].T), self.temperature))
        found = {"right": p.argmax(0) == self.labels, "confidence": p.max(0), "entropy": entropy(p)}
        saved = {
            name: self.records[name]
            for name in ("entropy", "variance")
            if name in (self.records.dtype.names or ())
        }
        return pd.DataFrame(found | saved)


def confidence_figures(subject: Subject) -> list[Exhibit]:
    samples = {
        m: [_sample(origin, MOST_WINDOWS) for origin in subject.origins(m)[:MOST_SEEDS]]
        for m in subject.models
    }
    answers = {model: [sample.answers() for sample in seeds] for model, seeds in samples.items()}
    return [_reliability(samples), _selective_risk(answers), _entropy(answers), *_variance(subject, answers)]


def _sample(origin: Origin, most: int) -> Sample:
    truth = origin.truth()
    places = np.flatnonzero(truth.scored)[:: -(-truth.scored.sum() // most)]
    return Sample(
        truth.test_labels[places], origin.predictions()[places], origin.result()["metrics"]["temperature"]
    )


def _reliability(samples: dict[str, list[Sample]]) -> Exhibit:
    parts = []
    for model, seeds in samples.items():
        for scaled in (True, False):
            found = [
                calibration_scores(
                    s.labels, logits=s.records["logits"], temperature=s.temperature if scaled else 1
                )
                for s in seeds
            ]
            windows = sum(scores.bin_count for scores in found)
            confidence, accuracy = (
                sum(np.nan_to_num(getattr(scores, name)) * scores.bin_count for scores in found)
                / np.maximum(windows, 1)
                for name in ("bin_confidence", "bin_accuracy")
            )
            part = pd.DataFrame(
                {
                    "model": model,
                    "scaled": scaled,
                    "windows": windows / len(seeds),
                    "confidence": confidence,
                    "accuracy": accuracy,
                }
            )
            parts.append(part[part.windows >= min(FEWEST_IN_A_BIN, part.windows.max())])
    table = pd.concat(parts)

    def draw(figure: Figure) -> None:
        for model, axes in panels(figure, list(samples), "Confidence", "Accuracy"):
            axes.plot([0, 1], [0, 1], ":", color="#555555", linewidth=1, label="Perfect")
            for place, label in ((1, "Before scaling"), (0, "After temperature scaling")):
                own = table[(table.model == model) & (table.scaled != place)]
                axes.plot(
                    own.confidence, own.accuracy, **line_style(place), markersize=3, linewidth=1, label=label
                )

    caption = (
        "Below the diagonal a model is surer than it should be. "
        f"Bins with fewer than {FEWEST_IN_A_BIN} windows a seed are left out. {SAMPLE}"
    )
    return Exhibit("reliability", "Reliability diagrams", caption, table, draw, **panel_size(len(samples)))


def _selective_risk(answers: dict[str, list[pd.DataFrame]]) -> Exhibit:
    def risks(seed: pd.DataFrame) -> np.ndarray:
        curve = selective_risk(seed.right, seed.confidence)
        return np.interp(COVERAGES, curve.coverage, curve.risk)

    table = pd.DataFrame(
        {model: np.mean(list(map(risks, seeds)), 0) for model, seeds in answers.items()}, COVERAGES
    )

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        lines = [
            axes.plot(
                100 * COVERAGES,
                100 * table[model],
                **line_style(place),
                markevery=(place % 5, 5),
                linewidth=1,
            )[0]
            for place, model in enumerate(table)
        ]
        axes.set(
            xlabel="Windows answered, the surest first (%)", ylabel="Errors among them (%)", xlim=(0, 101)
        )
        axes.grid()
        figure.legend(lines, fitted(table, 36), loc="outside right center")

    caption = (
        f"How often a model errs if it leaves its least sure windows to a person. Lower is better. {SAMPLE}"
    )
    numbers = table.rename_axis(index="coverage", columns="model").stack().rename("risk").reset_index()
    return Exhibit("selective-risk", "Selective risk", caption, numbers, draw)


def _entropy(answers: dict[str, list[pd.DataFrame]]) -> Exhibit:
    pooled = {model: pd.concat(seeds) for model, seeds in answers.items()}
    edges = np.linspace(0, max(0.1, *(rows.entropy.max() for rows in pooled.values())), 21)
    table = pd.concat(
        pd.DataFrame(
            {"model": model, "right": right, "entropy_from": edges[:-1], "entropy_to": edges[1:]}
        ).assign(share=np.histogram(own.entropy, edges)[0] / len(own))
        for model, rows in pooled.items()
        for right, own in rows.groupby("right")
    )

    def draw(figure: Figure) -> None:
        for model, axes in panels(figure, list(pooled), "Entropy (nats)", "Share of such windows (%)"):
            for right, own in table[table.model == model].groupby("right"):
                label, colour, dash, _ = OUTCOMES[bool(right)]
                axes.stairs(100 * own.share, edges, color=colour, linestyle=dash, linewidth=1.2, label=label)

    caption = f"Doubt is useful where wrong answers have more of it than right ones. {SAMPLE}"
    return Exhibit(
        "entropy", "Entropy of right and wrong answers", caption, table, draw, **panel_size(len(pooled))
    )


def _variance(subject: Subject, answers: dict[str, list[pd.DataFrame]]) -> list[Exhibit]:
    points = {}
    for model, (first, *_) in answers.items():
        if "variance" in first:
            points[model] = first[:: -(-len(first) // SCATTERED)]
        else:
            pooled = subject.origins(model)[0]._replace(seed=ENSEMBLE)
            scores = subject.contest.by_pair[model].dropna()
            if pooled.folder.has(pooled.model, ENSEMBLE) and scores.nunique() > max(subject.scores.folds, 1):
                points[model] = _sample(pooled, SCATTERED).answers()
    if not points:
        return []

    def draw(figure: Figure) -> None:
        for model, axes in panels(figure, list(points), "Confidence", "Predictive variance"):
            for right, (label, colour, _, marker) in OUTCOMES.items():
                own = points[model][points[model].right == right]
                axes.plot(
                    own.confidence,
                    own.variance,
                    marker,
                    c=colour,
                    ms=2.5,
                    mew=0.5,
                    alpha=0.6,
                    rasterized=True,
                    label=label,
                )

    caption = (
        "The variance is over a seed's Monte Carlo passes where a model makes them, and otherwise over "
        "its seeds. Errors at the lower right are the dangerous ones: sure, and agreed on. Up to "
        f"{SCATTERED:,} test windows."
    )
    table = pd.concat(points, names=["model", "window"]).reset_index().drop(columns="window")
    return [
        Exhibit("variance", "Uncertainty against confidence", caption, table, draw, **panel_size(len(points)))
    ]

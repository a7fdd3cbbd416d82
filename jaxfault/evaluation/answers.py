"""A folder's trained seeds, ready to predict any windows. A scikit-learn model is fitted again."""

from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import NamedTuple

import jax
import numpy as np

from jaxfault.data import Windows
from jaxfault.errors import InputError
from jaxfault.experiment.classic import BLOCK, ClassicFit
from jaxfault.experiment.reopen import check_same_code, stacked_variables
from jaxfault.experiment.seeds import MOST_AT_ONCE
from jaxfault.models import Model, Outputs
from jaxfault.results.folder import SweepFolder
from jaxfault.training.batches import series_for
from jaxfault.training.blending import Chunks, Consultant, with_experts
from jaxfault.training.placement import Placement
from jaxfault.training.prediction import Member, Predictor


class Answerer(NamedTuple):
    seeds: list[int]
    # For some windows by their last rows, chunks of outputs as `seed pass window ...`.
    predict: Callable[[Windows, np.ndarray], Iterator[Outputs]]


def answerers(folder: SweepFolder, model: Model, own: Windows, seeds: list[int]) -> Iterator[Answerer]:
    """`own` are the windows that the model was trained on."""
    if model.is_flax:
        check_same_code(folder, model, own)
        for start in range(0, len(seeds), MOST_AT_ONCE):
            yield _network(folder, model, own, seeds[start : start + MOST_AT_ONCE])
    elif seeds:
        fit, code = ClassicFit(model, own), folder.manifest["models"][model.name].get("code")
        if code not in (None, fit.classic.signature(own.length, len(own.dataset.sensors))):
            raise InputError(
                f"{model.name} is not the model that was fitted in {folder.path}. Undo the edit."
            )
        for alike in [[seed] for seed in seeds] if fit.classic.is_random else [seeds]:
            yield _refitted(fit, alike)


def _network(folder: SweepFolder, model: Model, own: Windows, seeds: list[int]) -> Answerer:
    placement, learner = Placement(len(seeds)), model.learner
    predictor = Predictor(learner, len(own.dataset.classes), model.recipe.mc_passes, placement)
    variables = stacked_variables([folder.weights(model.name, seed) for seed in seeds])
    members = placement.scatter(Member(np.array(seeds, np.int32), variables, np.ones(len(seeds), bool), {}))
    fitted = jax.tree.map(itemgetter(0), variables.get("fitted", {}))
    consultant = Consultant(model, own) if model.blends else None

    def predict(windows: Windows, ends: np.ndarray) -> Iterator[Outputs]:
        series = placement.replicate(series_for(learner.recipe, windows.series, fitted))
        predictor.compile(members, series)  # now, so that timing the chunks leaves it out
        chunks: Chunks = predictor.chunks(members, series, ends)
        if consultant:
            chunks = with_experts(consultant, windows, fitted, variables["fitted"]["blend"], chunks)
        return (outputs for _, outputs in chunks)

    return Answerer(seeds, predict)


def _refitted(fit: ClassicFit, seeds: list[int]) -> Answerer:
    estimator = fit.fit(seeds[0], fit.ends)

    def predict(windows: Windows, ends: np.ndarray) -> Iterator[Outputs]:
        for start in range(0, len(ends), BLOCK):
            logits = fit.logits(estimator, ends[start : start + BLOCK], windows)
            yield Outputs(np.broadcast_to(logits, (len(seeds), 1, *logits.shape)))  # type: ignore[arg-type]

    return Answerer(seeds, predict)

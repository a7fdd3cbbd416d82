"""Every analysis that applies to one trained model."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from operator import itemgetter
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxfault.data import Dataset
from jaxfault.errors import InputError
from jaxfault.experiment.choices import choose_seeds
from jaxfault.experiment.reopen import Reopened, reopen
from jaxfault.explain.attention import attention_tables
from jaxfault.explain.attribution import channel_tables, check_differentiable, class_tables
from jaxfault.explain.bands import BANDS, SHORTEST_WINDOW, band_tables
from jaxfault.explain.features import feature_tables
from jaxfault.explain.kan import KANLayer, check_edges, kan_layer, kan_tables
from jaxfault.explain.probe import Passes, Probe
from jaxfault.explain.ranking import faithfulness_passes
from jaxfault.explain.sampling import Sampler
from jaxfault.explain.settings import MOST_SEEDS, Settings
from jaxfault.explain.survey import SURVEYED_WINDOWS, take_survey
from jaxfault.explain.tables import Tables
from jaxfault.models import Model
from jaxfault.models.auto.blend import Blend, deployed
from jaxfault.progress import say
from jaxfault.results.folder import SweepFolder
from jaxfault.text import counted, some

FEWEST_OF_A_CLASS = 8
UNSURVEYED = {"sensors", "bands"}  # the analyses that need no survey of the layers


@dataclass(frozen=True, eq=False)
class Explanation:
    """Numbers only. Each of the `tables` is named as its figure is, beginning with its analysis."""

    model: str
    dataset: Dataset = field(repr=False)  # for its names: the runs are left out
    window: int  # rows
    seeds: list[int]  # the first is the one shown
    settings: Settings
    analyses: list[str]
    tables: Tables = field(repr=False)
    kan: dict[int, list[KANLayer]] = field(repr=False)  # each seed's layers, if an analysis needed them
    method: str = "Integrated Gradients"  # of the sensors' attributions


def explain_model(
    folder: SweepFolder | str | Path,
    model: str | Model | None = None,
    *,
    data: Any = None,
    progress: bool = True,
    **settings: Any,
) -> Explanation:
    """Explain a model of a sweep across its seeds, and write nothing. `settings` are those of `Settings`.

    A user's network is given again, as a `Model` or as `my_file.py:MyNet`. `data` is for data that has moved.
    """
    chosen = Settings(**settings)
    return Job(reopen(folder, model, data), chosen).run(progress)


class Job:
    """Whatever can be refused is refused when it is made, before any long work."""

    def __init__(self, trained: Reopened, settings: Settings) -> None:
        self.name, self.settings, windows = trained.model.name, settings, trained.windows
        seeds = _chosen_seeds(trained, settings)
        variables = jax.tree.map(
            itemgetter([trained.seeds.index(seed) for seed in seeds]), deployed(trained.variables)
        )
        network = trained.model.build(len(windows.dataset.classes))
        self.probe, self.sampler = (
            Probe(network, variables, windows.series, windows.length),
            Sampler(windows, seeds),
        )
        check_edges(settings.edges, variables, self.probe.anatomy.kan)
        self.each = max(settings.class_windows // len(self.sampler.classes), FEWEST_OF_A_CLASS)
        self.costs = self._costs()
        self.analyses = [name for name in self.costs if name in settings.analyses]
        if trained.model.is_own and {"sensors", "channels"} & set(self.analyses):
            check_differentiable(self.probe, self.name)

    def run(self, progress: bool = True) -> Explanation:
        if not self.analyses:
            raise InputError(
                f"{self.name} has no layer for {some(self.settings.analyses)}. "
                f"Its analyses are: {some(self.costs)}."
            )
        if progress:
            say(f"{self.name}: explaining {counted(self.probe.seeds, 'seed')}: {some(self.analyses)}")
        surveyed = len(self.sampler.balanced(SURVEYED_WINDOWS)) * bool(set(self.analyses) - UNSURVEYED)
        total = surveyed + sum(self.costs[name] for name in self.analyses)
        advice = "Fewer --seeds or windows, or --only some analyses, would be quicker."
        self.probe.progress = Passes(self.name, total, show=progress, advice=advice)
        try:
            tables, kan = self._analyse()
        finally:
            self.probe.progress.close()
        dataset, seeds = replace(self.sampler.windows.dataset, runs=()), list(self.sampler.seeds)
        if dataset.descriptions:
            described = dict(zip(dataset.sensors, dataset.descriptions, strict=True))
            for table in tables.values():
                if "sensor" in table:
                    table["description"] = table.sensor.map(described)
        method = "Sampled Shapley values" if isinstance(self.probe.network, Blend) else Explanation.method
        return Explanation(
            self.name, dataset, self.probe.length, seeds, self.settings, self.analyses, tables, kan, method
        )

    def _costs(self) -> dict[str, int]:
        """The analyses that apply, with the passes of a window through the network that each needs."""
        parts, settings, test = self.probe.anatomy, self.settings, faithfulness_passes(self.sampler)
        costs = {"sensors": len(self.sampler.classes) * self.each * 2 * settings.steps + test}
        if self.probe.length >= SHORTEST_WINDOW:
            costs["bands"] = len(self.sampler.classes) * self.each * (BANDS + 1)
        if parts.kan:
            channels = min(settings.channels, parts.kan[0].inputs.shape[1])
            costs |= {"kan": 0, "channels": settings.channel_windows * (1 + channels) * settings.steps + test}
        if any(x is not None for x in (parts.self_attention, parts.sensor_attention, parts.time_attention)):
            costs["attention"] = 2 * test * (parts.sensor_attention is not None)
        return costs | {"features": 0}

    def _analyse(self) -> tuple[Tables, dict[int, list[KANLayer]]]:
        probe, sampler, settings, analyses = self.probe, self.sampler, self.settings, self.analyses
        tables = class_tables(probe, sampler, self.each, settings.steps) if "sensors" in analyses else {}
        tables |= band_tables(probe, sampler, self.each) if "bands" in analyses else {}
        if not set(analyses) - UNSURVEYED:
            return tables, {}
        survey = take_survey(probe, sampler)
        kan = {
            seed: [kan_layer(probe.variables, call, place) for call in survey.inside.kan]
            for place, seed in enumerate(sampler.seeds)
        }
        if "kan" in analyses:
            tables |= kan_tables(kan, settings.edges)
        if "channels" in analyses:
            channels = np.stack([layers[0].most_nonlinear(settings.channels) for layers in kan.values()])
            tables |= channel_tables(probe, sampler, channels, settings.channel_windows, settings.steps)
        if "attention" in analyses:
            tables |= attention_tables(probe, survey)
        if "features" in analyses:
            tables |= feature_tables(survey)
        return tables, kan


def _chosen_seeds(trained: Reopened, settings: Settings) -> list[int]:
    """With the seed that is shown first."""
    asked, first = settings.seeds, [] if settings.seed is None else [settings.seed]
    seeds = list(
        dict.fromkeys([*first, *(choose_seeds(asked) if isinstance(asked, Iterable) else trained.seeds)])
    )
    if missing := [seed for seed in seeds if seed not in trained.seeds]:
        raise InputError(
            f"{trained.model.name} has no good seed {some(missing)}. Choose from: {some(trained.seeds, 20)}."
        )
    count = len(seeds) if isinstance(asked, Iterable) else asked
    if not 1 <= count <= MOST_SEEDS:
        raise InputError(f"An explanation takes from 1 to {MOST_SEEDS} seeds, not {count}.")
    return seeds[:count]

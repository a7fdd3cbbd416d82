"""Explaining a sweep's models into its folder and its report."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from jaxfault.errors import InputError
from jaxfault.experiment.choices import as_choices
from jaxfault.experiment.reopen import reopen
from jaxfault.explain.explanation import Explanation, Job
from jaxfault.explain.settings import ANALYSES, Settings
from jaxfault.models import Model
from jaxfault.progress import say
from jaxfault.report.exhibit import INDEX, Exhibit, save_exhibits, saved_exhibits
from jaxfault.report.explanations import attention, bands, features, kan, sensors, trust
from jaxfault.report.explanations.drawing import Names, View
from jaxfault.report.explanations.together import side_by_side
from jaxfault.report.page import write_report
from jaxfault.report.summary import stamp
from jaxfault.results.files import write_json
from jaxfault.results.folder import SweepFolder

FIGURES: dict[str, Callable[[View], Exhibit]] = {
    "sensors": sensors.by_class,
    "sensors_top": sensors.leaders,
    "bands": bands.by_band,
    "channels": sensors.by_channel,
    "channels_top": sensors.behind_channels,
    "kan_response": kan.response,
    "kan_curves": kan.curves,
    "kan_grid": kan.grid,
    "kan_edges": kan.edges,
    "attention_map": attention.overall_map,
    "attention_received": attention.time_by_class,
    "attention_class_maps": attention.class_maps,
    "attention_sensors": attention.sensors_by_class,
    "attention_sensor_samples": attention.sensors_by_sample,
    "attention_top": attention.top_sensors,
    "attention_priors": attention.priors,
    "attention_time": attention.time_by_class,
    "attention_time_samples": attention.time_by_sample,
    "features": features.embedding,
    "features_silhouette": features.silhouettes,
    **{f"{ranking}_agreement": trust.agreement for ranking in trust.RANKINGS},
    **{f"{ranking}_faithfulness": trust.faithfulness for ranking in trust.RANKINGS},
}


def write_explanations(
    folder: SweepFolder | str | Path,
    models: str | Model | Iterable[str | Model] | None = None,
    *,
    data: Any = None,
    progress: bool = True,
    **settings: Any,
) -> list[Explanation]:
    """Explain models as `explain_model` does, save their figures in `folder/explain`, and rewrite the report.

    `models` may be "all", for every built-in network of the folder, and be left out if it holds only one.
    Among several, those that lack the layers asked about are passed over.
    """
    folder = SweepFolder(folder)
    asked, chosen = Settings(**settings), _chosen_models(folder, models)
    # Each job holds its data, so several are checked now and opened again in turn.
    if len(chosen) > 1:
        chosen = [model for model in chosen if Job(reopen(folder, model, data), asked).analyses] or chosen
    places = {name: folder.explanation_folder(name) for name in folder.models}
    explanations = []
    for model in chosen:
        job = Job(reopen(folder, model, data), asked)
        explanations.append(job.run(progress))
        if progress:
            say(f"{job.name}: drawing in {places[job.name]}")
        _save(places[job.name], explanations[-1], stamp(folder))
    together = list(side_by_side(places, Names(explanations[0].dataset)))
    save_exhibits(folder.explanation_folder(), together, stamp(folder))
    write_report(folder)
    return explanations


def exhibits(explanation: Explanation) -> list[Exhibit]:
    return [FIGURES[name](View(explanation, name)) for name in explanation.tables]


def _save(place: Path, explanation: Explanation, note: str) -> None:
    """Replace the figures of this explanation's analyses, and keep those of any others."""

    def analysis(entry: dict[str, str]) -> str:
        return entry["name"].partition("_")[0]

    earlier = saved_exhibits(place)
    kept = [entry for entry in earlier if analysis(entry) in set(ANALYSES) - set(explanation.analyses)]
    if kept:  # `save_exhibits` deletes whatever else the index lists
        write_json(place / INDEX, [entry for entry in earlier if entry not in kept])
    try:
        save_exhibits(place, exhibits(explanation), note)
    finally:
        if kept:
            entries = sorted(kept + saved_exhibits(place), key=lambda entry: ANALYSES.index(analysis(entry)))
            write_json(place / INDEX, entries)


def _chosen_models(folder: SweepFolder, models: str | Model | Iterable[str | Model] | None) -> list[Any]:
    if models is None or models in folder.models:
        return [models]
    if models != "all":
        chosen = as_choices(models)
    else:
        kinds = {name: found["network_kind"] for name, found in folder.manifest["models"].items()}
        chosen = [name for name, kind in kinds.items() if kind == "built-in" and folder.good_seeds(name)]
    if not chosen:
        raise InputError(
            f"Name a model of {folder.path}: {', '.join(folder.models)}. Give your own as my_file.py:MyNet."
        )
    return [model for place, model in enumerate(chosen) if model not in chosen[:place]]

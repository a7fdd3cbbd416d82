"""The main job."""

from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import jax

from jaxfault.data import Windows, load, make_windows
from jaxfault.data.sources import whereabouts
from jaxfault.data.split import SIDES
from jaxfault.experiment.choices import choose_models, choose_seeds
from jaxfault.experiment.evaluation import Ledger, evaluate_ensemble
from jaxfault.experiment.seeds import borrow_group, pending_groups, train_group
from jaxfault.models import Model
from jaxfault.progress import say
from jaxfault.results.folder import SweepFolder, path_name
from jaxfault.results.predictions import make_truth
from jaxfault.training import placement
from jaxfault.training.loop import fitted_constants
from jaxfault.training.optimizers import make_plan


def run_sweep(
    models: str | Model | Iterable[str | Model] = "ctkan",
    data: Any = "sim-ricker",
    *,
    seeds: int | Iterable[int] = 10,
    out: str | Path | None = None,
    epochs: int | None = None,
    window: int | None = None,
    quick: bool = False,
    settings: Mapping[str, Any] | None = None,
    split: str = "runs",
    mapping: placement.Mapping = "auto",
    progress: bool = True,
    **reading: Any,
) -> SweepFolder:
    """Train every seed of every model on one split of `data`, and save the results in `out`.

    Calling it again resumes or extends the folder. `data` and the `reading` options are those of `load`.
    `seeds` is a count or the seeds' numbers. `settings` change the recipe or network of each model that
    has them. `mapping` chooses between `vmap` and a `loop` over a device's seeds, for speed alone.
    """
    given = {name: value for name, value in {"epochs": epochs, "window": window}.items() if value is not None}
    settings = {**(settings or {}), **given}
    chosen, seeds = choose_models(models, settings, quick), choose_seeds(seeds)
    placement.check_mapping(mapping)
    writes = jax.process_index() == 0
    tell = say if progress and writes else None

    # Whatever can be refused is tried here, before the folder is touched.
    dataset = load(data, **reading)
    windows = {
        length: make_windows(dataset, length, split=split) for length in {m.recipe.window for m in chosen}
    }
    trained = [model for model in chosen if not model.weights_from]
    fitted = {model.name: fitted_constants(model, windows[model.recipe.window]) for model in trained}
    for model in chosen:
        make_plan(model.recipe, len(windows[model.recipe.window].train))

    longest = windows[max(windows)]
    folder = SweepFolder(
        out or Path("runs") / (path_name(Path(dataset.name).resolve().stem) + "-quick" * quick)
    )
    protocol = {"quick": quick, "split": split}
    identities = {model.name: model.identity() for model in chosen}
    with (
        folder.writing(_data_record(longest, data, reading), protocol, identities)
        if writes
        else nullcontext()
    ):
        if tell:
            tell(_introduction(longest, folder))
        for model in chosen:
            own = windows[model.recipe.window]
            stamps = {"quick": quick, "leaky": own.leaky}
            ledger = Ledger(folder, model.name, dataset, make_truth(own, model.recipe.stride), stamps)
            if writes:
                folder.save_windows(model.name, ledger.truth, own.mean, own.scale)
            placement.synchronise()
            groups = pending_groups(folder, model.name, seeds)
            placement.synchronise()
            for group in groups:
                if model.weights_from:
                    borrow_group(model, model.weights_from.name, own, group, ledger, mapping, tell)
                else:
                    train_group(model, own, fitted[model.name], group, ledger, mapping, tell)
            if writes:
                evaluate_ensemble(ledger)
                folder.write_tables()
    placement.synchronise()
    return folder


def _data_record(windows: Windows, source: Any, reading: Mapping[str, Any]) -> dict[str, Any]:
    dataset, (place, options) = windows.dataset, whereabouts(source, reading)
    return {
        "name": dataset.name,
        "source": place,
        "reading": options,
        "windows": {"length": windows.length} | {side: len(getattr(windows, side)) for side in SIDES},
        "fingerprint": windows.fingerprint,
        "sensors": dataset.sensors,
        "descriptions": dataset.descriptions,
        "classes": dataset.classes,
        "normal": dataset.normal,
        "time_unit": dataset.time_unit,
        "findings": [finding._asdict() for finding in windows.findings],
    }


def _introduction(windows: Windows, folder: SweepFolder) -> str:
    dataset = windows.dataset
    return "\n".join(
        [
            f"{dataset.name}: {len(dataset.sensors)} sensors, {len(dataset.classes)} classes; "
            f"{len(windows.train):,} training, {len(windows.validation):,} validation and "
            f"{len(windows.test):,} test windows of {windows.length} rows",
            *(f"  {finding.kind}: {finding.message}" for finding in windows.findings),
            f"Writing to {folder.path}, on {jax.device_count()} x {jax.devices()[0].device_kind}",
        ]
    )

"""The main job."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import jax

from jaxfault.data.sources import SIMULATED
from jaxfault.errors import InputError
from jaxfault.experiment.choices import Choice
from jaxfault.experiment.classic import ClassicFit
from jaxfault.experiment.ledger import Ledger
from jaxfault.experiment.preparation import Preparation
from jaxfault.experiment.seeds import borrow_group, pending_groups, train_group
from jaxfault.experiment.study import Study, read_study
from jaxfault.models import Model
from jaxfault.progress import say
from jaxfault.results.folder import SweepFolder
from jaxfault.results.predictions import make_truth
from jaxfault.runtime import environment
from jaxfault.training import placement


class PartlyFailed(InputError):
    """Some configurations failed. The others' results are in `folder`."""

    def __init__(self, message: str, folder: SweepFolder) -> None:
        super().__init__(message)
        self.folder = folder


def run_sweep(
    models: Choice | Iterable[Choice] = "ctkan",
    data: Any = "sim-ricker",
    *,
    seeds: int | Iterable[int] = 10,
    out: str | Path | None = None,
    epochs: int | None = None,
    window: int | None = None,
    quick: bool = False,
    settings: Mapping[str, Any] | None = None,
    grid: Mapping[str, Sequence[Any]] | None = None,
    split: str = "runs",
    reference: str | None = None,
    mapping: placement.Mapping = "auto",
    progress: bool = True,
    report: bool = True,
    **reading: Any,
) -> SweepFolder:
    """Train every seed of every model on one split of `data`, and save the results and their report in `out`.

    Calling it again resumes or extends the folder. `data` and the `reading` options are those of `load`.
    `seeds` is a count or the seeds' numbers. `settings` change the recipe or network of each model that
    has them, and `grid` lists values to try for some. `mapping` chooses between `vmap` and a `loop` over a
    device's seeds, for speed alone.
    """
    given = {name: value for name, value in {"epochs": epochs, "window": window}.items() if value is not None}
    study = Study(
        models, data, seeds, out, quick, split, reference, {**(settings or {}), **given}, grid or {}, reading
    )
    return run_study(study, mapping=mapping, progress=progress, report=report)


def run_study(
    study: Study | str | Path,
    *,
    mapping: placement.Mapping = "auto",
    progress: bool = True,
    report: bool = True,
    **changes: Any,
) -> SweepFolder:
    """Run a `Study`, a TOML file or a built-in study, with any options of `run_sweep` over its own.

    If a configuration fails, the others run to their end before `PartlyFailed` is raised.
    """
    placement.check_mapping(mapping)
    writes = jax.process_index() == 0
    study = (study if isinstance(study, Study) else read_study(study)).changed(**changes)
    sweep = Preparation(study, say if progress and writes else None)
    folder = sweep.folder
    with folder.writing(sweep.data_record(), sweep.protocol, sweep.identities()) if writes else nullcontext():
        if sweep.tell:
            sweep.tell(sweep.introduction())
        if writes and folder.manifest["data"]["source"] in SIMULATED:
            folder.keep_readings(sweep.dataset)
        for model in sweep.models:
            with sweep.contained(model):
                _finish_model(sweep, model, mapping)
            if writes:
                folder.write_tables()
        failures = {name: str(error) for name, error in sweep.failures.items()}
        if writes:
            folder.conclude([model.name for model in sweep.chosen], failures, sweep.reference)
            if report and any(map(folder.good_seeds, folder.models)):
                from jaxfault.report.page import write_report  # Matplotlib is slow to import

                page = write_report(folder)
                if sweep.tell:
                    sweep.tell(f"The report is {page}")
    placement.synchronise()
    if failures:
        kept = f"The other results are in {folder.path}, and the same command tries only what failed."
        message = "\n".join([*failures.values(), *[kept] * bool(sweep.models)])
        raise PartlyFailed(message, folder) from next(iter(sweep.failures.values())).__cause__
    return folder


def _finish_model(sweep: Preparation, model: Model, mapping: placement.Mapping) -> None:
    folder, windows, writes = sweep.folder, sweep.windows(model), jax.process_index() == 0
    if model.weights_from and model.weights_from.name in sweep.failures:
        raise InputError(f"It needs the weights of {model.weights_from.name}.")
    ledger = Ledger(folder, model.name, make_truth(windows, model.recipe.stride), environment())
    if writes:
        folder.save_windows(model.name, ledger.truth, windows.mean, windows.scale)
    placement.synchronise()
    groups = pending_groups(folder, model.name, sweep.seeds)
    placement.synchronise()
    for group in groups:
        if model.weights_from:
            borrow_group(model, model.weights_from.name, windows, group, ledger, mapping, sweep.tell)
        elif model.is_flax:
            train_group(model, windows, sweep.fitted(model), group, ledger, mapping, sweep.tell)
        elif writes:
            ClassicFit(model, windows).train(group, ledger, bool(sweep.tell))
    if writes:
        ledger.pool_seeds()

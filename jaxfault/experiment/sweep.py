"""The main job: every seed of every model, in every fold."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import jax

from jaxfault.data.sources import SIMULATED
from jaxfault.errors import InputError
from jaxfault.experiment.classic import ClassicFit
from jaxfault.experiment.ledger import Ledger
from jaxfault.experiment.preparation import Preparation
from jaxfault.experiment.seeds import borrow_group, pending_groups, train_group
from jaxfault.experiment.tuning.tuner import tuned
from jaxfault.models import Model
from jaxfault.results.folder import SweepFolder
from jaxfault.results.manifest import Manifest
from jaxfault.results.predictions import make_truth
from jaxfault.runtime import environment
from jaxfault.training import placement
from jaxfault.training.loop import SeedGroup

OF_ONE_SPLIT = ("few-events", "blocks")  # findings that would mislead as findings of all folds


def train_all(first: Preparation, mapping: placement.Mapping) -> dict[str, Exception]:
    """Fill the study's folder, and return why any configuration failed."""
    if first.root is first.folder:
        return _train_split(first, mapping)
    failures: dict[str, Exception] = {}
    with _writing(first.root, manifest_of_folds(first.manifest()), first, failures):
        for sweep in first.folds():
            failures |= _train_split(sweep, mapping)
            if jax.process_index() == 0:
                first.root.write_tables()
    return failures


def manifest_of_folds(first: Manifest) -> Manifest:
    """That of a whole cross-validation, from its first fold's."""
    data = first["data"] | {
        "fingerprint": hashlib.sha256(f"folds {first['data']['fingerprint']}".encode()).hexdigest(),
        "findings": [own for own in first["data"]["findings"] if own["kind"] not in OF_ONE_SPLIT],
    }
    return first | {"data": data, "protocol": first["protocol"] | {"fold": None}}


@contextmanager
def _writing(
    folder: SweepFolder, manifest: Manifest, sweep: Preparation, failures: dict[str, Exception]
) -> Iterator[None]:
    writes = jax.process_index() == 0
    with folder.writing(manifest) if writes else nullcontext():
        if writes and manifest["data"]["source"] in SIMULATED:
            folder.keep_readings(sweep.dataset)
        yield
        if writes:
            reasons = {name: str(error) for name, error in failures.items()}
            folder.conclude([model.name for model in sweep.chosen], reasons, sweep.reference)
    placement.synchronise()


def _train_split(sweep: Preparation, mapping: placement.Mapping) -> dict[str, Exception]:
    with _writing(sweep.folder, sweep.manifest(), sweep, sweep.failures):
        if sweep.tell:
            sweep.tell(sweep.introduction())
        for model in sweep.models:
            with sweep.contained(model):
                _finish_model(sweep, model, mapping)
            if jax.process_index() == 0:
                sweep.folder.write_tables()
                sweep.folder.write_best(sweep.seeds)
    return sweep.failures


def _finish_model(sweep: Preparation, model: Model, mapping: placement.Mapping) -> None:
    if model.weights_from and model.weights_from.name in sweep.failures:
        raise InputError(f"It needs the weights of {model.weights_from.name}.")
    if model.name in sweep.searches:
        model = tuned(sweep, model, mapping)
    folder, windows, writes = sweep.folder, sweep.windows(model), jax.process_index() == 0
    if writes:
        folder.save_windows(
            model.name, make_truth(windows, model.recipe.spacing), windows.mean, windows.scale
        )
    placement.synchronise()
    ledger = Ledger(folder, model.name, folder.truth(model.name), environment())
    groups = pending_groups(folder, model.name, sweep.seeds)
    placement.synchronise()
    for seeds in groups:
        if model.is_flax:
            fitted = {} if model.weights_from else sweep.fitted(model)
            group = SeedGroup(model, windows, seeds, mapping, sweep.shared.programs, fitted)
            if model.weights_from:
                borrow_group(group, model.weights_from.name, ledger, sweep.tell)
            else:
                train_group(group, fitted, ledger, sweep.tell)
        elif writes:
            ClassicFit(model, windows).train(seeds, ledger, bool(sweep.tell))
    if writes:
        ledger.pool_seeds()

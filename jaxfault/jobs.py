"""The jobs that fill a sweep folder. Each ends by writing the folder's report."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
from numpy.typing import ArrayLike

from jaxfault.errors import InputError
from jaxfault.experiment.choices import Choice
from jaxfault.experiment.exchange import record_predictions
from jaxfault.experiment.preparation import Preparation
from jaxfault.experiment.study import TRIALS, Study, read_study
from jaxfault.experiment.sweep import train_all
from jaxfault.models import Model
from jaxfault.progress import say
from jaxfault.results.folder import SweepFolder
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
    hop: int | None = None,
    quick: bool = False,
    settings: Mapping[str, Any] | None = None,
    grid: Mapping[str, Sequence[Any]] | None = None,
    folds: int | None = None,
    split: str = "runs",
    reference: str | None = None,
    mapping: placement.Mapping = "auto",
    progress: bool = True,
    report: bool = True,
    **reading: Any,
) -> SweepFolder:
    """Train every seed of every model on `data`, and save the results and their report.

    Calling it again resumes or extends the folder.

    Args:
        models: Names, `Model`s or networks' classes.
        data: What `load` takes.
        seeds: A count, or the seeds' numbers.
        out: The folder to write. By default it is `runs/` and the data's name.
        epochs: Train for this long, and not as the model's recipe says.
        window: The rows in a window, if not the recipe's.
        hop: The rows from one window to the next.
        quick: Train for a few steps, and score every tenth window.
        settings: Hyperparameters, for each model that has them.
        grid: Lists of hyperparameters to try. The best is chosen by validation.
        folds: Cross-validate with this many folds, in place of one split.
        split: "runs", or the leaky "time-blocks" or "shuffled-windows".
        reference: The model that the report tests the others against.
        mapping: Whether a device runs its seeds under "vmap" or in a "loop". It changes only the time.
        progress: Whether to show progress on standard error.
        report: Whether to write `report.html`.
        **reading: The options of `load`.

    Returns:
        The folder, whose `metrics` has a row for each model and seed.
    """
    given = {name: value for name, value in {"epochs": epochs, "window": window}.items() if value is not None}
    study = Study(
        models, data, seeds, out, quick, split, reference, {**(settings or {}), **given}, grid or {}
    )
    return run_study(
        study, mapping=mapping, progress=progress, report=report, folds=folds, hop=hop, **reading
    )


def tune(
    models: Choice | Iterable[Choice] = "ctkan",
    data: Any = "sim-ricker",
    *,
    trials: int = TRIALS,
    space: Mapping[str, Any] | None = None,
    **options: Any,
) -> SweepFolder:
    """Search each model's hyperparameters on validation data, then train the winner's seeds and test them.

    Args:
        models: As for `run_sweep`.
        data: As for `run_sweep`.
        trials: How many settings to try for each model, in each fold.
        space: For each hyperparameter, a range such as "1e-4..1e-2" or a list of values. A model that has
            none of them searches its default space.
        **options: Those of `run_sweep`, and `parallel`, the number of trials that train side by side.

    Returns:
        The folder, whose `trials` has a row for each trial.
    """
    return run_study(Study(models, data), trials=trials, space=space, **options)


def run_study(
    study: Study | str | Path,
    *,
    mapping: placement.Mapping = "auto",
    progress: bool = True,
    report: bool = True,
    **changes: Any,
) -> SweepFolder:
    """Run a study.

    Args:
        study: A `Study`, a TOML file, or the name of a built-in study.
        mapping: As for `run_sweep`.
        progress: As for `run_sweep`.
        report: As for `run_sweep`.
        **changes: Any options of `run_sweep` or `tune`, which replace the study's own.

    Returns:
        The folder of results.

    Raises:
        PartlyFailed: If a configuration failed. The others run to their end first.
    """
    placement.check_mapping(mapping)
    writes = jax.process_index() == 0
    study = (study if isinstance(study, Study) else read_study(study)).changed(**changes)
    first = Preparation(study, say if progress and writes else None)
    folder, failures = first.root, train_all(first, mapping)
    if writes and report:
        _report(folder, progress)
    placement.synchronise()
    if failures:
        kept = f"The other results are in {folder.path}, and the same command tries only what failed."
        message = "\n".join([*map(str, failures.values()), *[kept] * bool(first.models)])
        raise PartlyFailed(message, folder) from next(iter(failures.values())).__cause__
    return folder


def evaluate(
    folder: SweepFolder | str | Path,
    data: Any = None,
    *,
    out: str | Path | None = None,
    models: str | Model | Iterable[str | Model] | None = None,
    damage: Mapping[str, Sequence[float] | None] | None = None,
    trained_on: Any = None,
    progress: bool = True,
    report: bool = True,
    **reading: Any,
) -> SweepFolder:
    """Score a folder's trained seeds on other data, or on their own test data with damaged sensors.

    Args:
        folder: A sweep's folder. Nothing in it changes.
        data: What `load` takes. Without it, the folder's own test data is used.
        out: The folder to write. By default it lies beside `folder`.
        models: Some of the folder's models. Give your own as a `Model` or as "my_file.py:MyNet".
        damage: The levels of any of "noise", "missing", "frozen" and "drift", or None for the usual ones.
            Without `data`, the default is all four.
        trained_on: The sweep's own data, if it has moved or was never in a file.
        progress: Whether to show progress on standard error.
        report: Whether to write `report.html`.
        **reading: Options of `load` for `data`. By default it is read as the training data was.

    Returns:
        A folder that `compare` takes. Its `robustness` has the scores under damage.
    """
    from jaxfault.evaluation.job import Evaluation  # it needs most of `monitor`, which a sweep does not

    result = Evaluation(SweepFolder(folder), data, reading, models, damage, trained_on, progress).write(out)
    if report:
        _report(result, progress)
    return result


def add_predictions(
    folder: SweepFolder | str | Path,
    model: str,
    validation: ArrayLike,
    test: ArrayLike,
    *,
    first_seed: int = 0,
    like: str | None = None,
    params: int | None = None,
    report: bool = True,
) -> SweepFolder:
    """Calibrate and score another framework's predictions for the windows of `split_of(folder, like)`.

    Args:
        folder: A sweep's folder.
        model: The name to list the predictions under.
        validation: Logits or probabilities, as (window, class) or (seed, window, class).
        test: The same for the test windows.
        first_seed: The number of the first seed.
        like: As it was given to `split_of`.
        params: The model's size, for the tables.
        report: Whether to write `report.html` again.

    Returns:
        The folder.
    """
    folder = record_predictions(
        folder, model, validation, test, first_seed=first_seed, like=like, params=params
    )
    if report:
        _report(folder, False)
    return folder


def _report(folder: SweepFolder, progress: bool) -> None:
    if "macro_f1" in (metrics := folder.metrics) and metrics.macro_f1.count():
        from jaxfault.report.page import write_report  # Matplotlib is slow to import

        page = write_report(folder)
        if progress:
            say(f"The report is {page}")

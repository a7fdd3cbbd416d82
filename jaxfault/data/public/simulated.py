"""The built-in simulated data sets, made on first use and kept in the user's cache."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from numbers import Integral
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np
from filelock import FileLock

from jaxfault.cache import cache_folder
from jaxfault.data.dataset import Dataset, Run, Split
from jaxfault.errors import InputError, unknown_name
from jaxfault.files import naming_failures, new_draft, publish, remove
from jaxfault.tep import simulation
from jaxfault.tep.simulation import SimulatedRun, checked_faults, simulate
from jaxfault.tep.variables import COLUMNS, SAMPLES_PER_HOUR, SENSORS, SIMULATED_FAULTS, OperatingPoint


class Recipe(NamedTuple):
    control: str
    runs: int  # of each class
    onset: int  # h
    fault_rows: range  # the samples kept of a run, from 0
    normal_rows: range
    validation_share: float
    test_share: float
    constant_sensors: tuple[str, ...] = ()
    points: tuple[tuple[OperatingPoint, ...], ...] = ((OperatingPoint(),),) * 3  # of each side, taken in turn


RECIPES = {
    # After Wu et al., doi 10.3390/info17070626. A normal run gives 1,000 windows of 20 rows. They end
    # after 10 h, as a fault's do, so that the quiet start that all runs share is no sign of the normal class.
    "sim-ricker": Recipe(
        control="ricker",
        runs=10,
        onset=10,
        fault_rows=range(1000),
        normal_rows=range(200 - 19, 1200),
        validation_share=0.16,
        test_share=0.2,
        constant_sensors=("xmv_5", "xmv_9", "xmv_12"),
    ),
    # In the shape of the test runs of Rieth et al., doi 10.7910/DVN/6C3JR1, but sharing no noise.
    "sim-braatz": Recipe(
        control="braatz",
        runs=12,
        onset=8,
        fault_rows=range(960),
        normal_rows=range(960),
        validation_share=1 / 6,
        test_share=1 / 3,
    ),
    # No two sides share an operating point.
    "sim-modes": Recipe(
        control="ricker",
        runs=8,
        onset=8,
        fault_rows=range(640),
        normal_rows=range(640),
        validation_share=1 / 4,
        test_share=1 / 4,
        constant_sensors=("xmv_5", "xmv_9", "xmv_12"),
        points=(
            (
                OperatingPoint(),
                OperatingPoint(18, 45, 2800),
                OperatingPoint(18, 60, 2700),
                OperatingPoint(23, 45, 2750),
            ),
            (OperatingPoint(21, 58, 2820), OperatingPoint(17, 52, 2750)),
            (OperatingPoint(20, 49, 2660),),
        ),
    ),
}
SEED = 4_172_903_651  # not one that somebody who simulates fresh test data would pick
MIN_RUNS, MAX_RUNS = 3, 500
SOURCES = (Path(__file__), *sorted(Path(simulation.__file__).parent.glob("*.py")))

Arrays = dict[str, np.ndarray]


def simulated_dataset(name: str, *, faults: Sequence[int] | None = None, runs: int | None = None) -> Dataset:
    """One of the `RECIPES`, with `runs` runs of normal operation and of each of `faults`."""
    if name not in RECIPES:
        raise unknown_name("simulated data set", name, RECIPES)
    recipe = RECIPES[name]
    classes = checked_faults(SIMULATED_FAULTS if faults is None else [0, *faults])
    count = recipe.runs if runs is None else runs
    splits = _splits(recipe, count)

    def make() -> Arrays:
        hours = max(recipe.fault_rows.stop, recipe.normal_rows.stop) / SAMPLES_PER_HOUR
        numbers = defaultdict(list)  # of the runs at each operating point
        for number, split in enumerate(splits):
            own = recipe.points[get_args(Split).index(split)]
            numbers[own[number % len(own)]].append(number + 1)
        arrays: Arrays = {}
        for place, (point, wanted) in enumerate(numbers.items()):
            moved = point._asdict() if point != OperatingPoint() else {}
            options = {
                "runs": len(wanted),
                "hours": hours,
                "onset": recipe.onset,
                "seed": SEED + place,
            } | moved
            made = simulate(recipe.control, faults=classes, progress=True, **options)  # type: ignore[arg-type]
            arrays |= {f"{run.fault}-{wanted[run.number - 1]}": run.values for run in made}
        return arrays

    arrays = _cached(f"{name}-{_digest(repr((recipe, classes, count)).encode())}", make)
    columns = COLUMNS[recipe.control]
    sensors = tuple(sensor for sensor in columns if sensor not in recipe.constant_sensors)

    def load(fault: int, number: int, split: Split) -> Run:
        run = SimulatedRun(
            fault, number, arrays.pop(f"{fault}-{number}"), columns, recipe.onset * SAMPLES_PER_HOUR
        )
        kept = recipe.fault_rows if fault else recipe.normal_rows
        rows = slice(kept.start, kept.stop)
        values = run.values[rows].compress(np.isin(columns, sensors), axis=1)
        return Run(run.name, values, np.searchsorted(classes, run.labels[rows]), run.times[rows], split=split)

    return Dataset(
        name=name,
        runs=tuple(load(fault, number, split) for fault in classes for number, split in enumerate(splits, 1)),
        sensors=sensors,
        classes=tuple(map(str, classes)),
        descriptions=tuple(SENSORS[sensor] for sensor in sensors),
        pre_onset="history",
        period=1 / SAMPLES_PER_HOUR,
    )


def _splits(recipe: Recipe, runs: int) -> list[Split]:
    """The split of each of a class's runs."""
    if not isinstance(runs, Integral) or not MIN_RUNS <= runs <= MAX_RUNS:
        raise InputError(
            f"A simulated data set cannot have {runs} runs a class. Ask for {MIN_RUNS} (one each for "
            f"training, validation and test) to {MAX_RUNS}."
        )
    validation, test = (max(1, round(runs * share)) for share in (recipe.validation_share, recipe.test_share))
    sizes: dict[Split, int] = {"train": runs - validation - test, "validation": validation, "test": test}
    return [split for split, size in sizes.items() for _ in range(size)]


def _cached(name: str, make: Callable[[], Arrays]) -> Arrays:
    """The file's name holds digests of the code that made it and of its content, and both must match."""
    folder = cache_folder("simulated")
    code = _digest(b"".join(source.read_bytes() for source in SOURCES))

    def rightful_path(file: Path) -> Path:
        with file.open("rb") as content:
            checksum = hashlib.file_digest(content, "sha256").hexdigest()[:16]
        return folder / f"{name}.{code}.{checksum}.npz"

    with FileLock(folder / f"{name}.lock"):  # a second process waits, then finds the file
        for file in folder.glob(f"{name}.*.npz"):
            if file == rightful_path(file):
                with np.load(file, allow_pickle=False) as stored:
                    return dict(stored)
            file.unlink()
        arrays = make()
        draft = new_draft(folder / f"{name}.npz")
        try:
            with naming_failures(folder):
                np.savez(draft, **arrays)  # type: ignore[arg-type]
            publish(draft, rightful_path(draft))
        finally:
            remove(draft)
        return arrays


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]

"""The way in: any source to a `Dataset`. Readers are imported when they are needed."""

import os
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from jaxfault.data.dataset import Dataset
from jaxfault.data.options import ReadOptions, read_options, refuse_table_options
from jaxfault.data.public.tennessee import described
from jaxfault.data.selection import chosen_faults, select, without_unused_classes
from jaxfault.errors import InputError
from jaxfault.tep.variables import SIMULATED_FAULTS
from jaxfault.text import check_listed

if TYPE_CHECKING:
    import pandas as pd

    from jaxfault.data.public.layouts import Opened

SIMULATED = ("sim-ricker", "sim-braatz", "sim-modes")
DOWNLOADED = ("braatz", "rieth")


def load(source: "str | os.PathLike[str] | pd.DataFrame | Dataset", **options: Any) -> Dataset:
    """Read a named set, a file, a folder or a DataFrame.

    The options are those of the command line, with underscores: `label_column="fault"`.
    """
    settings = read_options(**options)
    if isinstance(source, Dataset) or (isinstance(source, str) and source in SIMULATED):
        refuse_table_options(getattr(source, "name", str(source)), settings)
        dataset = source if isinstance(source, Dataset) else _simulated(source, settings)
        check_listed(settings.ignore, dataset.sensors)
    else:
        dataset = read_source(source, settings)
    return select(dataset, settings)


def from_arrays(
    values: ArrayLike | Sequence[ArrayLike],
    labels: ArrayLike | Sequence[ArrayLike] | None = None,
    *,
    run: ArrayLike | None = None,
    times: ArrayLike | None = None,
    sensors: Sequence[str] | None = None,
    **options: Any,
) -> Dataset:
    """Read arrays as `load` reads a table.

    `values` is (row, sensor), with a label, a run and a time for each row; or it holds one such array for
    each run, with one label, or one array of labels, for each.
    """
    from jaxfault.data.arrays import frame_of_arrays

    return load(frame_of_arrays(values, labels, sensors, run=run, time=times), **options)


def whereabouts(source: object, options: Mapping[str, Any]) -> tuple[str | None, dict[str, Any]]:
    """What `load` needs to read the same data from any working folder, as JSON values.

    The source is None if it, or its event log, was in memory.
    """

    def place(value: object) -> str | None:
        return str(Path(value).expanduser().resolve()) if isinstance(value, str | os.PathLike) else None

    settings, defaults = dict(vars(read_options(**options))), vars(ReadOptions())
    events = settings.pop("events")
    given = {name: np.asarray(value).tolist() for name, value in settings.items() if value != defaults[name]}
    if events is not None and not given.setdefault("events", place(events)):
        return None, {}
    is_name = isinstance(source, str) and source in (*SIMULATED, *DOWNLOADED)
    return str(source) if is_name else place(source), given


def _simulated(name: str, options: ReadOptions) -> Dataset:
    from jaxfault.data.public.simulated import simulated_dataset

    faults = None
    if options.faults is not None:
        faults = [int(name) for name in chosen_faults(options.faults, list(map(str, SIMULATED_FAULTS)))]
    return simulated_dataset(name, faults=faults, runs=options.runs)


def read_source(source: object, options: ReadOptions, sensors: Sequence[str] = ()) -> Dataset:
    """A table, a folder or a public set. Of a plant's own tables, only a model's `sensors` need be read."""
    from jaxfault.data.pipeline import Reader, read_table, to_dataset

    if not isinstance(found := open_source(source, options), Dataset):
        name, sheets, options = found
        found = to_dataset(read_table(Reader(name, sheets, options, sensors)), options)
    return described(without_unused_classes(found))


def open_source(source: object, options: ReadOptions) -> "Dataset | Opened":
    """A public layout as its dataset, and anything else as its sheets."""
    import pandas as pd

    from jaxfault.data.files.formats import open_sheet
    from jaxfault.data.public.layouts import open_path, read_download

    if isinstance(source, pd.DataFrame):
        return "DataFrame", {PurePath("data"): open_sheet(source, options)}, options
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"Cannot load a {type(source).__name__}. Give a name, a path or a DataFrame, or use from_arrays."
        )
    if source in DOWNLOADED:
        return read_download(str(source), options)
    path = Path(source).expanduser()
    if not source or not path.exists():
        names = (*SIMULATED, *DOWNLOADED)
        likely = get_close_matches(str(source).lower(), names, n=1)
        hint = (
            f"Did you mean {likely[0]!r}?"
            if likely
            else f"Check the path, or choose from: {', '.join(names)}."
        )
        raise InputError(f"{str(source)!r} is no file, folder or data name. {hint}")
    return open_path(path, options)

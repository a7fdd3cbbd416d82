"""Arrays as the table that they stand for."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jaxfault.errors import InputError


def frame_of_arrays(
    values: Any, labels: Any, sensors: Sequence[str] | None, **keys: ArrayLike | None
) -> pd.DataFrame:
    """See `from_arrays`."""
    if isinstance(values, pd.DataFrame):
        values, sensors = values.to_numpy(), list(values.columns) if sensors is None else sensors
    if len(values) and np.ndim(values[0]) == 2:  # an array for each run
        lengths = [len(run) for run in values]
        if len({np.shape(run)[1:] for run in values}) > 1:
            raise InputError("The runs have different numbers of sensors. Each must be shaped (row, sensor).")

        def by_row(name: str, column: Any) -> np.ndarray:
            if len(column) != len(values) or any(
                np.shape(c) not in ((), (n,)) for c, n in zip(column, lengths, strict=True)
            ):
                raise InputError(
                    f"The {name}s do not fit the {len(values)} runs. Give one for each run, or for each row."
                )
            return np.concatenate(
                [np.broadcast_to(cells, n) for cells, n in zip(column, lengths, strict=True)]
            )

        given = {"label": labels, **keys, "run": range(len(values)) if keys["run"] is None else keys["run"]}
        columns = {name: by_row(name, column) for name, column in given.items() if column is not None}
        values = np.concatenate(values)
    else:
        given = {"label": labels, **keys}
        columns = {name: column for name, column in given.items() if column is not None}

    values = np.asarray(values)
    if values.ndim != 2 or (sensors is not None and len(sensors) != values.shape[1]):
        raise InputError(
            f"The values are shaped {values.shape}. They must be (row, sensor), with a name for each sensor."
        )
    names = [f"sensor {i + 1}" for i in range(values.shape[1])] if sensors is None else list(sensors)
    frame = pd.DataFrame(values, columns=names, copy=False)
    for name, column in columns.items():
        if np.shape(column) != (len(values),):
            raise InputError(
                f"The {name}s are shaped {np.shape(column)}, but there are {len(values):,} rows."
            )
        frame[name] = pd.Series(column).array
    return frame

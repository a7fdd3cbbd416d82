"""Arrays as long tables, and the spread of a number over seeds."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy import stats

Tables = dict[str, pd.DataFrame]
ALL = "(all)"  # in place of a class or channel, where a row is about them all


def long_table(axes: Mapping[str, Any], **columns: ArrayLike) -> pd.DataFrame:
    """A row for each combination of the `axes`. Each column is an array that broadcasts to their shape."""
    shape = [len(values) for values in axes.values()]
    index = pd.MultiIndex.from_product(list(axes.values()), names=list(axes))
    return index.to_frame(index=False).assign(
        **{name: np.broadcast_to(values, shape).ravel() for name, values in columns.items()}
    )


def over_seeds(name: str, values: Float[np.ndarray, "seed ..."]) -> dict[str, np.ndarray]:
    """Columns for the mean and its 95% t interval, which one seed leaves empty."""
    mean, seeds = values.mean(0), len(values)
    reach = stats.t.ppf(0.975, seeds - 1) * stats.sem(values) if seeds > 1 else np.nan
    return {name: mean, f"{name}_low": mean - reach, f"{name}_high": mean + reach}


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Nothing out of nothing is zero."""
    return part / np.where(whole == 0, 1, whole)


def class_sums(values: Float[np.ndarray, "seed window ..."], labels: np.ndarray, classes: list[int]) -> Any:
    """The sums over each class's windows, as `seed class ...`."""
    return np.stack([values[:, labels == label].sum(1, dtype=float) for label in classes], axis=1)

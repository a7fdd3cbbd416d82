"""A dataset as named arrays, and back."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from jaxfault.data import Dataset, Run

RUN_ARRAYS = ("values", "labels", "times")


def dataset_arrays(dataset: Dataset) -> dict[str, np.ndarray]:
    """Each run's arrays, and all other fields as JSON."""
    runs = [{k: v for k, v in vars(run).items() if k not in RUN_ARRAYS} for run in dataset.runs]
    arrays = {f"{i}/{name}": getattr(run, name) for i, run in enumerate(dataset.runs) for name in RUN_ARRAYS}
    return arrays | {"fields": np.array(msgspec.json.encode(vars(dataset) | {"runs": runs}))}


def dataset_of(arrays: Mapping[str, Any]) -> Dataset:
    fields = msgspec.json.decode(arrays["fields"].item())
    runs = tuple(
        Run(**run, **{name: arrays[f"{i}/{name}"] for name in RUN_ARRAYS})
        for i, run in enumerate(fields["runs"])
    )
    return replace(msgspec.convert(fields | {"runs": []}, Dataset), runs=runs)

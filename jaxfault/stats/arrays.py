"""The checks and arithmetic that the scores share."""

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from jaxfault.errors import InputError


def as_labels(values: ArrayLike, what: str, classes: int | None = None) -> Int[np.ndarray, " window"]:
    labels = np.asarray(values)
    if labels.ndim != 1 or not labels.size:
        raise InputError(f"Expected {what} for one window or more in a flat array, not shape {labels.shape}.")
    if labels.dtype.kind not in "biuf" or (
        labels.dtype.kind == "f" and not (labels == np.round(labels)).all()
    ):
        raise InputError(f"The {what} must be whole class numbers, with no NaN. Number the classes from 0.")
    if labels.min() < 0 or labels.max() >= (classes or np.inf):
        allowed = f"0 to {classes - 1}" if classes else "0 upwards"
        raise InputError(f"The {what} run from {labels.min()} to {labels.max()}, but classes are {allowed}.")
    return labels.astype(np.intp, copy=False)


def check_lengths(**arrays: np.ndarray) -> None:
    if len({len(array) for array in arrays.values()}) > 1:
        found = ", ".join(f"{name} has {len(array)}" for name, array in arrays.items())
        raise InputError(f"Expected arrays of one length, but {found}.")


def ratio(part: ArrayLike, whole: ArrayLike) -> np.ndarray:
    """`part / whole`, and NaN where there was nothing to count."""
    return np.asarray(part) / np.where(np.asarray(whole) > 0, whole, np.nan)


def log_softmax(logits: Float[np.ndarray, "class ..."], temperature: float) -> Float[np.ndarray, "class ..."]:
    """Along the first axis, where NumPy is several times faster than along a short last one."""
    logits = logits.astype(np.promote_types(logits.dtype, np.float32), copy=False)
    top = logits.max(0)
    if not np.isfinite(top).all():
        raise InputError("The scores hold NaN or infinity. Leave out the run that diverged.")
    shifted = (logits - top) / float(temperature)
    return shifted - np.log(np.exp(shifted).sum(0))


def entropy(probabilities: Float[np.ndarray, "class ..."]) -> np.ndarray:
    """In nats, along the first axis."""
    return -(probabilities * np.log(np.maximum(probabilities, 1e-30))).sum(0)

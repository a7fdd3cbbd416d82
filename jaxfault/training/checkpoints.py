"""Orbax checkpoints of the seeds in training. This is the only module that uses Orbax."""

from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxfault.errors import InputError


def _checkpointer(folder: Path) -> Any:
    from orbax.checkpoint import v1  # takes a second, which a short run need not spend

    # Two are kept, so that one is whole wherever the process is killed.
    keep = v1.training.preservation_policies.LatestN(2)
    return v1.training.Checkpointer(folder.absolute(), preservation_policy=keep, cleanup_tmp_directories=True)


def _flat(state: Any) -> dict[str, Any]:
    """Leaves by position, so that the checkpoint does not depend on what Optax calls its classes."""
    return {f"leaf{position}": leaf for position, leaf in enumerate(jax.tree.leaves(state))}


def save(folder: Path, step: int, state: Any) -> None:
    """Store NumPy arrays with no padding or sharding, which any number of devices can take up."""
    with _checkpointer(folder) as checkpointer:
        checkpointer.save_checkpointables(step, {"state": _flat(state)})


def restore(folder: Path, like: Any) -> tuple[int, Any]:
    """The step and state of the latest checkpoint, or 0 and `like` itself if there is none."""
    if not any(path.name.isdigit() for path in folder.glob("*")):
        return 0, like
    template = _flat(like)
    try:
        with _checkpointer(folder) as checkpointer:
            step = checkpointer.latest.step
            found = checkpointer.load_checkpointables(step, {"state": template})["state"]
    except Exception as error:  # Orbax raises many kinds, with the reason as their cause
        reason = str(error.__cause__ or error).splitlines()[0]
        raise InputError(
            f"The checkpoint in {folder} cannot be read ({reason}). Delete it to train these seeds afresh."
        ) from error
    return step, jax.tree.unflatten(jax.tree.structure(like), [np.asarray(found[name]) for name in template])

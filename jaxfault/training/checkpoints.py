"""Orbax checkpoints of the seeds in training. This is the only module that uses Orbax."""

import errno
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxfault.errors import InputError
from jaxfault.files import WriteError, remove
from jaxfault.progress import say
from jaxfault.training.placement import synchronise

SECONDS_APART = 30.0
# Google Drive keeps every deleted checkpoint in its bin, where it counts against the user's quota.
SECONDS_APART_ON_DRIVE = 15 * 60.0
DRIVE_FOLDER = re.compile(r"My ?Drive|Shared ?drives")


def seconds_apart(folder: Path) -> float:
    """How long to train between two checkpoints in `folder`."""
    if given := os.environ.get("JAXFAULT_CHECKPOINT_SECONDS"):
        try:
            return float(given)
        except ValueError:
            raise InputError(
                f"JAXFAULT_CHECKPOINT_SECONDS is {given!r}. Give a number, such as 60."
            ) from None
    on_drive = any(map(DRIVE_FOLDER.fullmatch, folder.resolve().parts))
    return SECONDS_APART_ON_DRIVE if on_drive else SECONDS_APART


def save(folder: Path, step: int, state: Any) -> None:
    """Store NumPy arrays with no padding or sharding, which any number of devices can take up."""
    try:
        with _checkpointer(folder) as checkpointer:
            checkpointer.save_checkpointables(step, {"state": _flat(state)})
    except Exception as error:  # Orbax raises many kinds
        if os.strerror(errno.ENOSPC) in f"{error} {error.__cause__}":
            raise OSError(errno.ENOSPC, _reason(error)) from error
        raise WriteError(f"No checkpoint could be written in {folder} ({_reason(error)}).") from error


def restore(folder: Path, like: Any) -> tuple[int, Any]:
    """The step and state of the latest checkpoint that can be read, or 0 and `like` if there is none."""
    steps = sorted((int(path.name) for path in folder.glob("*") if path.name.isdigit()), reverse=True)
    template, damaged = _flat(like), dict[int, Exception]()
    for step in steps:
        try:
            with _quiet_orbax() as orbax:
                found = orbax.load_checkpointables(folder.absolute() / str(step), {"state": template})[
                    "state"
                ]
            leaves = [np.asarray(found[name]) for name in template]
        except Exception as error:
            damaged[step] = error
            continue
        _discard(folder, list(damaged))
        return step, jax.tree.unflatten(jax.tree.structure(like), leaves)
    if damaged:
        raise InputError(
            f"No checkpoint in {folder} can be read ({_reason(damaged[steps[0]])}). "
            "Delete that folder to train these seeds afresh."
        ) from damaged[steps[0]]
    return 0, like


def _discard(folder: Path, steps: list[int]) -> None:
    """Training reaches these steps again, and Orbax saves no step twice."""
    synchronise()
    for step in steps if jax.process_index() == 0 else ():
        say(f"The checkpoint {folder / str(step)} is damaged, so training resumes from the one before it.")
        remove(folder / str(step))
    synchronise()


@contextmanager
def _quiet_orbax() -> Iterator[Any]:
    """Orbax's API, without the tracebacks that it logs beside the errors that it raises."""
    from orbax.checkpoint import v1  # takes a second, which a short run need not spend

    logger = logging.getLogger("absl")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield v1
    finally:
        logger.setLevel(level)


@contextmanager
def _checkpointer(folder: Path) -> Iterator[Any]:
    with _quiet_orbax() as orbax:
        # Two are kept, so that one is whole wherever the process is killed.
        keep = orbax.training.preservation_policies.LatestN(2)
        with orbax.training.Checkpointer(
            folder.absolute(), preservation_policy=keep, cleanup_tmp_directories=True
        ) as checkpointer:
            yield checkpointer


def _flat(state: Any) -> dict[str, Any]:
    """Leaves by position, so that the checkpoint does not depend on what Optax calls its classes."""
    return {f"leaf{position}": leaf for position, leaf in enumerate(jax.tree.leaves(state))}


def _reason(error: Exception) -> str:
    return str(error.__cause__ or error).partition("\n")[0][:200]

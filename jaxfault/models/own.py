"""A user's own network, named as `my_file.py:MyNet`."""

import importlib.util
import sys
import traceback
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import flax.linen as nn
import numpy as np

from jaxfault.errors import InputError, unknown_name
from jaxfault.models.classic import Classic
from jaxfault.models.model import Model


def names_a_file(name: str) -> bool:
    return ".py:" in name.lower() or name.lower().endswith(".py")


def model_from_file(reference: str) -> Model:
    """Run the file, and take from it a `Model`, or a Linen module to train by the default recipe."""
    file, _, name = (reference + ":" * reference.lower().endswith(".py")).rpartition(":")
    found = {
        key: value
        for key, value in vars(_imported(Path(file).expanduser())).items()
        if isinstance(value, Model) or (isinstance(value, type) and issubclass(value, nn.Module | Classic))
    }
    if not found:
        raise InputError(f"{file} defines no flax.linen.Module and no jaxfault.Model.")
    if not name:
        raise InputError(f"Say which network of {file} to use, as in {file}:{list(found)[-1]}.")
    if name not in found:
        raise unknown_name(f"network in {file}:", name, found)
    chosen = found[name]
    model = chosen if isinstance(chosen, Model) else Model(name, chosen)
    return replace(model, origin=f"{Path(file).expanduser().resolve()}:{name}")


def users_mistake(error: Exception) -> str:
    """What went wrong, and on which line outside the libraries."""
    libraries = (
        str(Path(__file__).parents[1]),
        str(Path(nn.__file__).parents[2]),
        sys.base_prefix,
        "<frozen",
    )
    frames = traceback.extract_tb(error.__traceback__)
    places = [f" at {f.filename}, line {f.lineno}" for f in frames if not f.filename.startswith(libraries)]
    reason = str(error).partition("\n")[0].rstrip(".")
    return f"{type(error).__name__}{''.join(places[-1:])}: {reason}"


def mismatch(logits: Callable[[], Any], saved: np.ndarray, precision: str) -> str:
    """Why a user's network, as its code now stands, does not give the saved logits; or "" if it does."""
    tolerance = (2e-3 if precision == "float32" else 0.1) * np.abs(saved).max()
    try:
        return "" if np.allclose(logits(), saved, rtol=0, atol=tolerance) else "It gives other answers"
    except Exception as error:  # whatever the user's code raises
        return users_mistake(error)


def _imported(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError(f"{path}: there is no such file. Check the path.")
    name = f"own_{path.resolve()}".replace(".", "_")
    module = importlib.util.module_from_spec(importlib.util.spec_from_loader(name, None))  # type: ignore[arg-type]
    module.__file__, sys.modules[name] = str(path), module  # dataclasses look their module up
    sys.path.insert(0, str(path.resolve().parent))  # as for a script, so that it can import its neighbours
    try:
        # From the source, because cached bytecode can miss an edit made within the same second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except Exception as error:
        raise InputError(f"{path} cannot be imported. {users_mistake(error)}.") from error
    finally:
        sys.path.remove(str(path.resolve().parent))
    return module

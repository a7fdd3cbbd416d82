"""The settings that a built-in model takes from its data, unless they are given."""

from collections.abc import Callable, Mapping
from typing import Any

from jaxfault.data.split.window_choice import WindowChoice
from jaxfault.models import Model
from jaxfault.models.recipe import BY_DEVICE

BATCH_ROWS, SMALLEST_BATCH = 32_768, 8
LONG_WINDOW, HOPS_IN_A_WINDOW = 128, 8


def sized(model: Model, stored: Mapping[str, Any], choose_window: Callable[[], WindowChoice]) -> Model:
    """`stored` are the model's settings in the folder, which it keeps."""
    if model.is_own or not model.is_flax:
        return model
    window = model.recipe.window
    if model.blends:
        window = window if "window" in model.given else stored.get("window") or choose_window().rows
        chosen: dict[str, Any] = {
            "window": window,
            "hop": window // HOPS_IN_A_WINDOW if window > LONG_WINDOW else 1,
        }
    else:
        chosen = {"batch_size": min(model.recipe.batch_size, max(BATCH_ROWS // window, SMALLEST_BATCH))}
    if model.recipe.precision in BY_DEVICE:  # a folder goes on as it began
        chosen["precision"] = model.recipe.precision
    return model.with_settings(
        **{name: stored.get(name, own) for name, own in chosen.items() if name not in model.given}
    )

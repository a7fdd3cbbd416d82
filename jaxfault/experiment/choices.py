"""Turning what a user asks for into models and seed numbers, or into a clear refusal."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

from jaxfault.errors import InputError, unknown_name
from jaxfault.models import Model, get_model

MOST_SEEDS = 1024
LARGEST_SEED = 2**31 - 1


def choose_seeds(seeds: int | Iterable[int]) -> list[int]:
    """A count stands for the seeds from 0."""
    chosen: Sequence[int] = (
        sorted(set(seeds)) if isinstance(seeds, Iterable) else range(min(seeds, MOST_SEEDS + 1))
    )
    if not 1 <= len(chosen) <= MOST_SEEDS:
        raise InputError(f"A sweep takes from 1 to {MOST_SEEDS} seeds, not {seeds}.")
    if not all(isinstance(seed, Integral) and 0 <= seed <= LARGEST_SEED for seed in chosen):
        raise InputError(f"Seeds are whole numbers from 0 to {LARGEST_SEED}, not {seeds}.")
    return [int(seed) for seed in chosen]


def choose_models(
    models: str | Model | Iterable[str | Model], settings: Mapping[str, Any], quick: bool
) -> list[Model]:
    """The models in training order, each with those of the settings that it has."""
    if isinstance(models, str):
        models = [name for name in models.split(",") if name.strip()]
    asked = (
        [models] if isinstance(models, Model) else [get_model(m) if isinstance(m, str) else m for m in models]
    )
    if not asked:
        raise InputError("No model was named. `jaxfault models` lists them.")
    if "epochs" in settings and (quick or "steps" in settings):
        raise InputError(
            f"--epochs and {'--quick' if quick else 'steps'} both set the length of training. Give one."
        )
    known = {name: None for model in asked for name in model.settings}
    for name in settings.keys() - known.keys():
        raise unknown_name("setting", name, known)

    chosen: dict[str, Model] = {}
    for model in asked:
        own = {name: value for name, value in settings.items() if name in model.settings}
        model = model.with_settings(**own)
        model = model.quick().with_settings(**own) if quick else model
        for needed in filter(None, (model.weights_from, model)):
            if not 0 < len(needed.name.encode()) <= 80:
                raise InputError(f"A model's name takes from 1 to 80 bytes, unlike {needed.name!r}.")
            # Names that differ only in letter case would share a folder on some systems.
            if chosen.setdefault(needed.name.casefold(), needed) != needed:
                raise InputError(f"Two different models are named {needed.name!r}. Give each its own name.")
    return list(chosen.values())

"""Turning what a user asks for into models and seed numbers, or into a clear refusal."""

import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

from jaxfault.errors import InputError, unknown_name
from jaxfault.models import Model, get_model
from jaxfault.results.folder import MOST_MODELS, MOST_SEEDS
from jaxfault.text import check_size

LARGEST_SEED = 2**31 - 1
LONGEST_NAME = 80  # bytes; three times as many must fit a file's name
# A name, a `Model`, a network's class, or a mapping of `model` and any of `name`, `recipe` and settings.
Choice = str | Model | type | Mapping[str, Any]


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


def as_choices(models: Choice | Iterable[Choice]) -> list[Choice]:
    if isinstance(models, str):
        return [name.strip() for name in models.split(",") if name.strip()]
    return list(models) if isinstance(models, Iterable) and not isinstance(models, Mapping) else [models]


def check_name(name: str) -> None:
    if not 0 < len(name.encode()) <= LONGEST_NAME or name != name.strip():
        raise InputError(
            f"A model's name takes from 1 to {LONGEST_NAME} bytes with no space around, unlike {name!r}."
        )


def choose_models(
    models: Choice | Iterable[Choice],
    settings: Mapping[str, Any],
    quick: bool,
    grid: Mapping[str, Sequence[Any]] | None = None,
) -> list[Model]:
    """The configurations in training order. Each model takes those of the settings and grid that it has."""
    asked, grid = [_model_and_settings(choice) for choice in as_choices(models)], grid or {}
    if not asked:
        raise InputError("No model was named. `jaxfault models` lists them.")
    if "epochs" in {*settings, *grid} and (quick or "steps" in {*settings, *grid}):
        raise InputError(
            f"--epochs and {'--quick' if quick else 'steps'} both set the length of training. Give one."
        )
    # --epochs means nothing to a forest, and is no mistake.
    known = {name: None for model, _ in asked for name in model.settings} | {"epochs": None, "steps": None}
    for name in [*settings, *grid]:
        if name not in known:
            raise unknown_name("setting", name, known)
    for name, values in grid.items():
        if isinstance(values, str) or not isinstance(values, Iterable) or not len(values):
            raise InputError(f"The grid's {name} is {values!r}. Give a list of values, such as [3, 5].")
    check_size("The grid", math.prod(map(len, grid.values())), MOST_MODELS, "points", "Use fewer values.")

    chosen: dict[str, Model] = {}
    for model, its_own in asked:
        fixed = {name: value for name, value in settings.items() if name in model.settings} | its_own
        axes = {name: values for name, values in grid.items() if name in model.settings}
        plain = _configured(model, fixed, quick)
        for point in itertools.product(*axes.values()):
            variant = _configured(model, fixed | dict(zip(axes, point, strict=True)), quick)
            # A model that trains for a number of steps has no epochs of its own.
            usual = plain.settings | ({"epochs": None} if plain.recipe.steps else {})
            usual |= (
                {"window": None} if plain.blends and "window" not in plain.given else {}
            )  # it is chosen later
            changes = [f"{k}={variant.settings[k]}" for k in axes if variant.settings[k] != usual[k]]
            # The point at a model's own values is that model, so that studies share its seeds.
            variant = variant.renamed(f"{model.name}[{' '.join(changes)}]") if changes else variant
            for needed in filter(None, (variant.weights_from, variant)):
                check_name(needed.name)
                # Names that differ only in letter case would share a folder on some systems.
                first = chosen.setdefault(needed.name.casefold(), needed)
                if (first.name, first.identity()) != (needed.name, needed.identity()):
                    raise InputError(
                        f"Two different models are named {needed.name!r}. Give each its own name."
                    )
    check_size("The sweep", len(chosen), MOST_MODELS, "configurations", "Use fewer models or values.")
    return list(chosen.values())


def setting_key(text: str) -> str:
    return re.sub(r"[-\s]+", "_", text.strip().lower())


def _model_and_settings(choice: Choice) -> tuple[Model, dict[str, Any]]:
    if isinstance(choice, str):
        return get_model(choice), {}
    if isinstance(choice, type):
        return Model(choice.__name__, choice), {}
    if isinstance(choice, Model):
        return choice, {}
    if not isinstance(choice, Mapping):
        raise InputError(
            f"Expected a model's name, a Model or a network's class, not a {type(choice).__name__} object."
        )
    given = dict(choice)
    if "model" not in given:
        raise InputError(f"The entry {given} needs the key `model`, to say which model it changes.")
    model, _ = _model_and_settings(given.pop("model"))
    model = model.renamed(str(given.pop("name", model.name)))
    if "recipe" in given:
        model = replace(model, recipe=get_model(str(given.pop("recipe"))).recipe)
    if "space" in given:
        if not isinstance(space := given.pop("space"), Mapping):
            raise InputError(
                f"The space of {model.name} is {space!r}. Give a table of settings and their ranges."
            )
        model = replace(model, space={setting_key(key): values for key, values in space.items()})
    else:
        model = replace(
            model, space={key: own for key, own in model.search_space.items() if key not in given}
        )
    for name in given.keys() - model.settings.keys():
        raise unknown_name(f"setting of {model.name}:", name, ["name", "recipe", "space", *model.settings])
    return model, given


def _configured(model: Model, settings: dict[str, Any], quick: bool) -> Model:
    model = model.with_settings(**settings)
    kept = {name: value for name, value in settings.items() if name in ("steps", "stride")}
    return model.quick().with_settings(**kept) if quick else model

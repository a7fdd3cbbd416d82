"""The values that a search may try for each setting."""

import itertools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxfault.errors import InputError, unknown_name
from jaxfault.experiment.study import TRIALS, Study
from jaxfault.models import Model

MOST_TRIALS, MOST_PARALLEL = 10_000, 256
SIZES = 4  # values taken from a range whose every value would need a compilation
BUDGET = ("epochs", "steps", "checks", "quick_steps", "hop", "stride", "mc_passes")
RANGE = re.compile(
    r"(?P<low>[^:\s]+?)\s*(?:\.\.|:)\s*(?P<high>[^:\s]+?)(?:[:\s]+(?P<scale>log|linear))?", re.I
)
FORMS = "Give a range such as 1e-4..1e-2, or a list such as 32,64,128."


class Range(NamedTuple):
    low: float
    high: float
    log: bool

    def __str__(self) -> str:
        return f"{self.low}..{self.high} {'log' if self.log else 'linear'}"

    def spaced(self) -> list[Any]:
        """A few values, from end to end."""
        ends = self.low, self.high
        values = np.geomspace(*ends, SIZES) if self.log else np.linspace(*ends, SIZES)
        is_whole = isinstance(self.low, int)
        return list(dict.fromkeys(round(x) if is_whole else float(f"{x:.3g}") for x in values))


Space = dict[str, Range | list[Any]]


@dataclass(frozen=True)
class Search:
    """What is tried for one model."""

    space: Space
    trials: int
    parallel: int

    def identity(self) -> dict[str, Any]:
        space = {name: str(own) if isinstance(own, Range) else own for name, own in self.space.items()}
        return {"space": space, "trials": self.trials, "parallel": self.parallel}

    def all_points(self) -> list[dict[str, Any]]:
        """Every combination, if the budget holds them all."""
        if any(isinstance(own, Range) for own in self.space.values()):
            return []
        points = list(itertools.islice(itertools.product(*self.space.values()), self.trials + 1))
        return [dict(zip(self.space, point, strict=True)) for point in points] * (len(points) <= self.trials)


def plan_searches(study: Study, models: list[Model]) -> dict[str, Search]:
    """The search of each model that has one. A model that borrows weights has that of their owner."""
    if not study.is_tuned:
        return {}
    trials = TRIALS if study.trials is None else study.trials
    for name, value, most in (("trials", trials, MOST_TRIALS), ("parallel", study.parallel, MOST_PARALLEL)):
        if not isinstance(value, int) or not 1 <= value <= most:
            raise InputError(f"--{name} takes a whole number from 1 to {most:,}, not {value}.")
    known, fixed = {name: None for model in models for name in model.settings}, {*study.settings, *study.grid}
    for name in study.space:
        if name not in known:
            raise unknown_name("setting", name, known)
        if name in fixed:
            raise InputError(f"{name} is both given and searched. Leave it out of the settings or the space.")

    searches: dict[str, Search] = {}
    for model in models:
        asked = {name: own for name, own in study.space.items() if name in model.settings}
        asked = asked or {name: own for name, own in model.search_space.items() if name not in fixed}
        if model.weights_from and model.weights_from.name in searches:
            searches[model.name] = searches[model.weights_from.name]
        elif asked and not model.weights_from:
            space = {name: _values(model, name, own) for name, own in asked.items()}
            searches[model.name] = Search(space, trials, study.parallel)
    if not searches:
        raise InputError(
            f"There is nothing to search for {models[0].name}. Give --space KEY=LOW..HIGH or KEY=A,B."
        )
    return searches


def _values(model: Model, name: str, written: Any) -> Range | list[Any]:
    def checked(value: Any) -> Any:
        return model.with_settings(**{name: value}).identity()[name]

    if name in BUDGET:
        raise InputError(
            f"{name} cannot be searched, since all trials have one budget. Use --vary {name}=A,B."
        )
    if isinstance(written, str) and (found := RANGE.fullmatch(written.strip())):
        low, high = checked(found["low"]), checked(found["high"])
        if type(low) not in (int, float) or not low < high:
            raise InputError(
                f"The range {written} of {name} must run from a number up to a larger one. {FORMS}"
            )
        log = found["scale"].lower() == "log" if found["scale"] else 0 < 10 * low <= high
        if log and low <= 0:
            raise InputError(f"The range {written} of {name} is logarithmic, so it must start above 0.")
        return Range(low, high, log)
    listed = written.split(",") if isinstance(written, str) else written
    if not isinstance(listed, Iterable) or isinstance(listed, Mapping) or len(listed := list(listed)) < 2:
        raise InputError(f"The space of {name} is {written!r}. {FORMS}")
    values = [checked(value.strip() if isinstance(value, str) else value) for value in listed]
    if any(isinstance(value, list | dict) or str(value).startswith("sha256:") for value in values):
        raise InputError(f"Only numbers and words can be searched. Use --vary for {name}.")
    return list(dict.fromkeys(values))

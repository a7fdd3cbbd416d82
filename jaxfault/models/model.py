"""A model is a Flax Linen module and a recipe."""

import dataclasses
import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import msgspec
import numpy as np
from jaxtyping import Array, Float, Int

from jaxfault.errors import InputError, unknown_name
from jaxfault.models.auto.blend import NETWORK_ROWS, Auto, Blend
from jaxfault.models.classic import Classic
from jaxfault.models.departure import DepartureNet
from jaxfault.models.front_end import BehindFrontEnd
from jaxfault.models.recipe import Recipe

QUICK_STRIDE = 10
USUAL_SPACE = {"learning_rate": "1e-4..1e-2", "weight_decay": "1e-6..1e-2"}
WINDOW_SETTINGS = ("window", "train_runs", "rare_class", "rare_share")  # which choose the training windows
CLASSIC_RECIPE = (
    *WINDOW_SETTINGS,
    "front_end",
    "knee",
    "hop",
    "stride",
)  # all that a scikit-learn model has use for


class Outputs(NamedTuple):
    """What a network returns, if it has more than its logits to return."""

    logits: Float[Array, "batch class"]
    detection: Float[Array, " batch"] | None = None  # the logit of "there is a fault"
    exposure: Float[Array, " batch"] | None = None  # the attention given to uncertain sensors


class TrainingSample(NamedTuple):
    """Scaled training windows, for a network's `fit` method. Its result fills the `fitted` collection."""

    windows: Float[np.ndarray, "window time sensor"]
    labels: Int[np.ndarray, " window"]
    normal: int | None
    sensors: Sequence[str]
    normal_windows: Float[np.ndarray, "other time sensor"]  # normal in every row, or all if none is


@dataclass(frozen=True)
class Model:
    """`network` has a `classes` field and maps `(windows[batch, time, sensor], train)` to logits.

    It is the class of a Linen module, or a `Classic` for a scikit-learn estimator.
    """

    name: str
    network: Any
    recipe: Recipe = field(default_factory=Recipe)
    options: Mapping[str, Any] = field(default_factory=dict)  # the network's other fields
    description: str = ""
    weights_from: "Model | None" = None  # evaluate that model's weights and temperature, and train nothing
    origin: str = ""  # what `get_model` found it by
    space: Mapping[str, Any] | None = None  # what `tune` searches, if it is told nothing else
    given: frozenset[str] = frozenset()  # the settings that `with_settings` has fixed

    def __post_init__(self) -> None:
        if not (isinstance(self.network, type) and issubclass(self.network, nn.Module | Classic)):
            raise InputError(
                f"The network of {self.name} must be the class of a flax.linen.Module, not {self.network!r}."
            )
        if "classes" not in {option.name for option in dataclasses.fields(self.network)}:
            raise InputError(
                f"{self.network.__name__} needs a field `classes: int`, for the number of its logits."
            )

    @property
    def is_flax(self) -> bool:
        return issubclass(self.network, nn.Module)

    @property
    def is_own(self) -> bool:
        """Whether the network is a user's, whose code no folder or bundle holds."""
        return not self.network.__module__.startswith("jaxfault.")

    @property
    def blends(self) -> bool:
        """Whether experts join its network after training."""
        return self.network is Auto

    @property
    def learner(self) -> "Model":
        """What trains by gradients: the model itself, or the network of a blend."""
        if not self.blends:
            return self
        return replace(self, network=DepartureNet).with_values(
            {"window": min(self.recipe.window, NETWORK_ROWS)}
        )

    @property
    def search_space(self) -> Mapping[str, Any]:
        return (USUAL_SPACE if self.is_flax else {}) if self.space is None else self.space

    def build(self, classes: int) -> Any:
        network = self.network(classes=classes, **self.options)
        if self.is_flax and self.recipe.front_end != "none":
            dtype = jnp.bfloat16 if self.recipe.precision == "bfloat16" else jnp.float32
            network = BehindFrontEnd(network, self.recipe.knee, dtype)
        return Blend(network) if self.blends else network

    def count_params(self, sensors: int, classes: int) -> int | None:
        if not self.is_flax:
            return None
        windows = jnp.zeros((1, self.learner.recipe.window, sensors))
        shapes = jax.eval_shape(lambda: self.learner.build(classes).init(jax.random.key(0), windows, False))
        return sum(leaf.size for leaf in jax.tree.leaves(shapes.get("params")))

    @property
    def settings(self) -> dict[str, Any]:
        """Everything that `with_settings` can change, with its value."""
        return {name: getattr(self.recipe, name) for name in self._recipe_fields()} | {
            name: self.options.get(name, option.default) for name, option in self._network_fields().items()
        }

    def identity(self) -> dict[str, Any]:
        """The settings as JSON values, with a file standing for its contents, wherever it lies."""

        def plain(value: Any) -> Any:
            if isinstance(value, Path) and value.name.startswith("sha256:"):  # restored from an identity
                return value.name
            if isinstance(value, Path):
                return f"sha256:{hashlib.sha256(value.read_bytes()).hexdigest()}"
            return getattr(value, "__name__", None) or re.sub(r" at 0x\w+", "", repr(value))

        values = msgspec.json.encode(self.settings, enc_hook=plain)
        kind = "scikit-learn" if not self.is_flax else "own" if self.is_own else "built-in"
        borrowed = {"weights_from": self.weights_from.name} if self.weights_from else {}
        return {
            "network": self.network.__name__,
            "network_kind": kind,
            **borrowed,
            **msgspec.json.decode(values),
        }

    def with_settings(self, **settings: Any) -> "Model":
        """A copy with fields of the recipe or network changed. Text is read as the field's type."""
        recipe_fields, now = self._recipe_fields(), self.identity()
        if "epochs" in settings and self.is_flax:
            settings.setdefault("steps", 0)
        known = recipe_fields | self._network_fields()
        for name in settings.keys() - known.keys():
            raise unknown_name(f"setting of {self.name}:", name, known)
        # A stored identity may name a value, such as a function, that cannot be made from that name.
        changed = {name: value for name, value in settings.items() if repr(value) != repr(now[name])}
        values = {name: _convert(known[name], value) for name, value in changed.items()}
        source = self.weights_from
        return replace(
            self.with_values(values),
            given=self.given.union(settings),
            weights_from=source and source.with_settings(**{"steps": now.get("steps")} | changed),
        )

    def with_values(self, values: Mapping[str, Any]) -> "Model":
        """As `with_settings`, but unchecked, so that the values may be traced."""
        in_recipe = self._recipe_fields()
        return replace(
            self,
            recipe=replace(self.recipe, **{k: v for k, v in values.items() if k in in_recipe}),
            options={**self.options, **{k: v for k, v in values.items() if k not in in_recipe}},
        )

    def quick(self) -> "Model":
        """A copy that trains for the recipe's `quick_steps` and is evaluated on every tenth window."""
        steps = {"steps": self.recipe.quick_steps} if self.is_flax else {}
        return self.with_settings(stride=QUICK_STRIDE, **steps)

    def renamed(self, name: str) -> "Model":
        """A copy under another name. A model whose weights it borrows gets a name to match."""
        source = self.weights_from
        if source and name.startswith(self.name):
            source = source.renamed(source.name + name.removeprefix(self.name))
        return replace(self, name=name, weights_from=source)

    def _recipe_fields(self) -> dict[str, dataclasses.Field]:
        fields = dataclasses.fields(Recipe)
        return {option.name: option for option in fields if self.is_flax or option.name in CLASSIC_RECIPE}

    def _network_fields(self) -> dict[str, dataclasses.Field]:
        fields = dataclasses.fields(self.network)
        return {option.name: option for option in fields if option.name not in ("classes", "name", "parent")}


def _convert(option: dataclasses.Field, value: Any) -> Any:
    # A postponed annotation is only text, so the default stands in for it.
    kind = type(option.default) if isinstance(option.type, str) else option.type
    plain = value.item() if isinstance(value, np.generic) else value
    if isinstance(plain, str) and re.fullmatch(r"\.\d+", plain):  # as people type it, but JSON does not
        plain = f"0{plain}"
    try:
        return msgspec.convert(plain, kind, strict=False, dec_hook=lambda kind, value: kind(value))
    except msgspec.ValidationError as error:
        choices = getattr(kind, "__args__", ())
        hint = f" Choose from: {', '.join(choices)}." if choices and isinstance(choices[0], str) else ""
        raise InputError(f"The setting {option.name} cannot be {value!r}. {error}.{hint}") from None

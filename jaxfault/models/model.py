"""A model is a Flax Linen module and a recipe."""

import dataclasses
import hashlib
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
from jaxfault.models.recipe import Recipe

QUICK_STRIDE = 10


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


@dataclass(frozen=True)
class Model:
    """`network` has a `classes` field and maps `(windows[batch, time, sensor], train)` to logits."""

    name: str
    network: type[nn.Module]
    recipe: Recipe = field(default_factory=Recipe)
    options: Mapping[str, Any] = field(default_factory=dict)  # the network's other fields
    description: str = ""
    weights_from: "Model | None" = None  # evaluate that model's weights and temperature, and train nothing

    @property
    def is_flax(self) -> bool:
        return issubclass(self.network, nn.Module)

    @property
    def is_own(self) -> bool:
        """Whether the network is a user's, whose code no folder or bundle holds."""
        return not self.network.__module__.startswith("jaxfault.")

    def build(self, classes: int) -> Any:
        return self.network(classes=classes, **self.options)

    def count_params(self, sensors: int, classes: int) -> int:
        windows = jnp.zeros((1, self.recipe.window, sensors))
        shapes = jax.eval_shape(lambda: self.build(classes).init(jax.random.key(0), windows, False))
        return sum(leaf.size for leaf in jax.tree.leaves(shapes.get("params")))

    @property
    def settings(self) -> dict[str, Any]:
        """Everything that `with_settings` can change, with its value."""
        return dataclasses.asdict(self.recipe) | {
            name: self.options.get(name, option.default) for name, option in self._network_fields().items()
        }

    def identity(self) -> dict[str, Any]:
        """The settings as JSON values, with a file standing for its contents, wherever it lies."""

        def plain(value: Any) -> Any:
            if isinstance(value, Path):
                return f"sha256:{hashlib.sha256(value.read_bytes()).hexdigest()}"
            return getattr(value, "__name__", None) or repr(value)

        values = msgspec.json.encode(self.settings, enc_hook=plain)
        kind = "scikit-learn" if not self.is_flax else "own" if self.is_own else "built-in"
        return {"network": self.network.__name__, "network_kind": kind, **msgspec.json.decode(values)}

    def with_settings(self, **settings: Any) -> "Model":
        """A copy with fields of the recipe or network changed. Text is read as the field's type."""
        recipe_fields = {option.name: option for option in dataclasses.fields(Recipe)}
        known = recipe_fields | self._network_fields()
        for name in settings.keys() - known.keys():
            raise unknown_name(f"setting of {self.name}:", name, known)
        values = {name: _convert(known[name], value) for name, value in settings.items()}
        source = self.weights_from
        return replace(
            self,
            recipe=replace(self.recipe, **{k: v for k, v in values.items() if k in recipe_fields}),
            options={**self.options, **{k: v for k, v in values.items() if k not in recipe_fields}},
            weights_from=source and source.with_settings(**settings),
        )

    def quick(self) -> "Model":
        """A copy that trains for the recipe's `quick_steps` and is evaluated on every tenth window."""
        return self.with_settings(steps=self.recipe.quick_steps, stride=QUICK_STRIDE)

    def _network_fields(self) -> dict[str, dataclasses.Field]:
        fields = dataclasses.fields(self.network)
        return {option.name: option for option in fields if option.name not in ("classes", "name", "parent")}


def _convert(option: dataclasses.Field, value: Any) -> Any:
    # A postponed annotation is only text, so the default stands in for it.
    kind = type(option.default) if isinstance(option.type, str) else option.type
    plain = value.item() if isinstance(value, np.generic) else value
    try:
        return msgspec.convert(plain, kind, strict=False, dec_hook=lambda kind, value: kind(value))
    except msgspec.ValidationError as error:
        choices = getattr(kind, "__args__", ())
        hint = f" Choose from: {', '.join(choices)}." if choices and isinstance(choices[0], str) else ""
        raise InputError(f"The setting {option.name} cannot be {value!r}. {error}.{hint}") from None

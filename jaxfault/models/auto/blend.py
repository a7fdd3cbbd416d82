"""The network and the experts as one model, each weighted by how well it does on validation."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxfault.models.auto.experts import opinions
from jaxfault.models.auto.features import window_features
from jaxfault.models.ctkan import Batch, Logits
from jaxfault.models.departure import DepartureNet
from jaxfault.models.front_end import BehindFrontEnd

NETWORK_ROWS = 64  # the network reads at most the window's last so many
FLOOR = 0.01  # added to each probability, so that no member's certain mistake outvotes the others
EVENNESS = 0.1  # how strongly the weights are drawn together, if validation had one run


class Auto(DepartureNet):
    """The part of `auto` that trains by gradients."""


class Blend(nn.Module):
    """It has the variables of `learner`, and after training `fitted/experts` and `fitted/blend`."""

    learner: Any

    def setup(self) -> None:
        nn.share_scope(self, self.learner)

    def departures_of(self, windows: Batch) -> Batch:
        recent = windows[:, -NETWORK_ROWS:]
        return self.learner.departures(recent.T).T if isinstance(self.learner, BehindFrontEnd) else recent

    def features(self, windows: Batch) -> Float[Array, "batch feature"]:
        with jax.default_matmul_precision("float32"):
            return window_features(windows.T, self.departures_of(windows).T).T

    def decide(self, windows: Batch, departures: Batch, train: bool = False) -> Logits:
        inner = self.learner.behind if isinstance(self.learner, BehindFrontEnd) else self.learner
        logits = inner(departures, train).astype(jnp.float32)
        if not self.has_variable("fitted", "experts"):
            return logits
        features = window_features(windows.astype(jnp.float32).T, departures.astype(jnp.float32).T).T
        members = jnp.concatenate(
            [jax.nn.softmax(logits)[None], opinions(self.get_variable("fitted", "experts"), features)]
        )
        self.sow("intermediates", "features", jnp.hstack(list(jnp.log(members + FLOOR))))  # for `explain`
        return blended(self.get_variable("fitted", "blend"), members)

    def __call__(self, windows: Batch, train: bool) -> Logits:
        return self.decide(windows, self.departures_of(windows), train)


def blended(weights: Any, members: Float[Any, "member ... class"]) -> Any:
    """Logits from the members' probabilities, in JAX or in NumPy."""
    log = members.__array_namespace__().log
    return sum(weights[i] * log(member + FLOOR) for i, member in enumerate(members))


def fit_weights(
    members: Float[np.ndarray, "member window class"], labels: Int[np.ndarray, " window"], runs: int
) -> np.ndarray:
    """Those of the lowest validation loss. It is bounded, so that a few hopeless runs do not decide.

    The fewer independent `runs` the windows come from, the closer the weights stay to each other.
    """
    from scipy.optimize import minimize
    from scipy.special import softmax

    shares, rows = np.bincount(labels)[labels] ** -0.5, np.arange(len(labels))
    shares, terms = shares / shares.sum(), np.log(members.astype(float) + FLOOR)

    def loss(log_weights: np.ndarray) -> tuple[float, np.ndarray]:
        p = softmax(np.tensordot(np.exp(log_weights), terms, 1), axis=1)
        right, offsets = p[rows, labels], log_weights - log_weights.mean()
        slopes = (terms[:, rows, labels] - np.einsum("mwc,wc->mw", terms, p)) @ (
            shares * right / (right + 2 * FLOOR)
        )
        value = -shares @ np.log(right + 2 * FLOOR) + EVENNESS / runs * np.mean(offsets**2)
        return value, -np.exp(log_weights) * slopes + 2 * EVENNESS / runs * offsets / len(offsets)

    found = minimize(loss, np.full(len(members), -1.0), jac=True, bounds=[(-7, 1)] * len(members))
    return np.exp(found.x).astype(np.float32)


def held_out(variables: dict[str, Any]) -> dict[str, Any]:
    """A model as it was before it learnt from the validation rows, so that those can test it."""
    if "held_out" not in (fitted := variables.get("fitted", {})):
        return variables
    return variables | {"fitted": deployed(variables)["fitted"] | {"experts": fitted["held_out"]}}


def deployed(variables: dict[str, Any]) -> dict[str, Any]:
    """Without what only `held_out` needs."""
    if "held_out" not in (fitted := variables.get("fitted", {})):
        return variables
    return variables | {"fitted": {name: own for name, own in fitted.items() if name != "held_out"}}

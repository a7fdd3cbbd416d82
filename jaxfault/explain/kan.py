"""The curves that a KAN layer has learned."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import getitem

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from numpy.typing import ArrayLike
from scipy.special import expit

from jaxfault.errors import InputError
from jaxfault.explain.inside import KANCall
from jaxfault.explain.settings import Edge
from jaxfault.explain.tables import Tables, long_table, ratio
from jaxfault.layers.kan import DEGREE, spline_basis
from jaxfault.training.forward import Variables

Inputs = Float[np.ndarray, "window channel"]

DRAWN_CHANNELS, DRAWN_POINTS = 10, 61
POINTS_PER_CELL = 64  # of the second differences that measure curvature


@dataclass(frozen=True, eq=False)
class KANLayer:
    """One seed's layer. An output is its `bias` plus the sum of its edges, one from each input channel."""

    weights: Float[np.ndarray, "channel term output"]  # of the SiLU, then of each B-spline
    bias: Float[np.ndarray, " output"]
    span: float  # the grid covers [-span, span]
    inputs: Inputs  # what it received from real windows

    @property
    def grid(self) -> int:
        return self.weights.shape[1] - 1 - DEGREE

    def edges(self, x: ArrayLike) -> Float[np.ndarray, "channel point output"]:
        """Every edge at the points `x`, which may be `point`, or `channel point` for each channel's own."""
        return self._terms(x) @ self.weights

    def edge(self, channel: int, output: int, x: ArrayLike) -> Float[np.ndarray, " point"]:
        return self._terms(x) @ self.weights[channel, :, output]

    def response(self) -> tuple[Float[np.ndarray, " channel"], Float[np.ndarray, " channel"]]:
        """How much each channel's edges vary on its real inputs, and how much of that no straight line fits.

        Both are a root mean square over the inputs of the norm over the outputs.
        """
        x = self.inputs.T.astype(float)
        terms = self._terms(x)
        terms -= terms.mean(1, keepdims=True)
        line = x - x.mean(1, keepdims=True)
        line = ratio(line, np.linalg.norm(line, axis=1, keepdims=True))[:, None]
        products = terms.mT @ terms
        whole = (self.weights * (products @ self.weights)).sum((1, 2))
        straight = ((line @ terms @ self.weights) ** 2).sum((1, 2))
        response, nonlinearity = np.sqrt(np.stack([whole, whole - straight]).clip(0) / x.shape[1])
        return response, nonlinearity

    def most_nonlinear(self, count: int) -> Int[np.ndarray, " channel"]:
        return np.argsort(-self.response()[1], kind="stable")[:count]

    def outside(self) -> float:
        """The share of the real inputs that lie off the grid."""
        return float((abs(self.inputs) > self.span).mean())

    def curvature(self) -> float:
        """The mean absolute second derivative of the edges over the grid."""
        x, step = np.linspace(-self.span, self.span, self.grid * POINTS_PER_CELL + 1, retstep=True)
        bends = np.diff(self._terms(x), 2, axis=0) / step**2
        return float(np.mean([abs(bends @ weights).mean() for weights in self.weights]))

    def _terms(self, x: ArrayLike) -> Float[np.ndarray, "... term"]:
        x = np.asarray(x, float)
        splines = np.asarray(spline_basis(x.astype(np.float32), self.grid, self.span))
        return np.moveaxis(np.concatenate([(x * expit(x))[None], splines]), 0, -1)


def kan_layer(variables: Variables, call: KANCall, place: int) -> KANLayer:
    """The layer of the seed at `place`, from variables and surveyed inputs with a leading seed axis."""
    params = _params(variables, call)
    weights = np.concatenate([params["base"]["kernel"][place, None], params["spline"][place]], dtype=float)
    inputs = np.asarray(call.inputs[place], np.float32)
    return KANLayer(weights.swapaxes(0, 1), params["base"]["bias"][place], call.span, inputs)


def _params(variables: Variables, call: KANCall) -> Variables:
    return reduce(getitem, call.path, variables["params"])


def check_edges(edges: Sequence[Edge], variables: Variables, calls: Sequence[KANCall]) -> None:
    shapes = [_params(variables, call)["spline"].shape[-2:] for call in calls]
    known = "; ".join(
        f"layer {n} has inputs 0-{i - 1} and outputs 0-{o - 1}" for n, (i, o) in enumerate(shapes)
    )
    for layer, channel, output in edges:
        if layer >= len(shapes) or channel >= shapes[layer][0] or output >= shapes[layer][1]:
            raise InputError(
                f"There is no edge {layer},{channel},{output}. An edge is LAYER,INPUT,OUTPUT, and "
                f"{known or 'this model has no KAN layer'}."
            )


def kan_tables(layers: dict[int, list[KANLayer]], edges: Sequence[Edge]) -> Tables:
    """`layers` are each seed's. The first seed's curves are tabled, since seeds' channels do not line up."""
    shown = next(iter(layers.values()))
    first = shown[0]
    response, nonlinearity = first.response()
    x = _drawn_range(first, first.inputs)
    norms = long_table(
        {"channel": range(len(response)), "x": x},
        norm=np.linalg.norm(first.edges(x), axis=-1),
        response=response[:, None],
        nonlinearity=nonlinearity[:, None],
    )
    every_output = range(len(first.bias))
    curves = [_curves(first, channel, every_output) for channel in first.most_nonlinear(DRAWN_CHANNELS)]
    grids = [
        {"seed": seed, "layer": number, "grid": layer.grid, "span": layer.span}
        | {"outside": layer.outside(), "curvature": layer.curvature()}
        for seed, own in layers.items()
        for number, layer in enumerate(own)
    ]
    tables = {
        "kan_response": norms,
        "kan_curves": pd.concat(curves, ignore_index=True),
        "kan_grid": pd.DataFrame(grids),
    }
    if edges:
        chosen = [
            _curves(shown[n], channel, [output]).assign(layer=n)
            for n, channel, output in dict.fromkeys(map(tuple, edges))
        ]
        tables["kan_edges"] = pd.concat(chosen, ignore_index=True)
    return tables


def _drawn_range(layer: KANLayer, inputs: np.ndarray) -> Float[np.ndarray, " point"]:
    """The grid, and all but the most extreme of any inputs beyond it."""
    low, high = np.quantile(inputs.astype(float), [0.001, 0.999])
    return np.linspace(min(low, -layer.span), max(high, layer.span), max(DRAWN_POINTS, 4 * layer.grid))


def _curves(layer: KANLayer, channel: int, outputs: Sequence[int]) -> pd.DataFrame:
    """Edges from one channel, with the share of its real inputs that is nearest to each point."""
    inputs = layer.inputs[:, channel]
    x = _drawn_range(layer, inputs)
    nearest = np.bincount(np.searchsorted((x[1:] + x[:-1]) / 2, inputs), minlength=len(x))
    return long_table(
        {"channel": [channel], "output": outputs, "x": x},
        value=layer.edges(x)[channel].T[list(outputs)],
        share_of_inputs=nearest / len(inputs),
        span=layer.span,
    )

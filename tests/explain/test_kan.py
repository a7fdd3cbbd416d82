"""A KAN's curves against the layer itself, and against SciPy's splines."""

import jax
import numpy as np
import pytest
from scipy.interpolate import BSpline
from scipy.special import expit

from jaxfault.explain.inside import KANCall
from jaxfault.explain.kan import kan_layer, kan_tables
from jaxfault.layers import KAN

RANDOM = np.random.default_rng(0)
GRID, SPAN = 4, 2.0
INPUTS = (RANDOM.normal(size=(200, 3)) * [[1.5, 0.05, 1]]).astype(np.float32)
PARAMS = {
    "spline": RANDOM.normal(size=(GRID + 3, 3, 2)).astype(np.float32),
    "base": {"kernel": RANDOM.normal(size=(3, 2)).astype(np.float32), "bias": np.float32([0.5, -1])},
}
LAYER = kan_layer(jax.tree.map(lambda x: x[None], {"params": PARAMS}), KANCall(INPUTS[None], (), SPAN), 0)


def scipy_edge(channel, output, x, order=0):
    spline = BSpline(
        np.arange(-3, GRID + 4) * 2 * SPAN / GRID - SPAN, PARAMS["spline"][:, channel, output], 3
    )
    s = expit(x)
    silu = s * (1 - s) * (2 + x * (1 - 2 * s)) if order else x * s
    return PARAMS["base"]["kernel"][channel, output] * silu + spline(x, order)


def test_an_edge_is_a_silu_and_a_spline():
    x = np.linspace(-SPAN, SPAN, 61)
    np.testing.assert_allclose(LAYER.edge(2, 1, x), scipy_edge(2, 1, x), atol=1e-5)


def test_the_drawn_edges_sum_to_the_layers_output():
    curves = kan_tables({0: [LAYER]}, [])["kan_curves"]
    drawn = curves.pivot_table(
        "value", ["output", "channel"], curves.groupby(["output", "channel"]).cumcount()
    )
    points = curves[curves.output == 0].groupby("channel").x.apply(np.array)
    real = jax.jit(KAN(2, GRID, SPAN).apply)({"params": PARAMS}, np.stack(points))
    np.testing.assert_allclose(drawn.groupby("output").sum() + LAYER.bias[:, None], real, atol=1e-5)
    assert abs(np.stack(points)).max() > SPAN  # beyond the grid too
    np.testing.assert_allclose(curves[curves.output == 0].groupby("channel").share_of_inputs.sum(), 1)


def test_nonlinearity_is_what_no_line_fits_where_the_inputs_lie():
    response, nonlinearity = LAYER.response()
    for channel, (x, edges) in enumerate(zip(INPUTS.T, LAYER.edges(INPUTS.T), strict=True)):
        residuals = np.polyfit(x.astype(float), edges, 1, full=True)[1]
        assert nonlinearity[channel] == pytest.approx((residuals.sum() / len(x)) ** 0.5, rel=1e-4)
        assert response[channel] == pytest.approx(edges.var(0).sum() ** 0.5)
    assert LAYER.most_nonlinear(3)[-1] == 1  # as curved as the others, but its inputs barely move


def test_curvature_and_the_share_outside_the_grid():
    x = np.linspace(-SPAN, SPAN, 2001)
    bends = [abs(scipy_edge(channel, output, x, 2)).mean() for channel in range(3) for output in range(2)]
    assert LAYER.curvature() == pytest.approx(np.mean(bends), rel=0.01)
    assert LAYER.outside() == sum(x < -2 or x > 2 for x in INPUTS.flat) / 600 > 0

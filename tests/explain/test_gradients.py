"""Integrated Gradients against closed forms and Captum."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxfault.explain import integrated_gradients
from jaxfault.layers import LSTM, Conv

RANDOM = np.random.default_rng(0)
WINDOWS, BASELINES = RANDOM.normal(size=(2, 6, 5, 3)).astype(np.float32)


def attribute(function, windows=WINDOWS, baselines=BASELINES, steps=32):
    found = jax.jit(lambda x, b: integrated_gradients(function, x, b, steps))(windows, baselines)
    return jax.tree.map(np.asarray, found)


def test_a_product_is_shared_as_the_integral_says():
    found = attribute(lambda x: (x[..., :1] * x[..., 1:2]).sum(1), steps=4)
    change, middle = WINDOWS - BASELINES, (WINDOWS + BASELINES) / 2
    expected = (change * middle[..., [1, 0, 2]]).sum(1) * np.array([[1, 1, 0]])
    np.testing.assert_allclose(found.by_sensor[:, 0], expected, atol=1e-5)


def test_steps_gather_where_the_answer_turns_sharply():
    def each_sensor(x):
        return jnp.tanh(150 * (x.mean(1) - 0.3)) * np.array([[1, 0, 0]]) + x.mean(1) ** 2

    windows, zeros = abs(WINDOWS) + 0.3, np.zeros_like(WINDOWS)
    found = attribute(lambda x: each_sensor(x).sum(1, keepdims=True), windows, zeros)
    exact = np.asarray(each_sensor(windows) - each_sensor(zeros))
    np.testing.assert_allclose(found.by_sensor[:, 0], exact, rtol=0.03)

    places, weights = np.polynomial.legendre.leggauss(32)
    level = windows.mean(1)[:, :1]
    fixed_rule = 150 * level * (1 - np.tanh(150 * (level * (places + 1) / 2 - 0.3)) ** 2) @ weights / 2
    assert abs(fixed_rule - 2).mean() > 0.5  # of a jump of 2


def test_attributions_through_our_layers_sum_to_the_change_in_each_output():
    conv, lstm = Conv(4), LSTM(2)
    shapes = jax.eval_shape(
        lambda key: (conv.init(key, WINDOWS.T), lstm.init(key, jnp.zeros((4, 5, 6)))), jax.random.key(0)
    )
    first, second = jax.tree.map(lambda x: RANDOM.uniform(-0.5, 0.5, x.shape).astype(np.float32), shapes)

    def network(x):
        return lstm.apply(second, conv.apply(first, x.T)).sum(1).T

    found = attribute(network)
    before, after = np.split(np.asarray(jax.jit(network)(np.concatenate([BASELINES, WINDOWS]))), 2)
    np.testing.assert_allclose([found.start, found.end], [before, after], atol=1e-5)
    np.testing.assert_allclose(found.by_sensor.sum(2), after - before, atol=1e-3)
    assert abs(after - before).mean() > 0.05


def test_an_undefined_slope_spoils_nothing():
    windows = WINDOWS * np.array([[[1, 1, 0]]], np.float32)
    found = attribute(lambda x: x.std(1).sum(1, keepdims=True), windows, np.zeros_like(windows))
    np.testing.assert_allclose(found.by_sensor[:, 0], windows.std(1), rtol=1e-3)


def test_captum_agrees():
    captum, torch = pytest.importorskip("captum.attr"), pytest.importorskip("torch")
    first, second = (RANDOM.normal(size=shape).astype(np.float32) / 2 for shape in ((15, 8), (8, 2)))
    found = attribute(lambda x: jnp.tanh(x.reshape(len(x), -1) @ first) @ second, steps=64)
    peer = captum.IntegratedGradients(
        lambda x: (x.flatten(1) @ torch.tensor(first)).tanh() @ torch.tensor(second)
    )
    for output in range(2):
        expected = peer.attribute(torch.tensor(WINDOWS), torch.tensor(BASELINES), output, n_steps=64)
        np.testing.assert_allclose(found.by_sensor[:, output], expected.sum(1), atol=5e-3)

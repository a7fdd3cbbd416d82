"""The baselines from outside the two papers."""

import jax
import numpy as np
import pytest

from jaxfault import get_model
from jaxfault.models.baselines import CausalConv
from jaxfault.models.minirocket import KERNELS, MiniRocketClassifier


def test_a_causal_convolution_is_numpys_with_holes():
    x, layer = np.random.default_rng(0).normal(size=(1, 20, 1)).astype(np.float32), CausalConv(1, 3, 4)
    variables = layer.init(jax.random.key(0), x)
    kernel, gain, bias = (variables["params"][name].ravel() for name in ("kernel", "gain", "bias"))
    taps = np.zeros(9)
    taps[::4] = gain * kernel[::-1] / np.linalg.norm(kernel)
    np.testing.assert_allclose(
        layer.apply(variables, x).ravel(), np.convolve(x.ravel(), taps)[:20] + bias, atol=1e-5
    )


@pytest.mark.parametrize("name", ["tcn", "inception-time", "gnn"])
def test_every_reading_reaches_the_answer(name):
    network = (
        get_model(name).with_settings(width=8, **{"depth": 3} if name == "inception-time" else {}).build(3)
    )
    windows = np.random.default_rng(0).normal(size=(8, 12, 4)).astype(np.float32)

    def slopes(x):
        variables = network.init(jax.random.key(0), x, False)
        return jax.grad(lambda x: network.apply(variables, x, False).sum())(x)

    assert np.abs(jax.jit(slopes)(windows)).sum(0).min() > 0


def test_minirocket_pools_what_numpy_convolves_and_tells_waves_apart():
    random, labels = np.random.default_rng(0), np.arange(120) % 2
    waves = np.sin(np.arange(32) * (0.5 + 0.4 * labels[:, None]) + random.uniform(0, 6, (120, 1)))
    windows = (waves[..., None] + random.normal(0, 0.5, (120, 32, 2))).astype(np.float32)
    classifier = MiniRocketClassifier(840, 0).fit(windows[:80], labels[:80])
    mixing, biases, _ = classifier.layers_[0]
    output = np.correlate(windows[0] @ mixing[0], KERNELS[0], "same")
    features = classifier.transform(windows[:1])[0]
    assert len(features) == 840
    np.testing.assert_allclose(
        features[: biases.shape[1]], (output[:, None] > biases[0]).mean(0), atol=1 / 32
    )
    assert (classifier.predict_proba(windows[80:]).argmax(1) == labels[80:]).mean() > 0.9

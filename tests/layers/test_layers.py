"""Each fast layer against a plain one: values, and gradients for the input and every weight."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.interpolate import BSpline

from jaxfault import layers
from jaxfault.layers import attention, lstm
from jaxfault.layers.activations import gelu, softmax
from jaxfault.layers.attention import SelfAttention, sinusoids
from jaxfault.layers.stock import adapt_stock_layers


@pytest.fixture(params=["cpu", "accelerator"])
def either_form(request, monkeypatch):
    for module in (attention, lstm):
        monkeypatch.setattr(module, "on_cpu", lambda: request.param == "cpu")
    monkeypatch.setattr(lstm, "UNROLLED_STEPS", 4)
    attention._multiply_add.clear_cache()
    yield
    attention._multiply_add.clear_cache()


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def random_params(layer, x, *arguments):
    shapes = jax.eval_shape(lambda: layer.init(jax.random.key(0), x.T, *arguments))["params"]
    random = np.random.default_rng(1)
    return jax.tree.map(lambda leaf: random.normal(0, 0.3, leaf.shape).astype(np.float32), shapes)


def assert_same_function(fast, plain, params, x):
    def with_gradients(function):
        def run(params, x):
            y, pullback = jax.vjp(function, params, x)
            return y, pullback(jnp.asarray(normal(*y.shape, seed=2)))

        return jax.tree.leaves(layers.tuned_jit(run)(params, x))

    for ours, theirs in zip(with_gradients(lambda p, x: fast(p, x.T).T), with_gradients(plain), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=3e-5 * max(1, np.abs(theirs).max()))


def applied(layer, *arguments):
    return lambda params, x: layer.apply({"params": params}, x, *arguments)


@pytest.mark.parametrize(("taps", "steps"), [(3, 20), (3, 7), (3, 1), (1, 6), (4, 6), (7, 5)])
def test_conv_is_flaxs(taps, steps):
    x, ours = normal(3, steps, 5), layers.Conv(6, taps)
    assert_same_function(applied(ours), applied(nn.Conv(6, (taps,))), random_params(ours, x), x)


@pytest.mark.parametrize(
    ("ours", "stock"), [(layers.Dense(4), nn.Dense(4)), (layers.LayerNorm(), nn.LayerNorm(epsilon=1e-5))]
)
def test_pointwise_layers_are_flaxs(ours, stock):
    x = normal(3, 7, 5)
    assert_same_function(applied(ours), applied(stock), random_params(ours, x), x)


@pytest.mark.parametrize("train", [True, False])
def test_batch_norm_is_flaxs(train):
    x, ours, stock = normal(3, 7, 5), layers.BatchNorm(), nn.BatchNorm()
    stats = {"batch_stats": {"mean": normal(5), "var": normal(5) ** 2 + 1}}
    assert_same_function(
        lambda p, x: ours.apply({"params": p} | stats, x, train, mutable=True)[0],
        lambda p, x: stock.apply({"params": p} | stats, x, not train, mutable=True)[0],
        random_params(ours, x, False),
        x,
    )


def test_norms_keep_a_small_signal_on_a_large_offset():
    x = 1000 + 0.1 * normal(64, 8)
    y, _ = layers.LayerNorm().init_with_output(jax.random.key(0), x)
    exact = x.astype(float)
    np.testing.assert_allclose(y, (exact - exact.mean(0)) / exact.std(0), atol=1e-2)


@pytest.mark.parametrize("steps", [6, 40])
def test_attention_is_flaxs(steps, either_form):
    x, ours = normal(3, steps, 8), SelfAttention(heads=2, dropout=0.1)

    def plain(params, x):
        shapes = dict.fromkeys(("query", "key", "value"), ((8, 2, 4), (2, 4))) | {"out": ((2, 4, 8), (8,))}
        split = {
            name: {
                "kernel": params[name]["kernel"].reshape(kernel),
                "bias": params[name]["bias"].reshape(bias),
            }
            for name, (kernel, bias) in shapes.items()
        }
        return nn.MultiHeadAttention(2).apply({"params": split}, x)

    assert_same_function(applied(ours), plain, random_params(ours, x), x)


def test_an_lstm_whose_input_needs_no_gradient_gives_its_weights_the_same_one():
    x, layer = normal(3, 4, 5), layers.LSTM(4)
    params = random_params(layer, x)

    def loss(params, x):
        return jnp.square(applied(layer)(params, x)).sum()

    alone, both = (jax.jit(jax.grad(loss, which))(params, x.T) for which in ((0,), (0, 1)))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-5), alone[0], both[0])


@pytest.mark.parametrize("steps", [1, 7])
def test_bilstm_is_flaxs(steps, either_form):
    x, ours = normal(3, steps, 5), layers.BiLSTM(4)

    def direction(params, x, reverse):
        bias, cell = params["input_bias"] + params["state_bias"], {}
        for i, gate in enumerate("ifgo"):
            part = slice(4 * i, 4 * i + 4)
            cell[f"i{gate}"] = {"kernel": params["input_kernel"][:, part]}
            cell[f"h{gate}"] = {"kernel": params["state_kernel"][:, part], "bias": bias[part]}
        return nn.RNN(nn.LSTMCell(4), reverse=reverse, keep_order=True).apply({"params": {"cell": cell}}, x)

    def plain(params, x):
        return jnp.concatenate(
            [direction(params["forward"], x, False), direction(params["backward"], x, True)], -1
        )

    assert_same_function(applied(ours), plain, random_params(ours, x), x)


def test_activations_are_jaxs():
    x = 4 * normal(5, 6)
    assert_same_function(lambda _, x: softmax(x, 0), lambda _, x: jax.nn.softmax(x), {}, x)
    assert_same_function(lambda _, x: gelu(x), lambda _, x: jax.nn.gelu(x, approximate=False), {}, x)


def test_position_codes_follow_the_formula():
    codes = sinusoids(8, 5)
    assert codes[4, 3] == pytest.approx(np.sin(3 / 100))
    assert codes[5, 3] == pytest.approx(np.cos(3 / 100))


def scipy_basis(x, grid, span, derivative=0):
    knots = np.arange(-3, grid + 4) * 2 * span / grid - span
    splines = (BSpline.basis_element(knots[i : i + 5], extrapolate=False) for i in range(grid + 3))
    return np.nan_to_num([spline(x, derivative) for spline in splines])


@pytest.mark.parametrize(("grid", "span"), [(1, 1.0), (3, 3.0), (5, 3.0), (10, 0.5)])
def test_the_basis_and_its_slope_are_scipys(grid, span):
    x = np.r_[np.linspace(-8, 8, 401) * span, np.linspace(-span, span, grid + 1)].astype(np.float32)
    basis, slope = jax.jvp(lambda x: layers.spline_basis(x, grid, span), (x,), (np.ones_like(x),))
    np.testing.assert_allclose(basis, scipy_basis(x, grid, span), atol=1e-5)
    np.testing.assert_allclose(slope, scipy_basis(x, grid, span, 1), atol=1e-4)
    np.testing.assert_allclose(basis.sum(0)[np.abs(x) <= span], 1, atol=1e-5)


def test_a_kan_sums_its_edge_functions():
    x, kan = 2 * normal(6, 4), layers.KAN(3)
    params = random_params(kan, x)
    edges = np.einsum("kbi,kio->bo", scipy_basis(x, 5, 3.0), params["spline"])
    expected = edges + (x / (1 + np.exp(-x))) @ params["base"]["kernel"] + params["base"]["bias"]
    np.testing.assert_allclose(applied(kan)(params, x.T).T, expected, atol=1e-5)


def test_a_kan_stays_finite_far_outside_its_grid():
    x, kan = np.array([[-1e30, -1e6, 50, 1e6, 1e30]], np.float32), layers.KAN(3)
    value, gradients = jax.value_and_grad(lambda p, x: applied(kan)(p, x.T).sum(), (0, 1))(
        random_params(kan, x), x
    )
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves((value, gradients)))


def test_prior_attention_follows_its_formula():
    items, priors, layer = normal(4, 5, 3), normal(2, 5, 3, seed=5), layers.PriorAttention(6)
    p = random_params(layer, items.T, priors)
    hidden = np.tanh(items.T @ p["Dense_0"]["kernel"] + p["Dense_0"]["bias"])
    scores = np.exp(hidden @ p["query"][:, 0] + priors.T @ np.log1p(np.exp(p["strength"])))
    np.testing.assert_allclose(
        applied(layer, priors)(p, items).T, scores / scores.sum(1, keepdims=True), rtol=1e-4
    )


def test_dropout_acts_only_with_a_key_and_shares_a_monte_carlo_mask():
    x, layer, key = np.ones((4000, 16), np.float32), layers.Dropout(0.25), jax.random.key(0)
    np.testing.assert_array_equal(layer.apply({}, x), x)
    trained, sampled = (
        np.asarray(layer.apply({}, x, rngs={name: key})) for name in ("dropout", "mc_dropout")
    )
    assert (trained == 0).mean() == pytest.approx(0.25, abs=0.01)
    assert trained.mean() == pytest.approx(1, abs=0.01)
    assert (trained != trained[:, :1]).any()
    assert (sampled == sampled[:, :1]).all()
    assert (sampled == 0).mean() == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((9,), {"kernel_size": 3}),
        ((9,), {"kernel_size": 4, "strides": 2}),
        ((9,), {"kernel_size": 3, "padding": "CAUSAL", "kernel_dilation": 2}),
        ((9,), {"kernel_size": 3, "padding": "VALID", "feature_group_count": 2}),
        ((9,), {"kernel_size": 2, "padding": [(2, 1)], "input_dilation": 2}),
        ((7, 5), {"kernel_size": (3, 2), "strides": (2, 1), "padding": "CIRCULAR"}),
    ],
)
@pytest.mark.cpu("only there is the convolution replaced")
def test_a_stock_convolution_keeps_its_meaning_without_xlas_convolution(shape, options):
    x, stock = normal(3, *shape, 4), nn.Conv(6, **options)

    def adapted(params, x):
        with nn.intercept_methods(adapt_stock_layers):
            return stock.apply({"params": params}, x.T).T

    params = random_params(stock, x.T)
    assert_same_function(adapted, applied(stock), params, x)
    assert "conv_general_dilated" not in str(jax.make_jaxpr(adapted)(params, x.T))

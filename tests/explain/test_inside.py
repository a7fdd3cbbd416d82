"""Finding attention, features and KAN layers in a network."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import softmax

from jaxfault import get_model
from jaxfault.explain.inside import look_inside
from jaxfault.layers.attention import SelfAttention


class Attending(nn.Module):
    stock: bool

    @nn.compact
    def __call__(self, windows, train):
        if self.stock:
            x = nn.MultiHeadDotProductAttention(2, name="attention")(windows)
        else:
            x = SelfAttention(2, 0.1, name="attention")(windows.T).T
        return nn.Dense(3)(x.mean(1))


@pytest.mark.parametrize(("stock", "steps"), [(False, 5), (False, 40), (True, 5)])
def test_each_query_spreads_its_attention_over_the_keys(stock, steps):
    random, network = np.random.default_rng(0), Attending(stock)
    windows = random.normal(size=(3, steps, 4)).astype(np.float32)
    shapes = jax.eval_shape(lambda: network.init(jax.random.key(0), windows, False))
    variables = jax.tree.map(lambda x: random.normal(size=x.shape).astype(np.float32), shapes)
    inside = jax.jit(partial(look_inside, network))(variables, windows)

    layer, head = variables["params"]["attention"], variables["params"]["Dense_0"]
    query, key = (
        (windows @ layer[name]["kernel"].reshape(4, 4) + layer[name]["bias"].ravel()).reshape(3, steps, 2, 2)
        for name in ("query", "key")
    )
    expected = softmax(np.einsum("bqhf,bkhf->bhqk", query, key) / 2**0.5, axis=-1).mean(1)
    np.testing.assert_allclose(inside.self_attention, expected, atol=1e-5)
    np.testing.assert_allclose(
        np.asarray(inside.features) @ head["kernel"] + head["bias"], inside.logits, atol=1e-4
    )


class Recurrent(nn.Module):
    @nn.compact
    def __call__(self, windows, train):
        states = nn.RNN(nn.GRUCell(7))(nn.remat(nn.Dense)(4)(windows))
        self.sow("intermediates", "features", states)
        return nn.Dense(3)(states[:, -1])


def anatomy(network, windows):
    return jax.eval_shape(
        lambda: look_inside(network, network.init(jax.random.key(0), windows, False), windows)
    )


@pytest.mark.parametrize(("steps", "features"), [(6, 42), (100, 512)])
def test_a_user_can_mark_the_features_and_wide_ones_are_narrowed(steps, features):
    assert anatomy(Recurrent(), jnp.zeros((2, steps, 5))).features.shape == (2, features)


@pytest.mark.parametrize(
    ("name", "features", "kan_widths", "attentions"),
    [
        ("ctkan", 128, [128, 64], {"self"}),
        ("cnn-transformer-mlp-matched", 128, [], {"self"}),
        ("bilstm", 256, [], set()),
        ("sau-pga", 128, [], {"sensor", "time"}),
    ],
)
def test_a_built_in_model_shows_the_parts_that_it_has(name, features, kan_widths, attentions):
    inside = anatomy(get_model(name).build(3), np.zeros((2, 6, 5), np.float32))
    assert inside.features.shape == (2, features)
    assert [call.inputs.shape[1] for call in inside.kan] == kan_widths
    assert {kind for kind in ("self", "sensor", "time") if getattr(inside, f"{kind}_attention")} == attentions

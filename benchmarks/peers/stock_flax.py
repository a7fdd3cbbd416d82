"""The models in Flax's own layers, as a first attempt in JAX would have them."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jaxfault.layers import KAN
from jaxfault.layers.attention import sinusoids
from jaxfault.layers.dense import uniform


def _cnn(x: Array, train: bool) -> Array:
    for _ in range(2):
        y = nn.relu(nn.BatchNorm(not train, momentum=0.9)(nn.Conv(128, (3,))(x)))
        y = nn.BatchNorm(not train, momentum=0.9)(nn.Conv(128, (3,))(y))
        x = nn.relu(y + (x if x.shape[-1] == 128 else nn.Dense(128)(x)))
    return x


def _encoder(x: Array, train: bool) -> Array:
    width, drop = x.shape[-1], nn.Dropout(0.1, deterministic=not train)
    x = x + sinusoids(width, x.shape[1]).T[None]
    for _ in range(2):
        attention = nn.MultiHeadAttention(
            8, dropout_rate=0.1, broadcast_dropout=False, deterministic=not train
        )
        x = nn.LayerNorm()(x + drop(attention(x)))
        hidden = drop(nn.gelu(nn.Dense(2 * width)(x), approximate=False))
        x = nn.LayerNorm()(x + drop(nn.Dense(width)(hidden)))
    return nn.LayerNorm()(x)


class CTKAN(nn.Module):
    classes: int

    @nn.compact
    def __call__(self, windows: Array, train: bool) -> Array:
        features = nn.LayerNorm()(_encoder(_cnn(windows, train), train).mean(1))
        return KAN(self.classes)(KAN(64)(features.T)).T  # Flax has no KAN of its own


class CNN1D(nn.Module):
    classes: int

    @nn.compact
    def __call__(self, windows: Array, train: bool) -> Array:
        return nn.Dense(self.classes)(nn.relu(nn.Dense(128)(_cnn(windows, train).mean(1))))


class BiLSTM(nn.Module):
    classes: int

    @nn.compact
    def __call__(self, windows: Array, train: bool) -> Array:
        x, last_states = windows, []
        for _ in range(2):
            # The default, orthogonal start runs a QR that can deadlock XLA's CPU threads under `vmap`.
            cells = (nn.OptimizedLSTMCell(64, recurrent_kernel_init=uniform(1 / 8)) for _ in range(2))
            x = nn.Bidirectional(*map(nn.RNN, cells))(x)
            last_states += [x[:, -1, :64], x[:, 0, 64:]]
        return nn.Dense(self.classes)(jnp.concatenate(last_states, axis=1))


class Transformer(nn.Module):
    classes: int

    @nn.compact
    def __call__(self, windows: Array, train: bool) -> Array:
        return nn.Dense(self.classes)(_encoder(nn.Dense(64)(windows), train).mean(1))


class UsersNetwork(nn.Module):
    """Models that nothing here was tuned for."""

    classes: int

    @nn.compact
    def __call__(self, windows, train):
        x = nn.relu(nn.BatchNorm(use_running_average=not train)(self.encode(windows)))
        return nn.Dense(self.classes)(nn.Dropout(0.1, deterministic=not train)(x.mean(1)))


class SmallConv(UsersNetwork):
    def encode(self, x):
        return nn.Conv(32, (5,))(x)


class PooledGRU(UsersNetwork):
    def encode(self, x):
        x = nn.max_pool(nn.relu(nn.Conv(64, (3,), kernel_dilation=2)(x)), (2,), (2,))
        return nn.RNN(nn.GRUCell(64))(nn.Conv(64, (5,), feature_group_count=64)(x))


class Conv2D(UsersNetwork):
    def encode(self, x):
        x = nn.Conv(16, (3, 3), (2, 2))(nn.relu(nn.Conv(8, (3, 3))(x[..., None])))
        return x.reshape(*x.shape[:2], -1)


class Transposed(UsersNetwork):
    def encode(self, x):
        return nn.ConvTranspose(64, (4,), (2,))(nn.relu(nn.Conv(64, (4,), (2,))(x)))


USERS = {"small-conv": SmallConv, "pooled-gru": PooledGRU, "conv-2d": Conv2D, "transposed": Transposed}
MODELS = USERS | {"ctkan": CTKAN, "cnn1d": CNN1D, "bilstm": BiLSTM, "transformer": Transformer}

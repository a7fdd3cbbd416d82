"""CTKAN, its ablations and its baselines (Wu et al., doi 10.3390/info17070626)."""

from typing import Annotated

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float
from msgspec import Meta

from jaxfault.layers import KAN, BiLSTM, Dense, LayerNorm, ResidualBlock, TransformerEncoder
from jaxfault.models.recipe import Positive, Share, Size

Batch = Float[Array, "batch time sensor"]
Logits = Float[Array, "batch class"]
Features = Float[Array, "feature batch"]
Small = Annotated[int, Meta(ge=1, le=255)]
AttentionWidth = Annotated[int, Meta(ge=8, le=16_384, multiple_of=8)]  # it is shared out over eight heads


def cnn_encoder(
    windows: Batch, width: int, kernel_size: int, train: bool
) -> Float[Array, "feature time batch"]:
    x = ResidualBlock(width, kernel_size)(windows.T, train)
    return ResidualBlock(width, kernel_size)(x, train)


def shown(network: nn.Module, features: Features) -> Features:
    """Mark what a network's head reads, for `jaxfault explain`."""
    network.sow("intermediates", "features", features.T)
    return features


def mlp_head(features: Features, hidden: int, classes: int) -> Logits:
    hidden_units = nn.relu(Dense(hidden)(features))
    return Dense(classes)(hidden_units).T


def kan_head(features: Features, grid: int, span: float, classes: int) -> Logits:
    hidden_units = KAN(64, grid, span)(features)
    return KAN(classes, grid, span)(hidden_units).T


class CTKAN(nn.Module):
    classes: int
    kernel_size: Small = 3
    dropout: Share = 0.1
    grid: Small = 5
    span: Positive = 3.0
    width: AttentionWidth = 128

    @nn.compact
    def __call__(self, windows: Batch, train: bool) -> Logits:
        x = TransformerEncoder(dropout=self.dropout)(
            cnn_encoder(windows, self.width, self.kernel_size, train)
        )
        return kan_head(shown(self, LayerNorm()(x.mean(1))), self.grid, self.span, self.classes)


class CNNTransformerMLP(nn.Module):
    classes: int
    kernel_size: Small = 3
    dropout: Share = 0.1
    hidden: Size = 128
    width: AttentionWidth = 128

    @nn.compact
    def __call__(self, windows: Batch, train: bool) -> Logits:
        x = TransformerEncoder(dropout=self.dropout)(
            cnn_encoder(windows, self.width, self.kernel_size, train)
        )
        return mlp_head(shown(self, LayerNorm()(x.mean(1))), self.hidden, self.classes)


class CNNKAN(nn.Module):
    classes: int
    kernel_size: Small = 3
    grid: Small = 5
    span: Positive = 3.0
    width: Size = 128

    @nn.compact
    def __call__(self, windows: Batch, train: bool) -> Logits:
        x = cnn_encoder(windows, self.width, self.kernel_size, train)
        return kan_head(shown(self, LayerNorm()(x.mean(1))), self.grid, self.span, self.classes)


class CNN1D(nn.Module):
    classes: int
    kernel_size: Small = 3
    hidden: Size = 128
    width: Size = 128

    @nn.compact
    def __call__(self, windows: Batch, train: bool) -> Logits:
        x = cnn_encoder(windows, self.width, self.kernel_size, train)
        return mlp_head(shown(self, x.mean(1)), self.hidden, self.classes)


class StackedBiLSTM(nn.Module):
    classes: int
    hidden: Size = 64

    @nn.compact
    def __call__(self, windows: Batch, train: bool) -> Logits:
        x, last_states = windows.T, []
        for _ in range(2):
            x = BiLSTM(self.hidden)(x)
            last_states += [x[: self.hidden, -1], x[self.hidden :, 0]]
        return Dense(self.classes)(jnp.concatenate(last_states)).T


class Transformer(nn.Module):
    classes: int
    dropout: Share = 0.1
    width: AttentionWidth = 64

    @nn.compact
    def __call__(self, windows: Batch, train: bool) -> Logits:
        x = TransformerEncoder(dropout=self.dropout)(Dense(self.width)(windows.T))
        return Dense(self.classes)(x.mean(1)).T

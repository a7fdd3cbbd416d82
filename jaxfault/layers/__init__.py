"""Flax Linen layers, tuned for short windows.

Activations are laid out `feature time batch`, the reverse of the usual order. With the batch innermost,
norms, attention and shifts in time all run along contiguous memory, and no weight gradient needs an
activation transposed. `windows.T` turns a `batch time sensor` array into this layout.
"""

from jaxfault.layers.attention import TransformerEncoder
from jaxfault.layers.conv import Conv, ResidualBlock
from jaxfault.layers.dense import Dense
from jaxfault.layers.departures import Departures
from jaxfault.layers.dropout import Dropout
from jaxfault.layers.fusion import tuned_jit
from jaxfault.layers.kan import KAN, spline_basis
from jaxfault.layers.lstm import LSTM, BiLSTM
from jaxfault.layers.norm import BatchNorm, LayerNorm
from jaxfault.layers.prior_attention import PriorAttention

__all__ = [
    "KAN",
    "LSTM",
    "BatchNorm",
    "BiLSTM",
    "Conv",
    "Dense",
    "Departures",
    "Dropout",
    "LayerNorm",
    "PriorAttention",
    "ResidualBlock",
    "TransformerEncoder",
    "spline_basis",
    "tuned_jit",
]

"""Networks that reviewers often ask for, trained by CTKAN's recipe."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxfault.layers import BatchNorm, Conv, Dense, Dropout
from jaxfault.layers.conv import shifted_sum
from jaxfault.layers.dense import per_feature, uniform
from jaxfault.layers.fusion import stored
from jaxfault.models.ctkan import Batch, Logits, Small, shown
from jaxfault.models.recipe import Share, Size

Activations = Float[Array, "feature time batch"]


class CausalConv(nn.Module):
    """A dilated convolution that reads no later row, with weight normalisation."""

    features: int
    kernel_size: int
    dilation: int

    @nn.compact
    def __call__(self, x: Activations) -> Activations:
        init = uniform((self.kernel_size * len(x)) ** -0.5)
        direction = self.param("kernel", init, (self.kernel_size, len(x), self.features))
        gain = self.param("gain", nn.initializers.constant(3**-0.5), (1, 1, self.features))
        kernel = direction * gain * jax.lax.rsqrt(jnp.square(direction).sum((0, 1), keepdims=True))
        y = shifted_sum(kernel, x, (self.kernel_size - 1) * self.dilation, self.dilation)
        return y + per_feature(self.param("bias", init, (self.features,)), x)


class TCN(nn.Module):
    """Bai, Kolter and Koltun (2018), with enough levels for the last row to see the whole window."""

    classes: int
    width: Size = 64
    kernel_size: Small = 3
    dropout: Share = 0.1

    @nn.compact
    def __call__(self, windows: Batch, train: bool) -> Logits:
        x, dilation, reach = windows.T, 1, 0
        while reach < windows.shape[1] - 1 or not reach:
            y = x
            for _ in range(2):
                y = Dropout(self.dropout)(nn.relu(CausalConv(self.width, self.kernel_size, dilation)(y)))
            x = stored(nn.relu(y + (x if len(x) == self.width else Dense(self.width)(x))))
            dilation, reach = 2 * dilation, reach + 2 * max(self.kernel_size - 1, 1) * dilation
        return Dense(self.classes)(shown(self, x[:, -1])).T


class InceptionTime(nn.Module):
    """One network of Ismail Fawaz et al. (2020). A sweep of five seeds gives their ensemble."""

    classes: int
    width: Size = 32  # of the bottleneck, and of each of a module's four branches
    kernel_size: Small = 40  # the longest; the others are a half and a quarter of it
    depth: Small = 6

    @nn.compact
    def __call__(self, windows: Batch, train: bool) -> Logits:
        x = shortcut = windows.T
        for module in range(1, self.depth + 1):
            narrow = Dense(self.width)(x) if len(x) > 1 else x
            # A tap that lies further out than the window is long would only ever meet padding.
            sizes = [min(max(self.kernel_size >> i, 1), 2 * x.shape[1] - 1) for i in range(3)]
            padded = jnp.pad(x, ((0, 0), (1, 1), (0, 0)), "edge")
            pooled = stored(jnp.maximum(jnp.maximum(padded[:, :-2], padded[:, 2:]), x))
            branches = [*(Conv(self.width, size)(narrow) for size in sizes), Dense(self.width)(pooled)]
            x = stored(nn.relu(BatchNorm()(jnp.concatenate(branches), train)))
            if module % 3 == 0:
                x = shortcut = stored(nn.relu(x + BatchNorm()(Dense(len(x))(shortcut), train)))
        return Dense(self.classes)(shown(self, x.mean(1))).T


class GraphNetwork(nn.Module):
    """Graph convolutions over the sensors on a learnt adjacency, after Kovalenko et al. (2022)."""

    classes: int
    width: Size = 64
    dropout: Share = 0.1

    @nn.compact
    def __call__(self, windows: Batch, train: bool) -> Logits:
        x, sensors = windows.transpose(1, 2, 0), windows.shape[2]  # a node's features are its readings
        edges = jnp.tanh(self.param("edges", uniform(1 / sensors), (sensors, sensors))) + jnp.eye(sensors)
        degree = jnp.abs(edges).sum(1) ** -0.5
        adjacency = (degree[:, None] * edges * degree[None]).astype(x.dtype)
        for _ in range(2):
            mixed = jnp.matmul(jnp.broadcast_to(adjacency, (len(x), sensors, sensors)), stored(x))
            x = stored(nn.relu(BatchNorm()(Dense(self.width)(mixed), train)))
        # Every node keeps its place, since which sensor moved is most of a diagnosis.
        return Dense(self.classes)(shown(self, Dropout(self.dropout)(x.reshape(-1, x.shape[2])))).T

"""SAU-PGA-CNN-BiLSTM, its ablations and its baselines (Hayat et al., doi 10.1371/journal.pone.0349385)."""

from pathlib import Path
from typing import Annotated, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from msgspec import Meta

from jaxfault.layers import LSTM, BiLSTM, Conv, Dense, Dropout, PriorAttention
from jaxfault.layers.fusion import stored
from jaxfault.models.ctkan import Batch, Logits, Small
from jaxfault.models.model import Outputs, TrainingSample
from jaxfault.models.prior_table import PRIORS, read_priors
from jaxfault.models.priors import LIMITS, fit_priors, is_trusted
from jaxfault.models.recipe import Recipe, Share, Size

Sensors = Float[Array, "sensor time batch"]
States = Float[Array, "feature time batch"]

RECIPE = Recipe(
    window=50,
    batch_size=64,
    epochs=48,
    quick_steps=1200,
    schedule="cosine",
    warmup=6 / 48,
    optimizer="adamw",
    monitor="loss",
    patience=12,
    class_weight_power=0.5,
    sampler_power=0.5,
    input_noise=0.02,
    variance_penalty=0.1,
    attention_penalty=0.1,
    mc_passes=20,
)


def rolling_moments(x: Sensors, rows: int) -> Float[Array, "moment sensor time batch"]:
    """Mean, SD, skewness and excess kurtosis of each row and those before it, at most `rows` in all."""
    steps = x.shape[1]
    back = np.arange(steps) - np.arange(min(rows, steps))[:, None]
    share = ((back >= 0) / (back >= 0).sum(0)).astype(np.float32)[None, :, :, None]
    past = x[:, np.maximum(back, 0)]
    mean = (share * past).sum(1)
    second, third, fourth = ((share * (past - mean[:, None]) ** power).sum(1) for power in (2, 3, 4))
    sd = jnp.sqrt(second + 1e-8)
    return jnp.stack([mean, sd, third / sd**3, (fourth - 3 * second**2) / sd**4])


def convolutions(x: States, channels: int, kernel_size: int) -> States:
    for _ in range(2):
        x = nn.relu(Conv(channels, kernel_size)(x))
    return x


class SAUPGA(nn.Module):
    classes: int
    hidden: Size = 64
    kernel_size: Small = 3
    dropout: Share = 0.3
    sensor_dropout: Share = 0.05  # the chance of losing the most uncertain sensor from a training window
    rolling: Annotated[int, Meta(ge=0, le=255)] = 0  # rows in the rolling features; 0 leaves them out
    priors: Path | None = None  # a table of `sensor` and any of `PRIORS`
    self_aware: bool = True  # False turns the reliability and uncertainty terms off
    attention: bool = True
    convolutions: bool = True
    sequence: Literal["bilstm", "lstm", "feedforward", "none"] = "bilstm"

    @nn.nowrap
    def fit(self, sample: TrainingSample) -> dict[str, np.ndarray]:
        given = read_priors(self.priors, sample.sensors) if self.priors else {}
        return fit_priors(sample, given)

    @nn.compact
    def __call__(self, windows: Batch, train: bool) -> Outputs:
        x = stored(windows.T.astype(jnp.float32))
        fitted = {name: self.variable("fitted", name, jnp.zeros, len(x)).value for name in PRIORS + LIMITS}
        uncertainty = fitted["uncertainty"][:, None]
        if train and self.sensor_dropout:
            draws = jax.random.uniform(self.make_rng("sensors"), x[:, 0].shape)
            x = jnp.where((draws < self.sensor_dropout * uncertainty)[:, None], jnp.nan, x)
        missing = jnp.isnan(x)
        x = stored(jnp.where(missing, 0, x))

        inputs, exposure = [x, *rolling_moments(x, self.rolling)] if self.rolling else [x], None
        if self.attention:
            weights = self._attend_to_sensors(x, is_trusted(x, fitted) & ~missing.any(1), fitted)
            gain = stored(jnp.broadcast_to(len(x) * weights[:, None], x.shape))
            inputs = [stored(part * gain) for part in inputs]
            exposure = (weights * uncertainty).sum(0)

        states = stored(self._encode(jnp.concatenate(inputs).astype(windows.dtype)))
        if self.attention:
            weights = PriorAttention(name="time_attention")(states)
            context = stored(states * weights[None].astype(states.dtype)).sum(1)
        else:
            context = states.mean(1)
        context = Dropout(self.dropout)(context)
        logits = Dense(self.classes, name="diagnosis")(context).T
        return Outputs(logits, Dense(1, name="detection")(context)[0], exposure)

    def _attend_to_sensors(self, x: Sensors, trusted: Array, fitted: dict[str, Array]) -> Array:
        mean = stored(x.mean(1))
        sd = jnp.sqrt(jnp.square(stored(x - mean[:, None])).mean(1) + 1e-8)
        summary = jnp.stack([mean, sd, x[:, -1] - mean, x[:, -1] - x[:, 0]])
        centrality, reliability, uncertainty = (fitted[name][:, None] for name in PRIORS)
        priors = jnp.broadcast_arrays(
            centrality, self.self_aware * reliability * trusted, self.self_aware * -uncertainty
        )
        return PriorAttention(name="sensor_attention")(summary, jnp.stack(priors))

    def _encode(self, x: States) -> States:
        if self.convolutions:
            x = convolutions(x, self.hidden, self.kernel_size)
        for _ in range(2):
            match self.sequence:
                case "bilstm":
                    x = BiLSTM(self.hidden)(x)
                case "lstm":
                    x = LSTM(self.hidden)(x)
                case "feedforward":
                    x = nn.relu(Dense(2 * self.hidden)(x))
        return x


class MLP(nn.Module):
    classes: int
    hidden: Size = 128
    dropout: Share = 0.3

    @nn.compact
    def __call__(self, windows: Batch, train: bool) -> Logits:
        x = windows.reshape(len(windows), -1).T
        for _ in range(2):
            x = Dropout(self.dropout)(nn.relu(Dense(self.hidden)(x)))
        return Dense(self.classes)(x).T


class CNNLSTM(nn.Module):
    classes: int
    hidden: Size = 64
    kernel_size: Small = 3
    dropout: Share = 0.3

    @nn.compact
    def __call__(self, windows: Batch, train: bool) -> Logits:
        states = LSTM(self.hidden)(convolutions(windows.T, self.hidden, self.kernel_size))
        return Dense(self.classes)(Dropout(self.dropout)(states[:, -1])).T

"""Fixed features of a window: level, spread, shape, spectrum, and how the sensors move together."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxfault.layers.activations import arcsinh
from jaxfault.layers.fusion import stored
from jaxfault.models.normal_behaviour import LAGS

Signals = Float[Array, "sensor time batch"]

TINY = 1e-6  # added to a variance, in units of the training set's
SEGMENTS, MOST_BANDS, ENVELOPE_BANDS = 4, 64, 32
LONG = 128  # rows; from here on a window has an envelope spectrum, and an FFT beats a product
MOST_CORRELATED, MOST_COMPARED = 24, 6  # sensors, since their pairs grow with the square


def window_features(readings: Signals, departures: Signals) -> Float[Array, "feature batch"]:
    """`departures` are those of the window's last rows."""
    x, sensors, batch = stored(readings), len(readings), readings.shape[2]
    mean, highest, lowest = x.mean(1), x.max(1), x.min(1)
    centred = stored(x - mean[:, None])
    steps = stored(jnp.diff(x, axis=1)) if x.shape[1] > 1 else centred
    (variance, *shape), (step_variance, *step_shape) = _moments(centred), _moments(steps)
    step_size = jnp.abs(steps).mean(1)
    power = _spectrum(centred, int(np.clip(x.shape[1] // 8, 3, MOST_BANDS))) + TINY
    settled = stored(departures[:, min(LAGS, departures.shape[1] // 2) :])
    features = [
        *(mean, highest, lowest, x[:, -1]),
        *map(
            jnp.log,
            (variance, step_variance, step_variance / variance, step_size + 1e-3, highest - lowest + 1e-3),
        ),
        *shape,
        *step_shape,
        *(arcsinh(10 * own) for own in (steps.max(1), steps.min(1))),
        *(arcsinh(10 * part.mean(1)) for part in jnp.array_split(centred, min(SEGMENTS, x.shape[1]), axis=1)),
        jnp.log(power),
        jnp.log(power / power.sum(1, keepdims=True)),
        *(arcsinh(4 * settled.mean(1)), jnp.log(settled.var(1) + 1e-3), arcsinh(departures[:, 0])),
    ]
    if x.shape[1] >= LONG:  # a damaged bearing knocks at a rate that shows in the envelope
        envelope = jnp.abs(steps) / (step_size[:, None] + TINY) - 1
        features.append(jnp.log(_spectrum(envelope, ENVELOPE_BANDS, lines=x.shape[1] // 16) + 1e-4))
    first, second = np.triu_indices(sensors, 1)
    if sensors <= MOST_CORRELATED:
        standard = stored((centred * variance[:, None] ** -0.5).transpose(2, 0, 1))
        features.append((standard @ standard.mT)[:, first, second].T / x.shape[1])
    if sensors <= MOST_COMPARED:  # such as the phases of a motor
        features.append(jnp.log(variance[first] / variance[second]))
    return jnp.concatenate(stored([own.reshape(own.size // batch, batch) for own in features]))


def _moments(x: Signals) -> list[Float[Array, "sensor batch"]]:
    """The mean square, and the skewness and kurtosis with their tails drawn in."""
    variance = stored((x * x).mean(1) + TINY)
    standard = stored(x * variance[:, None] ** -0.5)
    return [variance, arcsinh((standard**3).mean(1)), jnp.log((standard**4).mean(1) + 0.1)]


def _spectrum(x: Signals, bands: int, lines: int | None = None) -> Float[Array, "sensor band batch"]:
    """Mean power in equally wide bands, of all frequencies above zero or of the first `lines`."""
    rows = x.shape[1]
    taper, count = np.hanning(rows + 2)[1:-1] / rows**0.5, lines or max(rows // 2, 1)
    if rows >= LONG:
        waves = jnp.fft.rfft(stored(x.mT * taper.astype(np.float32)[None, None]))[..., 1 : count + 1].mT
        power = waves.real**2 + waves.imag**2
    else:
        angles = 2 * np.pi * np.outer(np.arange(1, count + 1), np.arange(rows)) / rows
        parts = _along_time(np.vstack([np.cos(angles), np.sin(angles)]) * taper, x)
        power = parts[:, :count] ** 2 + parts[:, count:] ** 2
    members = np.array_split(np.arange(count), min(bands, count))
    return _along_time(np.stack([np.isin(np.arange(count), own) / len(own) for own in members]), power)


def _along_time(weights: np.ndarray, x: Signals) -> Array:
    return stored(
        jnp.matmul(jnp.broadcast_to(weights.astype(np.float32), (len(x), *weights.shape)), stored(x))
    )

"""The contenders in JAX: jaxfault as the command runs it, stock Flax, and bare matrix products."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxfault
from benchmarks.peers import stock_flax
from benchmarks.race.work import CLASSES, MC_PASSES, ROWS, Contender, Work
from jaxfault.data import Dataset, Run, Windows, make_windows
from jaxfault.layers.fusion import COMPILER_OPTIONS
from jaxfault.results.predictions import summarise_passes
from jaxfault.training import step
from jaxfault.training.batches import gather
from jaxfault.training.fitting import fitted_constants
from jaxfault.training.loop import SeedGroup
from jaxfault.training.optimizers import make_optimizer
from jaxfault.training.prediction import Member


def _windows(work: Work) -> Windows:
    values, labels = work.readings()
    parts = np.split(np.arange(ROWS), 4 * CLASSES)
    runs = tuple(Run(str(i), values[rows], labels[rows], rows.astype(float)) for i, rows in enumerate(parts))
    names = tuple(map(str, range(work.sensors))), tuple(map(str, range(CLASSES)))
    return make_windows(Dataset("benchmark", runs, *names), work.window)


def ours(
    work: Work,
    stock_layers: bool = False,
    flat_optimizer: bool = False,
    products: str = "",
    **gpu_options: str,
) -> Contender:
    """The compiled functions that a sweep calls, with what `configure` gives it and nothing else.

    `flat_optimizer`, `products` (a precision of JAX's) and XLA's options try out changes in this process.
    """
    jaxfault.configure()
    if flat_optimizer:
        step.make_optimizer = lambda *given: optax.flatten(make_optimizer(*given))
    if products:
        step.training_precision = lambda _: products
    COMPILER_OPTIONS["gpu"] |= gpu_options
    own = stock_layers or work.model in stock_flax.USERS
    model = (
        jaxfault.Model(work.model, stock_flax.MODELS[work.model]) if own else jaxfault.get_model(work.model)
    )
    passes = MC_PASSES if work.task == "mc" else 0
    model = model.with_settings(
        window=work.window, batch_size=work.batch, mc_passes=passes, precision=work.precision
    )
    windows = _windows(work)
    fitted = fitted_constants(model, windows)
    group = SeedGroup(model, windows, range(work.seeds), fitted=fitted)
    state = group.placement.scatter(group.start(fitted))

    def train(batches: int) -> int:
        nonlocal state
        state = jax.block_until_ready(group.advance(state, group.data, np.int32(batches)))
        return batches * work.seeds

    def predict(batches: int) -> int:
        size = group.prediction_batch
        ends = np.resize(windows.train, -(-batches * work.batch // size) * size)
        for _, outputs in group.predict(Member(state.seed, state.best, state.active, {}), ends, passes):
            for logits in outputs.logits:
                summarise_passes(logits, None, 1.0)
        return len(ends) // work.batch * work.seeds

    return train if work.task == "train" else predict


def stock(work: Work, vmapped: bool = False) -> Contender:
    """A jitted step of stock layers: one seed at a time, or all of them under a plain `vmap`."""
    series, labels = map(jnp.asarray, work.readings())
    network = stock_flax.MODELS[work.model](CLASSES)
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.add_decayed_weights(1e-4), optax.adam(1e-3))

    def start(key: jax.Array) -> Any:
        variables = network.init(key, series[None, : work.window], False)
        return variables, optimizer.init(variables["params"]), key

    def update(state: Any) -> Any:
        variables, opt_state, key = state
        key, draw_key, dropout_key = jax.random.split(key, 3)
        ends = jax.random.randint(draw_key, (work.batch,), work.window, ROWS)

        def loss(params: Any) -> Any:
            windows, rngs = gather(series, ends, work.window), {"dropout": dropout_key}
            logits, moved = network.apply(
                variables | {"params": params}, windows, True, rngs=rngs, mutable="batch_stats"
            )
            return optax.softmax_cross_entropy_with_integer_labels(logits, labels[ends]).mean(), moved

        gradients, moved = jax.grad(loss, has_aux=True)(variables["params"])
        updates, opt_state = optimizer.update(gradients, opt_state, variables["params"])
        return (
            variables | moved | {"params": optax.apply_updates(variables["params"], updates)},
            opt_state,
            key,
        )

    jax.config.update("jax_default_matmul_precision", work.precision)
    keys = jax.random.split(jax.random.key(0), work.seeds)
    state = jax.jit(jax.vmap(start))(keys) if vmapped else jax.jit(start)(keys[0])
    compiled = jax.jit(jax.vmap(update) if vmapped else update, donate_argnums=0)

    def train(batches: int) -> int:
        nonlocal state
        for _ in range(batches):
            state = compiled(state)
        jax.block_until_ready(state)
        return batches * (work.seeds if vmapped else 1)

    return train


def _flops(work: Work) -> float:
    """Of the products in one batch, with convolutions counted directly. Training adds two for each."""
    steps, sensors = work.window, work.sensors
    cnn = 4 * sensors * 128 + 9 * 128**2

    def encoder(width: int) -> int:
        return 2 * (8 * width**2 + 2 * steps * width)

    def bilstm(inputs: int) -> int:
        return 2 * 256 * (inputs + 64 + 128 + 64)

    per_row, per_window = {
        "ctkan": (cnn + encoder(128), 9 * 64 * (128 + CLASSES)),
        "cnn1d": (cnn, 128 * (128 + CLASSES)),
        "bilstm": (bilstm(sensors), 256 * CLASSES),
        "transformer": (sensors * 64 + encoder(64), 64 * CLASSES),
        "sau-pga": (3 * 64 * (sensors + 64) + bilstm(64) + 129 * 64, 5 * 64 * sensors + 128 * (CLASSES + 1)),
        # The front end has no gradients, and is computed beforehand but for a window's first three rows.
        "departure": (32 * sensors, 128 * (416 + CLASSES) + sensors**2 * (2 if work.task == "train" else 6)),
    }[work.model]
    return 2 * work.batch * (steps * per_row + per_window) * (3 if work.task == "train" else 1)


def floor(work: Work) -> Contender:
    """The model's multiply-adds at the rate of large products on every device."""
    jaxfault.configure()
    size = 768 if jax.default_backend() == "cpu" else 8192
    squares = [jax.device_put(np.eye(size, dtype=np.float32), device) for device in jax.devices()]
    power = jax.jit(
        lambda x, n: jax.lax.fori_loop(0, n, lambda _, y: jnp.matmul(y, x, precision=work.precision), x)
    )

    def multiply(products: int) -> float:
        jax.block_until_ready([power(square, products) for square in squares])
        return products * len(squares) * 2 * size**3 / _flops(work)

    return multiply

"""However the seeds are placed, each gets the same numbers."""

import re

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import log_loss

from jaxfault import InputError, load, make_windows
from jaxfault.layers import attention, conv, fusion, lstm
from jaxfault.models import MODELS
from jaxfault.training import placement, precision, prediction
from jaxfault.training.fitting import fitted_constants
from jaxfault.training.loop import SeedGroup
from tests.plants import TINY, plant

# Between them, these have every layer with a form of its own for the CPU.
NETWORKS = [MODELS[name] for name in ("transformer", "cnn-lstm", "departure")]


@pytest.fixture(scope="module")
def windows():
    return make_windows(load(plant()), 5)


def after_steps(model, windows, seeds, mapping="auto", start=None, stretches=(3,)):
    group = SeedGroup(model, windows, seeds, mapping)
    start = start or group.start(fitted_constants(model, windows))
    state = group.placement.scatter(start)
    for steps in stretches:
        state = group.advance(state, group.data, np.int32(steps))
    return start, group.placement.collect(state).learner


@pytest.mark.parametrize("model", NETWORKS, ids=lambda model: model.name)
def test_vmap_equals_taking_seeds_in_turn(model, windows):
    model = model.with_settings(window=5, batch_size=8, warmup=0.0, precision="float32")
    start, looped = after_steps(model, windows, [0, 1, 2], "loop")
    _, vmapped = after_steps(model, windows, [0, 1, 2], "vmap", start)
    np.testing.assert_allclose(vmapped.loss_sum, looped.loss_sum, rtol=1e-4)
    assert len(set(looped.loss_sum)) == 3


def test_a_seed_ignores_its_neighbours_and_the_length_of_each_call(windows):
    _, alone = after_steps(TINY, windows, [7], stretches=(70,))
    _, among = after_steps(TINY, windows, range(10), stretches=(1, 40, 0, 29))
    np.testing.assert_allclose(alone.loss_sum[0], among.loss_sum[7], rtol=1e-4)
    if fusion.on_cpu():  # under `vmap` the rounding differs, and Adam magnifies it where a gradient is zero
        chex.assert_trees_all_close(
            *(jax.tree.map(lambda x, i=i: x[i], s) for i, s in ((0, alone), (7, among))), atol=1e-6
        )


def test_training_is_traced_once_for_any_number_of_steps(windows):
    group = SeedGroup(TINY, windows, [0, 1])
    advance = group.placement.over_seeds(
        chex.assert_max_traces(lambda *given: group.program.advance_one(*given), n=1)
    )
    state = group.placement.scatter(group.start({}))
    for steps in (1, 5, 2):
        state = advance(state, group.data, np.int32(steps))
    assert list(group.placement.collect(state).learner.step) == [8, 8]


@pytest.mark.cpu("it counts on two devices, and on the memory that a CPU's program needs")
def test_seeds_that_do_not_fit_in_memory_run_in_chunks(monkeypatch):
    def hungry(x):
        return jnp.median(jnp.outer(x, x), axis=0).sum()

    inputs, place = (
        np.random.default_rng(0).random((20, 300), np.float32) / 10,
        placement.Placement(20, "vmap"),
    )
    widths, mapped = [], place.mapped
    monkeypatch.setattr(
        place, "mapped", lambda function, width: widths.append(width) or mapped(function, width)
    )
    monkeypatch.setattr(placement, "free_memory", lambda devices: 8 * 300 * 300 * 4)
    found = place.collect(place.over_seeds(hungry)(place.scatter(inputs)))
    assert 1 < widths[-1] < widths[0] == 10
    np.testing.assert_allclose(found, [hungry(x) for x in inputs], rtol=1e-4)


def test_a_seed_too_large_for_the_memory_is_refused(windows, monkeypatch):
    group = SeedGroup(TINY, windows, [0])
    state = group.placement.scatter(group.start({}))
    monkeypatch.setattr(placement, "free_memory", lambda devices: 1000)
    with pytest.raises(InputError, match="batch_size"):
        group.advance(state, group.data, np.int32(1))


@pytest.mark.cpu("an accelerator has its own memory")
def test_cpu_devices_share_one_copy_of_the_series(windows):
    shards = SeedGroup(TINY, windows, [0, 1]).data.series.addressable_shards
    assert [shard.data.unsafe_buffer_pointer() for shard in shards] == [windows.series.ctypes.data] * 2


def test_seeds_under_vmap_share_one_copy_of_the_series(windows):
    group = SeedGroup(TINY, windows, range(6), "vmap")
    state = group.placement.scatter(group.start({}))
    program = jax.make_jaxpr(group.placement.mapped(group.program.advance_one, group.placement.share))(
        state, group.data, 1
    )
    rows, sensors = windows.series.shape
    assert set(re.findall(rf"\[[\d,]*{rows},{sensors}\]", str(program))) == {f"[{rows},{sensors}]"}


@pytest.mark.parametrize("name", ["ctkan", "sau-pga"])
def test_an_accelerators_form_of_the_step_lowers_for_it_and_gives_the_cpus_loss(name, windows, monkeypatch):
    model = MODELS[name].with_settings(window=5, batch_size=8, warmup=0.0, precision="float32")
    start, on_cpu = after_steps(model, windows, [0, 1, 2])
    jax.clear_caches()
    for module in (attention, conv, fusion, lstm, placement, prediction):
        monkeypatch.setattr(module, "on_cpu", lambda: False)
    try:
        group = SeedGroup(model, windows, [0, 1, 2])
        step = jax.jit(group.placement.mapped(group.program.advance_one, group.placement.share))
        arguments = group.placement.scatter(start), group.data, np.int32(3)
        for platform in ("tpu", "cuda"):
            exported = jax.export.export(step, platforms=[platform])(*arguments)
            products = [
                line for line in exported.mlir_module().splitlines() if "stablehlo.dot_general" in line
            ]
            assert {"HIGHEST" in line for line in products} == {True}
        np.testing.assert_allclose(step(*arguments).learner.loss_sum[:3], on_cpu.loss_sum, rtol=1e-4)
    finally:
        jax.clear_caches()


def test_mixed_precision_keeps_float32_weights_and_nearly_the_same_loss(windows):
    model = MODELS["sau-pga"].with_settings(window=5, batch_size=8, hidden=8, rolling=3)
    start, exact = after_steps(model, windows, [0])
    _, mixed = after_steps(model.with_settings(precision="bfloat16"), windows, [0], start=start)
    assert {leaf.dtype.name for leaf in jax.tree.leaves(mixed.variables)} == {"float32"}
    assert 0 < abs(mixed.loss_sum[0] / exact.loss_sum[0] - 1) < 0.02


def test_fast_products_spare_the_front_end_the_variances_and_every_prediction(windows, monkeypatch):
    def precisions(function, *arguments):
        return re.findall(r"precision=\(Precision\.(\w+)", str(jax.make_jaxpr(function)(*arguments)))

    monkeypatch.setattr(precision, "has_tf32", lambda: True)
    model = MODELS["departure"].with_settings(window=5, batch_size=8)
    group = SeedGroup(model, windows, [0])
    state = jax.tree.map(lambda x: x[0], group.start(fitted_constants(model, windows)))
    training = precisions(group.program.trainer({}, group.plan).step_if, state, group.data, True)
    # The front end's four products, and two averages over time with their gradients.
    assert (training.count("HIGHEST"), set(training)) == (8, {"HIGH", "HIGHEST"})
    member = prediction.Member(state.seed, state.best, state.active, {})
    predict = prediction.Predictor(model, 3, 0, group.placement)._one_seed
    assert set(precisions(predict, member, group.data.series, np.full((1, 2), 9), 1)) == {"HIGHEST"}


def test_mixed_validates_in_bfloat16_on_a_gpu_and_still_predicts_in_float32(windows, monkeypatch):
    monkeypatch.setattr(precision, "has_tf32", lambda: True)
    model = MODELS["cnn1d"].with_settings(window=5, width=8)
    group = SeedGroup(model.with_settings(precision="mixed"), windows, [0, 1])
    exact = SeedGroup(model, windows, [0, 1])
    state = group.placement.scatter(group.start({}))
    members = prediction.Member(state.seed, state.best, state.active, {})
    ((ends, outputs),) = group.predict(members, group.validation, 0)
    chex.assert_trees_all_close(outputs, next(exact.predict(members, group.validation, 0))[1], atol=1e-5)
    labels, logits = windows.labels[ends], outputs.logits[:2, 0]
    expected = [log_loss(labels, softmax(own.astype(float), 1), labels=range(3)) for own in logits]

    def validated(group):
        ((_, losses, answers),) = group.program.validator.marks(
            members, group.data.series, group.data.labels, ends
        )
        return losses[:2].mean(1), answers[:2]

    np.testing.assert_allclose(validated(exact)[0], expected, rtol=1e-5)
    np.testing.assert_array_equal(validated(exact)[1], logits.argmax(2))
    assert 0 < abs(validated(group)[0] / validated(exact)[0] - 1).max() < 0.02

"""The tests run on whatever device JAX finds. One that needs a CPU says so, with `@pytest.mark.cpu`."""

import os
from pathlib import Path

import jax
import pytest

# Several test processes share one GPU, and some tests compare two runs bit for bit.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} --xla_gpu_deterministic_ops=true".strip()
# LLVM's optimiser takes most of the time of compiling, and the tests' programs hardly run.
jax.config.update("jax_disable_most_optimizations", True)
jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_default_matmul_precision", "float32")  # for the answers that ours are checked against


def pytest_addoption(parser):
    parser.addoption(
        "--as-gpu", action="store_true", help="On a CPU, run the code that a GPU would, in TF32."
    )


def pytest_configure(config):
    jax.config.update("jax_num_cpu_devices", 1 if config.option.as_gpu else 2)
    if config.option.as_gpu:
        from benchmarks.emulation import round_fast_products
        from jaxfault.training import precision

        jax.default_backend, precision.has_tf32 = lambda: "gpu", lambda: True
        round_fast_products("tensorfloat32")


def pytest_runtest_setup(item):
    if (marker := item.get_closest_marker("cpu")) and jax.default_backend() != "cpu":
        pytest.skip(f"needs a CPU: {marker.args[0]}")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests, and the processes that run them, share the programs that they compile."""
    base = tmp_path_factory.getbasetemp()
    compiled = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "compiled"
    jax.config.update("jax_compilation_cache_dir", str(compiled))
    jax.config.update("jax_compilation_cache_max_size", 2**30)  # with a limit, JAX locks the cache
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.3)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAXFAULT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def optimised_simulator():
    """Unlike the tests' networks, it runs for longer than it compiles."""
    from jaxfault.tep import batches

    program = batches._program

    def optimised(control):
        jax.config.update("jax_disable_most_optimizations", False)
        try:
            return program(control)
        finally:
            jax.config.update("jax_disable_most_optimizations", True)

    batches._program = optimised


@pytest.fixture
def compilations(monkeypatch):
    """The names of the functions that are compiled for a group of seeds, as that happens."""
    from jaxfault.training.placement import Placement

    names, fit_memory = [], Placement._fit_memory

    def counted(self, function, *rest):
        jitted = fit_memory(self, function, *rest)
        names.append((function.__name__, jitted))
        return jitted

    monkeypatch.setattr(Placement, "_fit_memory", counted)
    return lambda name: sum(jitted._cache_size() for own, jitted in names if own == name)


@pytest.fixture(scope="session")
def public_data():
    """The folder of third-party data sets, which the project does not ship."""
    if not os.environ.get("JAXFAULT_TEST_DATA"):
        pytest.skip("JAXFAULT_TEST_DATA is not set")
    return Path(os.environ["JAXFAULT_TEST_DATA"])

import os
from pathlib import Path

import jax
import pytest

jax.config.update("jax_num_cpu_devices", 2)
jax.config.update("jax_numpy_rank_promotion", "raise")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAXFAULT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def public_data():
    """The folder of third-party data sets, which the project does not ship."""
    if not os.environ.get("JAXFAULT_TEST_DATA"):
        pytest.skip("JAXFAULT_TEST_DATA is not set")
    return Path(os.environ["JAXFAULT_TEST_DATA"])

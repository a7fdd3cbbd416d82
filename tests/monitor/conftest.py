import io

import numpy as np
import pandas as pd
import pytest

from jaxfault import Diagnoser, fit_monitor
from tests.plants import SENSORS


class Trickle(io.BufferedIOBase):
    """A stream that gives a line at a time, as a logger does."""

    def __init__(self, text, encoding="utf-8"):
        self.lines = iter(text.encode(encoding).splitlines(keepends=True))

    def read1(self, size=-1):
        return next(self.lines, b"")


@pytest.fixture(scope="session")
def trickle():
    return Trickle


@pytest.fixture(scope="session")
def calm():
    """Normal operation, a row a minute. The level follows the flow."""

    def calm(rows, seed=1, start="2024-03-04 23:30"):
        values = np.random.default_rng(seed).normal(size=(rows, len(SENSORS)))
        values[:, 1] = values[:, 0] + 0.2 * values[:, 1]
        frame = pd.DataFrame((values * 10 + 50).round(2), columns=SENSORS)
        frame.insert(0, "time", pd.date_range(start, periods=rows, freq="min"))
        return frame

    return calm


@pytest.fixture(scope="session")
def monitor(calm, tmp_path_factory):
    """Dynamic PCA on windows of three rows. It needs no JAX, so it suits tests of reading."""
    bundle = fit_monitor(calm(20_000, seed=0), tmp_path_factory.mktemp("monitor"), lags=2, progress=False)
    return Diagnoser(bundle.path)


@pytest.fixture
def from_text(monitor, tmp_path):
    def from_text(text, **options):
        (tmp_path / "new.csv").write_text(text, encoding="utf-8")
        return monitor.diagnose(tmp_path / "new.csv", **options)

    return from_text

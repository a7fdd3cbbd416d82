import numpy as np
import pandas as pd
import pytest

from jaxfault.data import load


@pytest.fixture
def history():
    """Three hours of a plant, a row a minute across midnight, with a leak in the middle."""
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "time": pd.date_range("2024-03-04 22:30", periods=180, freq="min"),
            "level": random.normal(0, 30, 180).round(3),
            "pressure": random.normal(2500, 300, 180).round(2),
            "Temp °C": random.normal(80, 1, 180).round(1),
            "label": ["normal"] * 60 + ["Störung"] * 60 + ["normal"] * 60,
        }
    )


@pytest.fixture
def read(tmp_path):
    """Load a table from its text."""

    def read(text, saved_as="utf-8", **options):
        (tmp_path / "plant.csv").write_bytes(text.encode(saved_as))
        return load(tmp_path / "plant.csv", **options)

    return read


@pytest.fixture
def said():
    """All that was reported under a kind of finding."""
    return lambda result, kind: " ".join(message for own, message in result.findings if own == kind)

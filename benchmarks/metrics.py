"""The time to score ten seeds, as a sweep does: `python -m benchmarks.metrics`."""

import time

import numpy as np

from jaxfault.results.predictions import Truth, as_records
from jaxfault.results.scores import score_predictions
from jaxfault.stats import fit_temperature

CLASSES, RUN_ROWS, ONSET, SEEDS = 21, 1000, 160, 10


def seconds_to_score(windows: int) -> float:
    rows = np.arange(windows)
    runs = rows // RUN_ROWS
    labels = runs % CLASSES * (rows % RUN_ROWS >= ONSET)
    truth = Truth(labels[::2], labels, runs, runs, rows * 0.05, rows, rows, np.ones(windows, bool))
    noise = np.random.default_rng(0).standard_normal((windows, CLASSES), np.float32)
    records = as_records(logits=noise + 3 * np.eye(CLASSES, dtype=np.float32)[labels])
    began = time.perf_counter()
    for _ in range(SEEDS):
        temperature = fit_temperature(truth.validation_labels, records["logits"][::2])
        score_predictions(truth, records, temperature, [str(label) for label in range(CLASSES)], 0)
    return time.perf_counter() - began


if __name__ == "__main__":
    for windows in (100_000, 1_000_000):
        print(f"{SEEDS} seeds, {windows:,} test windows: {seconds_to_score(windows):.1f} s")

"""A made-up plant and a tiny network, for tests that need whole sweeps."""

import flax.linen as nn
import numpy as np
import pandas as pd

from jaxfault import Model, Recipe, add_predictions

SENSORS = ["flow", "level", "pressure", "temperature"]


def plant(seed=0, runs=6, rows=60, onset=15):
    """A leak lowers the level and fouling raises the temperature, from `onset` on."""
    random, frames = np.random.default_rng(seed), []
    for label, sensor, shift in (("normal", "flow", 0), ("leak", "level", -2), ("fouling", "temperature", 2)):
        for run in range(runs):
            frame = pd.DataFrame(random.normal(size=(rows, len(SENSORS))), columns=SENSORS)
            frame.loc[onset:, sensor] += shift
            labels = np.where(np.arange(rows) < onset, "normal", label)
            frames.append(frame.assign(run=f"{label}-{run}", time=np.arange(rows) * 0.5, label=labels))
    return pd.concat(frames, ignore_index=True)


class Tiny(nn.Module):
    """Stock layers only, as a user would write it."""

    classes: int
    width: int = 16
    dropout: float = 0.2

    @nn.compact
    def __call__(self, windows, train):
        x = nn.BatchNorm(use_running_average=not train, momentum=0.9)(nn.Dense(self.width)(windows))
        return nn.Dense(self.classes)(nn.Dropout(self.dropout, deterministic=not train)(nn.relu(x).mean(1)))


TINY = Model("tiny", Tiny, Recipe(window=5, batch_size=32, epochs=4, learning_rate=0.02, quick_steps=30))


def untimed(table):
    return table.drop(columns=["train_seconds", "predict_seconds"], errors="ignore")


def add_guesses(folder, model, skill, seeds=6, run_luck=0.0):
    """Add a model that trains nothing: noise, plus `skill` on the true class, which varies by run."""
    truth, classes = folder.truth(folder.models[0]), len(folder.manifest["data"]["classes"])
    random = np.random.default_rng(list(model.encode()))
    by_run = skill + run_luck * random.normal(size=truth.runs.max() + 1)[truth.runs[truth.at], None]
    validation, test = (
        random.normal(size=(seeds, len(labels), classes)) + boost * np.eye(classes)[labels]
        for labels, boost in ((truth.validation_labels, skill), (truth.test_labels, by_run))
    )
    return add_predictions(folder, model, validation, test, params=7, report=False)

"""Attributions through the front end, on a made-up plant whose sensors move together."""

import flax.linen as nn
import jax
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from jaxfault import load, make_windows
from jaxfault.explain.attribution import class_tables
from jaxfault.explain.probe import Probe
from jaxfault.explain.sampling import Sampler
from jaxfault.models.front_end import BehindFrontEnd, FrontEnd

# The outflow is the sum of two feeds, and the valve is all but a copy of the level.
MIXING = {
    "feed_a": [1, 0, 0],
    "feed_b": [0, 1, 0],
    "outflow": [1, 1, 0],
    "level": [0, 0, 1],
    "valve": [0, 0, 1],
}
PLANTED = {"biased meter": "feed_a", "stuck valve": "valve"}


def linked_plant(runs=10, rows=80):
    random, frames = np.random.default_rng(0), []
    for label in ("normal", *PLANTED):
        for run in range(runs):
            drivers = lfilter([0.7], [1, -0.7], random.normal(size=(rows, 3)), axis=0)
            frame = pd.DataFrame({name: drivers @ mix for name, mix in MIXING.items()})
            frame += 0.03 * random.normal(size=frame.shape)
            if label in PLANTED:
                frame[PLANTED[label]] += 3
            frames.append(frame.assign(run=f"{label}-{run}", time=np.arange(rows), label=label))
    return pd.concat(frames, ignore_index=True)


class Nearest(nn.Module):
    """The class whose mean departure is nearest."""

    classes: int

    @nn.compact
    def __call__(self, windows, train):
        centres = self.param("centres", nn.initializers.zeros, (self.classes, *windows.shape[1:]))
        return -((windows[:, None] - centres[None]) ** 2).mean((2, 3))


@pytest.fixture(scope="module")
def faults():
    windows = make_windows(load(linked_plant()), 4)
    train, labels = windows.series[windows.train[:, None] + np.arange(-3, 1)], windows.labels[windows.train]
    front_end = FrontEnd(train[labels == windows.dataset.normal], knee=30.0)
    departures = front_end(train)
    centres = np.stack([departures[labels == label].mean(0) for label in range(3)])
    variables = {"params": {"centres": centres}, "fitted": {"departures": front_end.constants}}
    variables = jax.tree.map(lambda x: np.float32(x[None]), variables)
    probe = Probe(BehindFrontEnd(Nearest(3), 30.0), variables, windows.series, 4)
    return class_tables(probe, Sampler(windows, [0]), 16, 16)["sensors"].query("label != 'normal'")


def test_a_planted_fault_puts_its_raw_sensor_first(faults):
    assert faults.query("rank == 1").set_index("label").sensor.to_dict() == PLANTED


def test_sensors_that_move_together_get_no_attributions_that_cancel(faults):
    assert faults.share.min() > -0.01


def test_the_sensors_shares_sum_to_the_change_in_the_output(faults):
    assert faults.gap.max() < 0.01 and faults.groupby("label").attribution.sum().min() > 10

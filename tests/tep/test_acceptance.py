"""All 21 classes under both controllers, against the published simulators. `-s` prints the margins."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jaxfault.tep import simulate

CONTROLS = ["ricker", "braatz"]
BEFORE_ONSET = 160


@cache
def standard_runs(control):
    runs = list(simulate(control, runs=6, hours=48, onset=8))
    return {fault: [run for run in runs if run.fault == fault] for fault in range(21)}


@cache
def reference(control):
    return pd.read_csv(Path(__file__).parent / f"reference/{control}.csv", index_col=["fault", "statistic"])


def statistics(values):
    """The mean, standard deviation and lag-1 autocorrelation of each sensor after the onset."""
    values = values[BEFORE_ONSET:].astype(float)
    deviation = values - values.mean(axis=0)
    power = (deviation**2).sum(axis=0)
    lag1 = (deviation[1:] * deviation[:-1]).sum(axis=0) / np.where(power > 0, power, 1)
    return values.mean(axis=0), values.std(axis=0), lag1


def score(runs, table):
    """The largest difference between our medians and the table's, as a share of what is allowed."""
    ours = np.median([statistics(run.values) for run in runs], axis=0)
    spreads = 5 if runs[0].fault in (8, 13) else 3  # these two have heavy tails
    sd = table.loc["sd"].to_numpy()
    slack = np.array([0.05 * sd + 1e-6, 0.03 * sd + 1e-6, np.full_like(sd, 0.03)])
    allowed = spreads * table.loc[["mean_spread", "sd_spread", "lag1_spread"]].to_numpy() + slack
    return np.max(abs(ours - table.loc[["mean", "sd", "lag1"]].to_numpy()) / allowed)


@pytest.mark.parametrize("control", CONTROLS)
def test_every_class_has_the_published_statistics(control):
    scores = pd.Series(
        {f: score(runs, reference(control).loc[f]) for f, runs in standard_runs(control).items()}
    )
    print(f"\n{control}: worst score {scores.max():.2f}, in class {scores.idxmax()}")
    assert (scores <= 1).all(), scores


@pytest.mark.parametrize("control", CONTROLS)
def test_the_score_notices_a_wrong_class(control):
    assert score(standard_runs(control)[0], reference(control).loc[4]) > 1


@pytest.mark.parametrize(("control", "fault_6_trip"), [("ricker", 15.12), ("braatz", 13.95)])
def test_the_same_runs_shut_down(control, fault_6_trip):
    trips = {
        f: [run.times[-1] + 0.05 for run in runs if run.tripped] for f, runs in standard_runs(control).items()
    }
    lost_feed = trips.pop(6)
    assert len(lost_feed) == 6
    assert np.median(lost_feed) == pytest.approx(fault_6_trip, abs=0.2)
    if control == "braatz":
        assert len(trips.pop(18)) >= 3
        assert max(len(trips.pop(12)), len(trips.pop(13))) <= 4
    assert sum(map(len, trips.values())) <= 1


def test_runs_look_like_the_classic_braatz_files(public_data):
    """A file is one run, so it should lie among ours, to within the spread between runs."""
    distances = []
    for fault, runs in standard_runs("braatz").items():
        classic = np.loadtxt(public_data / f"braatz/d{fault:02}_te.dat")[: {6: 278, 18: 389}.get(fault)]
        ours = np.median([statistics(run.values)[:2] for run in runs], axis=0)
        theirs = np.array(statistics(classic)[:2])
        spread = reference("braatz").loc[fault].loc[["mean_spread", "sd_spread"]].to_numpy()
        distances.append(
            [*(abs(theirs - ours) / spread), abs(theirs[0] - ours[0]) / ours[1], theirs[1] / ours[1]]
        )
    mean_distance, sd_distance, shift, ratio = np.swapaxes(distances, 0, 1)
    close = np.mean(mean_distance < 3), np.mean(sd_distance < 3)
    print(
        f"\nWithin 3 spreads: {close[0]:.1%} of means, {close[1]:.1%} of standard deviations."
        f"\nMeans differ by a median of {np.median(shift):.3f} standard deviations."
        f"\nRatio of standard deviations at 5%, 50%, 95%: {np.percentile(ratio, [5, 50, 95]).round(2)}"
    )
    assert min(close) > 0.95
    assert np.median(ratio) == pytest.approx(1, abs=0.02)

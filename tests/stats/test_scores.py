import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import entropy
from sklearn import metrics
from sklearn.calibration import calibration_curve

from jaxfault import InputError, stats
from jaxfault.stats.calibration import mean_nll


def calibrated(windows=5000, classes=4, seed=0):
    """Logits, and labels drawn from their very probabilities."""
    random = np.random.default_rng(seed)
    logits = random.normal(0, 2, (windows, classes))
    return (logits + random.gumbel(size=logits.shape)).argmax(1), logits


def digits(*runs):
    return np.array([int(digit) for digit in "".join(runs)])


@pytest.mark.parametrize("seed", range(20))
def test_class_scores_are_scikit_learns_even_with_absent_classes(seed):
    labels, predicted = np.random.default_rng(seed).integers(6, size=(2, 9))
    confusion = stats.confusion_matrix(labels, predicted, 7)
    np.testing.assert_array_equal(confusion, metrics.confusion_matrix(labels, predicted, labels=range(7)))
    scores = stats.class_scores(confusion)
    held = {"labels": np.unique(labels), "zero_division": 0}
    macro = metrics.precision_recall_fscore_support(labels, predicted, average="macro", **held)
    assert (scores.macro_precision, scores.macro_recall, scores.macro_f1) == pytest.approx(macro[:3])
    assert scores.weighted_f1 == pytest.approx(metrics.f1_score(labels, predicted, average="weighted"))
    assert scores.accuracy == metrics.accuracy_score(labels, predicted)
    each = np.full(7, np.nan)
    each[held["labels"]] = metrics.f1_score(labels, predicted, average=None, **held)
    np.testing.assert_allclose(scores.f1, each)


def test_detection_matches_the_reference_case():
    labels = digits("000000", "001111", "002222", "002222")
    predicted = digits("001000", "020211", "000002", "000000")
    found = stats.detection_scores(labels, predicted, np.arange(24) // 6, times=np.arange(24) * 0.05)
    assert found.overall == pytest.approx((1 / 3, 1 / 6, 0.75, 2.0, 0.1, 3, 1))
    assert found.by_fault[1] == pytest.approx((3 / 4, 1 / 2, 2 / 3, 1, 0.05, 1, 0))
    assert found.by_fault[2] == pytest.approx((1 / 8, 0, 1, 3, 0.15, 2, 1))
    assert found.confusion.tolist() == [[10, 2], [8, 4]]


@pytest.mark.parametrize(("stride", "delay"), [(1, 7), (5, 7), (10, 7), (8, 11)])
def test_delay_counts_from_the_true_onset_at_any_stride(stride, delay):
    rows = np.arange(60)
    found = stats.detection_scores(rows >= 13, (rows >= 20)[::stride], np.zeros(60), at=rows[::stride])
    assert found.overall.delay_samples == delay


def test_an_event_between_two_strides_is_missed_and_an_early_alarm_is_no_detection():
    labels = digits("0011000222", "2220000000")
    found = stats.detection_scores(labels, [1, 1, 0, 2], np.arange(20) // 10, at=[0, 5, 8, 11]).overall
    assert (found.events, found.missed_events, found.delay_samples, found.false_alarm_rate) == (3, 2, 1, 1)


def test_a_detector_that_never_fires_has_no_delay_rather_than_a_short_one():
    found = stats.detection_scores([0, 1, 1], [1, 1, 1], [0, 0, 0], alarm=[False] * 3).overall
    assert (found.detection_rate, found.missed_events) == (0, 1)
    assert np.isnan([found.delay_samples, found.correct_diagnosis_rate]).all()


def test_calibration_matches_the_reference_cases():
    pair = stats.calibration_scores([0, 1], probabilities=[[0.95, 0.05], [1.0, 0.0]], bins=10)
    assert (pair.ece, pair.mce) == pytest.approx((0.475, 0.475))
    always_wrong = stats.calibration_scores([1, 1], probabilities=[[1.0, 0.0]] * 2)
    assert (always_wrong.ece, always_wrong.brier, always_wrong.nll) == (1, 2, np.inf)


def test_calibration_is_scikit_learns():
    labels, logits = calibrated()
    p, scores = softmax(logits / 0.6, 1), stats.calibration_scores(labels, logits=logits, temperature=0.6)
    assert scores.nll == pytest.approx(metrics.log_loss(labels, p))
    assert scores.brier == pytest.approx(np.square(p - np.eye(4)[labels]).sum(1).mean())
    assert scores.entropy == pytest.approx(entropy(p, axis=1).mean())

    def gaps(events, probabilities):
        frequency, confidence = calibration_curve(events, probabilities, n_bins=15, strategy="uniform")
        counts = np.histogram(probabilities, 15, (0, 1))[0]
        return np.abs(frequency - confidence), counts[counts > 0] / len(events), frequency

    gap, share, accuracy = gaps(p.argmax(1) == labels, p.max(1))
    assert (scores.ece, scores.mce) == pytest.approx((gap @ share, gap.max()))
    np.testing.assert_allclose(scores.bin_accuracy[scores.bin_count > 0], accuracy)
    np.testing.assert_allclose(scores.class_ece, [np.dot(*gaps(labels == c, p[:, c])[:2]) for c in range(4)])


def test_half_precision_scores_and_many_bins_give_the_same_calibration():
    labels, logits = calibrated()
    half = (10 * logits).astype(np.float16)
    ours, exact = (stats.calibration_scores(labels, logits=x, bins=500) for x in (half, half.astype(float)))
    assert ours[:7] == pytest.approx(exact[:7], abs=1e-3)
    assert np.isfinite(stats.pass_uncertainty(half[None]).entropy).all()


def test_a_delay_between_dates_is_in_seconds():
    times = np.datetime64("2024-01-01", "us") + np.arange(4) * np.timedelta64(1, "m")
    assert stats.detection_scores([0, 1, 1, 1], [0, 0, 0, 1], [0] * 4, times=times).overall.delay_time == 120


def test_the_temperature_undoes_a_known_scaling():
    labels, logits = calibrated(20_000)
    assert stats.fit_temperature(labels, 3 * logits) == pytest.approx(3, rel=0.03)


@pytest.mark.parametrize("seed", range(10))
def test_the_temperature_is_finite_and_never_does_harm(seed):
    labels, logits = calibrated(5, seed=seed)
    for truth in (labels, logits.argmax(1), logits.argmin(1)):
        temperature = stats.fit_temperature(truth, logits)
        assert 0 < temperature < np.inf
        assert mean_nll(truth, logits, temperature) <= mean_nll(truth, logits)
    assert stats.fit_temperature(logits.argmax(1), logits) == 1


def test_uncertainty_over_passes():
    logits = np.random.default_rng(0).normal(size=(6, 9, 3))
    p, found = softmax(logits / 2, -1), stats.pass_uncertainty(logits, 2)
    np.testing.assert_allclose(found.entropy, entropy(p.mean(0), axis=1))
    np.testing.assert_allclose(found.variance, p.var(0).sum(1))


def test_selective_risk_takes_ties_together():
    curve = stats.selective_risk([True, True, False, False], [0.9, 0.8, 0.8, 0.5])
    np.testing.assert_allclose([curve.coverage, curve.risk], [[0.25, 0.75, 1], [0, 1 / 3, 0.5]])
    assert curve.area == pytest.approx((0 + 2 / 3 + 0.5) / 4)


def test_the_hard_subset_is_where_the_reference_is_wrong_or_unsure():
    reference = [[0.9, 0.1], [0.8, 0.2], [0.7, 0.3], [0.1, 0.9]]
    found = stats.hard_subset([0] * 4, [[0.6, 0.4]] * 4, reference, runs=[0, 0, 1, 2])
    assert list(found.mask) == [False, False, True, True]
    assert (found.accuracy.estimate, found.reference_accuracy.estimate) == (1, 0.5)
    assert found.difference == (0.5, 0, 1)


def test_the_bootstrap_takes_its_width_from_runs_and_not_from_windows():
    rates = np.random.default_rng(0).uniform(size=100)
    totals = np.stack([rates, np.ones(100)], 1) * 10_000
    interval = stats.bootstrap_runs(lambda total: total[0] / total[1], totals)
    assert interval.high - interval.low == pytest.approx(2 * 1.96 * rates.std() / 10, rel=0.1)
    assert np.isnan(stats.bootstrap_runs(np.sum, totals[:1]).low)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: stats.calibration_scores([0], logits=[[np.nan, 0]]), "NaN"),
        (lambda: stats.calibration_scores([0], probabilities=[[2.0, 1.0]]), "sum to 1"),
        (lambda: stats.calibration_scores([2], logits=[[0.0, 0.0]]), "0 to 1"),
        (lambda: stats.calibration_scores([], logits=np.zeros((0, 2))), "one window or more"),
        (lambda: stats.fit_temperature([0], [[np.inf, 0]]), "infinity"),
        (lambda: stats.confusion_matrix([0, 1], [0, np.nan]), "NaN"),
        (lambda: stats.confusion_matrix([0, 1], [0, -1]), "from -1"),
        (lambda: stats.confusion_matrix([0, 1], [0]), "one length"),
        (lambda: stats.selective_risk([True], [np.nan]), "NaN"),
        (lambda: stats.detection_scores([0, 1, 0], [0, 1, 0], [0, 1, 0]), "lie together"),
        (lambda: stats.detection_scores([0], [0], [0], normal="normal"), "class number"),
        (lambda: stats.hard_subset([0], [[1.0, 0.0]], [[1.0, 0.0]], [0]), "empty"),
    ],
)
def test_nothing_unscorable_gives_a_number(call, message):
    with pytest.raises(InputError, match=message):
        call()

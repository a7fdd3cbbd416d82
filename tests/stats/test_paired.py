import numpy as np
import pytest
from scipy import stats as scipy

from jaxfault import InputError
from jaxfault.stats import holm, paired_test
from jaxfault.stats.paired import signed_ranks
from jaxfault.stats.resampling import stratified_draws


@pytest.mark.parametrize("pairs", [2, 3, 5, 10, 24, 50])
def test_every_number_is_scipys(pairs):
    random = np.random.default_rng(pairs)
    for shift in (0, 0.004, -0.02):
        first, second = random.normal(0.9, 0.01, pairs) + shift, random.normal(0.9, 0.01, pairs)
        found, t = paired_test(first, second, margin=0.005), scipy.ttest_rel(first, second)
        assert (found.difference, found.p_t) == pytest.approx(((first - second).mean(), t.pvalue))
        assert (found.ci_low, found.ci_high) == pytest.approx(tuple(t.confidence_interval()))
        assert found.p_wilcoxon == pytest.approx(scipy.wilcoxon(first, second, method="exact").pvalue)
        sides = (-0.005, "greater"), (0.005, "less")
        tost = max(scipy.ttest_1samp(first - second, edge, alternative=way).pvalue for edge, way in sides)
        assert found.p_equivalence == pytest.approx(tost)


@pytest.mark.parametrize("seed", range(6))
def test_wilcoxon_with_ties_and_zeros_is_the_permutation_test(seed):
    first, second = np.random.default_rng(seed).integers(30, 35, (2, 7))
    expected = scipy.wilcoxon(first, second, method=scipy.PermutationMethod()).pvalue
    assert paired_test(first / 40, second / 40).p_wilcoxon == pytest.approx(expected)


@pytest.mark.parametrize(("pairs", "p"), [(10, 2 / 1024), (5, 0.0625), (1000, 2.0**-999)])
def test_differences_of_one_sign_give_the_least_wilcoxon_p(pairs, p):
    assert paired_test(np.arange(pairs) + 1.0, np.zeros(pairs)).p_wilcoxon == pytest.approx(p, abs=0)


def test_ties_survive_rounding():
    assert list(signed_ranks([0.5, 0.825, 0.375, 0.5], [0.525, 0.775, 0.325, 0.55])) == [-1, 3, 3, -3]


@pytest.mark.parametrize("scores", [[0.9, 0.8, 0.7], [0.0, 0.0, 0.0], [0.1 + 0.2, 0.3, 0.3]])
def test_identical_scores_have_a_p_of_one_and_no_nan(scores):
    assert paired_test(scores, np.round(scores, 5), margin=0.005) == (3, 0, 0, 0, 1, 1, 0)


def test_a_constant_gap_is_certain_and_one_pair_is_no_test():
    found = paired_test([0.6, 0.7, 0.8], [0.5, 0.6, 0.7], margin=0.01)
    assert found == pytest.approx((3, 0.1, 0.1, 0.1, 0, 0.25, 1))
    np.testing.assert_equal(paired_test([3], [1]), (1, 2, *[np.nan] * 5))


@pytest.mark.parametrize(("first", "second"), [([], []), ([1, 2], [1]), ([1, np.nan], [1, 2])])
def test_scores_that_do_not_pair_are_refused(first, second):
    with pytest.raises(InputError):
        paired_test(first, second)


def test_holm_steps_down_and_skips_what_was_not_tested():
    np.testing.assert_allclose(holm([0.01, 0.04, np.nan, 0.03, 0.005]), [0.03, 0.06, np.nan, 0.06, 0.02])
    assert list(holm([0.6, 0.7])) == [1, 1]


@pytest.mark.parametrize("runs", [2, 5])
def test_draws_within_classes_give_the_textbook_variance_of_a_stratified_mean(runs):
    values = np.random.default_rng(0).normal(size=(20, runs)) + 10 * np.arange(20)[:, None]
    draws = stratified_draws(np.repeat(np.arange(20), runs), resamples=20_000)
    textbook = (values.var(1, ddof=1) / runs).sum() / 20**2
    assert (draws @ values.ravel() / values.size).var() == pytest.approx(textbook, rel=0.05)

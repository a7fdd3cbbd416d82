"""Comparing sweep folders, whose predictions also give the spread over test runs."""

import numpy as np
import pytest
from sklearn import metrics as sklearn

from jaxfault import InputError, compare, run_sweep
from tests.plants import add_guesses, plant


def start(out, runs=20, **options):
    return run_sweep(
        "qda", plant(runs=runs), seeds=1, window=5, out=out, progress=False, report=False, **options
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = start(tmp_path_factory.mktemp("sweep"))
    for model, skill, run_luck in (("steady", 1.5, 0), ("weak", 0.5, 0), ("lucky", 1.5, 1.5)):
        add_guesses(folder, model, skill, 8, run_luck)
    return folder


@pytest.mark.parametrize("metric", ["macro_f1", "nll_raw"])
def test_the_interval_over_runs_is_that_of_really_resampling_them(folder, metric):
    comparison = compare(folder, reference="steady", models="lucky", metric=metric)
    truth = folder.truth("steady")
    labels, runs = truth.test_labels, truth.runs[truth.at]
    logits = {m: [folder.predictions(m, seed)["logits"] for seed in range(8)] for m in ("steady", "lucky")}

    def difference(weights):
        def score(seeds):
            pooled, truths, counts = np.concatenate(seeds), np.tile(labels, 8), np.tile(weights, 8)
            if metric == "macro_f1":  # pooling the seeds is close to their mean
                return sklearn.f1_score(truths, pooled.argmax(1), average="macro", sample_weight=counts)
            return np.average(
                np.log(np.exp(pooled).sum(1)) - pooled[np.arange(len(truths)), truths], weights=counts
            )

        return score(logits["steady"]) - score(logits["lucky"])

    contest = comparison.contest
    place = np.unique(runs, return_inverse=True)[1]
    drawn = np.array([difference(draw[place]) for draw in contest.runs.draws[:150]])
    found = comparison.tests.iloc[0]
    assert found.runs_high - found.runs_low == pytest.approx(
        np.ptp(np.percentile(drawn, [2.5, 97.5])), rel=0.15
    )
    assert found.runs_low < found.difference < found.runs_high


def test_a_gap_that_hangs_on_the_test_runs_does_not_hold_however_sure_the_seeds_are(folder):
    tests = compare(folder, reference="steady").tests.set_index("model")
    assert tests.p_holm["lucky"] < 0.01
    assert tests.verdict["lucky"].endswith("on these runs only")
    assert tests.verdict.to_dict() | {"lucky": ""} == {"qda": "too few pairs", "weak": "better", "lucky": ""}


def test_a_folders_metrics_file_gives_the_folders_tests(folder):
    columns = ["model", "difference", "p_t", "p_wilcoxon", "p_equivalence"]
    direct, from_file = (
        compare(x, reference="steady").tests[columns] for x in (folder, folder.path / "metrics.csv")
    )
    np.testing.assert_allclose(direct[columns[1:]], from_file[columns[1:]])


def test_folders_on_the_same_data_join_and_one_name_with_other_settings_is_kept_apart(folder, tmp_path):
    other = add_guesses(start(tmp_path, settings={"shrinkage": 0.5}), "third", 3)
    tests = compare([folder, other, folder], reference="steady").tests.set_index("model")
    assert list(tests.index) == ["qda", "weak", "lucky", f"qda ({tmp_path})", "third"]
    assert (tests.pairs["third"], tests.missing_seeds["third"]) == (6, [6, 7])
    assert tests.runs_high["third"] < 0


@pytest.mark.parametrize("options", [{"runs": 6}, {"split": "time-blocks"}])
def test_other_data_or_another_split_is_not_paired(folder, tmp_path, options):
    other = start(tmp_path, **options)
    for sources in ([folder, other], [folder.path / "metrics.csv", other]):
        with pytest.raises(InputError, match="different data or splits"):
            compare(sources)


def test_one_test_run_a_class_gives_no_interval_and_says_why(tmp_path):
    comparison = compare(add_guesses(start(tmp_path, runs=5), "guess", 1))
    assert comparison.means.runs_low.isna().all()
    assert "cannot be estimated" in " ".join(str(comparison).split())


def test_one_name_and_settings_with_other_predictions_is_kept_apart(folder, tmp_path):
    other = add_guesses(start(tmp_path), "weak", 3)
    means = compare([folder, other]).means.set_index("model")["mean"]
    assert set(means.index) == {*folder.models, f"weak ({tmp_path})"}
    assert means[f"weak ({tmp_path})"] > 0.9 > means["weak"]

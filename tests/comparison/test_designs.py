"""Comparisons over folds, over a grid and over several data sets."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

from jaxfault import InputError, compare, run_sweep
from jaxfault.cli import main
from jaxfault.stats import friedman_test, paired_test
from tests.plants import plant


def long(wide, key):
    return (
        pd.DataFrame(wide)
        .rename_axis(key)
        .melt(var_name="model", value_name="macro_f1", ignore_index=False)
        .reset_index()
    )


def test_the_corrected_test_matches_its_formula_and_ignores_repeated_seeds():
    a, b = np.random.default_rng(0).normal([[0.8], [0.77]], 0.02, (2, 10))
    t = (a - b).mean() / np.sqrt(
        (1 / 10 + 1 / 9) * (a - b).var(ddof=1)
    )  # Nadeau and Bengio (2003), section 4
    scores = long({"a": a, "b": b}, "fold")
    for table in scores, pd.concat(scores.assign(seed=seed) for seed in range(5)):
        assert compare(table).tests.p_t.item() == pytest.approx(2 * stats.t.sf(abs(t), 9))


def test_the_corrected_test_keeps_its_false_positive_rate_where_the_plain_one_does_not():
    """Two nearest-mean classifiers, each on one of two equally good features, in five folds."""
    random, folds, p = np.random.default_rng(0), 5, []
    sign = np.resize([1, -1], 40)[None, :, None]
    for _ in range(1500):
        x = random.normal(size=(folds, 40, 2)) + 0.1 * sign
        direction = (x * sign).sum((0, 1))[None] - (x * sign).sum(1)  # fitted on the other folds
        accuracy = (x * sign * direction[:, None] > 0).mean(1).T
        p.append([paired_test(*accuracy, test_to_train=ratio).p_t for ratio in (1 / (folds - 1), 0)])
    corrected, plain = (np.array(p) < 0.05).mean(0)
    assert 0.005 < corrected < 0.05 < plain


def test_a_grid_is_ranked_by_validation_and_each_fold_chooses_for_itself():
    test = {"m": [0.70, 0.72], "m[width=8]": [0.90, 0.92], "m[width=32]": [0.80, 0.82], "rival": [0.85, 0.86]}
    scores = long(test, "seed").assign(validation_macro_f1=[0.7, 0.7, 0.6, 0.6, 0.9, 0.8, 0.1, 0.1])
    assert compare(scores).means.model.tolist() == ["rival", "m[width=32]", "m", "m[width=8]"]

    scores = scores.rename(columns={"seed": "fold"})
    scores.loc[1, "validation_macro_f1"] = 0.95
    means = compare(scores).means
    assert means.loc[1, ["model", "mean"]].tolist() == [
        "m[best of each fold]",
        pytest.approx((0.80 + 0.72) / 2),
    ]


def test_unequal_steps_stand_beside_the_verdict():
    scores = long({"a": [0.9, 0.91, 0.92], "b": [0.5, 0.52, 0.51], "c": [0.6, 0.62, 0.61]}, "seed")
    found = compare(scores.assign(steps=[4000] * 3 + [300] * 3 + [4000] * 3))
    assert found.tests.unequal_steps.tolist() == ["4,000 steps against 300", ""]
    assert "better (4,000 steps against 300)" in str(found)


@pytest.mark.parametrize("seed", range(5))
def test_friedman_matches_scipy_with_ties(seed):
    scores = np.random.default_rng(seed).integers(0, 4, (9, 4)) / 10
    found = friedman_test(scores)
    np.testing.assert_allclose(found[1:], stats.friedmanchisquare(*scores.T))
    np.testing.assert_allclose(found.mean_ranks, stats.rankdata(-scores, axis=1).mean(0))


def test_a_file_with_a_dataset_column_gives_ranks_tests_and_a_diagram(tmp_path):
    random = np.random.default_rng(0)
    wide = pd.DataFrame(
        random.uniform(0.4, 0.7, (12, 1)) + random.normal([0.2, 0, 0], 0.01, (12, 3)),
        columns=["$a$", "b", "c"],
    )
    scores = long(wide.assign(partial=wide.b.head(3)), "Data set").dropna()
    scores.to_csv(tmp_path / "scores.csv", index=False, sep=";")
    arguments = [
        "compare",
        str(tmp_path / "scores.csv"),
        "--diagram",
        str(tmp_path / "cd.svg"),
        "--format",
        "json",
    ]
    b, c = json.loads(CliRunner().invoke(main, arguments, catch_exceptions=False).stdout)
    assert b["p_wilcoxon"] == pytest.approx(stats.wilcoxon(wide["$a$"], wide.b).pvalue)
    assert b["p_holm"] == pytest.approx(3 * b["p_wilcoxon"])
    assert b["p_friedman"] == pytest.approx(stats.friedmanchisquare(*wide.T.to_numpy()).pvalue)
    assert (b["verdict"], b["reference_mean_rank"], b["mean_rank"] + c["mean_rank"]) == ("better", 1, 5)
    assert "partial is left out" in b["notes"][0]
    assert "$a$ (1.00)" in (tmp_path / "cd.svg").read_text(encoding="utf-8")
    assert [set(group) for group in compare(tmp_path / "scores.csv").ranking.groups()] == [{"b", "c"}]


def test_folders_of_other_data_are_ranked_and_another_split_of_the_same_data_is_refused(tmp_path):
    def sweep(name, seed, **options):
        models = ["qda", {"model": "qda", "name": "blunt", "shrinkage": 1}]
        return run_sweep(
            models,
            plant(seed),
            seeds=1,
            window=5,
            out=tmp_path / name,
            progress=False,
            report=False,
            **options,
        )

    folders = [sweep(str(seed), seed) for seed in range(3)]
    np.testing.assert_allclose(compare(folders).scores.qda, [own.metrics.macro_f1[0] for own in folders])
    with pytest.raises(InputError, match="different data or splits"):
        compare([folders[0], sweep("folds", 0, folds=2)])

"""`jaxfault compare` on a table of scores from anywhere."""

import io
import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

from jaxfault import compare
from jaxfault.cli import main

ODD = "<b>a_1 & 50% $x$ | [#~^\\{}]"


@pytest.fixture
def scores():
    random = np.random.default_rng(0)
    luck = random.normal(0, 0.02, 10)  # which only pairing by seed takes out
    gaps = {"ours": 0, "worse": -0.02, "same": 0, "better": 0.02}
    f1 = {model: 0.85 + gap + luck + random.normal(0, 0.001, 10) for model, gap in gaps.items()}
    table = (
        pd.DataFrame(f1)
        .rename_axis("seed")
        .reset_index()
        .melt("seed", var_name="model", value_name="macro_f1")
    )
    return table[["model", "seed", "macro_f1"]].assign(nll=1 - table.macro_f1).round(5)


@pytest.fixture
def run(tmp_path):
    def run(table, *options):
        file = tmp_path / "scores.csv"
        file.write_text(table if isinstance(table, str) else table.to_csv(index=False))
        return CliRunner().invoke(main, ["compare", str(file), *options])

    return run


def records(result):
    assert result.exit_code == 0, result.output
    return pd.DataFrame(json.loads(result.stdout)).set_index("model")


def test_json_is_the_reference_minus_each_rival_whatever_the_row_order(run, scores):
    found = records(run(scores.sample(frac=1, random_state=0), "--reference", "OURS", "--format", "json"))
    wide = scores.pivot(index="seed", columns="model", values="macro_f1")
    for model, row in found.iterrows():
        t = stats.ttest_rel(wide.ours, wide[model])
        assert (row.ci_low, row.ci_high, row.p_t) == pytest.approx((*t.confidence_interval(), t.pvalue))
        assert row.difference == pytest.approx((wide.ours - wide[model]).mean())
    assert found.p_holm.min() == pytest.approx(3 * found.p_t.min(), abs=0)
    assert found.p_wilcoxon["worse"] == 2 / 1024
    assert found.verdict.to_dict() == {"worse": "better", "same": "equivalent", "better": "worse"}


def test_a_metric_that_is_better_low_turns_the_sign_and_keeps_the_verdict(run, scores):
    found = records(run(scores, "--metric", "NLL", "--format", "json")).loc["worse"]
    assert (found.difference < 0, found.verdict, found.higher_is_better) == (True, "better", False)
    own = scores.rename(columns={"nll": "cost"})
    assert "--better" in run(own, "--metric", "cost").stderr
    assert (
        records(run(own, "--metric", "cost", "--better", "lower", "--format", "json")).verdict["worse"]
        == "better"
    )


def test_the_margin_is_stated_and_decides_equivalence(run, scores):
    assert "±0.5 pp" in run(scores).stdout
    found = records(run(scores, "--margin", "0.05", "--format", "json"))
    assert found.verdict["worse"] == "better, within margin"
    assert records(run(scores, "--margin", "0.00001", "--format", "json")).verdict["same"] == "undecided"


def test_missing_and_diverged_seeds_are_named_and_left_out_of_their_pairs_only(run, scores):
    table = scores.assign(status="ok").set_index(["model", "seed"]).drop([("worse", n) for n in (0, 1, 2, 3)])
    table.loc[("worse", 9), "status"] = "diverged"
    table.loc[("same", 4), "macro_f1"] = np.nan
    found = records(run(table.reset_index(), "--format", "json"))
    assert found.pairs.to_dict() == {"worse": 5, "same": 9, "better": 10}
    assert found.missing_seeds["worse"] == [0, 1, 2, 3, 9]
    text = run(table.reset_index()).stdout
    for words in ("seed 0, 1, 2, 3 (missing)", "seed 9 (diverged)", "seed 4 (no score)", "under 0.0625"):
        assert words in text


@pytest.mark.parametrize(
    "saved",
    [
        lambda table: table.to_csv(index=False, sep=";", decimal=","),
        lambda table: "Results of May\n\n" + table.to_csv(index=False, sep="\t") + "\n\t\t\t\n",
        lambda table: table.rename(
            columns={"model": " Model", "seed": "SEED", "macro_f1": "Macro-F1"}
        ).to_csv(),
        lambda table: table.assign(
            seed=table.seed * 1.0, macro_f1=table.macro_f1.map("{:.3%}".format)
        ).to_csv(),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_tests(run, scores, saved):
    clean = records(run(scores, "--format", "json"))
    pd.testing.assert_frame_equal(records(run(saved(scores), "--format", "json")), clean)


def test_scores_in_percent_keep_their_unit_and_their_verdicts(run, scores):
    assert run(scores.assign(macro_f1=100 * scores.macro_f1)).stdout == run(scores).stdout


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: pd.concat([t, t[:1]]), "", "line 42 repeats seed 0 of ours"),
        (lambda t: t.drop(columns="seed"), "", "needs the columns model and seed"),
        (lambda t: t.astype(str).replace({"seed": {"3": "x"}}), "", "line 5 has model 'ours' and seed 'x'"),
        (
            lambda t: t.assign(macro_f1=t.macro_f1.astype(str).where(t.index != 7, "high")),
            "",
            "line 9: macro_f1",
        ),
        (lambda t: t.assign(macro_f1=t.macro_f1.where(t.model != "same", 85)), "", "in percent for same"),
        (lambda t: t.assign(fingerprint=t.model == "same"), "", "different data or splits"),
        (lambda t: t.assign(seed=t.index), "", "pair up by seed number"),
        (lambda t: t[t.model == "ours"], "", "takes two models"),
        (lambda t: t, "--reference our", "Did you mean 'ours'"),
        (lambda t: t, "--metric macrof1", "Did you mean 'macro_f1'"),
        (lambda t: t, "--margin 1", "half a point is 0.005"),
    ],
)
def test_what_cannot_be_compared_is_refused_by_name(run, scores, change, options, message):
    result = run(change(scores), *options.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_names_stay_text_in_every_format(scores):
    comparison = compare(scores.replace({"worse": ODD, "same": "=1+1", "better": "two\nlines\x1b"}))
    assert list(pd.read_csv(io.StringIO(comparison.render("csv"))).model[:2]) == [ODD, "'=1+1"]
    assert r"\<b\>a\_1 \& 50% \$x\$ \| \[\#" in comparison.render("markdown")
    assert r"\textless{}b\textgreater{}a\_1 \& 50\% \$x\$ \textbar{} {[}\#" in comparison.render("latex")
    assert "two lines" in str(comparison)
    assert "\x1b" not in str(comparison)


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs LaTeX")
@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_latex_compiles_and_shows_the_names(scores, tmp_path, packages):
    tables = compare(scores.replace({"ours": ODD, "same": "[1] Größe"})).render("latex")
    page = (
        rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}"
        + f"\n{tables}\n\\end{{document}}"
    )
    (tmp_path / "paper.tex").write_text(page)
    subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=batchmode", "paper.tex"], cwd=tmp_path, check=True
    )
    text = subprocess.run(
        ["pdftotext", "paper.pdf", "-"], cwd=tmp_path, capture_output=True, text=True
    ).stdout
    assert "& 50% $x$" in text


def test_another_tools_word_for_a_good_run_counts_as_one(run, scores):
    table = scores.assign(status=np.where(scores.seed == 3, "FAILED", "FINISHED"))
    assert set(records(run(table, "--format", "json")).pairs) == {9}


def test_a_heading_in_percent_keeps_a_rate_under_one_percent_small(run, scores):
    table = scores.assign(**{"False alarm rate (%)": 0.97})
    found = records(run(table, "--metric", "false_alarm_rate", "--format", "json"))
    assert found["mean"]["same"] == pytest.approx(0.0097)


def test_dataframes_pair_by_seed_number_and_none_is_dropped(scores):
    ours = scores[scores.model == "ours"]
    comparison = compare([ours, ours.astype({"seed": str}), ours.assign(params="1.2M", accuracy="n/a")])
    assert list(comparison.tests.pairs) == [10, 10]
    assert "ours (DataFrame 3)" in str(comparison)

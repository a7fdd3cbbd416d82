"""What a release stored still opens, and answers as it did then. `write.py` made each folder."""

import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxfault
from tests.released.write import BUNDLES, FINISHED, QUIET, UNFINISHED, logits_from_named_weights

RELEASE = Path(__file__).parent / "format-1"
NETWORKS = dict(np.load(RELEASE / "answers/networks.npz"))


@pytest.fixture
def sweep(tmp_path):
    return jaxfault.SweepFolder(shutil.copytree(RELEASE / "sweep", tmp_path / "sweep"))


def assert_same_table(found, name, tolerance=2e-4):
    """Later releases may add columns."""
    expected = pd.read_csv(RELEASE / name)
    pd.testing.assert_frame_equal(
        pd.read_csv(found)[expected.columns], expected, rtol=tolerance, atol=tolerance
    )


def answers_of(bundle):
    jaxfault.diagnose(bundle, RELEASE / "later.csv", answers := io.StringIO(), progress=False)
    return io.StringIO(answers.getvalue())


@pytest.mark.parametrize("name", BUNDLES)
def test_a_bundle_answers_as_it_did(name):
    assert_same_table(answers_of(RELEASE / name), f"answers/{name}.csv")


@pytest.mark.parametrize("name", NETWORKS)
def test_every_network_reads_its_weights_by_the_same_names(name):
    logits = logits_from_named_weights(jaxfault.get_model(name))
    np.testing.assert_allclose(logits, NETWORKS[name], atol=2e-5)


def test_a_folder_gives_the_same_tables_and_tests(sweep):
    sweep.write_tables()
    for table in ("metrics", "ensembles", "classes", "history"):
        assert_same_table(sweep.path / f"{table}.csv", f"sweep/{table}.csv", 1e-9)
    expected = pd.read_json(RELEASE / "answers/compare.json").drop(columns="notes")
    found = pd.read_json(io.StringIO(jaxfault.compare(sweep).render("json")))
    pd.testing.assert_frame_equal(found[expected.columns], expected)


@pytest.mark.parametrize("name", ["departure", "sau-pga"])
def test_a_folder_exports_the_same_bundle(sweep, tmp_path, name):
    jaxfault.export_bundle(sweep, tmp_path / name, name, data=RELEASE / "plant.csv", progress=False)
    assert_same_table(answers_of(tmp_path / name), f"answers/{name}.csv")


def test_a_stopped_sweep_resumes_from_its_checkpoint(sweep, capsys):
    jaxfault.run_sweep([*FINISHED, UNFINISHED], RELEASE / "plant.csv", seeds=2, out=sweep.path)
    assert "resuming at step 50" in capsys.readouterr().err
    assert_same_table(sweep.path / "metrics.csv", "answers/resumed.csv", 5e-3)
    assert (sweep.path / "report.html").exists()


def test_a_folder_takes_more_seeds_in_the_precision_that_it_began_with(sweep):
    jaxfault.run_sweep(FINISHED[:1], RELEASE / "plant.csv", seeds=3, out=sweep.path, **QUIET)
    assert sweep.good_seeds("departure") == [0, 1, 2]
    assert sweep.manifest["models"]["departure"]["precision"] == "float32"


def test_a_folder_refuses_a_change_to_a_setting_that_it_predates(sweep):
    with pytest.raises(jaxfault.InputError, match="train_runs 0, not 1"):
        jaxfault.run_sweep(
            FINISHED[:1], RELEASE / "plant.csv", settings={"train_runs": 1}, out=sweep.path, **QUIET
        )


def test_a_folder_is_evaluated_to_its_own_scores(sweep, tmp_path):
    options = {"models": "departure", "damage": {}, "trained_on": RELEASE / "plant.csv", **QUIET}
    found = jaxfault.evaluate(sweep, out=tmp_path / "again", **options).metrics
    np.testing.assert_allclose(found.nll, sweep.metrics.query("model == 'departure'").nll, rtol=1e-3)

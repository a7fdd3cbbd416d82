"""Study files, grids, dry runs, and configurations that fail."""

from pathlib import Path

import pytest
from click.testing import CliRunner

from jaxfault import InputError, PartlyFailed, SweepFolder, dry_run, read_study, run_study, run_sweep
from jaxfault.cli import main
from jaxfault.experiment.choices import choose_models
from jaxfault.experiment.study import list_studies
from tests.plants import TINY, plant

STUDY = """
data = "plant.csv"
Seeds = 2
models = ["qda", { model = "random-forest", name = "few trees", trees = 3 }]
out = "results"

[settings]
window = 5

[grid]
shrinkage = [1e-5, 0.5]

[reading]
ignore = ["flow"]
"""


@pytest.fixture
def study(tmp_path):
    plant().to_csv(tmp_path / "plant.csv", index=False)
    (tmp_path / "study.toml").write_text(STUDY)
    return tmp_path / "study.toml"


def configurations(study):
    return choose_models(study.models, study.settings, study.quick, study.grid)


def test_a_study_runs_from_its_own_folder_and_a_rerun_trains_only_what_is_new(study):
    result = CliRunner().invoke(main, ["sweep", str(study), "--no-report"])
    assert result.exit_code == 0, result.output
    folder = SweepFolder(study.parent / "results")
    assert folder.models == ["qda", "qda[shrinkage=0.5]", "few trees"]
    assert folder.manifest["data"]["sensors"] == ["level", "pressure", "temperature"]
    before = {file: file.stat().st_mtime_ns for file in folder.path.glob("models/*/seed-*/*")}
    run_study(study, seeds=3, grid={"shrinkage": [0.5, 0.9]}, progress=False, report=False)
    assert len(folder.metrics) == 2 + 3 * 3
    assert all(file.stat().st_mtime_ns == time for file, time in before.items())


def test_a_dry_run_lists_what_is_left_to_train_and_writes_nothing(study):
    result = CliRunner().invoke(main, ["sweep", str(study), "--dry-run", "--vary", "trees=2,4"])
    assert "few trees[trees=4]" in result.stdout
    assert not (study.parent / "results").exists()
    run_study(study, models="qda", progress=False, report=False)
    plan = dry_run(study, models=["qda", TINY], progress=False).set_index("model")
    assert plan.seeds.to_dict() == {"qda": 0, "qda[shrinkage=0.5]": 0, "tiny": 2}
    assert (plan.steps["tiny"], plan.params["tiny"]) == (4 * 21, 3 * 16 + 16 + 32 + 16 * 3 + 3)
    assert plan.seconds["qda"] == 0 < plan.seconds["tiny"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Seeds", "sedes", "Did you mean 'seeds'"),
        ("[grid]", "[gird]", "Did you mean 'grid'"),
        ("shrinkage", "shrinkge", "Did you mean 'shrinkage'"),
        ("window", "windwo", "Did you mean 'window'"),
        ("trees = 3", "tres = 3", "Did you mean 'trees'"),
        ("ignore", "ignor", "Did you mean 'ignore'"),
        ('"qda"', '"qad"', "Did you mean 'qda'"),
        ("Seeds = 2", "epochs = 2", "epochs belongs under the heading [settings]"),
        ("window = 5", "quick = true", "Move it above the first heading"),
        ("Seeds = 2", 'seeds = "two"', "seeds cannot be 'two'"),
        ("Seeds = 2", "seeds = ", "line 3"),
        ("Seeds = 2", 'reference = "few tres"', "Did you mean 'few trees'"),
        ("[1e-5, 0.5]", "0.5", "Give a list of values"),
        ("[1e-5, 0.5]", "[0.5, 7]", "shrinkage cannot be 7"),
    ],
)
def test_a_mistyped_study_is_refused_with_the_likely_word_and_nothing_is_written(study, old, new, message):
    study.write_text(STUDY.replace(old, new))
    result = CliRunner().invoke(main, ["sweep", str(study)])
    assert (result.exit_code, message in result.stderr) == (2, True), result.output
    assert not (study.parent / "results").exists()


def test_quick_or_epochs_on_the_command_line_overrules_a_files_length(study):
    study.write_text('models = ["ctkan", { model = "mlp", steps = 9 }]\n[settings]\nepochs = 7')
    assert [m.recipe.steps for m in configurations(read_study(study).changed(quick=True))] == [300, 1200]
    changed = configurations(read_study(study).changed(epochs=2))
    assert [(m.recipe.epochs, m.recipe.steps) for m in changed] == [(2, 0), (2, 0)]


def test_a_grid_gives_a_borrower_the_weights_of_its_own_point():
    models = choose_models("sau-pga-no-sa", {}, False, {"hidden": [8, 64]})
    assert [m.name for m in models] == [
        "sau-pga[hidden=8]",
        "sau-pga-no-sa[hidden=8]",
        "sau-pga",
        "sau-pga-no-sa",
    ]
    assert models[1].weights_from == models[0]


@pytest.mark.parametrize("quick", [False, True])
def test_the_built_in_studies_agree_on_every_name_so_that_they_share_their_folders(quick):
    assert list_studies() == sorted(path.stem for path in Path(__file__).parents[2].glob("sweeps/*.toml"))
    seen = {}
    for name in list_studies():
        study = read_study(name).changed(quick=quick)
        for model in configurations(study):
            assert seen.setdefault((study.data, model.name), model.identity()) == model.identity()
    assert seen["sim-ricker", "ctkan[grid=10]"]["grid"] == 10
    assert seen["sim-braatz", "cnn1d-50"]["optimizer"] == "adamw"


def test_a_failing_configuration_loses_no_other_and_can_be_put_right(tmp_path, monkeypatch):
    from jaxfault.models.classic import RandomForest

    options = {"seeds": 2, "out": tmp_path, "progress": False, "report": False}
    models = [{"model": "qda", "name": "long", "window": 500}, "random-forest", "qda"]
    with monkeypatch.context() as patch, pytest.raises(PartlyFailed) as caught:
        patch.setattr(RandomForest, "estimator", lambda *_: 1 / 0)
        run_sweep(models, plant(), **options)
    for words in ("long failed. A window of 500", f"ZeroDivisionError at {__file__}", "other results"):
        assert words in str(caught.value)
    assert caught.value.folder.models == ["qda"]
    folder = run_sweep("random-forest", plant(), settings={"trees": 2}, **options)
    assert (folder.models, list(folder.manifest["failures"])) == (["qda", "random-forest"], ["long"])


def test_an_unknown_study_names_the_likely_one():
    with pytest.raises(InputError, match="Did you mean 'ctkan-main'"):
        read_study("ctkan-mian.toml")


def test_an_empty_study_does_not_start_the_default_job(study):
    study.write_text("")
    with pytest.raises(InputError, match="It is empty"):
        read_study(study)


def test_a_grid_of_epochs_trains_for_each_of_them_where_the_recipe_counts_steps():
    models = choose_models("departure,ctkan", {}, False, {"epochs": [100]})
    assert [(m.name, m.recipe.steps) for m in models] == [("departure[epochs=100]", 0), ("ctkan", 0)]


def test_a_folder_at_home_is_extended_against_a_model_that_it_holds(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.chdir(tmp_path)
    options = {"seeds": 1, "window": 5, "out": "~/runs", "progress": False, "report": False}
    run_sweep("qda", plant(), **options)
    (tmp_path / "runs/models/qda/seed-0.old").mkdir()
    folder = run_sweep({"model": "qda", "name": "new"}, plant(), reference="QDA", **options)
    assert (folder.manifest["reference"], folder.seeds("qda")) == ("qda", [0])

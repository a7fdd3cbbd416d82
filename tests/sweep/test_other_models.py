"""Models that are not ours: a user's Flax file, scikit-learn's, and another framework's predictions."""

import shutil

import flax.linen as nn
import numpy as np
import pytest
from click.testing import CliRunner
from scipy.special import softmax
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

from jaxfault import InputError, Model, SweepFolder, add_predictions, load, make_windows, run_sweep, split_of
from jaxfault.cli import main
from jaxfault.experiment.reopen import reopen
from jaxfault.training.loop import SeedGroup
from tests.plants import TINY, plant

NETWORK = """
import flax.linen as nn

class MyNet(nn.Module):
    classes: int
    activation: object = nn.relu

    @nn.compact
    def __call__(self, windows, train):
        x = nn.BatchNorm(use_running_average=not train, momentum=0.9)(nn.Conv(8, (3,))(windows))
        return nn.Dense(self.classes)(nn.Dropout(0.1, deterministic=not train)(self.activation(x).mean(1)))
"""
CLASSIFIER = """
from sklearn.linear_model import LogisticRegression
from jaxfault import Classic

class Mine(Classic):
    def estimator(self, seed):
        return LogisticRegression(tol=1.5e-4)

    def features(self, windows):
        return windows.mean(1)
"""
OPTIONS = "--data plant.csv --seeds 2 --window 5 --epochs 4 --set learning_rate=0.03 --no-report"


@pytest.fixture
def jaxfault(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plant().to_csv("plant.csv", index=False)
    return lambda line: CliRunner().invoke(main, line.split())


def test_a_network_in_a_file_trains_and_an_edit_never_passes_for_the_old_one(jaxfault, tmp_path):
    (tmp_path / "mine.py").write_text(NETWORK)
    assert jaxfault(f"sweep --model mine.py:MyNet {OPTIONS}").exit_code == 0
    assert SweepFolder("runs/plant").metrics.macro_f1.min() > 0.8
    with pytest.raises(InputError, match=r"--model my_file\.py:MyNet"):
        reopen("runs/plant", "MyNet")
    (tmp_path / "mine.py").write_text(f"# a remark\n{NETWORK}")
    assert reopen("runs/plant", "mine.py:MyNet").seeds == [0, 1]
    (tmp_path / "mine.py").write_text(NETWORK.replace("mean(1)", "max(1)"))
    assert (
        "MyNet is not the network that was trained"
        in jaxfault(f"sweep --model mine.py:MyNet {OPTIONS}").stderr
    )


def test_an_edited_classifier_never_passes_for_the_old_one(jaxfault, tmp_path):
    command = "sweep --model mine.py:Mine --data plant.csv --seeds 1 --window 5 --no-report"
    for old, new, status in (
        ("", "", 0),
        ("\nclass", "# a remark\nclass", 0),
        ("tol=1", "tol=2", 2),
        ("mean", "max", 2),
    ):
        (tmp_path / "mine.py").write_text(CLASSIFIER.replace(old, new))
        result = jaxfault(command)
        assert (result.exit_code, "Mine's code" in result.stderr) == (status, bool(status))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("MyNet", "MyNets", "Did you mean 'MyNets'"),
        ("import flax", "import flux", "ModuleNotFoundError at mine.py, line 2"),
        ("class MyNet(nn.Module):", "class MyNet(nn.Module)", "mine.py, line 4"),
        ("    classes: int\n", "", "needs a field `classes: int`"),
        ("windows, train)", "windows)", "must take (self, windows, train)"),
        (".mean(1)", "", "into (4, 5, 3). It must return logits of shape (4, 3)"),
        ("(3,))(windows)", "(3,))(window)", "NameError at mine.py, line 10"),
        ("return nn.Dense", "return windows[:, 0, :3]; nn.Dense", None),
    ],
)
def test_a_mistake_in_a_users_file_is_one_message_and_writes_nothing(jaxfault, tmp_path, old, new, message):
    text = NETWORK.replace(old, new)
    (tmp_path / "mine.py").write_text(text if message else text.replace("x = nn.Batch", "# "))
    result = jaxfault(f"sweep --model mine.py:MyNet {OPTIONS}")
    assert (result.exit_code, (message or "has no parameters") in result.stderr) == (2, True), result.output
    assert not (tmp_path / "runs").exists()


class Transposed(nn.Module):
    classes: int

    @nn.compact
    def __call__(self, windows, train):
        return nn.Dense(self.classes)(nn.ConvTranspose(4, (3,))(windows).mean(1))


@pytest.mark.cpu("only there must it stay out")
def test_a_network_that_must_stay_out_of_loops_takes_the_same_steps():
    group = SeedGroup(Model("transposed", Transposed, TINY.recipe), make_windows(load(plant()), 5), [0, 1])
    start, looped = group.start({}), group.placement.over_seeds(group.program.advance_one)
    assert group.advance.__qualname__ != looped.__qualname__
    ends = [
        group.placement.collect(
            advance(advance(group.placement.scatter(start), group.data, np.int32(0)), group.data, np.int32(3))
        )
        for advance in (group.advance, looped)
    ]
    assert list(ends[0].learner.step) == [3, 3]
    np.testing.assert_allclose(ends[0].learner.loss_sum, ends[1].learner.loss_sum, rtol=1e-5)


@pytest.fixture(scope="module")
def classic(tmp_path_factory):
    place = tmp_path_factory.mktemp("classic")
    plant().to_csv(place / "plant.csv", index=False)
    settings = {"trees": 10, "rounds": 8, "shrinkage": 1e-9, "epochs": 3}
    options = {"seeds": 2, "window": 5, "settings": settings, "progress": False, "report": False}
    return run_sweep("qda,random-forest,boosted-trees", place / "plant.csv", out=place / "out", **options)


def test_scikit_learn_models_learn_and_only_the_random_ones_vary_by_seed(classic):
    assert classic.metrics.macro_f1.min() > 0.8
    assert list(classic.metrics.groupby("model", sort=False).nll.nunique()) == [1, 2, 2]
    with pytest.raises(InputError, match="not a Flax network"):
        reopen(classic, "qda")


def test_the_split_as_arrays_is_the_one_that_our_models_had(classic):
    split = split_of(classic)
    train, test = (np.hstack([x.mean(1), x.std(1), x[:, -1]]) for x in map(split.windows, ("train", "test")))
    expected = QuadraticDiscriminantAnalysis().fit(train, split.labels["train"]).predict_proba(test)
    np.testing.assert_allclose(softmax(classic.predictions("qda", 0)["logits"], 1), expected, atol=0.01)


def test_qda_takes_constant_and_collinear_sensors_and_fewer_windows_than_features(tmp_path):
    table = plant(rows=24).assign(still=1.0, twin=lambda table: 2 * table.level)
    folder = run_sweep(
        "qda", table, seeds=1, window=5, quick=True, out=tmp_path, progress=False, report=False
    )
    assert np.isfinite(folder.metrics.nll[0])


def test_another_framework_takes_the_split_and_brings_predictions_back(classic, jaxfault):
    shutil.copytree(classic.path, "copy")
    assert jaxfault("split copy --out split.npz").exit_code == 0
    assert "already exists" in jaxfault("split copy --out split.npz").stderr
    with np.load("split.npz") as split:
        back, labels = np.arange(1 - split["window"], 1), split["test_labels"]
        x = {
            side: split["series"][split[f"{side}_rows"][:, None] + back].mean(1)
            for side in ("train", "validation", "test")
        }
        fitted = LogisticRegression().fit(x.pop("train"), split["train_labels"])
    np.savez("theirs.npz", **{side: fitted.predict_proba(rows) for side, rows in x.items()})
    assert "logistic" in jaxfault("add copy theirs.npz --model logistic --seed 4").stdout
    assert (
        "has seed 4 of logistic already" in jaxfault("add copy theirs.npz --model logistic --seed 4").stderr
    )
    assert "numpy.savez" in jaxfault("add copy split.npz --model other").stderr

    logits = [fitted.decision_function(rows) for rows in x.values()]
    rows = add_predictions("copy", "logistic", *logits, first_seed=5, report=False).metrics.query(
        "model == 'logistic'"
    )
    assert list(rows.seed) == [4, 5]
    assert list(rows.macro_f1) == pytest.approx(
        [f1_score(labels, fitted.predict(x["test"]), average="macro")] * 2
    )
    assert rows.nll.iloc[0] == pytest.approx(rows.nll.iloc[1], rel=1e-3)


@pytest.mark.parametrize(
    ("name", "test", "message"),
    [
        ("new", np.zeros((167, 3)), r"shape \(168, 3\)"),
        ("new", np.zeros(168), "a column for each class"),
        ("new", np.full((168, 3), np.nan), "NaN"),
        ("new", np.zeros((2, 168, 3)), "1 seeds for validation and 2"),
        ("QDA", np.zeros((168, 3)), "qda's network QDA, not|network_kind"),
    ],
)
def test_predictions_that_do_not_fit_are_refused_and_change_nothing(classic, name, test, message):
    before = classic.manifest
    with pytest.raises(InputError, match=message):
        add_predictions(classic, name, np.zeros((168, 3)), test)
    assert classic.manifest == before

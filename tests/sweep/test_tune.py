"""Searches of a tiny network on a made-up plant."""

from dataclasses import replace

import flax.linen as nn
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from jaxfault import (
    InputError,
    Study,
    SweepFolder,
    load,
    make_windows,
    run_study,
    run_sweep,
    tune,
    write_report,
)
from jaxfault.cli import main
from jaxfault.experiment.tuning import lanes
from jaxfault.experiment.tuning.space import Range, plan_searches
from jaxfault.models.registry import MODELS
from jaxfault.training.program import Programs
from tests.plants import SENSORS, TINY, plant, untimed

SPACE = {"learning_rate": "1e-4..0.1", "weight_decay": "1e-5..0.1", "dropout": "0..0.6", "width": [4, 16]}
QUIET = {"progress": False, "report": False}


def search(out, data=None, models=TINY, **options):
    usual = {"trials": 14, "parallel": 4, "space": SPACE, "seeds": 2, "out": out}
    return tune(models, plant() if data is None else data, **usual | options, **QUIET)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return search(tmp_path_factory.mktemp("tuned"))


def test_the_trials_table_has_validation_scores_alone_and_its_best_is_trained(folder):
    trials = pd.read_csv(folder.path / "trials.csv")
    assert list(trials) == [
        "model",
        "trial",
        *SPACE,
        "status",
        "steps",
        "validation_macro_f1",
        "validation_loss",
        "best",
    ]
    assert trials.trial.tolist() == list(range(14))
    steps = trials.groupby("status").steps.max()
    assert steps["pruned"] < steps["complete"]
    assert trials.loc[0, list(SPACE)].tolist() == [TINY.settings[name] for name in SPACE]
    best = trials[trials.best].iloc[0]
    assert best.validation_macro_f1 == trials.query("status == 'complete'").validation_macro_f1.max()
    assert {name: folder.manifest["models"]["tiny"][name] for name in SPACE} == pytest.approx(
        dict(best[list(SPACE)])
    )
    # A trial is seed 0 with traced values, and the winner is trained again with constants.
    assert folder.metrics.validation_loss[0] == pytest.approx(best.validation_loss, rel=1e-2)
    assert "The settings that each search chose" in write_report(folder).read_text(encoding="utf-8")


def test_scrambled_test_runs_change_no_trial_and_each_shape_compiles_once(folder, tmp_path, compilations):
    frame, windows = plant(), make_windows(load(plant()), 5)
    tested = frame.run.isin([windows.dataset.runs[i].name for i in windows.run[windows.test]])
    frame.loc[tested, SENSORS] = np.random.default_rng(1).normal(3, 9, (tested.sum(), len(SENSORS)))
    scrambled = search(tmp_path, frame)
    pd.testing.assert_frame_equal(scrambled.trials, folder.trials, check_exact=True)
    assert scrambled.metrics.macro_f1.max() < folder.metrics.macro_f1.min()
    assert compilations("advance_one") == 3  # two widths, and the winner's seeds


def test_a_stopped_search_resumes_to_the_same_end(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("JAXFAULT_CHECKPOINT_SECONDS", "0")
    train, rounds = lanes.TrialTrainer.__call__, []

    def interrupted(self, trials):
        rounds.append([len(trial.curve) for trial in trials])
        if len(rounds) == 7:
            raise KeyboardInterrupt
        train(self, trials)

    monkeypatch.setattr(lanes.TrialTrainer, "__call__", interrupted)
    with pytest.raises(KeyboardInterrupt):
        search(tmp_path)
    resumed = search(tmp_path)
    assert rounds[7] == rounds[6] != [0] * 4
    assert all(len(own) == 4 for own in rounds[:4])  # a pruned trial's place goes to a new one
    pd.testing.assert_frame_equal(resumed.trials, folder.trials)
    pd.testing.assert_frame_equal(untimed(resumed.metrics), untimed(folder.metrics))


def test_a_folder_refuses_another_search_of_a_model(folder):
    with pytest.raises(InputError, match=r"trials 14.*not.*trials 20"):
        search(folder.path, trials=20)
    with pytest.raises(InputError, match=r"tiny's search .*not unset"):
        run_sweep(TINY, plant(), out=folder.path, **QUIET)


def test_each_fold_has_its_own_search_and_study_files_repeat_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plant().to_csv("plant.csv", index=False)
    arguments = (
        "tune --model qda --data plant.csv --window 5 --seeds 1 --folds 2 --trials 6 --space shrinkage=.01:1"
    )
    result = CliRunner().invoke(main, arguments.split(), catch_exceptions=False)
    assert "qda, fold 1, is tuned to shrinkage=" in result.output
    folder = SweepFolder("runs/plant-2-folds-tuned")
    assert folder.trials.groupby("fold").best.agg(["size", "sum"]).to_numpy().tolist() == [[6, 1], [6, 1]]

    again = run_study(folder.path / "report/study.toml", out="again", **QUIET)
    pd.testing.assert_frame_equal(again.trials, folder.trials)
    best = run_study(folder.fold(1).path / "best.toml", out="best", **QUIET)
    assert best.trials.empty
    pd.testing.assert_frame_equal(untimed(best.metrics), untimed(folder.fold(1).metrics))


class Fussy(nn.Module):
    classes: int
    width: int = 4
    gain: float = 1.0

    @nn.compact
    def __call__(self, windows, train):
        if self.width == 3 or self.gain < 0:  # so `gain` cannot be traced
            raise ValueError("three is too few")
        return nn.Dense(self.classes)(self.gain * windows.mean(1))


def test_a_failed_or_diverged_trial_costs_only_itself(tmp_path):
    model = replace(TINY, network=Fussy).with_settings(epochs=1, optimizer="adamw")
    trials = search(
        tmp_path,
        models=model,
        space={"width": [3, 4], "learning_rate": [0.01, 1e30], "weight_decay": [1e30, 0.0]},
    ).trials
    assert len(trials) == 8  # the whole of so small a space
    assert set(trials.status[trials.width == 3]) == {"failed"}
    assert set(trials.status[trials.width == 4]) == {"complete", "diverged"}
    assert trials.status[trials.best].item() == "complete"
    assert Programs(["gain", "learning_rate"]).traced(model, make_windows(load(plant()), 5)) == [
        "learning_rate"
    ]


@pytest.mark.parametrize("model", [m for m in MODELS.values() if not m.weights_from], ids=lambda m: m.name)
def test_each_default_space_has_a_size_and_traces_its_ranges(model):
    space = plan_searches(Study(trials=1), [model])[model.name].space
    assert model.name == "qda" or any(isinstance(own, list) for own in space.values())
    if model.name in ("ctkan", "sau-pga", "departure", "mlp"):
        traced = Programs(space, trace_zeros=True).traced(
            model, make_windows(load(plant()), model.recipe.window)
        )
        assert traced == [name for name, own in space.items() if isinstance(own, Range)]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("1e-4..1e-2", Range(1e-4, 1e-2, True)),
        ("0.1 .. 0.5", Range(0.1, 0.5, False)),
        ("1e-4:1e-2:linear", Range(1e-4, 1e-2, False)),
        (".1:.5:LOG", Range(0.1, 0.5, True)),
        ("0.1, 0.01", [0.1, 0.01]),
        ((1, 0.5), [1.0, 0.5]),
    ],
)
def test_spaces_are_read_as_people_write_them(written, expected):
    found = plan_searches(Study(space={"learning_rate": written}), [TINY])["tiny"].space["learning_rate"]
    assert (type(found), found) == (type(expected), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"space": {"learning_rat": "1..2"}}, "learning_rate"),
        ({"space": {"learning_rate": "0.1..0.01"}}, "up to a larger one"),
        ({"space": {"learning_rate": "0..1"}}, "cannot be '0'"),
        ({"space": {"weight_decay": "0..1 log"}}, "above 0"),
        ({"space": {"learning_rate": "0.1"}}, "Give a range"),
        ({"space": {"width": "8,wide"}}, "cannot be 'wide'"),
        ({"space": {"epochs": "1..9"}}, "one budget"),
        ({"settings": {"width": 8}}, "both given and searched"),
        ({"trials": 0}, "from 1 to"),
    ],
)
def test_a_bad_space_is_refused_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        search(tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()

"""Cross-validation, and training on less data while the test stays fixed."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from jaxfault import InputError, compare, export_bundle, load, make_windows, run_sweep, summary, write_report
from jaxfault.experiment.scarcity import with_less_training
from tests.plants import TINY, plant

QUIET = {"progress": False, "report": False}
SIDES = ("train", "validation", "test")


def runs_of(windows, side):
    return set(windows.run[getattr(windows, side)].tolist())


@pytest.mark.parametrize("seed", range(8))
def test_every_run_is_tested_once_and_groups_stay_whole(seed):
    random = np.random.default_rng(seed)
    dataset, folds = load(plant(seed, runs=int(random.integers(6, 10)))), int(random.integers(2, 6))
    twins = set(random.choice(len(dataset.runs), 2, replace=False).tolist())
    runs = (replace(run, group="twins") if i in twins else run for i, run in enumerate(dataset.runs))
    dataset, tested = replace(dataset, runs=tuple(runs)), []
    for fold in range(folds):
        windows = make_windows(dataset, 5, fold=(fold, folds))
        sides = [runs_of(windows, side) for side in SIDES]
        assert sum(map(len, sides)) == len(set().union(*sides)) == len(dataset.runs)
        assert any(twins <= side for side in sides)
        assert set(windows.labels[windows.test]) == {0, 1, 2}
        rows = np.concatenate([dataset.runs[i].values for i in sides[0]])
        np.testing.assert_allclose(windows.mean, rows.mean(0), atol=1e-5)
        tested += sides[2]
    assert sorted(tested) == list(range(len(dataset.runs)))


def test_a_classs_only_run_always_trains():
    frame = plant()
    dataset = load(frame[~frame.run.isin([f"leak-{i}" for i in range(1, 6)])])
    only = [run.name for run in dataset.runs].index("leak-0")
    for windows in (make_windows(dataset, 5, fold=(fold, 3)) for fold in range(3)):
        assert only in runs_of(windows, "train") - runs_of(windows, "test")


def test_folds_divide_the_training_side_of_an_official_split():
    dataset = load(plant())
    runs = tuple(replace(run, split="test" if run.name.endswith("5") else "train") for run in dataset.runs)
    folds = [make_windows(replace(dataset, runs=runs), 5, fold=(fold, 5)) for fold in range(5)]
    training = [i for i, run in enumerate(runs) if run.split == "train"]
    assert sorted(i for windows in folds for i in runs_of(windows, "test")) == training
    assert {i for windows in folds for side in SIDES for i in runs_of(windows, side)} == set(training)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 13}, "12 independent runs.*--folds 12 or fewer"),
        ({"folds": 1}, "from 2 to"),
        ({"folds": 3, "split": "time-blocks"}, "keeps runs whole"),
        ({"settings": {"rare_class": "leek", "rare_share": 0.5}}, "leak"),
    ],
)
def test_what_cannot_be_done_is_refused_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        run_sweep(TINY, plant(), out=tmp_path / "out", **options, **QUIET)
    assert not (tmp_path / "out").exists()


def test_a_cross_validation_compiles_once_and_is_compared_fold_by_fold(tmp_path, compilations):
    options = {"seeds": 2, "folds": 4, "out": tmp_path, **QUIET}  # six runs a class, so folds differ in size
    folder = run_sweep([TINY, "qda"], plant(), window=5, **options)
    assert compilations("advance_one") == compilations("_one_seed") == 1
    table = pd.read_csv(tmp_path / "metrics.csv")
    assert table.columns[:3].tolist() == ["model", "fold", "seed"]
    assert len(table) == len(table.drop_duplicates(["model", "fold", "seed"])) == 16
    assert table.query("model == 'tiny'").steps.nunique() > 1

    means = table.pivot_table("macro_f1", "fold", "model")
    (found,) = compare(folder).tests.itertuples()
    assert (found.pairs, found.difference) == (4, pytest.approx((means.tiny - means.qda).mean()))
    assert compare(tmp_path / "metrics.csv").tests.p_t.item() == pytest.approx(found.p_t)
    assert "over 4 folds" in summary(folder)
    assert "Nadeau and Bengio" in write_report(folder).read_text(encoding="utf-8")

    assert len(run_sweep("qda", plant(), window=5, **options | {"seeds": 3}).metrics) == 20
    with pytest.raises(InputError, match="folds 4, not 3"):
        run_sweep(TINY, plant(), **options | {"folds": 3})
    with pytest.raises(InputError, match="fold-0"):
        export_bundle(folder, tmp_path / "bundle", TINY, data=plant())
    export_bundle(folder.fold(1), tmp_path / "bundle", TINY, data=plant(), progress=False)


def test_fewer_runs_and_a_rarer_class_leave_validation_and_the_test_alone():
    windows, usual = (
        make_windows(load(plant(runs=10)), 5),
        {"train_runs": 0, "rare_class": "", "rare_share": 1},
    )
    fewer = with_less_training(windows, usual | {"train_runs": 2})
    runs = [windows.dataset.runs[i] for i in runs_of(fewer, "train")]
    assert sorted(run.name for run in runs) == [
        f"{x}-{i}" for x in ("fouling", "leak", "normal") for i in (0, 1)
    ]
    np.testing.assert_allclose(fewer.scale, np.concatenate([run.values for run in runs]).std(0), rtol=1e-5)

    rarer = with_less_training(windows, usual | {"rare_class": "LEAK", "rare_share": 0.1})
    before, after = (np.bincount(own.labels[own.train]) for own in (windows, rarer))
    assert dict(zip(windows.dataset.classes, after / before, strict=True)) == {
        "normal": 1,
        "fouling": 1,
        "leak": 0.1,
    }
    for own in fewer, rarer:
        assert (own.test is windows.test, own.validation is windows.validation) == (True, True)
        assert own.fingerprint == windows.fingerprint

"""Whole explanations of a made-up plant with planted faults and awkward names."""

import re
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import flax.linen as nn
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.metrics import silhouette_score

import jaxfault
from jaxfault import InputError, Model, explain_model, get_model, run_sweep, write_explanations
from jaxfault.cli import main
from jaxfault.explain.features import principal_components
from jaxfault.layers import KAN, Dense
from jaxfault.layers.attention import SelfAttention
from jaxfault.report.exhibit import save_exhibits, saved_exhibits
from jaxfault.report.explanations.drawing import Names
from jaxfault.report.explanations.summary import describe
from jaxfault.report.explanations.together import side_by_side
from jaxfault.results.files import revived
from jaxfault.results.folder import path_name
from tests.plants import TINY, plant

LEVEL, FOULING = "<b>a_1 & 50% $x$", "=1+1"
PLANTED = {"leak": LEVEL, FOULING: "temperature"}
SMALL = {"class_windows": 48, "channel_windows": 16, "steps": 16}


class Curvy(nn.Module):
    classes: int

    @nn.compact
    def __call__(self, windows, train):
        x = Dense(4)(windows.T)
        x = x + SelfAttention(1, 0.0)(x)
        return KAN(self.classes)(x.mean(1)).T


CURVY = Model("../curvy$k$", Curvy, TINY.recipe)

MLP = replace(get_model("mlp"), recipe=TINY.recipe).with_settings(hidden=4)


def read(folder, model, name):
    return pd.read_csv(
        folder.path / "explain" / path_name(model) / f"{name}.csv", converters={"label": revived}
    )


def command(*arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jaxfault, "configure", lambda device: None)  # the tests have set JAX up already
        return CliRunner().invoke(main, ["explain", *map(str, arguments)])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    place = tmp_path_factory.mktemp("explain")
    plant().rename(columns={"level": LEVEL}).replace({"fouling": FOULING}).to_csv(
        place / "plant.csv", index=False
    )
    models = [CURVY, MLP]
    return run_sweep(models, place / "plant.csv", seeds=2, out=place / "sweep", progress=False, report=False)


@pytest.fixture(scope="module")
def curvy(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "jaxfault.report.explanations.write.write_report", lambda folder: None
        )  # `printed` does
        (explanation,) = write_explanations(folder, CURVY, edges=[[0, 1, 2]], seed=1, **SMALL)
        return explanation


@pytest.fixture(scope="module")
def printed(folder, curvy):
    result = command(folder.path, "--model", "all", "--seeds", 1, "--only", "features")
    assert result.exit_code == 0, result.output
    return result


def test_a_planted_fault_puts_its_sensor_first(folder, curvy):
    table = read(folder, CURVY.name, "sensors")
    assert list(table.columns[:3]) == ["label", "sensor", "attribution"]
    firsts = table.loc[table.groupby("label").attribution.idxmax()].set_index("label").loc[list(PLANTED)]
    assert firsts.sensor.to_dict() == PLANTED
    assert (firsts.seeds_first == 1).all() and (firsts.gap < 0.05).all()
    tested = read(folder, CURVY.name, "sensors_faithfulness").query("held == 1")
    assert (tested.fall > 0.5).all() and (tested.fall > 2 * tested.fall_random).all()
    assert re.search(rf"leak +{re.escape(LEVEL)} +2/2", describe(curvy))


def test_the_channels_lead_to_the_planted_sensors(curvy):
    assert set(curvy.tables["channels_top"].sensor[:2]) == set(PLANTED.values())
    traced = curvy.tables["channels"].groupby("seed").channel.unique()
    assert all(list(traced[seed]) == list(curvy.kan[seed][0].most_nonlinear(8)) for seed in (0, 1))
    assert curvy.tables["channels"].gap.max() < 0.02


def test_the_edges_of_the_chosen_seed_sum_to_its_saved_logits(folder, curvy):
    assert curvy.seeds == [1, 0]
    (layer,) = curvy.kan[1]
    logits = layer.edges(layer.inputs.T).sum(0) + layer.bias
    saved = folder.predictions(CURVY.name, 1)["logits"]
    assert abs(logits[:, None] - saved[None]).max(2).min(1).max() < 1e-4
    edge = read(folder, CURVY.name, "kan_edges")
    np.testing.assert_allclose(edge.value, layer.edge(1, 2, edge.x), atol=1e-6)


def test_silhouettes_are_those_of_the_heads_inputs(curvy):
    points, table = curvy.tables["features"], curvy.tables["features_silhouette"].query("seed == 1")
    found = np.average(table.silhouette, weights=points.label.value_counts()[table.label])
    assert found == pytest.approx(silhouette_score(curvy.kan[1][0].inputs, points.label), abs=1e-5)
    assert silhouette_score(points[["x", "y"]], points.label) > 0.3
    assert not principal_components(np.ones((5, 3))).any()


def test_each_row_of_an_attention_map_sums_to_one(curvy):
    for name, over in {"map": ["query"], "class_maps": ["label", "query"], "received": ["label"]}.items():
        np.testing.assert_allclose(
            curvy.tables[f"attention_{name}"].groupby(over).attention.sum(), 1, atol=1e-5
        )


def test_figures_keep_the_users_words_and_reach_the_report(folder, printed):
    root = folder.path / "explain"
    words = set(ElementTree.parse(root / path_name(CURVY.name) / "sensors.svg").getroot().itertext())
    assert {LEVEL, FOULING} <= words
    assert f"\n'{FOULING}," in (root / path_name(CURVY.name) / "sensors.csv").read_text()
    assert set(read(folder, "", "features").label) == {"normal", "leak", FOULING}
    assert set(read(folder, "", "features").model) == {CURVY.name, "mlp"}

    for place in (root, *filter(lambda path: path.is_dir(), root.iterdir())):
        names = [entry["name"] for entry in saved_exhibits(place)]
        assert names and all(
            (place / f"{name}.{kind}").is_file() for name in names for kind in ("csv", "svg", "pdf")
        )
    assert f"{CURVY.name}: which sensors drive each class" in (folder.path / "report.html").read_text()
    assert "Silhouette" in printed.stdout and "%|" not in printed.stdout and "100%" in printed.stderr


def test_curvature_is_set_against_the_grid_of_each_explained_model(folder, curvy, tmp_path):
    own = folder.path / "explain" / path_name(CURVY.name)
    coarse = shutil.copytree(own, tmp_path / "coarse", ignore=shutil.ignore_patterns("features*"))
    grids = curvy.tables["kan_grid"]
    grids.assign(grid=3, curvature=[0.1, 0.3]).to_csv(coarse / "kan_grid.csv")
    curvature, curves = side_by_side({"fine": own, "coarse": coarse, "other": tmp_path}, Names(curvy.dataset))
    expected = [["coarse", 3, pytest.approx(0.2)], ["fine", 5, pytest.approx(grids.curvature.mean())]]
    assert curvature.table[["model", "grid", "curvature"]].values.tolist() == expected
    save_exhibits(tmp_path, [curvature, curves])
    assert "3 cells" in (tmp_path / "kan_curves.svg").read_text()


def test_one_analysis_again_keeps_the_others(folder, printed, monkeypatch):
    monkeypatch.setattr("jaxfault.report.explanations.write.write_report", lambda folder: None)
    monkeypatch.setattr("jaxfault.report.explanations.write.side_by_side", lambda *_: [])
    copy = jaxfault.SweepFolder(shutil.copytree(folder.path, folder.path.with_name("copy")))
    place = copy.path / "explain" / path_name(CURVY.name)
    before = [entry["name"] for entry in saved_exhibits(place)]
    write_explanations(copy, CURVY, only="kan", progress=False)
    before.remove("kan_edges")
    assert [entry["name"] for entry in saved_exhibits(place)] == before
    assert (place / "sensors.svg").is_file() and not (place / "kan_edges.svg").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "holds several models"),
        ("--model mlpp", "Did you mean 'mlp'"),
        (f"--model mlp,{CURVY.name}", "your own network"),
        ("--model mlp --only sensor", "Did you mean 'sensors'"),
        ("--model mlp --only kan", "Its analyses are: sensors, features"),
        ("--model mlp --edge 0,1,2", "has no KAN layer"),
        ("--model mlp --edge 1,2", "such as 0,17,3"),
        ("--model mlp --seed 5", "no good seed 5"),
        ("--model mlp --seeds 0", "from 1 to 64 seeds"),
        ("--model mlp --steps 1", "from 4 to 512"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(folder, options, message):
    before = {path: path.stat().st_mtime_ns for path in folder.path.rglob("*")}
    result = command(folder.path, *options.split())
    assert result.exit_code == 2 and message in result.stderr
    assert before == {path: path.stat().st_mtime_ns for path in folder.path.rglob("*")}


def test_an_edge_must_exist(folder):
    with pytest.raises(InputError, match="layer 0 has inputs 0-3 and outputs 0-2"):
        explain_model(folder, CURVY, edges=[(0, 4, 0)])

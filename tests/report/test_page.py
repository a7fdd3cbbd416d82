"""The report, on a folder with odd names in it."""

import base64
import re
import shutil
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix

from jaxfault import add_predictions, read_study, run_study, run_sweep, write_report
from jaxfault.report.effects import effects
from jaxfault.report.page import _detection
from jaxfault.report.subject import Subject
from jaxfault.report.table import Table
from jaxfault.report.verdicts import verdicts
from tests.plants import add_guesses, plant

ODD, FORMULA = "<b>a_1 & 50% $x$", "=1+1"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.text, self.tags = "", []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    place = tmp_path_factory.mktemp("report")
    plant(runs=10).replace({"leak": ODD, "fouling": FORMULA}).to_csv(place / "plant.csv", index=False)
    forest = {"model": "random-forest", "name": "_forest", "trees": 5}
    options = {"seeds": 6, "window": 5, "progress": False, "report": False, "ignore": ["flow"]}
    folder = run_sweep([forest], place / "plant.csv", out=place / "out", reference="_forest", **options)
    write_report(add_guesses(folder, f"{ODD}<script>", 0.5))
    return folder


def test_the_page_stands_alone_and_opens_with_the_ranking(folder):
    page = Page(folder.path / "report.html")
    links = [
        value for _, attributes in page.tags for key, value in attributes.items() if key in ("src", "href")
    ]
    assert all(link.startswith(("data:", "#")) for link in links)
    scores = 100 * folder.metrics.query("model == '_forest'").macro_f1
    first = (
        f"_forest ranks first of 2 models, with a test macro-F1 of {scores.mean():.2f} ± {scores.std():.2f}%"
    )
    assert (
        page.text.index(first)
        < page.text.index(f"The lead holds over {ODD}<script> (+")
        < page.text.index("Test scores")
    )


def test_names_stay_text_in_the_page_the_figures_and_the_numbers(folder):
    page = Page(folder.path / "report.html")
    assert "script" not in dict(page.tags)
    images = {
        tag["alt"]: base64.b64decode(tag["src"].partition(",")[2]) for name, tag in page.tags if name == "img"
    }
    assert {ODD, FORMULA} <= set(ElementTree.fromstring(images["F1 by class"]).itertext())
    assert {"_forest", f"{ODD}<script>"} <= set(ElementTree.fromstring(images["Selective risk"]).itertext())
    for file in (folder.path / "report").glob("*/*.csv"):
        assert not re.search(r'(^|,)"?=', file.read_text(), re.MULTILINE), file


def test_each_figure_has_its_pdf_and_its_numbers(folder):
    figures = folder.path / "report/figures"
    names = {file.stem for file in figures.glob("*.svg")}
    assert len(names) == sum(tag == "img" for tag, _ in Page(folder.path / "report.html").tags)
    assert (
        names
        == {file.stem for file in figures.glob("*.pdf")}
        == {file.stem for file in figures.glob("*.csv")}
    )
    labels = folder.truth("_forest").test_labels
    predicted = [folder.predictions("_forest", seed)["logits"].argmax(1) for seed in range(6)]
    expected = confusion_matrix(np.tile(labels, 6), np.concatenate(predicted), normalize="true")
    np.testing.assert_allclose(pd.read_csv(figures / "confusion-1.csv").share, expected.ravel())
    risk = (
        pd.read_csv(figures / "selective-risk.csv").query("coverage == 1 and model == '_forest'").risk.item()
    )
    assert risk == pytest.approx(np.mean(np.array(predicted) != labels))


def test_the_reports_study_repeats_the_run(folder, tmp_path):
    again = run_study(folder.path / "report/study.toml", out=tmp_path, progress=False, report=False)
    pd.testing.assert_frame_equal(again.classes, folder.classes.query("model == '_forest'"))
    assert read_study(folder.path / "report/study.toml").reference == "_forest"


def test_a_model_that_never_raises_an_alarm_has_no_figure_of_delays(tmp_path):
    folder = run_sweep("qda", plant(), seeds=1, window=5, out=tmp_path, progress=False, report=False)
    truth, quiet = folder.truth("qda"), np.eye(3)[folder.manifest["data"]["normal"]]
    answers = (np.tile(quiet, (len(side), 1)) for side in (truth.validation_labels, truth.at))
    add_predictions(folder, "quiet", *answers, report=False)
    shutil.rmtree(tmp_path / "models/qda")
    assert [part.name for part in _detection(Subject(folder)).folded] == ["alarm-counts"]


@pytest.fixture(scope="module")
def ablation(tmp_path_factory):
    options = {"seeds": 6, "window": 5, "progress": False, "report": False, "grid": {"trees": [20, 1, 100]}}
    folder = run_sweep("random-forest", plant(runs=10), out=tmp_path_factory.mktemp("ablation"), **options)
    for model, skill in {"cnn1d": 1, "cnn-kan": 1, "cnn-transformer-mlp": 2, "ctkan": 2}.items():
        add_guesses(folder, model, skill)
    subject = Subject(folder)
    return subject, {part.name: part for part in effects(subject) if isinstance(part, Table)}


def test_a_main_effect_is_the_mean_with_a_part_minus_the_mean_without(ablation):
    subject, tables = ablation
    means, found = subject.folder.metrics.groupby("model").macro_f1.mean(), tables["ctkan-effects"].numbers
    expected = (means["ctkan"] + means["cnn-transformer-mlp"] - means["cnn1d"] - means["cnn-kan"]) / 2
    assert (found.difference[0], found.verdict[0]) == (pytest.approx(expected), "better")
    assert found.p_holm[1] > 0.05
    assert [row[1:3] for row in tables["ctkan-ablation"].rows] == [
        ["no", "no"],
        ["no", "yes"],
        ["yes", "no"],
        ["yes", "yes"],
    ]


def test_a_grid_is_tabled_in_order_against_its_default(ablation):
    table = ablation[1]["sensitivity-1-trees"]
    assert [row[0] for row in table.rows] == ["1", "20", "100 (default)"]
    assert table.numbers.difference[0] == pytest.approx(table.numbers["mean"][0] - table.numbers["mean"][2])


def test_the_words_name_every_rival_once(ablation):
    subject, _ = ablation
    named = [name for _, rivals, _ in verdicts(subject) for name in re.findall(r"(\S+) \([+−]", rivals)]
    assert sorted(named) == sorted(subject.contenders[1:])

"""Write the tables of docs/findings.md from the scores in docs/findings/.

Each NAME=DIR first takes the models of a sweep folder into the scores of that name.
"""

import re
from pathlib import Path
from typing import NamedTuple

import click
import pandas as pd

import jaxfault
from jaxfault.report.effects import CTKAN_PARTS
from jaxfault.report.numbers import count
from jaxfault.report.table import Table

PAGE = Path(__file__).parents[1] / "docs" / "findings.md"
KEPT = ["model", "seed", "status", "quick", "leaky", "params", "steps", "accuracy", "macro_f1", "nll", "ece"]
ALIKE_UNDER_RICKER = ["0", "15", "16"]
LEVEL = 0.005  # a curve that gains less than this in its last third has levelled off
TABLE = re.compile(r"(<!-- (scores|claims|measured)([^>]*) -->\n).*?(<!-- end -->)", re.DOTALL)


class Claim(NamedTuple):
    words: str
    published: float
    data: str
    contrast: dict[str, float]
    metric: str = "macro_f1"


CLAIMS = [
    Claim("The Transformer adds to macro-F1", 0.0094, "sim-ricker", CTKAN_PARTS["Transformer"]),
    Claim(
        "The KAN head equals an MLP as large",
        -0.0005,
        "sim-ricker",
        CTKAN_PARTS["KAN head, against an MLP as large"],
    ),
    Claim(
        "The grid does not matter: 10 cells against 5",
        0.0001,
        "sim-ricker",
        {"ctkan[grid=10]": 1, "ctkan": -1},
    ),
    Claim(
        "The kernel does not matter: 7 taps against 3",
        -0.0022,
        "sim-ricker",
        {"ctkan[kernel_size=7]": 1, "ctkan": -1},
    ),
    Claim("Self-awareness lowers the NLL", -0.015, "sau-pga", {"sau-pga": 1, "sau-pga-no-sa": -1}, "nll"),
    Claim("Self-awareness lowers the ECE", -0.003, "sau-pga", {"sau-pga": 1, "sau-pga-no-sa": -1}, "ece"),
]


def scores_file(name: str) -> Path:
    return PAGE.with_suffix("") / name / "metrics.csv"


def late_gain(curve: pd.DataFrame) -> float:
    early = curve[3 * curve.step <= 2 * curve.step.max()]
    return curve.validation_macro_f1.max() - early.validation_macro_f1.max()


def keep(name: str, folder: jaxfault.SweepFolder) -> None:
    metrics = folder.metrics
    scores = metrics.reindex(columns=KEPT).assign(fingerprint=metrics.fingerprint.str[:15])
    scores = scores.set_index(["model", "seed"])
    curves = folder.history.groupby(["model", "seed"])  # only networks have any
    scores["late_gain"] = scores.index.map({key: late_gain(curve) for key, curve in curves})
    if folder.manifest["data"]["name"] == "sim-ricker":
        classes = folder.classes.query("label not in @ALIKE_UNDER_RICKER")
        scores["f1"] = classes.groupby(["model", "seed"]).f1.mean()
    scores, file = scores.reset_index(), scores_file(name)
    if file.exists():
        scores = pd.concat([pd.read_csv(file).query("model not in @folder.models"), scores])
    file.parent.mkdir(parents=True, exist_ok=True)
    scores.to_csv(file, index=False, float_format="%.7g")


def interval(test: pd.Series) -> str:
    return f"{test.difference:+.3f} ({test.ci_low:+.3f} to {test.ci_high:+.3f})"


def scores_table(name: str, *chosen: str) -> pd.DataFrame:
    scores = pd.read_csv(scores_file(name))
    scores = scores.set_index("model").loc[list(chosen) or slice(None)].reset_index()
    models, first = scores.groupby("model", sort=False), scores.model[0]
    assert set(models.macro_f1.count()) == {10}, "The page promises ten seeds."
    columns = {"Model": models.model.first(), "Steps": models.steps.max().map(count)}
    for key, heading in {"macro_f1": "Macro-F1", "f1": "On 18 classes", "ece": "ECE"}.items():
        if key in scores:
            columns[heading] = models[key].agg(lambda x: f"{x.mean():.3f} ± {x.std():.3f}")
    published = pd.read_csv(PAGE.with_suffix("") / "published.csv").query("data == @name").set_index("model")
    if first in published.index:
        columns["Paper's macro-F1"] = published.macro_f1.map("{:.3f}".format)
    if len(models) > 1:
        tests = jaxfault.compare(scores).tests.set_index("model")
        columns[f"Lead of {first} (95%)"] = tests.apply(interval, axis=1)
    columns["Late gain"] = models.late_gain.mean().dropna().map("{:.3f}".format)
    return pd.DataFrame(columns).loc[scores.model.unique()]


def measured_table() -> pd.DataFrame:
    """From the file that `benchmarks.accuracy` writes."""
    scores = pd.read_csv(PAGE.with_suffix("") / "measured" / "scores.csv")
    scores["Set (window)"] = scores.dataset + " (" + scores.window.astype(str) + ")"
    f1, seconds = (scores.pivot_table(key, "Set (window)", "model") for key in ("macro_f1", "seconds"))
    table = f1.map("{:.3f}".format)
    table.loc["Mean"] = f1.mean().map("{:.3f}".format)
    table.loc["Median seconds a seed"] = seconds.median().map("{:.0f}".format)
    return table[f1.mean().sort_values(ascending=False).index].reset_index()


def claims_table() -> pd.DataFrame:
    rows = []
    for claim in CLAIMS:
        scores = pd.read_csv(scores_file(claim.data)).query("model in @claim.contrast")
        found, status = "", "not run"
        if scores.model.nunique() == len(claim.contrast):
            contest = jaxfault.compare(scores, metric=claim.metric).contest
            found = interval(contest.test({claim.words: claim.contrast}).iloc[0])
            rising = scores.groupby("model").late_gain.mean().max() >= LEVEL
            status = "not tested" if rising or scores.quick.any() else "tested"
        rows.append([claim.words, f"{claim.published:+.4f}", found, status])
    return pd.DataFrame(rows, columns=["Claim", "Paper's difference", "Ours (95%)", "Here it is"])


def page() -> str:
    def filled(found: re.Match) -> str:
        opening, kind, arguments, closing = found.groups()
        make = {"scores": scores_table, "claims": claims_table, "measured": measured_table}[kind]
        cells = make(*arguments.split()).fillna("")
        table = Table(kind, "", list(cells), cells.to_numpy().tolist(), cells)
        return f"{opening}{table.markdown().strip()}\n{closing}"

    return TABLE.sub(filled, PAGE.read_text(encoding="utf-8"))


@click.command(help=__doc__)
@click.argument("folders", metavar="[NAME=DIR]...", nargs=-1)
def main(folders: tuple[str, ...]) -> None:
    for name, _, folder in (given.partition("=") for given in folders):
        keep(name, jaxfault.SweepFolder(folder))
    PAGE.write_text(page(), encoding="utf-8")


if __name__ == "__main__":
    main()

"""Write the tables of docs/findings.md from the scores in docs/findings/.

Each NAME=DIR first replaces the scores of that name with those of a sweep folder.
"""

import re
from pathlib import Path

import click
import pandas as pd

import jaxfault
from jaxfault.report.numbers import count
from jaxfault.report.table import Table

PAGE = Path(__file__).parents[1] / "docs" / "findings.md"
KEPT = ["model", "seed", "status", "quick", "leaky", "params", "steps", "accuracy", "macro_f1", "nll", "ece"]
ALIKE_UNDER_RICKER = ["0", "15", "16"]
TABLE = re.compile(r"(<!-- table: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def scores_file(name: str) -> Path:
    return PAGE.with_suffix("") / name / "metrics.csv"


def keep(name: str, folder: jaxfault.SweepFolder) -> None:
    scores = folder.metrics[KEPT].assign(fingerprint=folder.metrics.fingerprint.str[:8])
    scores = scores.set_index(["model", "seed"])
    # Whether a curve has levelled off: what the last check added to the best validation score before it.
    curves = folder.history.groupby(["model", "seed"]).validation_macro_f1
    scores["last_gain"] = curves.agg(lambda curve: curve.iloc[-1] - curve.iloc[:-1].max())
    if folder.manifest["data"]["name"] == "sim-ricker":
        classes = folder.classes[~folder.classes.label.isin(ALIKE_UNDER_RICKER)]
        scores["f1"] = classes.groupby(["model", "seed"]).f1.mean()
    scores_file(name).parent.mkdir(parents=True, exist_ok=True)
    scores.to_csv(scores_file(name), float_format="%.7g")


def table(name: str) -> str:
    scores = pd.read_csv(scores_file(name))
    models = scores.groupby("model", sort=False)
    columns = {"Model": models.model.first(), "Seeds": models.size().map(str)}
    columns["Steps"] = models.steps.max().map(count)
    for key, heading in {"macro_f1": "Macro-F1", "f1": "On 18 classes", "ece": "ECE"}.items():
        if key in scores:
            columns[heading] = models[key].agg(lambda x: f"{x.mean():.3f} ± {x.std():.3f}")
    if len(models) > 1:
        tests = jaxfault.compare(scores).tests.set_index("model")
        leads = tests.apply(lambda t: f"{t.difference:+.3f} ({t.ci_low:+.3f} to {t.ci_high:+.3f})", axis=1)
        columns[f"Lead of {scores.model[0]} (95%)"] = leads
    columns["Last gain"] = models.last_gain.mean().dropna().map("{:+.3f}".format)
    cells = pd.DataFrame(columns).loc[scores.model.unique()].fillna("")
    return Table(name, "", list(cells), cells.to_numpy().tolist(), scores).markdown().strip()


def page() -> str:
    return TABLE.sub(
        lambda found: f"{found[1]}{table(found[2])}\n{found[3]}", PAGE.read_text(encoding="utf-8")
    )


@click.command(help=__doc__)
@click.argument("folders", metavar="[NAME=DIR]...", nargs=-1)
def main(folders: tuple[str, ...]) -> None:
    for name, _, folder in (given.partition("=") for given in folders):
        keep(name, jaxfault.SweepFolder(folder))
    PAGE.write_text(page(), encoding="utf-8")


if __name__ == "__main__":
    main()

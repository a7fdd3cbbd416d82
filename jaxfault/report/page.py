"""The report: one HTML page that needs no other file, with its figures and tables beside it as files."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import jinja2

from jaxfault.files import write_text
from jaxfault.report import class_tables
from jaxfault.report.effects import effects
from jaxfault.report.exhibit import Exhibit, save_exhibits, saved_exhibits
from jaxfault.report.figures import classes
from jaxfault.report.figures.confidence import confidence_figures
from jaxfault.report.figures.learning import learning_curves
from jaxfault.report.figures.ranking import differences, ranking
from jaxfault.report.methods import methods
from jaxfault.report.robustness import robustness, unseen_classes
from jaxfault.report.search import search_parts
from jaxfault.report.subject import Subject
from jaxfault.report.summary import stamp
from jaxfault.report.table import Best, Table, save_tables
from jaxfault.report.verdicts import headline, verdicts
from jaxfault.results.folder import SweepFolder
from jaxfault.results.guessing import guessing_note
from jaxfault.results.study_file import study_text

CALIBRATION = ("nll", "brier", "ece", "mce", "nll_raw", "ece_raw")
COST = ("train_seconds", "predict_seconds", "size_bytes")
DETECTION = ("detection_rate", "false_alarm_rate", "correct_diagnosis_rate", "delay_samples", "missed_events")


@dataclass
class Section:
    title: str
    parts: Sequence[Table | Exhibit]
    folded: Sequence[Table | Exhibit] = field(default_factory=list)  # shown on a click


def write_report(
    folder: SweepFolder | str | Path, *, reference: str | None = None, margin: float | None = None
) -> Path:
    """Write `report.html` in a sweep folder, from its saved predictions, and return its path."""
    folder = SweepFolder(folder)
    subject, files = Subject(folder, reference, margin), folder.path / "report"
    sections = [section for section in _sections(subject) if section.parts]
    parts = [part for section in sections for part in (*section.parts, *section.folded)]
    save_exhibits(files / "figures", [part for part in parts if isinstance(part, Exhibit)], stamp(folder))
    save_tables(files / "tables", [part for part in parts if isinstance(part, Table)], stamp(folder))
    asked, seeds = folder.stored_manifest, sorted(set(subject.scores.table.seed.tolist()))
    if study := "" if asked["protocol"]["evaluation"] else study_text(asked, seeds, "study.toml"):
        write_text(files / "study.toml", study)

    def picture(place: Path, name: str) -> str:
        # As an image, so that nothing inside it can act on the page.
        return (
            "data:image/svg+xml;base64,"
            + base64.b64encode((place / f"{Path(name).name}.svg").read_bytes()).decode()
        )

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxfault.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    templates.tests |= {
        "table": lambda part: isinstance(part, Table),
        "best": lambda cell: isinstance(cell, Best),
    }
    leaks = [finding["message"] for finding in subject.data["findings"] if finding["kind"] == "leak"]
    page = templates.get_template("page.html").render(
        subject=subject,
        name=Path(subject.data["name"]).name or subject.data["name"],
        headline=headline(subject),
        verdicts=verdicts(subject) if len(subject.contenders) > 1 else [],
        caveats=[
            *guessing_note(folder),
            *subject.comparison.notes,
            *leaks,
            *subject.manifest.get("failures", {}).values(),
        ],
        sections=sections,
        figures=files / "figures",
        explanations=_explanations(folder),
        picture=picture,
        methods=methods(subject),
        study=study,
    )
    write_text(folder.path / "report.html", page)
    return folder.path / "report.html"


def _sections(subject: Subject) -> list[Section]:
    comparison, reference = subject.comparison, subject.contest.reference
    paired: list[Table | Exhibit] = []
    if comparison.tests.pairs.any():
        label = "Macro-F1 of the reference minus the model (pp)"
        forest = differences(
            subject,
            comparison.tests.drop(columns="missing_seeds"),
            "differences",
            f"Differences from {reference}",
            label,
        )
        paired = [forest, comparison.paired_table()]
    leader, *others = (classes.confusion(subject, model) for model in subject.models)
    f1 = classes.by_class(
        subject, "f1", "F1 by class", "F1 (%)", "Mean over seeds, with the best model on the left."
    )
    class_ece = classes.by_class(
        subject,
        "ece",
        "Calibration by class",
        "ECE (%)",
        "Of each class's probability against its frequency, after temperature scaling. Lower is better.",
    )
    confusions = class_tables.leading_confusions(subject)
    return [
        Section("Ranking", [ranking(subject), comparison.scores_table()]),
        Section("Paired tests", paired),
        Section("Robustness", robustness(subject)),
        Section("Unseen classes", unseen_classes(subject)),
        Section("Search", *search_parts(subject)),
        Section("Ablations and settings", effects(subject)),
        Section("Learning curves", learning_curves(subject)),
        Section(
            "Classes",
            [leader, *[confusions] * bool(confusions.rows), f1, class_tables.hard_classes(subject)],
            others,
        ),
        _detection(subject),
        Section(
            "Confidence",
            [
                comparison.scores_table(CALIBRATION, "calibration", "Calibration, where lower is better"),
                *confidence_figures(subject),
                *class_tables.hard_windows(subject),
            ],
            [class_ece],
        ),
        Section("Cost", _cost(subject)),
    ]


def _cost(subject: Subject) -> list[Table]:
    if not set(COST) & set(subject.scores.table):
        return []
    table = subject.comparison.scores_table(COST, "cost", "Time and size of one seed")
    note = (
        "Seeds that ran together share their time equally. Prediction is of the whole test set. "
        "Compiling is left out."
    )
    return [replace(table, notes=[note])]


def _detection(subject: Subject) -> Section:
    if "detection_rate" not in subject.classes:  # no class is normal operation
        return Section("Detection", [])
    rate = (
        "Faulty windows with an alarm: any diagnosis but normal, or a detection head above one half. "
        "Read it with the false alarms above."
    )
    delay = (
        "Rows from a fault's onset to its first alarm, over the events that were caught. A dash means "
        "that none was."
    )
    delays = []
    if not subject.by_class("delay_samples").empty:  # some event was caught
        delays = [classes.by_class(subject, "delay_samples", "Delay by fault", "Delay (rows)", delay, 1)]
    return Section(
        "Detection",
        [
            subject.comparison.scores_table(DETECTION, "detection", "Detection"),
            classes.by_class(subject, "detection_rate", "Detection by fault", "Detected (%)", rate),
        ],
        [*delays, class_tables.alarm_counts(subject)],
    )


def _explanations(folder: SweepFolder) -> list[tuple[str, Path, list[dict[str, Any]]]]:
    """What `jaxfault explain` has drawn: a heading, its folder and its figures."""
    places = {model: folder.explanation_folder(model) for model in folder.models}
    found = [(name, place, saved_exhibits(place)) for name, place in places.items()]
    found.append(
        ("Models side by side", folder.explanation_folder(), saved_exhibits(folder.explanation_folder()))
    )
    return [entry for entry in found if entry[2]]

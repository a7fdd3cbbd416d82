"""What `jaxfault check` shows: what was read, how it would be split, and what looks wrong."""

import textwrap
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from jaxfault.data.dataset import Dataset, Finding
from jaxfault.data.split.assign import SIDES
from jaxfault.data.split.plan import plan_for
from jaxfault.data.split.survey import survey
from jaxfault.data.split.window_choice import choose_window
from jaxfault.text import counted, some

MEASURES = ("runs", "rows", "windows")


@dataclass(frozen=True)
class Summary:
    name: str
    runs: int  # as the source has them
    segments: int  # after cutting at gaps
    rows: int
    sensors: list[str]
    sensor_titles: list[str]  # with real names and units, where known
    classes: dict[str, int]  # rows
    period: float | None
    time_unit: str
    window: int
    auto_window: int  # what the model `auto` would choose
    auto_window_reason: str
    split: str
    splits: dict[str, dict[str, dict[str, int]]]  # side, class, then runs, rows and windows
    findings: tuple[Finding, ...]

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"findings": [finding._asdict() for finding in self.findings]}

    def __str__(self) -> str:
        pieces = f" in {self.segments:,} pieces" * (self.segments != self.runs)
        timed = self.period and self.time_unit != "rows"
        period = f", one every {self.period:g} {self.time_unit}" if timed else ""
        cells = [["class", "all rows", *MEASURES * len(SIDES)]]
        for name, rows in self.classes.items():
            numbers = [self.splits[side][name][measure] for side in SIDES for measure in MEASURES]
            cells.append([name, *(f"{number:,}" for number in (rows, *numbers))])
        widths = [max(map(len, column)) + 2 for column in zip(*cells, strict=True)]
        widths[2::3] = [width + 2 for width in widths[2::3]]
        sides = "".join(side.rjust(sum(widths[2 + 3 * i : 5 + 3 * i])) for i, side in enumerate(SIDES))
        lines = [
            f"{self.name}: {counted(self.runs, 'run')}{pieces}, {counted(self.rows, 'row')}{period}",
            textwrap.fill(f"{counted(len(self.sensors), 'sensor')}: {some(self.sensor_titles, 60)}", 110),
            f"The model auto would choose windows of {self.auto_window:,} rows, "
            f"since {self.auto_window_reason}.",
            f"\nSplit by {self.split}, with windows of {counted(self.window, 'row')}",
            " " * sum(widths[:2]) + sides,
            *(row[0].ljust(widths[0]) + "".join(map(str.rjust, row[1:], widths[1:])) for row in cells),
            "\nFindings" if self.findings else "\nNo findings.",
            *(f"  [{kind}] {message}" for kind, message in self.findings),
        ]
        return "\n".join(lines)


def check(dataset: Dataset, window: int = 20, *, split: str = "runs") -> Summary:
    """Audit and split a dataset as a sweep would. What would stop a sweep is the last finding."""
    choice = choose_window(dataset, split)
    plan = plan_for(dataset, split, window)
    found = survey(dataset, plan, window)
    classes = len(dataset.classes)
    runs, rows = np.zeros((2, len(SIDES), classes), int)
    recordings = dataset.recordings()
    for pieces in recordings:
        own = np.zeros(len(SIDES) * classes, int)
        for span in (slice(plan.starts[i], plan.starts[i + 1]) for i in pieces):
            used = (plan.side[span] >= 0) & ~plan.history[span]
            own += np.bincount(
                (plan.side[span] * np.int32(classes) + plan.labels[span])[used], minlength=len(own)
            )
        rows += own.reshape(rows.shape)
        runs += own.reshape(rows.shape) > 0
    return Summary(
        name=dataset.name,
        runs=len(recordings),
        segments=len(dataset.runs),
        rows=len(plan.labels),
        sensors=list(dataset.sensors),
        sensor_titles=[dataset.sensor_title(sensor) for sensor in range(len(dataset.sensors))],
        classes=dict(zip(dataset.classes, dataset.class_rows().tolist(), strict=True)),
        period=dataset.period,
        time_unit=dataset.time_unit,
        window=window,
        auto_window=choice.rows,
        auto_window_reason=choice.reason,
        split=split,
        splits={
            side: {
                name: dict(zip(MEASURES, (int(n[i, j]) for n in (runs, rows, found.counts)), strict=True))
                for j, name in enumerate(dataset.classes)
            }
            for i, side in enumerate(SIDES)
        },
        findings=found.findings + ((Finding("unusable", found.obstacle),) if found.obstacle else ()),
    )

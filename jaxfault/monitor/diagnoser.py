"""`Diagnoser`: raw readings in, an answer for each row out."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jaxfault.data.parse.rows import Rows, texts
from jaxfault.errors import InputError
from jaxfault.monitor.alarms import Alarm
from jaxfault.monitor.bundle import Bundle, PcaSettings, load_bundle
from jaxfault.monitor.detector import Batch, Detector, windows_at
from jaxfault.monitor.feed import BAD_DATA, READY, WARMING_UP, Feed, OtherPeriod
from jaxfault.monitor.follow import Follower
from jaxfault.monitor.hop import Hop
from jaxfault.monitor.pca import Pca
from jaxfault.monitor.readings import MOST_RUNS, Readings, RecordReader, open_readings
from jaxfault.text import some

if TYPE_CHECKING:
    from jaxfault.models import Model

UNKNOWN, UNJUDGED = "unknown", {WARMING_UP: "warming up", BAD_DATA: "bad data"}
BELIEFS = ("confidence", "fault_probability", "entropy", "variance")
TOP_SENSORS, LEAST_SHARE = 3, 0.2  # a sensor is named if it contributes this share of what the first does

Answers = dict[str, np.ndarray]  # the columns of the output, in order
Runs = dict[str, Follower]


class Diagnoser:
    """A bundle, ready to answer. A user's own network is given again, as a `Model` or `my_file.py:MyNet`."""

    def __init__(
        self, bundle: Bundle | str | Path, model: "Model | str | None" = None, **reading: Any
    ) -> None:
        """The `reading` options are those of `load`. By default they are the ones that training used."""
        self.bundle = bundle if isinstance(bundle, Bundle) else load_bundle(bundle)
        self.manifest, self.reading = self.bundle.manifest, reading
        self.detector: Detector
        self._hop = 1
        if isinstance(self.manifest.model, PcaSettings):
            self.detector = Pca(**self.bundle.arrays)
        else:
            from jaxfault.monitor.classifier import load_classifier  # here, so that PCA needs no JAX

            self.detector = load_classifier(self.bundle, self.manifest.model, model)
            self._hop = self.manifest.model.identity.get("hop", 1)
        self._classes = np.array(self.manifest.classes, object)
        self.reset()

    def prepare(self) -> None:
        """Compile now, so that the first full window is answered as fast as the others."""
        intake = self.manifest.intake
        self.detector.judge(np.zeros((1, intake.window, len(intake.sensors))))

    def reset(self) -> None:
        """Forget the rows that were pushed."""
        self._runs: Runs = {}
        self._records: RecordReader | None = None

    def push(self, row: Mapping[Any, Any] | pd.Series) -> dict[str, Any]:
        """Answer the next row: readings by sensor name, with its `time` and `run` if it has them."""
        if not isinstance(row, Mapping | pd.Series):
            raise InputError(
                f"A row cannot be a {type(row).__name__}. Give a dict or Series of readings by name."
            )
        row = row.to_dict() if isinstance(row, pd.Series) else row
        self._records = self._records or RecordReader(row, self.manifest.intake, self.reading)
        ((_, answers),) = self._follow_piece(self._records.read(row), self._records.readings, self._runs)
        return {name: column.tolist()[0] for name, column in answers.items()}

    def diagnose(self, data: Any, **reading: Any) -> pd.DataFrame:
        """Answer every row of a DataFrame, or of anything else that `load` takes. It leaves `push` alone."""
        pieces = [answers for _, answers in self.follow(self.open(data, **reading))]
        return pd.concat(map(pd.DataFrame, pieces), ignore_index=True).infer_objects()

    def open(self, data: Any, **reading: Any) -> Readings:
        given = {name: value for name, value in reading.items() if value is not None}
        return open_readings(data, self.manifest.intake, self.reading | given)

    def follow(self, readings: Readings) -> Iterator[tuple[Rows, Answers]]:
        """Rows of one run with their answers, a bounded number at a time, as soon as they can be read."""
        runs: Runs = {}
        for piece in readings.pieces:
            for rows, answers in self._follow_piece(piece, readings, runs):
                if not readings.has_runs:
                    del answers["run"]
                yield rows, answers
        if not runs:
            raise InputError(
                f"{readings.name} has no reading of the model's sensors: {some(self.manifest.intake.names)}."
            )

    def _follow_piece(self, rows: Rows, readings: Readings, runs: Runs) -> Iterator[tuple[Rows, Answers]]:
        intake, rule, run = self.manifest.intake, self.manifest.alarm, rows.runs[0]
        if run not in runs:
            alarm = Alarm(rule.raise_after, rule.clear_after)
            state = Feed(intake, readings.options, readings.filled), alarm, Hop(self._hop)
            runs[run] = Follower(state, partial(self._answer, readings))
        follower = runs[run] = runs.pop(run)
        if len(runs) > MOST_RUNS:
            del runs[next(iter(runs))]
        if readings.live and (period := intake.period_on(readings.clock.format)):
            return follower.follow(rows, period)
        return iter([(rows, self._answer(readings, follower.state, rows))])

    def _answer(self, readings: Readings, state: tuple, rows: Rows) -> Answers:
        (feed, alarm, hop), intake, rule, size = (
            state,
            self.manifest.intake,
            self.manifest.alarm,
            len(rows.times),
        )
        period = intake.period_on(readings.clock.format)
        try:
            fed = feed.push(rows.times / period if period else None, rows.values, rows.problems)
        except OtherPeriod as error:
            place = readings.name + f", run {rows.runs[0]!r}" * readings.has_runs
            raise intake.other_period(place, error.ratio, readings.clock.format) from None

        ready = fed.status == READY
        due = hop.due("verdicts", ready)
        numbers = {name: np.full(size, np.nan) for name in (*BELIEFS, *self.manifest.statistics)}
        likeliest, (over, novel, doubtful) = np.full(size, -1), np.zeros((3, size), bool)
        for own, windows in self._batches(np.flatnonzero(due), fed.series, fed.ends[due[ready]]):
            verdicts = self.detector.judge(windows)
            likeliest[own], novel[own], doubtful[own] = verdicts.likeliest, verdicts.novel, verdicts.doubtful
            over[own] = rule.exceeded(verdicts.statistics)
            for name, column in (
                *verdicts.beliefs.items(),
                *zip(self.manifest.statistics, verdicts.statistics.T, strict=True),
            ):
                numbers[name][own] = column
        hop.repeat(
            numbers | {"likeliest": likeliest, "over": over, "novel": novel, "doubtful": doubtful}, due, ready
        )

        seems_normal = likeliest == self.manifest.normal
        status = np.where(fed.stuck & seems_normal & ~novel & ~over, BAD_DATA, fed.status)
        on = alarm.follow(over, (status == READY) & ~over, (status == WARMING_UP) | fed.afresh)
        unknown = novel | (seems_normal & over & (on | fed.stuck))
        names = np.where(likeliest < 0, "", self._classes[likeliest])
        diagnosis = np.where(unknown, UNKNOWN, names)
        for code, word in UNJUDGED.items():
            diagnosis[status == code] = word
        sensors, due = texts(size), hop.due("sensors", ready & on)
        for own, windows in self._batches(np.flatnonzero(due), fed.series, fed.ends[due[ready]]):
            sensors[own] = _leading(self.detector.contributions(windows), feed.names)
        hop.repeat({"sensors": sensors}, due, ready & on)
        return {
            "time": rows.stamps,
            "diagnosis": diagnosis,
            **{name: numbers.pop(name) for name in BELIEFS},
            "review": doubtful | unknown | (status == BAD_DATA),
            "alarm": on,
            "top_sensors": sensors,
            "run": rows.runs,
            **({"likeliest": names} if len(self._classes) > 1 else {}),
            **numbers,
            "note": fed.notes,
        }

    def _batches(
        self, rows: np.ndarray, series: np.ndarray, ends: np.ndarray
    ) -> Iterator[tuple[np.ndarray, Batch]]:
        start = 0
        for windows in windows_at(series, ends, self.manifest.intake.window):
            yield rows[start : (start := start + len(windows))], windows


def _leading(contributions: np.ndarray, names: np.ndarray) -> list[str]:
    order = np.argsort(-contributions, axis=1)[:, :TOP_SENSORS]
    sizes = np.take_along_axis(contributions, order, axis=1)
    return [
        "; ".join(own[large])
        for own, large in zip(names[order], sizes >= LEAST_SHARE * sizes[:, :1], strict=True)
    ]

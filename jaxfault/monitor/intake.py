"""What new readings need to know of the training data, in order to be treated as it was."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxfault.data.align.screen import usual_range
from jaxfault.data.dataset import Dataset, Spacing, blocks, streaks
from jaxfault.data.options import ReadOptions, read_options
from jaxfault.data.parse.times import TimeFormat
from jaxfault.data.split.suspects import FROZEN_ROWS
from jaxfault.data.time_units import in_seconds, unit_seconds
from jaxfault.errors import InputError
from jaxfault.tep.variables import SENSORS
from jaxfault.text import bare, counted, folded, listed, sensor_key, some

# Reading options that describe a plant's exports, and not which part of them was trained on.
INHERITED = ["normal_label", "date_order", "timezone", "encoding", "sheet", "period", "fill_limit", "missing"]
INHERITED += ["header_row", "date_format", "good_quality", "merge_labels", "event_duration", "overlaps"]
COLUMN_OPTIONS = ("run_column", "time_column", "label_column", "tag_column", "value_column")
STILL_MARGIN = 4  # times its longest standstill in normal operation, after which a sensor is stuck


@dataclass(frozen=True)
class Sensor:
    name: str
    mean: float
    scale: float
    fill_limit: int  # rows for which a reading is held
    still_limit: int | None  # rows without a change after which it is stuck; None if it often stands still
    is_switch: bool  # it reads 0 or 1, so words such as "Off" are readings
    low: float | None = None  # of its usual readings, by which error codes are told
    high: float | None = None

    @property
    def usual_range(self) -> tuple[float, float]:
        if self.low is None or self.high is None:  # format 1 stored no range
            return self.mean - 4 * self.scale, self.mean + 4 * self.scale
        return self.low, self.high


@dataclass(frozen=True)
class Intake:
    sensors: tuple[Sensor, ...]  # without those that were muted, which new data need not have
    window: int
    period: float | None
    time_unit: str
    spacing: Spacing
    reading: dict[str, Any]  # the options with which the training data was read

    @property
    def names(self) -> list[str]:
        return [sensor.name for sensor in self.sensors]

    @property
    def row_seconds(self) -> float | None:
        """The time from one row to the next, if the data had a clock in real units."""
        return in_seconds(self.period, self.time_unit)

    def period_on(self, time: TimeFormat) -> float | None:
        """The period in the unit of new data's times. None if they cannot be compared with it."""
        if (unit := self._unit_of(time)) == "rows":
            return None
        if self.row_seconds and (seconds := unit_seconds(unit)):
            return self.row_seconds / seconds
        return self.period if unit == self.time_unit else 1.0 if unit == "samples" else None

    def _unit_of(self, time: TimeFormat) -> str:
        """Plain numbers are taken to count as in training, and on the Tennessee Eastman plant in hours."""
        if time.unit != "time units" or self.time_unit == "rows":
            return time.unit
        return "h" if self.time_unit == "s" and folded(self.sensors[0].name) in SENSORS else self.time_unit

    def other_period(self, place: str, ratio: float, time: TimeFormat) -> InputError:
        """The error for data whose period is `ratio` times that of training."""
        period, unit = self.period_on(time) or 1, self._unit_of(time)
        flag = f"--period {period:g}{'s' * time.dated}"
        advice = (
            f"Give {flag} to take the last reading of each step" if ratio < 1 else "Export it at that period"
        )
        return InputError(
            f"{place} has a row every {ratio * period:.4g} {unit}, but the model's sampling period is "
            f"{period:g} {unit}. {advice}, or train on data like this."
        )

    def places_in(self, columns: Sequence[str], source: str) -> list[int]:
        """Where each sensor stands among some columns, which match by name."""
        places: dict[str, list[int]] = {}
        for i, column in enumerate(columns):
            places.setdefault(sensor_key(column), []).append(i)
        if missing := [name for name in self.names if sensor_key(name) not in places]:
            raise InputError(
                f"{source} lacks {counted(len(missing), 'sensor')} that the model needs: "
                f"{some(missing, 20)}. It has {some(filter(None, columns))}. "
                "Add or rename what is missing, or train again with --ignore."
            )
        if twice := [name for name in self.names if len(places[sensor_key(name)]) > 1]:
            raise InputError(f"{source} has more than one column named {twice[0]!r}. Rename the others.")
        return [places[sensor_key(name)][0] for name in self.names]

    def options(self, given: Mapping[str, Any], columns: Collection[str] = ()) -> ReadOptions:
        """The options given, and else those of training, as far as the `bare` columns allow."""
        own = {
            name: value
            for name, value in self.reading.items()
            if name in INHERITED or (name in COLUMN_OPTIONS and bare(value) in columns)
        }
        own["ignore"] = [name for name in listed(self.reading.get("ignore", ())) if bare(name) in columns]
        own["usual_decimal"] = self.reading.get("decimal")
        for name, value in given.items():
            if value is not None and not (isinstance(value, tuple) and not value):  # click's unused --ignore
                own[name] = value
        return read_options(**own)


def make_intake(
    dataset: Dataset,
    window: int,
    mean: Float[np.ndarray, " sensor"],
    scale: Float[np.ndarray, " sensor"],
    training: Iterable[tuple[Float[np.ndarray, "row sensor"], bool]],
    reading: Mapping[str, Any],
) -> Intake:
    """`training` has unbroken stretches of training rows, each with whether it is normal operation."""
    stillest, is_switch, normal_rows = np.zeros(len(mean), int), np.ones(len(mean), bool), 0
    samples = []
    for values, is_normal in training:
        samples.append(values[:: len(values) // 1000 + 1])
        for block in blocks(values, 1 << 20):
            is_switch &= ((block == 0) | (block == 1)).all(axis=0)
            if is_normal:
                stillest = np.maximum(stillest, streaks(block[1:] == block[:-1]).max(axis=0, initial=0))
                normal_rows = max(normal_rows, len(block))
    # Only a stretch longer than the standstill can show that it ends.
    lively = (stillest < FROZEN_ROWS) & (2 * stillest < normal_rows) & ~is_switch
    sample = np.concatenate(samples)
    limits = dataset.fill_limits or [reading.get("fill_limit", ReadOptions.fill_limit)] * len(mean)
    sensors = tuple(
        Sensor(
            name,
            float(mean[i]),
            float(scale[i]),
            int(limits[i]),
            max(FROZEN_ROWS, STILL_MARGIN * int(stillest[i] + 1), 2 * int(limits[i])) if lively[i] else None,
            bool(is_switch[i]),
            *usual_range(sample[:, i]),
        )
        for i, name in enumerate(dataset.sensors)
        if np.isfinite(scale[i])
    )
    kept = (*INHERITED, *COLUMN_OPTIONS, "decimal", "ignore")
    options = {name: value for name, value in reading.items() if name in kept}
    return Intake(sensors, window, dataset.period, dataset.time_unit, dataset.spacing, options)

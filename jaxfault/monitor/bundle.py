"""The bundle: a folder of `bundle.json` and `arrays.npz`. This is the only module that knows its files."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from jaxfault import __version__
from jaxfault.errors import InputError
from jaxfault.files import Destination
from jaxfault.monitor.alarms import AlarmRule, Budget
from jaxfault.monitor.intake import Intake
from jaxfault.results.files import read_arrays, read_json, write_arrays, write_json
from jaxfault.text import counted

FORMAT = 2
MANIFEST, ARRAYS = "bundle.json", "arrays.npz"


class NetworkSettings(msgspec.Struct, frozen=True, tag="network", tag_field="kind"):
    name: str
    identity: dict[str, Any]
    seeds: list[int]
    temperature: float
    review_below: float  # the confidence under which an answer goes to a person
    muted: list[int]  # the places of the network's inputs that always read 0

    def __str__(self) -> str:
        seeds = f"seed {self.seeds[0]}" if len(self.seeds) == 1 else f"an ensemble of {len(self.seeds)} seeds"
        return f"{self.name}, {seeds}; review under a confidence of {self.review_below:.3f}"


class PcaSettings(msgspec.Struct, frozen=True, tag="pca", tag_field="kind"):
    components: int
    lags: int

    def __str__(self) -> str:
        kind = f"dynamic PCA with {counted(self.lags, 'lag')} and" if self.lags else "PCA with"
        return f"{kind} {counted(self.components, 'component')}"


class Manifest(msgspec.Struct, frozen=True):
    model: NetworkSettings | PcaSettings
    classes: tuple[str, ...]
    normal: int | None
    statistics: tuple[str, ...]
    alarm: AlarmRule
    budget: Budget | None  # None where the limits were not fitted to one
    notes: list[str]
    intake: Intake


@dataclass(frozen=True, eq=False)
class Bundle:
    path: Path
    manifest: Manifest
    arrays: dict[str, np.ndarray]

    def __str__(self) -> str:
        own, rule, intake = self.manifest, self.manifest.alarm, self.manifest.intake
        reads = f"Reads {counted(len(intake.sensors), 'sensor')}"
        if intake.period and intake.time_unit != "rows":
            reads += f", a row every {intake.period:g} {intake.time_unit}"
        if intake.window > 1:
            reads += f", in windows of {intake.window:,} rows"
        lines = [f"{self.path}: {own.model}", reads]
        if rule.limits:
            limits = " or ".join(
                f"{name} > {limit:.6g}" for name, limit in zip(own.statistics, rule.limits, strict=True)
            )
            lines.append(
                f"Alarm after {counted(rule.raise_after, 'row')} with {limits}; "
                f"clears after {counted(rule.clear_after, 'row')} without"
            )
        if own.budget:
            lines.append(
                f"False alarms: {own.budget}, fitted on {own.budget.held_out_rows:,} held-out normal rows"
            )
        return "\n".join(lines + own.notes)


def bundle_destination(out: str | Path, replace: bool) -> Destination:
    """Only an earlier bundle is ever replaced."""

    def is_bundle(path: Path) -> bool:
        return {file.name for file in path.iterdir()} == {MANIFEST, ARRAYS}

    return Destination(Path(out).expanduser(), folder=True, replace=replace, is_earlier_result=is_bundle)


def save_bundle(destination: Destination, manifest: Manifest, arrays: dict[str, Any]) -> Bundle:
    with destination.drafted() as draft:
        write_arrays(draft / ARRAYS, arrays)
        head = {"format": FORMAT, "jaxfault": __version__, "arrays_sha256": _checksum(draft / ARRAYS)}
        write_json(draft / MANIFEST, head | msgspec.to_builtins(manifest))
    return Bundle(destination.path, manifest, arrays)


def load_bundle(path: str | Path) -> Bundle:
    path = Path(path).expanduser()
    found = read_json(path / MANIFEST) if (path / MANIFEST).is_file() else None
    if not isinstance(found, dict) or not isinstance(found.get("format"), int):
        raise InputError(
            f"{path} is not a bundle: it has no {MANIFEST} of jaxfault's. "
            "Make one with `jaxfault export` or `jaxfault monitor`."
        )
    if found["format"] > FORMAT:
        raise InputError(f"{path} has format {found['format']}, newer than {FORMAT}. Upgrade jaxfault.")
    try:
        manifest = msgspec.convert(found, Manifest)
    except msgspec.ValidationError as error:
        raise InputError(f"{path / MANIFEST} is damaged ({error}). Copy the bundle again.") from None
    if not (path / ARRAYS).is_file() or _checksum(path / ARRAYS) != found.get("arrays_sha256"):
        raise InputError(f"{path / ARRAYS} is missing, damaged or another bundle's. Copy the bundle again.")
    return Bundle(path, manifest, read_arrays(path / ARRAYS, "Export it again."))


def _checksum(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()

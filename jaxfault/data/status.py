"""Status that stands beside or in place of readings: quality codes, and words such as "Off"."""

from collections.abc import Collection, Sequence

import numpy as np
from jaxtyping import Float, Int

from jaxfault.data.columns import Columns
from jaxfault.data.labels import Coded, coded, joined
from jaxfault.data.names import counted, folded, some
from jaxfault.data.runs import Finding

OPC_QUALITY_BITS = 0xC0  # in OPC DA, both set is good and neither is bad
OPC_UA_BAD = 1 << 31  # in OPC UA, 0 is good


def drop_bad_quality(parts: Sequence[Columns], values: Float[np.ndarray, "row 1"]) -> list[Finding]:
    """Make the readings missing that a long table's quality column calls bad."""
    if not any("quality" in part.keys for part in parts):
        return []
    quality = joined(
        [
            coded(part.keys["quality"]) if "quality" in part.keys else Coded([""], np.zeros_like(part.lines))
            for part in parts
        ]
    )
    bad, findings = bad_qualities(quality.texts)
    if bad:
        rows = np.isin(quality.texts, list(bad))[quality.rows]
        values[rows] = np.nan
        message = f"Took {counted(rows.sum(), 'reading')} of bad quality as missing: {some(sorted(bad))}."
        findings.append(Finding("assumed", message))
    return findings


def bad_qualities(texts: Collection[str]) -> tuple[set[str], list[Finding]]:
    """Which of a quality column's words and codes mean bad."""
    codes = {text: int(text) for text in texts if text.removeprefix("-").isdecimal()}
    bad = {text for text in texts if folded(text).startswith("bad")}
    findings = []
    if any(code >= OPC_UA_BAD for code in codes.values()):
        bad |= {text for text, code in codes.items() if code >= OPC_UA_BAD}
    elif any(code > 0 and code & OPC_QUALITY_BITS == OPC_QUALITY_BITS for code in codes.values()):
        bad |= {text for text, code in codes.items() if not code & OPC_QUALITY_BITS}
    elif codes:
        message = f"Took the quality codes {some(codes)} as good. If one is not, write 'Bad' in its place."
        findings.append(Finding("assumed", message))
    return bad, findings


def worded_as_numbers(readings: np.ndarray, is_switch: np.ndarray | np.bool) -> np.ndarray:
    """On and off, so far infinite, are 1 and 0 for a switch, but missing for a measurement."""
    return np.where(np.isinf(readings), np.where(is_switch, readings > 0, np.nan), readings)


def settle_switches(
    parts: Sequence[Columns],
    sensors: Sequence[str],
    values: Float[np.ndarray, "row sensor"],
    tags: Int[np.ndarray, " row"] | None,
) -> list[Finding]:
    """A sensor is a switch if it has no number but 0 and 1."""
    worded = {folded(name) for part in parts for name in part.worded}
    series: list[tuple[int, slice | np.ndarray, int]] = []
    if tags is None:
        series = [(i, slice(None), i) for i, name in enumerate(sensors) if folded(name) in worded]
    elif worded:
        series = [
            (i, np.flatnonzero(tags == i), 0) for i in np.unique(tags[np.isinf(values[:, 0])]) if i >= 0
        ]
    lost = {}
    for sensor, rows, column in series:
        readings = values[rows, column]
        words = np.isinf(readings)
        is_switch = np.isin(readings[np.isfinite(readings)], (0, 1)).all()
        values[rows, column] = worded_as_numbers(readings, is_switch)
        if words.any() and not is_switch:
            lost[sensors[sensor]] = int(words.sum())
    if not lost:
        return []
    names = some(f"{name} ({count:,})" for name, count in lost.items())
    cells = counted(sum(lost.values()), "cell")
    return [Finding("text", f"Took {cells} such as 'Off' among measurements as missing: {names}.")]

"""What only a sensor's other readings can tell: whether "Off" is a reading, and whether -9999 is."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from jaxfault.data.dataset import Finding
from jaxfault.data.options import ReadOptions
from jaxfault.data.parse.numbers import HUGE, OUTAGE
from jaxfault.text import some

ERROR_CODES = [-999, -999.25, -999.9, -9999, -99999, -999999, 9999, 99999, 999999]
ERROR_CODES += [-32768, -32767, 32767, 65535, -(2**31), 2**31 - 1]
USUAL = 0.001  # the share of a sensor's readings on either side of its usual range
EXTREME = 10  # times that range beyond it, from which a reading is pointed out
SAMPLE_ROWS = 20_000


def codes_outside(low: float, high: float, options: ReadOptions) -> list[float]:
    """The numbers that stand for no reading, for a sensor of this usual range. A user's own always do."""
    if options.missing is not None:
        return options.missing_codes
    reach, known = (high - low) / 2, ERROR_CODES * (options.rules > 1)
    return [code for code in known if not low - reach <= code <= high + reach or code < 0 <= low]


def is_code(readings: np.ndarray, codes: ArrayLike) -> np.ndarray:
    """Also as a 32-bit float has rounded it."""
    return np.isin(readings, np.append(codes, np.array(codes, np.float32)))


def screen(
    readings: Float[np.ndarray, " row"], is_switch: bool, codes: Sequence[float]
) -> Bool[np.ndarray, " row"]:
    """In place, make on and off 1 and 0 for a switch and missing otherwise, and mark the error codes."""
    words, coded = np.isinf(readings), is_code(readings, codes)
    readings[words] = readings[words] > 0 if is_switch else np.nan
    readings[coded] = OUTAGE
    return coded


def usual_range(readings: Float[np.ndarray, " row"], share: float = USUAL) -> tuple[float, float]:
    """NaN if there is no reading."""
    readings = readings[np.abs(readings) < HUGE]
    low, high = np.quantile(readings, [share, 1 - share], method="nearest") if len(readings) else [np.nan] * 2
    return float(low), float(high)


def screen_for_training(
    values: Float[np.ndarray, "row sensor"],
    lowest: np.ndarray,
    highest: np.ndarray,
    sensors: Sequence[str],
    options: ReadOptions,
) -> list[Finding]:
    """Screen each sensor by its own readings. `lowest` and `highest` are its extremes, NaN aside."""
    known = np.array(options.missing_codes if options.missing is not None else ERROR_CODES, float)
    worded, coded, extreme = [], [], []
    sample = values[:: len(values) // SAMPLE_ROWS + 1]
    for i, name in enumerate(sensors):
        least, most = lowest[i], highest[i]
        if most >= HUGE or np.isinf(least) or ((least - 1 <= known) & (known <= most + 1)).any():
            readings = values[:, i].copy()
            plain = readings[(np.abs(readings) < HUGE) & ~is_code(readings, known)]
            words, is_switch = int(np.isinf(readings).sum()), bool(np.isin(plain, (0, 1)).all())
            worded += [f"{name} ({words:,})"] * (words > 0 and not is_switch)
            codes = codes_outside(*usual_range(plain), options) if len(plain) < len(readings) else []
            found = screen(readings, is_switch, codes)
            numbers = some(f"{code:.10g}" for code in np.unique(values[found, i]))
            coded += [f"{numbers} in {name} ({found.sum():,})"] * bool(numbers)
            if words or found.any():
                values[:, i] = readings
            least, most = usual_range(readings, 0)
        low, high = usual_range(sample[:, i], 0.01)
        reach, usual = EXTREME * (high - low), f"in {name}, which mostly reads {low:.4g} to {high:.4g}"
        extreme += [
            f"{x:.6g} {usual}" for x in (least, most) if reach > 0 and not low - reach <= x <= high + reach
        ]
    messages = (
        ("text", worded, "Took cells such as 'Off' among measurements as missing: {}."),
        ("error-code", coded, "Took error codes as missing: {}. --missing changes the list."),
        ("extreme", extreme, "Kept extreme readings: {}. If one is an error code, name it with --missing."),
    )
    return [Finding(kind, message.format(some(found))) for kind, found, message in messages if found]

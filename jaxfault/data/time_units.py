"""Units of time, as column headings name them."""

HOUR, DAY = 3600, 86400
SECONDS = {"us": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "sec": 1, "second": 1, "min": 60, "minute": 60}
SECONDS |= {"h": HOUR, "hr": HOUR, "hour": HOUR, "d": DAY, "day": DAY}


def unit_seconds(unit: str) -> float | None:
    return SECONDS.get(unit) or SECONDS.get(unit.removesuffix("s"))


def in_seconds(period: float | None, unit: str) -> float | None:
    """None if there is no clock, or its unit is not one of real time."""
    seconds = unit_seconds(unit)
    return period * seconds if period and seconds else None

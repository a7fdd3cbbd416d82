"""What each column of a sheet is for: the run, the time, the label, or a sensor."""

import re
from collections import Counter

import pyarrow as pa

from jaxfault.data.header import DATE
from jaxfault.data.names import ROLE_NAMES, bare, check_size, folded, listed, some
from jaxfault.data.options import ReadOptions
from jaxfault.data.sheet import Batch, Sheet
from jaxfault.errors import InputError

MAX_SENSORS = 10_000
UNNAMED = re.compile(r"(unnamed: \d+(\.\d+)?|__index_level_\d__)?")
TIME_OF_DAY = re.compile(r"\d+:[\d:.,]+( ?[AP]M)?")
DAY_IN_DIGITS = re.compile(r"(19|20)\d\d[01]\d[0-3]\d")


def find_roles(sheet: Sheet, first: Batch, options: ReadOptions) -> dict[str, int]:
    """The columns that are not sensors: by option, else by name, else, for the time, by their cells."""
    ignored = listed(options.ignore)
    names = {i: name for i, name in enumerate(sheet.columns) if folded(name) not in ignored}
    keys = {i: bare(name) for i, name in names.items()}
    examples = {i: _first_text(first.columns[i]) for i in names}
    roles: dict[str, int] = {}

    def named(*wanted: str) -> list[int]:
        return [i for key in wanted for i in names if keys[i] == key]

    def take(role: str, candidates: list[int]) -> None:
        if free := [i for i in candidates if i not in roles.values()]:
            roles.setdefault(role, free[0])

    given = {role: wanted for role in ROLE_NAMES if (wanted := getattr(options, f"{role}_column"))}
    for role, wanted in given.items():
        take(role, [i for i in names if folded(names[i]) == folded(wanted)] or named(bare(wanted)))
        if role not in roles and role != "label":  # a folder's normal files may lack the label
            raise missing_column(sheet, role, wanted)
    take("run", named(*ROLE_NAMES["run"]))
    take("label", [] if "label" in given else named(*ROLE_NAMES["label"]))

    # Two sensors may well be called "signal" and "value", but a tag's name is no measurement.
    tags = [i for i in named(*ROLE_NAMES["tag"]) if not re.fullmatch(r"-?\d*[.,]\d+", examples[i])]
    values = named(*ROLE_NAMES["value"])
    if ("tag" in roles or tags) and ("value" in roles or values):
        take("tag", tags)
        take("value", values)
        take("quality", named("quality", "status"))
    if ("tag" in roles) != ("value" in roles):
        raise InputError(f"{sheet.name}: a long table needs both --tag-column and --value-column.")

    dates = [i for i in names if pa.types.is_temporal(first.columns[i].type) or _is_date(examples[i])]
    with_unit = [f"time{unit}" for unit in ("ms", "s", "sec", "min", "h", "hours")]
    take("time", named(*ROLE_NAMES["time"], *with_unit) + dates + named("sample"))
    hours = [i for i in dates if TIME_OF_DAY.fullmatch(examples[i])]
    days = [i for i in dates if ":" not in examples[i].removesuffix(" 00:00:00")]
    days += [i for i in names if re.search("dat|day", keys[i]) and DAY_IN_DIGITS.fullmatch(examples[i])]
    if roles.get("time") in hours:
        take("date", days)
    elif roles.get("time") in days and hours and ":" not in examples[roles["time"]]:
        roles["date"], roles["time"] = roles["time"], hours[0]
    for role, i in roles.items():
        if pa.types.is_nested(first.columns[i].type):
            raise InputError(
                f"{sheet.name}: the {role} column {sheet.columns[i]!r} holds lists or records. "
                "Give each row one plain value, or --ignore the column."
            )
    return roles


def other_clocks(first: Batch, roles: dict[str, int], sensors: list[int]) -> dict[int, int]:
    """Columns that are written as the time or the date column is, each with that column."""

    def form(column: int) -> tuple[bool, bool] | None:
        text = _first_text(first.columns[column])
        return (":" in text, bool(TIME_OF_DAY.fullmatch(text))) if _is_date(text) else None

    clocks = {own: roles[role] for role in ("time", "date") if role in roles and (own := form(roles[role]))}
    return {i: clocks[own] for i in sensors if (own := form(i)) in clocks}


def missing_column(sheet: Sheet, role: str, wanted: str) -> InputError:
    return InputError(
        f"{sheet.name} has no column {wanted!r}. Set --{role}-column to one of: {some(sheet.columns, 60)}."
    )


def _first_text(cells: pa.Array) -> str:
    present = cells.drop_null()
    return str(present[0].as_py()).strip() if len(present) else ""


def _is_date(text: str) -> bool:
    """Unless it is a number such as 1.234.567."""
    return bool(DATE.match(text)) and not re.fullmatch(r"\d{1,3}([. ]\d{3})+(,\d+)?", text)


def sensor_columns(sheet: Sheet, first: Batch, roles: dict[str, int], options: ReadOptions) -> list[int]:
    ignored = listed(options.ignore)
    rest = [
        i for i, name in enumerate(sheet.columns) if i not in roles.values() and folded(name) not in ignored
    ]
    if "value" in roles:
        if rest:
            sheet.notes.append(
                f"Left out the other columns of a long table: {some(sheet.columns[i] for i in rest)}"
            )
        return [roles["value"]]
    used = [i for i, cells in enumerate(first.columns) if cells.null_count < len(cells) or sheet.columns[i]]
    sensors = []
    for i in rest:
        name = folded(sheet.columns[i])
        saved_index = name in ("index", "level_0") or (UNNAMED.fullmatch(name) and (name or [i] == used[:1]))
        if saved_index and name not in listed(options.keep):
            sheet.notes.append("Left out a saved index column")
        else:
            sensors.append(i)
    check_size(
        sheet.name, len(sensors), MAX_SENSORS, "sensors", "Is it one row a sample, one column a sensor?"
    )
    twice = [name for name, count in Counter(map(folded, sheet.columns)).items() if name and count > 1]
    if twice := [name for name in twice if name not in ignored]:
        raise InputError(
            f"{sheet.name} has more than one column named {twice[0]!r}. Rename or --ignore them."
        )
    return sensors

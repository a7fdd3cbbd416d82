"""Names as people type them: compared without regard to case or stray spaces, shown as written."""

import re
import unicodedata
from collections.abc import Iterable
from typing import SupportsInt

from jaxfault.errors import InputError, unknown_name

# What a column is called when no option names it, best first, as `bare` spells it.
ROLE_NAMES = {
    "run": ("run", "runid"),
    "time": ("time", "timestamp", "datetime", "date"),
    "label": ("label", "labels", "class", "fault", "anomaly"),
    "tag": ("tag", "tagname", "sensor", "signal", "variable", "channel", "name"),
    "value": ("value", "reading"),
}
UNIT = re.compile(r"\s*[(\[](.*)[)\]]$")
INVISIBLE = dict.fromkeys(map(ord, "\0\u200b\ufeff"))


def tidy(text: str) -> str:
    """Without stray spaces, or the invisible padding that exports leave."""
    return " ".join(text.translate(INVISIBLE).split())


def folded(text: str) -> str:
    """What two spellings of one name have in common."""
    return tidy(unicodedata.normalize("NFKC", text)).casefold()


def bare(name: str) -> str:
    """A column's name without its unit or punctuation: "Time_Stamp (UTC)" gives "timestamp"."""
    return re.sub(r"[\W_]", "", UNIT.sub("", folded(name)))


def sensor_key(name: str) -> str:
    """What a sensor is matched by. Bearing sets put each file's number before it, as in X097_DE_time."""
    return re.sub(r"^x\d{3,4}_(?=\D)", "", folded(name))


def code(text: str) -> str:
    """A label or run name. Whole numbers lose the ".0" that software adds; "007" and "1.10" stay."""
    text = tidy(text)
    if re.fullmatch(r"-?\d\.\d+[eE]\+[01]\d", text) and float(text).is_integer():
        return str(int(float(text)))
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text)


def class_key(text: str) -> str:
    return folded(code(text)).removesuffix(".")


def natural_order(name: str) -> list[tuple[float, str]]:
    """A sort key that puts "run 2" before "run 10"."""
    parts = re.split(r"(\d+)", name.casefold())
    return [(float(part) if i % 2 else 0, part) for i, part in enumerate(parts)]


def listed(entries: Iterable[str]) -> set[str]:
    """The folded names in a repeatable option. An entry is a name, or names with commas between them."""
    return {folded(name) for entry in entries for name in (entry, *entry.split(","))} - {""}


def check_listed(entries: Iterable[str], known: Iterable[str]) -> None:
    """Refuse a mistyped name, which would otherwise leave a column in without a word."""
    names = {folded(name): name for name in known}
    for entry in entries:
        for name in entry.split(","):
            if folded(name) and folded(name) not in names and folded(entry) not in names:
                raise unknown_name("column", name, list(names.values()))


def number_range(text: str) -> range:
    """The numbers that "7" or "0-20" stands for; none for any other text."""
    found = re.fullmatch(r"\s*(\d+)\s*(?:-\s*(\d+)\s*)?", text)
    return range(int(found[1]), int(found[2] or found[1]) + 1) if found else range(0)


def some(items: Iterable[object], most: int = 8) -> str:
    """The first few items for a message, and how many more there are."""
    words = [str(item) for item in items]
    return ", ".join(words[:most]) + (f" and {len(words) - most:,} more" if len(words) > most else "")


def counted(number: SupportsInt, noun: str) -> str:
    return f"{int(number):,} {noun}{'' if number == 1 else 's'}"


def check_size(place: str, found: int, limit: int, things: str, advice: str) -> None:
    if found > limit:
        raise InputError(f"{place} has {found:,} {things}; the limit is {limit:,}. {advice}")

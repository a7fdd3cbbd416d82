"""The forms of stored files: strict JSON, CSV that is safe in a spreadsheet, and NumPy arrays."""

import json
import re
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import msgspec
import numpy as np
import pandas as pd

from jaxfault.errors import InputError
from jaxfault.files import drafted, unless_in_use, write_text

# What a spreadsheet would run as a formula. A plain signed number is harmless.
FORMULA = re.compile(r"'*(?![+-][\d.]+$)[=+\-@\t\r]")


def write_json(path: Path, value: Any) -> None:
    """Strict JSON, in which NaN is null."""
    write_text(path, msgspec.json.format(msgspec.json.encode(value), indent=1).decode() + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}). Restore it, or use another folder.") from None


def csv_text(table: pd.DataFrame) -> str:
    """CSV in which text that looks like a formula stays text, behind an apostrophe."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell

    text_columns = table.select_dtypes(exclude=["number", "bool"])
    safe = table.assign(**{name: column.map(inert) for name, column in text_columns.items()})
    return safe.rename(columns=inert).to_csv(index=False, lineterminator="\n")


def revived(cell: str) -> str:
    """Text as it was before `csv_text`."""
    return cell.removeprefix("'") if FORMULA.match(cell) else cell


def write_csv(path: Path, table: pd.DataFrame) -> None:
    with unless_in_use():
        write_text(path, csv_text(table))


def append_rows(path: Path, rows: np.ndarray, total: int) -> None:
    """Add to a .npy file that will hold `total` rows, so that they never have to be in memory together."""
    with path.open("ab") as file:
        if file.tell() == 0:
            header = np.lib.format.header_data_from_array_1_0(rows) | {"shape": (total, *rows.shape[1:])}
            np.lib.format.write_array_header_1_0(file, header)
        file.write(rows.tobytes())


def read_array(path: Path) -> np.ndarray:
    try:
        return np.load(path, mmap_mode="r")
    except (ValueError, EOFError) as error:
        raise InputError(
            f"{path} is damaged ({error}). Delete its folder, and the sweep makes it again."
        ) from None


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with drafted(path) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def read_arrays(path: Path, advice: str) -> dict[str, np.ndarray]:
    """All of a .npz file. `advice` says what to do if it is damaged."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            return dict(arrays)
    except FileNotFoundError:
        raise InputError(f"{path} is missing. {advice}") from None
    except (ValueError, EOFError, BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged, or holds more than plain arrays ({error}). {advice}") from None

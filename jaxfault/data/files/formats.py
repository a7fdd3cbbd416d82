"""Any file or DataFrame as a `Sheet`. A file's first bytes say what it is."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from jaxfault.data.files.delimited import open_file
from jaxfault.data.files.layout import Header
from jaxfault.data.files.sheet import Batch, Sheet
from jaxfault.data.files.workbooks import cell_text, open_workbook
from jaxfault.data.options import ReadOptions
from jaxfault.errors import InputError
from jaxfault.text import some, tidy

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".lvm", *WORKBOOKS, ".parquet", ".pq", ".mat")
COMPRESSED: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
OTHER_FORMATS = {
    b"MATLAB 7.3": "a MATLAB 7.3 file, which is HDF5. Save it with save(..., '-v7')",
    b"\x89HDF": "an HDF5 file",
    b"TDSm": "a TDMS file of National Instruments",
    b"CDF\x01": "a NetCDF file",
    b"MDF  ": "an ASAM MDF file",
    b"SQLite format": "an SQLite database",
    b"\x93NUMPY": "a NumPy array, which jaxfault.from_arrays takes",
    b"ARROW1": "an Arrow or Feather file",
    b"\x80\x04\x95": "a Python pickle",
    b"\x80\x05\x95": "a Python pickle",
    b"RIFF": "a WAV or other RIFF file",
    b"%PDF": "a PDF document",
    b"\x89PNG": "a PNG image",
    b"\xff\xd8\xff": "a JPEG image",
    b"7z\xbc\xaf": "a 7-Zip archive",
    b"Rar!": "a RAR archive",
    b"\x28\xb5\x2f\xfd": "compressed by Zstandard",
    b"PK\x03\x04": "a zip archive",
}
BATCH_ROWS = 1 << 16


class File(NamedTuple):
    """A file on the disk or in an archive."""

    name: str
    relative: PurePath  # within its folder or archive, without the suffix of a compression
    open: Callable[[], Any]
    size: int

    @classmethod
    def at(cls, path: Path, folder: Path | None = None) -> "File":
        if not path.is_file():
            raise InputError(f"{path}: there is no such file. Check the path.")
        relative = PurePath(re.sub(r"(?i)\.(gz|bz2|xz)$", "", str(path.relative_to(folder or path.parent))))
        return cls(str(path), relative, lambda: path.open("rb"), path.stat().st_size)


def open_sheet(source: File | Path | pd.DataFrame, options: ReadOptions) -> Sheet:
    if isinstance(source, pd.DataFrame):
        return _frame("The DataFrame", source)
    file = File.at(source) if isinstance(source, Path) else source

    @contextmanager
    def unpacked() -> Iterator[BinaryIO]:
        try:
            with file.open() as stream:
                start = stream.peek(6)
                unpack = next((own for magic, own in COMPRESSED.items() if start.startswith(magic)), None)
                yield unpack(stream) if unpack else stream
        except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, zipfile.BadZipFile) as error:
            raise InputError(f"{file.name} is cut off or damaged ({error}). Copy it again.") from None

    with unpacked() as stream:
        start, suffix = stream.read(4096), file.relative.suffix.lower()
        stream.seek(0)
        if start.startswith(b"\xd0\xcf\x11\xe0") or (suffix in WORKBOOKS and start.startswith(b"PK")):
            return open_workbook(file.name, stream, options)
        if start.startswith(b"MATLAB 5"):
            return _matlab(file.name, stream)
    if start.startswith(b"PAR1"):
        return _parquet(file.name, unpacked)
    kind = next((name for magic, name in OTHER_FORMATS.items() if start.startswith(magic)), None)
    is_text = options.encoding or start.startswith((b"\xff\xfe", b"\xfe\xff"))
    if kind or (not is_text and 20 * len(re.findall(rb"[\x00-\x08\x0e-\x19]", start)) > len(start) + 100):
        unknown = f"a binary {suffix or 'data'} file, unless it is UTF-16 text and needs --encoding"
        raise InputError(f"{file.name} is {kind or unknown}. Export it as CSV, Excel, Parquet or MATLAB.")
    return open_file(file.name, unpacked, file.size, options)


def _parquet(name: str, unpacked: Callable[[], Any]) -> Sheet:
    from pyarrow.parquet import ParquetFile

    @contextmanager
    def opened() -> Iterator[ParquetFile]:
        try:
            with unpacked() as stream:
                yield ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False)  # never a whole row group
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{name} is cut off or is not Parquet: {error} Copy it again.") from None

    def batches(row: int = 1) -> Iterator[Batch]:
        with opened() as file:
            for batch in file.iter_batches(BATCH_ROWS, use_threads=False):
                yield Batch(np.arange(row, row := row + len(batch)), list(map(_plain, batch.columns)))

    with opened() as file:
        header = Header([tidy(column) for column in file.schema_arrow.names])
        return Sheet(name, header, batches, rough_rows=file.metadata.num_rows)


def _matlab(name: str, stream: BinaryIO) -> Sheet:
    """The longest vectors, and the columns of matrices as long, wherever they stand among its structures."""
    from scipy.io import loadmat

    def vectors(path: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
        if isinstance(value, dict):
            named = isinstance(value.get("Name"), str) and "Data" in value
            for key, inner in ({value["Name"]: value["Data"]} if named else value).items():
                yield from vectors(f"{path}.{key}".lstrip("."), inner)
        elif isinstance(value, list):
            for inner in value:
                yield from vectors(path, inner)
        elif (array := np.asarray(value)).dtype.kind in "fiub" and array.ndim < 3:
            columns = np.atleast_2d(array.T if array.shape[:1] > array.shape[1:] else array)
            yield from ((f"{path} {i}" if len(columns) > 1 else path, x) for i, x in enumerate(columns, 1))

    try:
        variables = {key: x for key, x in loadmat(stream, simplify_cells=True).items() if key[:2] != "__"}
    except Exception as error:  # SciPy raises many kinds
        raise InputError(f"{name} is cut off or damaged ({error}). Copy it again.") from None
    # One structure that holds everything is usually named after its file.
    only = next(iter(variables.values()), None)
    found = list(vectors("", only if len(variables) == 1 and isinstance(only, dict) else variables))
    if (longest := max((len(x) for _, x in found), default=0)) < 2:
        raise InputError(f"{name} holds no vector or matrix of numbers. Save the readings as one.")
    sheet = _frame(name, pd.concat([pd.Series(x, name=key) for key, x in found if len(x) == longest], axis=1))
    if shorter := [key for key, x in found if len(x) < longest]:
        sheet.notes.append(f"Left out variables that are shorter than the others: {some(shorter)}")
    return sheet


def _frame(name: str, frame: pd.DataFrame) -> Sheet:
    timed = isinstance(frame.index, pd.DatetimeIndex | pd.TimedeltaIndex | pd.PeriodIndex)
    if timed or any(frame.index.names):
        levels = [level or "time" for level in frame.index.names]
        fresh = [i for i, level in enumerate(levels) if level not in frame.columns]
        frame = frame.rename_axis(levels).reset_index(level=fresh) if fresh else frame

    def cells_of(column: pd.Series) -> pa.Array:
        if isinstance(column.dtype, pd.PeriodDtype):
            column = column.dt.to_timestamp()
        if column.dtype != object:
            with suppress(pa.ArrowException):
                return _plain(pa.array(column, from_pandas=True))
        return _plain(pa.array(column.astype(object).map(cell_text, na_action="ignore").astype("str")))

    def batches() -> Iterator[Batch]:
        for start in range(0, len(frame), BATCH_ROWS):
            part = frame.iloc[start : start + BATCH_ROWS]
            yield Batch(np.arange(len(part)) + start, [cells_of(column) for _, column in part.items()])

    return Sheet(
        name, Header([tidy(str(column)) for column in frame.columns]), batches, rough_rows=len(frame)
    )


def _plain(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """With text, however it is stored, as Arrow's ordinary strings."""
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
    if isinstance(cells.type, pa.BaseExtensionType):  # such as UUID
        return pa.array([None if cell is None else str(cell) for cell in cells.to_pylist()], pa.string())
    if re.match(r"(large_|fixed_size_)?(binary|string)", str(cells.type)):
        try:
            return cells.cast(pa.string())
        except pa.ArrowInvalid:
            return pa.array([cell and f"bytes {cell.hex()}" for cell in cells.to_pylist()], pa.string())
    return cells

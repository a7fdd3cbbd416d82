"""The sheets of a file, a folder or a zip archive."""

import zipfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path, PurePath

from jaxfault.data.files.formats import SUFFIXES, WORKBOOKS, File, open_sheet
from jaxfault.data.files.layout import NoTable
from jaxfault.data.files.sheet import Sheet
from jaxfault.data.options import ReadOptions
from jaxfault.errors import InputError
from jaxfault.text import bare, counted, natural_order, some

PAPERWORK = ("readme", "license", "licence", "sha256sums")


def list_files(path: Path, options: ReadOptions) -> list[File]:
    """A file itself, or those of a folder or archive without its paperwork, hidden files and event log."""
    if path.is_dir():
        log = Path(options.events).expanduser().resolve() if isinstance(options.events, str | Path) else None
        results = [marker.parent for marker in path.rglob("sweep.json")]  # kept beside their data
        paths = (own for own in path.rglob("*") if own.is_file() and own.resolve() != log)
        files = [File.at(own, path) for own in paths if not any(map(own.is_relative_to, results))]
    elif path.suffix.lower() not in WORKBOOKS and zipfile.is_zipfile(path):
        files = _members(path)
    else:
        return [File.at(path)]
    files = [
        file
        for file in files
        if not any(part.startswith((".", "~$", "__MACOSX")) for part in file.relative.parts)
        and file.relative.stem.lower() not in PAPERWORK
    ]
    return sorted(files, key=lambda file: (natural_order(file.relative.as_posix()), file.name))


def open_sheets(path: Path, files: Sequence[File], options: ReadOptions) -> dict[PurePath, Sheet]:
    """Each table by its path. What else a folder holds is passed over, and named in the first one's notes."""
    if [file.name for file in files] == [str(path)]:
        return {files[0].relative: open_sheet(files[0], options)}
    sheets: dict[PurePath, Sheet] = {}
    tables = [file for file in files if file.relative.suffix.lower() in SUFFIXES]
    # Beside tables of another kind, a .txt file is more often a description than one of them.
    for file in sorted(tables, key=lambda file: file.relative.suffix.lower() == ".txt"):
        first = next(iter(sheets.items()), None)
        if not first or file.relative.suffix.lower() != ".txt" or first[0].suffix.lower() == ".txt":
            sheets[file.relative] = open_sheet(file, options)
            continue
        try:
            if set(map(bare, (sheet := open_sheet(file, options)).columns)) & set(
                map(bare, first[1].columns)
            ):
                sheets[file.relative] = sheet
        except NoTable:
            pass
    if not sheets:
        kinds = some(sorted({file.relative.suffix for file in files})) or "no"
        raise InputError(f"{path} holds {kinds} files but no table. Tables end in {', '.join(SUFFIXES)}.")
    sheets = {file.relative: sheets[file.relative] for file in tables if file.relative in sheets}
    if others := [file.relative.name for file in files if file.relative not in sheets]:
        for sheet in sheets.values():
            sheet.notes.append(
                f"Passed over {counted(len(others), 'file')} of other kinds: {some(others, 3)}"
            )
    return sheets


def _members(path: Path) -> list[File]:
    def opened(member: zipfile.ZipInfo) -> object:
        try:
            with zipfile.ZipFile(path) as archive:  # the member keeps it open
                return archive.open(member)
        except (RuntimeError, NotImplementedError) as error:  # a password, or an unusual compression
            raise InputError(f"{path} cannot be unpacked here ({error}). Unpack it first.") from None

    with zipfile.ZipFile(path) as archive:
        members = [own for own in archive.infolist() if not own.is_dir() and "__MACOSX" not in own.filename]
    paths = [PurePath(member.filename) for member in members]
    # A zipped folder's own name is no class.
    wrapped = len({own.parts[0] for own in paths}) == 1 and all(len(own.parts) > 1 for own in paths)
    return [
        File(
            f"{path}/{own.as_posix()}",
            PurePath(*own.parts[wrapped:]),
            partial(opened, member),
            member.file_size,
        )
        for member, own in zip(members, paths, strict=True)
    ]

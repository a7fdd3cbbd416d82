"""Telling the public layouts from a plant's own tables, and reading each its way."""

from dataclasses import replace
from pathlib import Path, PurePath

from jaxfault.data.dataset import Dataset
from jaxfault.data.files.folder import list_files, open_sheets
from jaxfault.data.files.sheet import Sheet
from jaxfault.data.options import ReadOptions, refuse_table_options
from jaxfault.data.pipeline import Reader, read_table, to_dataset
from jaxfault.data.public import fddbenchmark, rieth, tennessee
from jaxfault.text import bare

SKAB_COLUMNS = {"accelerometer1rms", "thermocouple", "anomaly", "changepoint"}
Opened = tuple[str, dict[PurePath, Sheet], ReadOptions]  # a name, its sheets, and the options that read them


def open_path(path: Path, options: ReadOptions) -> Dataset | Opened:
    files = list_files(path, options)
    paths = [Path(file.name) for file in files if Path(file.name).is_file()]  # not those inside an archive
    if braatz := [file for file in paths if tennessee.BRAATZ_FILE.fullmatch(file.name)]:
        if path.is_dir():
            found = {file.name.lower(): file for file in reversed(braatz)}
            braatz = [found.get(name, braatz[0].with_name(name)) for name in tennessee.braatz_files(options)]
        return tennessee.read_braatz(str(path), braatz, options)
    if r_files := [file for file in paths if file.suffix.lower() in rieth.R_SUFFIXES]:
        return rieth.read_rieth(str(path), r_files, options)
    if sum((path / name).is_file() for name in fddbenchmark.FILES) >= 3:
        return fddbenchmark.read_fddbenchmark(path, options)

    sheets = open_sheets(path, files, options)
    columns, stems = set(map(bare, [*sheets.values()][-1].columns)), [own.stem for own in sheets]
    unlabelled = not options.label_column and options.events is None
    if unlabelled and paths and columns >= set(map(bare, rieth.KEYS)):
        return rieth.read_rieth(str(path), [Path(sheet.name) for sheet in sheets.values()], options)
    if unlabelled and tennessee.names_its_faults(stems, columns):
        flat = {PurePath(own.name): sheet for own, sheet in sheets.items()}  # subfolders are no classes here
        reader = Reader(str(path), flat if len(flat) == len(sheets) else sheets, options)
        if not reader.schema.labelled:
            return tennessee.labelled_by_file_name(to_dataset(read_table(reader), options))
    if columns >= SKAB_COLUMNS:
        by_folder = options.folder_labels is not False and any(own.parent.name for own in sheets)
        options = replace(options, ignore=(*options.ignore, "changepoint"), folder_labels=by_folder)
        for sheet in sheets.values():
            sheet.notes.append("Left out SKAB's 'changepoint', which is a second label")
    return str(path), sheets, options


def read_download(name: str, options: ReadOptions) -> Dataset:
    from jaxfault.data.public import download

    refuse_table_options(name, options)
    if name == "braatz":
        remotes = download.braatz_remotes(tennessee.braatz_files(options))
        return tennessee.read_braatz(name, download.fetch(name, remotes), options)
    return rieth.read_rieth(name, download.fetch(name, download.rieth_remotes()), options)

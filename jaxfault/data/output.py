"""New files and folders, which appear whole or not at all, and replace nothing unasked."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from jaxfault.errors import InputError


def check_free(path: Path, *, folder: bool = False, replace: bool = False, replaceable: bool = False) -> None:
    """An empty file or folder is free. `replaceable` says that the command wrote what is there."""
    if not path.exists():
        return
    if not (path.is_dir() if folder else path.is_file()):
        raise InputError(f"{path} is not a {'folder' if folder else 'file'}. Choose another name.")
    if (any(path.iterdir()) if folder else path.stat().st_size) and not (replace and replaceable):
        advice = "give --replace" if replaceable else "remove it first"
        raise InputError(f"{path} already exists. Choose another name, or {advice}.")


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """Where to write what then becomes `path`, unless an error comes first."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
        draft = Path(folder) / path.name
        yield draft
        if path.is_dir():
            path.rename(f"{draft}.old")
        draft.replace(path)

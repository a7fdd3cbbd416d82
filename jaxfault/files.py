"""The one way that files and folders are written: under a hidden name first, and then renamed.

A reader, a kill or a full disk therefore never leaves half of one under its real name.
"""

import errno
import secrets
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from jaxfault.errors import InputError
from jaxfault.progress import say

DRAFT_PREFIX = ".partial-"
RETRY_SECONDS = (0.01, 0.05, 0.2)  # on Windows, a virus scanner or a reader holds a file for a moment


class WriteError(OSError):
    """The system refused a write. The message names the file and says what to do."""


class FileInUse(WriteError):
    """Windows replaces no file that a program such as Excel holds open."""


@contextmanager
def naming_failures(path: Path) -> Iterator[None]:
    """Give a full disk's error, which names no file, the name of `path`."""
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause and getattr(cause, "errno", None) not in (errno.ENOSPC, errno.EDQUOT):
            cause = cause.__context__  # a library may fail again while it cleans up
        if not cause:
            raise
        raise WriteError(
            f"There is no room on the disk for {path}. Free some space, and run the same command again."
        ) from error


def new_draft(path: Path) -> Path:
    """An unused name beside `path`. It keeps the suffix, from which libraries tell a format."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f"{DRAFT_PREFIX}{secrets.token_hex(4)}{path.suffix[:8]}")


def publish(draft: Path, path: Path) -> None:
    """Give a finished draft its real name, in place of whatever has it."""
    if not (draft.is_dir() and path.is_dir()):
        _rename(draft, path)
        return
    _rename(path, old := new_draft(path))  # no system renames one folder onto another
    try:
        _rename(draft, path)
    except OSError:
        _rename(old, path)
        raise
    remove(old)


def remove(path: Path) -> None:
    """Delete a file or folder that nothing needs any more, if the system allows it."""
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(OSError):
            path.unlink()


@contextmanager
def drafted(path: Path, check: Callable[[], None] = lambda: None) -> Iterator[Path]:
    """Where to write the file or folder that then becomes `path`, unless the block or `check` raises."""
    target = path.resolve()  # a symbolic link stays one
    with naming_failures(path):
        draft = new_draft(target)
        try:
            yield draft
            check()
            publish(draft, target)
        finally:
            remove(draft)


def write_text(path: Path, text: str) -> None:
    with drafted(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


@contextmanager
def unless_in_use() -> Iterator[None]:
    """Around the writing of a table or figure that can be made again, and so must not end the command."""
    try:
        yield
    except FileInUse as error:
        say(str(error))


@dataclass(frozen=True)
class Destination:
    """A name that a user chose for a result. It is checked before the work begins, and again when it ends.

    Only an empty file or folder is taken over, or with `replace`, one that `is_earlier_result`.
    """

    path: Path
    folder: bool = False
    replace: bool = False
    is_earlier_result: Callable[[Path], bool] = lambda _: False

    def __post_init__(self) -> None:
        self.check("already exists")

    def check(self, state: str = "was written by another command in the meantime") -> None:
        path = self.path
        if not path.exists():
            return
        if not (path.is_dir() if self.folder else path.is_file()):
            raise InputError(f"{path} is not a {'folder' if self.folder else 'file'}. Choose another name.")
        if any(path.iterdir()) if self.folder else path.stat().st_size:
            replaceable = self.is_earlier_result(path)
            if not (self.replace and replaceable):
                advice = "give --replace" if replaceable else "remove it first"
                raise InputError(f"{path} {state}. Choose another name, or {advice}.")

    def drafted(self) -> AbstractContextManager[Path]:
        return drafted(self.path, self.check)


def _rename(source: Path, target: Path) -> None:
    for pause in RETRY_SECONDS:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    try:
        source.replace(target)
    except PermissionError as error:
        held = source if target.name.startswith(DRAFT_PREFIX) else target
        raise FileInUse(
            f"{held} was not updated, because it is read-only or another program has it open. "
            "Close it, and run the same command again."
        ) from error

"""`diagnose`: a table or stream of readings to CSV, with a backtest where there are labels."""

import csv
import io
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np

from jaxfault.files import Destination, naming_failures
from jaxfault.monitor.backtest import Backtest
from jaxfault.monitor.bundle import Bundle
from jaxfault.monitor.diagnoser import UNJUDGED, Answers, Diagnoser
from jaxfault.monitor.feed import BAD_DATA
from jaxfault.progress import progress_bar, say
from jaxfault.results.files import FORMULA
from jaxfault.text import counted

if TYPE_CHECKING:
    from jaxfault.models import Model

HEADER_START = b"time,diagnosis,confidence,"
Target = Destination | Path | TextIO  # a file, a device or an open stream


def diagnose(
    bundle: Diagnoser | Bundle | str | Path,
    data: Any,
    out: str | Path | TextIO | None = None,
    *,
    model: "Model | str | None" = None,
    replace: bool = False,
    progress: bool = True,
    **reading: Any,
) -> Backtest | None:
    """Write an answer for each row of `data` to `out`, by default standard output.

    `data` is what `load` takes, or a binary stream, whose rows are answered as they arrive. If it has labels,
    or `events` names an event log, the result is a backtest.
    """
    live = isinstance(data, io.BufferedIOBase)
    target: Target = Path(out).expanduser() if isinstance(out, str | Path) else out or sys.stdout
    if isinstance(target, Path) and not _is_device(target):
        target = Destination(target, replace=replace, is_earlier_result=_holds_answers)
    diagnoser = bundle if isinstance(bundle, Diagnoser) else Diagnoser(bundle, model)
    if live:
        diagnoser.prepare()
    readings = diagnoser.open(data, **reading)
    backtest = Backtest(diagnoser.manifest, readings) if readings.labelled else None
    tally: Counter[str] = Counter()
    show = progress and bool(readings.rows) and not (target is sys.stdout and target.isatty())
    with ExitStack() as stack, progress_bar("Diagnosing", readings.rows or 1, show=show) as bar:
        try:
            for rows, answers in diagnoser.follow(readings):
                if not tally:  # only now, so that a stream with no answer to give replaces nothing
                    file = stack.enter_context(_opened(target, live))
                    (writer := csv.writer(file, lineterminator="\n")).writerow(answers)
                writer.writerows(_lines(answers))
                file.flush()
                bar.update(len(rows.times))
                bad = answers["diagnosis"] == UNJUDGED[BAD_DATA]
                tally.update(rows=len(bad), bad=int(bad.sum()), alarmed=int(answers["alarm"].sum()))
                if backtest:
                    backtest.add(rows, answers)
        except KeyboardInterrupt:
            if not live:  # for a stream, it is the usual way to end
                raise
    summary = f"Answered {counted(tally['rows'], 'row')}: {tally['alarmed']:,} in alarm"
    summary += f", {tally['bad']:,} of bad data."
    for note in [*readings.notes(), summary] if progress else ():
        say(note)
    return backtest if backtest and backtest.rows else None


def _is_device(path: Path) -> bool:
    """Such as /dev/null, or a named pipe."""
    return path.is_char_device() or path.is_fifo()


def _holds_answers(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(HEADER_START)) == HEADER_START


@contextmanager
def _opened(target: Target, live: bool) -> Iterator[TextIO]:
    """A file's answers appear when they are complete, and a stream's as they are made."""
    if isinstance(target, Path):
        with target.open("w", encoding="utf-8", newline="") as file:
            yield file
    elif not isinstance(target, Destination):
        yield target
    elif live:
        with target.drafted() as draft:
            draft.touch()
        with naming_failures(target.path), target.path.open("a", encoding="utf-8", newline="") as file:
            yield file
    else:
        with target.drafted() as draft, draft.open("w", encoding="utf-8", newline="") as file:
            yield file


def _lines(answers: Answers) -> list[Any]:
    return list(zip(*map(_cells, answers.values()), strict=True))


def _cells(column: np.ndarray) -> list[Any]:
    if column.dtype == bool:
        return column.astype(int).tolist()
    if column.dtype != object:
        return [f"{x:.6g}" if x == x else "" for x in column.tolist()]
    return [_inert(x) if x == x and x is not None else "" for x in column.tolist()]


def _inert(cell: Any) -> str:
    """Text that a spreadsheet would run as a formula stays text, as in every CSV file of ours."""
    if isinstance(cell, str):
        return f"'{cell}" if FORMULA.match(cell) else cell
    return str(cell).removesuffix(".0")

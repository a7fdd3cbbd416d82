"""The options that say how to read data or write a bundle, shared by the commands that do."""

from collections.abc import Callable
from typing import Any

import click

SPAN_OPTIONS = (
    click.option(
        "--from", "from_time", metavar="TIME", help="Use only rows from this time on, such as 2024-01-31."
    ),
    click.option(
        "--to", "to_time", metavar="TIME", help="Use only rows up to this time. A date covers its whole day."
    ),
)
READING_OPTIONS = (
    *SPAN_OPTIONS,
    click.option("--run-column", metavar="NAME", help="The column that names each row's run."),
    click.option("--time-column", metavar="NAME", help="The column of times or dates."),
    click.option("--label-column", metavar="NAME", help="The column of classes."),
    click.option("--tag-column", metavar="NAME", help="In a long table, the column that names the sensor."),
    click.option("--value-column", metavar="NAME", help="In a long table, the column of readings."),
    click.option("--ignore", metavar="A,B", multiple=True, help="Columns that are not sensors."),
    click.option("--normal-label", metavar="LABEL", help="Normal operation's label, if not 0 or 'normal'."),
    click.option("--events", metavar="FILE", help="Label by time, from a table of start, end and label."),
    click.option(
        "--event-column",
        metavar="ROLE=NAME",
        multiple=True,
        help="The event log's column for start, end, label, run, state or duration.",
    ),
    click.option(
        "--event-where", metavar="NAME=A,B", multiple=True, help="Use only these rows of the event log."
    ),
    click.option(
        "--event-duration", metavar="SPAN", help="How long each event lasts, if the log has no ends."
    ),
    click.option(
        "--overlaps",
        type=click.Choice(["skip", "first", "last"]),
        help="Rows in events of two classes get no label (the default), or that of the first or last to "
        "begin.",
    ),
    click.option(
        "--merge-labels",
        metavar="A,B=NEW",
        multiple=True,
        help="Make one class of several. * matches any text.",
    ),
    click.option(
        "--folder-labels/--no-folder-labels",
        default=None,
        help="Name each fault after its file's subfolder; the label column only says when it acts.",
    ),
    click.option("--period", metavar="SPAN", help="Put the readings on a grid of this step, such as 1min."),
    click.option("--date-order", type=click.Choice(["dmy", "mdy", "ymd"]), help="How to read 01/02/03."),
    click.option("--date-format", metavar="FORMAT", help="The form of the times, such as '%d/%m/%y %H'."),
    click.option("--timezone", metavar="ZONE", help="The zone of dates without one, such as Europe/Berlin."),
    click.option("--decimal", type=click.Choice([".", ","]), metavar="MARK", help="The decimal mark: . or ,"),
    click.option("--encoding", metavar="NAME", help="The text encoding, if not UTF-8, UTF-16 or cp1252."),
    click.option(
        "--header-row", type=int, metavar="N", help="The line of the column names, from 1; 0 for none."
    ),
    click.option(
        "--missing",
        metavar="A,B",
        help="The numbers that stand for no reading, or none.  [default: -9999 and the like]",
    ),
    click.option(
        "--good-quality", metavar="A,B", multiple=True, help="The codes of a quality column that mean good."
    ),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook that holds the readings."),
)
# These choose what to train on, or are fixed by training.
TRAINING_OPTIONS = (
    click.option("--keep", metavar="A,B", multiple=True, help="Sensors to use even if they look wrong."),
    click.option(
        "--pre-onset",
        type=click.Choice(["train", "history"]),
        help="Normal rows before a fault: normal windows (the default for tables), "
        "or only history (the default for Tennessee Eastman sets).",
    ),
    click.option(
        "--frozen",
        type=click.Choice(["keep", "skip"]),
        help="The tail of a run in which most sensors stand still: kept (the default for tables), "
        "or skipped (the default for Tennessee Eastman sets).",
    ),
    click.option(
        "--untrained",
        type=click.Choice(["skip", "test"]),
        help="A class with no training window stays out of the scores (the default), or is tested all the "
        "same.",
    ),
    click.option("--faults", metavar="LIST", help="The faults to use beside normal, such as 1-5,7 or leak."),
    click.option("--runs", type=click.IntRange(min=1), help="Use at most this many runs of each class."),
    click.option(
        "--fill-limit",
        type=click.IntRange(min=0),
        metavar="ROWS",
        help="Fill missing readings from the past for this many rows.  [default: 3]",
    ),
)
BUNDLE_OPTIONS = (
    click.option("--out", metavar="BUNDLE", required=True, help="The folder to write."),
    click.option(
        "--false-alarms",
        type=float,
        metavar="N",
        help="The budget of false alarms a day, or in 1,000 rows of data without a clock.  [default: 1]",
    ),
    click.option("--replace", is_flag=True, help="Replace an earlier bundle."),
)


def adding[Command: Callable[..., Any]](*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def add(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add


# A command passes the reading options on, as in `load(source, **options)`.
data_options = adding(*READING_OPTIONS, *TRAINING_OPTIONS)
new_data_options = adding(*READING_OPTIONS)
span_options = adding(*SPAN_OPTIONS)
bundle_options = adding(*BUNDLE_OPTIONS)

"""Progress and remarks, on standard error."""

import sys

from tqdm.auto import tqdm


def progress_bar(description: str, total: float, *, done: float = 0, show: bool = True) -> tqdm:
    """A bar whose time to finish comes from the mean rate since it opened."""
    return tqdm(
        desc=description,
        total=total,
        initial=done,
        disable=not show,
        smoothing=0,
        mininterval=0.2 if sys.stderr.isatty() else 15,  # spare a log file the redraws
        maxinterval=60,
        bar_format="{desc} {percentage:3.0f}% |{bar:20}| {elapsed} gone, {remaining} left{postfix}",
    )


def say(message: str) -> None:
    """Write a line without breaking an open bar."""
    tqdm.write(message, file=sys.stderr)

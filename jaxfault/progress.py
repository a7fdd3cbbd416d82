"""Progress and remarks, on standard error."""

import sys

from tqdm.auto import tqdm


def progress_bar(description: str, total: float, *, done: float = 0, show: bool = True) -> tqdm:
    """A bar whose time to finish comes from the mean rate since it opened."""
    # A log file gets a whole line now and then, in place of the redraws.
    live = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(
        desc=description,
        total=total,
        initial=done,
        disable=not show,
        smoothing=0,
        mininterval=0.2 if live else 15,
        maxinterval=60,
        bar_format="{desc} {percentage:3.0f}% |{bar:20}| {elapsed} gone, {remaining} left{postfix}"
        + "\n" * (not live),
    )


def in_words(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"


def say(message: str) -> None:
    """Write a line without breaking an open bar."""
    tqdm.write(message, file=sys.stderr)

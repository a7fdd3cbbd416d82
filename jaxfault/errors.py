"""The error that a user can put right."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A file or setting cannot be used. The message says what was found and what to do."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a mistyped name, with the likely one and all the choices."""
    known = list(known)
    spellings = {choice.lower(): choice for choice in known}
    likely = get_close_matches(name.lower(), spellings, n=1)
    hint = f" Did you mean {spellings[likely[0]]!r}?" if likely else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(known)}.")

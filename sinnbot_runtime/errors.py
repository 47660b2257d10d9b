"""The one error that means "the input is wrong", which the command line prints without a traceback."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message names the cause and, where there is one, the fix."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not among the known ones, with the nearest as a suggestion."""
    names = list(known)
    if nearest := difflib.get_close_matches(name, names, n=1):
        return InputError(f"Unknown {kind} {name!r}. Did you mean {nearest[0]!r}?")
    choices = ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")
    return InputError(f"Unknown {kind} {name!r}. " + (f"Choose from: {choices}." if names else "There are none."))

"""This module defines the error for a user's bad input, which the command line prints without a traceback."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """The user's input is wrong. The message names the cause and, where there is one, the fix."""


def unknown_name_error(kind: str, name: str, known: Iterable[str]) -> InputError:
    """Return the error to raise for a name that is not among the `known` names, such as a mistyped strategy.

    `kind` says what is being named. The message suggests the closest known name, or else lists the choices.
    """
    names = list(known)
    if nearest := difflib.get_close_matches(name, names, n=1):
        return InputError(f"Unknown {kind} {name!r}. Did you mean {nearest[0]!r}?")
    choices = ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")
    return InputError(f"Unknown {kind} {name!r}. " + (f"Choose from: {choices}." if names else "There are none."))

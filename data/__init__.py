"""Market data: bars, where they come from, and what their prices mean."""

import importlib
from typing import TYPE_CHECKING, Any

from data.errors import InputError

if TYPE_CHECKING:
    from data.bars import Bars
    from data.calendar import Calendar
    from data.history import Finding, History
    from data.overlap import Joined, Revision, join
    from data.sources import Loaded, load, load_histories
    from data.suspects import examine, suspect
    from data.together import check_together
    from data.yahoo.store import stored

__all__ = [
    "Bars", "Calendar", "Finding", "History", "InputError", "Joined", "Loaded", "Revision",
    "check_together", "examine", "join", "load", "load_histories", "stored", "suspect",
]  # fmt: skip

_MODULES = ("history", "calendar", "overlap", "suspects", "together", "bars", "yahoo.store", "sources")


def __getattr__(name: str) -> Any:
    """Names are imported on first use, so that `sinnbot --help` does not wait for pandas."""
    for module in _MODULES if name in __all__ else ():
        if value := getattr(importlib.import_module(f"data.{module}"), name, None):
            globals()[name] = value
            return value
    raise AttributeError(f"module 'data' has no attribute {name!r}")

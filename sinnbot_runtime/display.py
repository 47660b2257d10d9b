"""This module lets a result show itself in a notebook.

The drawing is done by `bot.report`. Lower packages may not import that package, so it is loaded by name when needed.
"""

import importlib
from typing import Any

RENDERER = "bot.report.notebook"


class Displayed:
    """A mixin that gives a result a `plot` method and an HTML display in notebooks."""

    def plot(self, symbol: str | None = None) -> Any:
        """Return a Plotly figure of the whole result, or of one symbol."""
        return importlib.import_module(RENDERER).plot(self, symbol)

    def _repr_html_(self) -> str:
        """Return the HTML that Jupyter shows when this object is the value of a cell."""
        return str(importlib.import_module(RENDERER).display(self))

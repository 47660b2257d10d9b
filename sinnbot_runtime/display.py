"""How a result shows in a notebook. The report draws it, and is named here as text because it lies above."""

import importlib
from typing import Any

RENDERER = "bot.report.notebook"


class Displayed:
    def plot(self, symbol: str | None = None) -> Any:
        """A Plotly figure of the whole, or of one symbol."""
        return importlib.import_module(RENDERER).plot(self, symbol)

    def _repr_html_(self) -> str:
        return str(importlib.import_module(RENDERER).display(self))

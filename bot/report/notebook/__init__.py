"""This package shows results in a notebook. `sinnbot_runtime.display.Displayed` calls `display` and `plot`."""

from bot.report.notebook.displays import display
from bot.report.notebook.plots import plot

__all__ = ["display", "plot"]

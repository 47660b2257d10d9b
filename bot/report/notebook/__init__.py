"""Results in a notebook: what `sinnbot_runtime.display.Displayed` calls."""

from bot.report.notebook.displays import display
from bot.report.notebook.plots import plot

__all__ = ["display", "plot"]

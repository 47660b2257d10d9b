"""Library code does not print. Slow work reports its progress here, and the command line or a notebook shows it."""

import html
import os
import sys
import time
from collections.abc import Callable
from typing import Any

COMPILING = "Compiling to machine code, which happens once for each part of sinnbot that you use"
QUICK = 0.5  # Work that ends within this many seconds shows no progress bar.

listeners: list[Callable[[str, int, int], None]] = []


def report(doing: str, done: int = 0, total: int = 0) -> None:
    """Tell every listener that `done` of `total` steps are finished, of the work that the text `doing` describes.

    A `total` of 0 means that the number of steps is not known.
    """
    for listener in listeners:
        listener(doing, done, total)


class NotebookBars:
    """A progress listener that draws a bar under the running notebook cell for each piece of slow work."""

    def __init__(self, shell: Any) -> None:
        """Start with no bars, and have the IPython `shell` erase the bars whenever a cell ends."""
        self._display = sys.modules["IPython.display"]
        self._pid = os.getpid()
        self._last_drawn: dict[str, float] = {}  # when each bar's work began, or the bar was last drawn
        self._handles: dict[str, Any] = {}  # IPython's display handle of each bar that is showing
        shell.events.register("post_run_cell", self._clear)

    def __call__(self, doing: str, done: int, total: int) -> None:
        """Take one progress report, and redraw its bar if QUICK seconds have passed or the work has finished."""
        if os.getpid() != self._pid:  # A sweep's forked worker must not draw in the notebook.
            return
        now = time.monotonic()
        if not total:
            self._show(doing, "")
        elif now - self._last_drawn.setdefault(doing, now) > QUICK or (done == total and doing in self._handles):
            self._last_drawn[doing] = now
            self._show(doing, f'<progress value="{done}" max="{total}"></progress> {done:,} of {total:,}')

    def _show(self, doing: str, bar: str) -> None:
        """Draw or update the line for the work described by `doing`. `bar` is HTML to put after the description."""
        content = self._display.HTML(f"{html.escape(doing)}... {bar}")
        if doing in self._handles:
            self._handles[doing].update(content)
        else:
            self._handles[doing] = self._display.display(content, display_id=True)

    def _clear(self, _: Any) -> None:
        """Erase all the progress bars. IPython calls this after each cell has run."""
        for handle in self._handles.values():
            handle.update(self._display.HTML(""))
        self._handles.clear()
        self._last_drawn.clear()


if "ipykernel" in sys.modules and (shell := sys.modules["IPython"].get_ipython()):
    listeners.append(NotebookBars(shell))

"""Library code does not print. Slow work says how far it is to whoever listens: the command line, or a notebook."""

import html
import os
import sys
import time
from collections.abc import Callable
from typing import Any

COMPILING = "Compiling to machine code, which happens once for each part of sinnbot that you use"
QUICK = 0.5  # seconds: work that is done sooner shows nothing

listeners: list[Callable[[str, int, int], None]] = []


def report(doing: str, done: int = 0, total: int = 0) -> None:
    """A total of 0 means that it is not known."""
    for tell in listeners:
        tell(doing, done, total)


class NotebookBars:
    """A bar under the running cell for each piece of slow work, which goes when the cell ends."""

    def __init__(self, shell: Any) -> None:
        self._display, self._pid = sys.modules["IPython.display"], os.getpid()
        self._last: dict[str, float] = {}  # when each began, or was last drawn
        self._handles: dict[str, Any] = {}
        shell.events.register("post_run_cell", self._clear)

    def __call__(self, doing: str, done: int, total: int) -> None:
        if os.getpid() != self._pid:  # a sweep's worker
            return
        now = time.monotonic()
        if not total:
            self._show(doing, "")
        elif now - self._last.setdefault(doing, now) > QUICK or (done == total and doing in self._handles):
            self._last[doing] = now
            self._show(doing, f'<progress value="{done}" max="{total}"></progress> {done:,} of {total:,}')

    def _show(self, doing: str, bar: str) -> None:
        content = self._display.HTML(f"{html.escape(doing)}... {bar}")
        if doing in self._handles:
            self._handles[doing].update(content)
        else:
            self._handles[doing] = self._display.display(content, display_id=True)

    def _clear(self, _: Any) -> None:
        for handle in self._handles.values():
            handle.update(self._display.HTML(""))
        self._handles.clear()
        self._last.clear()


if "ipykernel" in sys.modules and (shell := sys.modules["IPython"].get_ipython()):
    listeners.append(NotebookBars(shell))

"""Results go to standard output; progress and notes to standard error. Users' text is printed as text."""

import contextlib
import itertools
import os
import re
import shlex
import shutil
import sys
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len

from bot.report.json_export import json_with_rows, strict_json
from sinnbot_runtime.progress import QUICK, listeners

if TYPE_CHECKING:
    import pandas as pd

    from bot.report.html.blocks import TableBlock

MOST_NOTES = 6
WIDTH = 80  # of a paragraph
GAP = "  "  # between columns
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_WHOLE_WORDS: dict[str, Any] = {"break_long_words": False, "break_on_hyphens": False}


def printable(text: object) -> str:
    """Return the text without control characters, by which a symbol or a file name could drive the terminal."""
    return _CONTROL.sub("?", str(text))


def show(text: str = "") -> None:
    """Print one paragraph of a command's result on standard output, wrapped to the usual width."""
    print(textwrap.fill(printable(text), WIDTH, **_WHOLE_WORDS))


def show_answer(headline: str, lines: Iterable[str]) -> None:
    """Print what a command opens with: its headline, and a list of the findings behind it."""
    show(f"{headline}.")
    show()
    show_list(lines)
    show()


def show_list(lines: Iterable[str]) -> None:
    """Print each line as an item of a bulleted list."""
    for line in lines:
        print(textwrap.fill(printable(line), WIDTH, initial_indent="- ", subsequent_indent="  ", **_WHOLE_WORDS))


def show_notes(notes: Sequence[str]) -> None:
    """Print the first few notes and count the rest. An index can have hundreds, one for each company that died."""
    if notes:
        print("\nNotes:")
    show_list(notes[:MOST_NOTES])
    if len(notes) > MOST_NOTES:
        show_list([f"Notes left out: {len(notes) - MOST_NOTES:,}. The report and --json have them all."])


def say(text: str) -> None:
    """Print a note or an error on standard error, so that it stays out of a result that is piped elsewhere."""
    print(printable(text), file=sys.stderr, flush=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """Print a table that fits the terminal. The first `left` columns are aligned left, and the rest right."""
    cells = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = _column_widths(list(zip(*cells, strict=True)))
    if any(header):
        _show_row(cells[0], widths, left)
        print("─" * (sum(widths) + len(GAP) * (len(widths) - 1)))
    for row in cells[1:]:
        _show_row(row, widths, left)


def show_block(table: "TableBlock") -> None:
    """Print a report's table of plain texts after an empty line, and then its note."""
    show()
    show_table([*map(str, table.header)], table.rows)
    if table.note:
        show(table.note)


def _column_widths(columns: Sequence[Sequence[str]]) -> list[int]:
    """Return column widths that fit the terminal, as far as that breaks no word or number."""
    widths = [max(map(cell_len, column)) for column in columns]
    least = [max(map(cell_len, " ".join(column).split()), default=0) for column in columns]
    room = shutil.get_terminal_size().columns - len(GAP) * (len(columns) - 1)
    while sum(widths) > max(room, sum(least)):
        loosest = max(range(len(widths)), key=lambda i: widths[i] - least[i])
        widths[loosest] -= 1
    return widths


def _show_row(row: Sequence[str], widths: Sequence[int], left: int) -> None:
    """Print one row of a table. A cell that is wider than its column is wrapped on to further lines."""
    wrapped = [
        [text] if len(text) <= width else textwrap.wrap(text, width, **_WHOLE_WORDS)
        for text, width in zip(row, widths, strict=True)
    ]
    for line in itertools.zip_longest(*wrapped, fillvalue=""):
        padded = []
        for i, text in enumerate(line):
            padding = " " * (widths[i] - cell_len(text))
            padded.append(text + padding if i < left else padding + text)
        print(GAP.join(padded).rstrip())


def report(kind: str, path: Path | None, *results: Any, **details: Any) -> None:
    """Write an HTML report if the user gave a path for one. `kind` is "backtest", "sweep" or another page of `pages`.

    The page records the command line that made it.
    """
    if path:
        from bot.report import pages

        sys.stdout.flush()  # the result first, then where the report is
        getattr(pages, f"{kind}_page")(path, *results, command=shlex.join(["sinnbot", *sys.argv[1:]]), **details)
        say(f"Report: {path}")


def show_json(value: Any) -> None:
    print(strict_json(value))


def show_json_with_rows(fields: Mapping[str, Any], name: str, table: "pd.DataFrame") -> None:
    """Print a JSON object of `fields`, with the table's rows as a list under `name`, one row to a line."""
    sys.stdout.writelines(json_with_rows(fields, name, table))


@contextlib.contextmanager
def narrating() -> Iterator[None]:
    """While the block runs, show on the terminal the progress that slow library code reports."""
    updates: dict[str, Callable[[int, int], None]] = {}
    pid = os.getpid()

    def on_progress(doing: str, done: int, total: int) -> None:
        if os.getpid() != pid:  # a sweep's forked worker must not draw on the terminal
            return
        if doing not in updates:
            updates[doing] = bars.enter_context(progress(doing))
            if not total:
                say(f"{doing}...")
        updates[doing](done, total)

    with contextlib.ExitStack() as bars:
        listeners.append(on_progress)
        bars.callback(listeners.remove, on_progress)
        yield


@contextlib.contextmanager
def progress(doing: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function `update(done, total)` that shows the progress of what the command is `doing`.

    Quick work shows nothing. Slower work shows a progress bar, or one line if standard error is not a terminal.
    """
    began = time.monotonic()
    bar: Any = None
    announced = False

    def update(done: int, total: int) -> None:
        nonlocal bar, announced
        if not announced and done < total and time.monotonic() - began > QUICK:
            announced = True
            if sys.stderr.isatty():
                from rich.console import Console
                from rich.progress import Progress

                bar = Progress(console=Console(stderr=True), transient=True, auto_refresh=False)
                bar.add_task(doing)
                bar.start()
            else:
                say(f"{doing}...")
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done, total=total, refresh=True)
            if done >= total:
                bar.stop()

    try:
        yield update
    finally:
        if bar is not None:
            bar.stop()
